//! Makes an install's [compile cache](crate::tool::compile_cache). No code of the tool runs for that.

use std::io::Read;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mcp_verify_sandbox::Layer;
use mcp_verify_verifier::{Draft, Manifest};

use super::installer::progress;
use super::programs::Programs;
use crate::base::home::Home;
use crate::base::regex;
use crate::config::{Config, ToolName};
use crate::launch::{self, Purpose, Request, Subject};
use crate::tool::compile_cache::{CompileCache, MAX_MIB};
use crate::tool::profile;

const COMPILE: &str = include_str!("compile.mjs");
const IMPORTS: &str = include_str!("imports.cjs");
/// None of these is an option of V8, which accepts a cache only under the options that it was made with.
const NODE_OPTIONS: &str =
    "--expose-internals --experimental-import-meta-resolve --no-warnings --input-type=module --eval";
/// The first release with `module.flushCompileCache`.
const FIRST_NODE: [u32; 2] = [22, 10];
/// The largest servers measured take under two seconds.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Makes the cache of a package that was installed just now, if its runtime has a use for one.
pub(super) fn make(
    home: &Home,
    tool: &ToolName,
    root: &Path,
    manifest: &Manifest,
    runtime: Option<&Path>,
) -> Result<Option<CompileCache>> {
    let ([program, script], Some(node)) = (manifest.command(), runtime) else { return Ok(None) };
    let config = Config::load_or_empty(home.clone())?;
    if program != "node" || !keeps_cache(&config, node)? || Layer::Seal.probe().is_err() {
        return Ok(None);
    }
    compile(&config, tool, root, manifest, node, script).map(Some)
}

/// Whether a runtime is a Node that is new enough. Bun's version has no `v`.
fn keeps_cache(config: &Config, runtime: &Path) -> Result<bool> {
    let printed = Programs::new(config).command(runtime)?.arg("--version").output()?.stdout;
    let printed = String::from_utf8_lossy(&printed);
    let version = regex(r"^v(\d+)\.(\d+)").captures(&printed).map(|found| found.extract().1);
    Ok(version.is_some_and(|parts: [&str; 2]| parts.map(|part| part.parse().unwrap_or(0)) >= FIRST_NODE))
}

/// Node files each entry under its module's absolute path, so this runs on a seal, as a launch will.
fn compile(
    config: &Config,
    tool: &ToolName,
    root: &Path,
    reviewed: &Manifest,
    node: &Path,
    script: &str,
) -> Result<CompileCache> {
    let _step = progress("compiling bytecode");
    let (root, folder) = (root.canonicalize()?, tempfile::tempdir()?);
    let mut profile =
        profile::new(config, "install", folder.path().join("state"), folder.path().join("scratch"));
    (profile.runtime, profile.require, profile.watches_paths) = (Some(node.into()), vec![Layer::Seal], false);
    profile.env.insert("NODE_COMPILE_CACHE".into(), profile.state.join("cache").into());

    let manifest = for_node_alone(reviewed, &root)?;
    let subject = Subject::Unsigned { root: &root, manifest: &manifest };
    let mut request = Request::install_step(config, tool, Purpose::Install, subject, profile);
    request.args = NODE_OPTIONS.split(' ').chain([COMPILE]).map(Into::into).collect();
    request.args.extend([root.clone().into(), root.join(script).into(), IMPORTS.into()]);
    let mut running = launch::start(request)?.running;
    (running.stdin, running.stderr) = (None, None);

    let (handle, (_unfinished, finished)) = (running.handle(), mpsc::channel::<()>());
    thread::spawn(move || {
        if finished.recv_timeout(TIMEOUT) == Err(RecvTimeoutError::Timeout) {
            handle.kill();
        }
    });
    let mut printed = Vec::new();
    running.stdout.take().context("Node has no output")?.take(MAX_MIB << 20).read_to_end(&mut printed)?;
    let status = running.wait().status;
    ensure!(status == 0, "Node ended with status {status}");
    CompileCache::parse(printed).context("Node printed no cache")
}

/// The same files, with a command that starts none of them.
fn for_node_alone(reviewed: &Manifest, root: &Path) -> Result<Manifest> {
    let mut draft = Draft::new(reviewed.name(), reviewed.version());
    (draft.command, draft.exclude) = (vec!["node".into()], reviewed.exclude().to_vec());
    let manifest = draft.scan(root)?;
    ensure!(manifest.entries() == reviewed.entries(), "its files have changed");
    Ok(manifest)
}
