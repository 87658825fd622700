//! What a launch costs: confinement against bubblewrap, and a real server's start against its bare start.

use std::fs;
use std::path::Path;
use std::process::Command;

use mcp_verify_verifier::Envelope;
use tempfile::TempDir;

use crate::installs;
use crate::measure::{Target, interleaved, interleaved_over, mcp_verify, report, succeed};
use crate::session::Session;

/// With `require`, a machine that denies a layer fails the run instead of flattering it.
const SEALED: &str = "require = ['seal']";
const UNCONFINED: &str = "waive = ['landlock', 'seccomp', 'namespaces', 'seal']";

const FILESYSTEM: &str = "@modelcontextprotocol/server-filesystem@2026.8.31";
const GIT: &str = "mcp-server-git==2026.10.19";
/// A round of the three sides takes two to three seconds for each server.
const LAUNCHES: usize = 9;

pub fn run() {
    let scratch = TempDir::new().unwrap();
    let scratch = scratch.path();
    succeed(mcp_verify().args(["keygen", "bench"]).current_dir(scratch));
    against_bubblewrap(scratch);
    let node = installs::conda_prefix("nodejs", "22.22.3").join("bin/node");
    let mut npx = Command::new(node.with_file_name("npx"));
    let path = std::env::join_paths([node.parent().unwrap(), "/usr/bin".as_ref(), "/bin".as_ref()]).unwrap();
    npx.args(["-y", FILESYSTEM]).env("PATH", path);
    first_response(scratch, &format!("npm:{FILESYSTEM}"), &node, npx, [1.0, 0.35]);

    let mut uvx = Command::new(installs::uv().with_file_name("uvx"));
    uvx.arg("--python").arg(installs::python()).arg(GIT);
    first_response(scratch, &format!("pypi:{GIT}"), &installs::python(), uvx, [1.1, 1.0]);
}

/// Each side's cost is what it adds to the same launch unconfined, so verifying is not counted.
fn against_bubblewrap(scratch: &Path) {
    let found = Command::new("bwrap").arg("--version").output();
    found.expect(
        "this compares against `bwrap`: install the bubblewrap package, from your system or conda-forge",
    );
    let tree = scratch.join("trivial");
    let program = tree.join("true");
    fs::create_dir(&tree).unwrap();
    fs::copy(installs::require("true"), &program).unwrap();
    sign(scratch, &tree, "./true");
    let [mut confined, mut unconfined] = [("confined", SEALED), ("unconfined", UNCONFINED)]
        .map(|(home, sandbox)| launcher(scratch, home, &tree, sandbox, "exec"));
    let mut bare = Command::new(&program);
    let mut wrapped = Command::new("bwrap");
    wrapped.args("--unshare-all --ro-bind / / --proc /proc --dev /dev".split(' ')).arg(&program);

    let [confined, unconfined, wrapped, bare] = interleaved([
        &mut || succeed(&mut confined),
        &mut || succeed(&mut unconfined),
        &mut || succeed(&mut wrapped),
        &mut || succeed(&mut bare),
    ]);
    let (ours, theirs) = (confined - unconfined, wrapped - bare);
    let detail = format!("{ours:.1} ms against {theirs:.1} ms");
    report("cost of confinement over bwrap's", ours / theirs, "x", Target::AtMost(1.0), &detail);
    let detail = format!("{confined:.1} ms against {wrapped:.1} ms");
    report("whole launch over bwrap's", confined / wrapped, "x", Target::AtMost(1.2), &detail);
}

/// Times a server that `add` has installed against the same files started bare, and against its usual runner.
fn first_response(scratch: &Path, source: &str, runtime: &Path, mut runner: Command, targets: [f64; 2]) {
    let (kind, _) = source.split_once(':').unwrap();
    let (home, notes) = (scratch.join(kind), scratch.join("notes"));
    fs::create_dir_all(&notes).unwrap();
    let arguments = if kind == "npm" { vec![&notes] } else { Vec::new() };
    let command = |words: &[&str]| {
        let mut command = mcp_verify();
        command.args(words).env("MCP_VERIFY_HOME", &home);
        command
    };
    let mut add = command(&["add", source, "--name", "tool", "--yes", "--runtime"]);
    // With uv, `add` takes a fraction of the time that it takes with pip.
    let (uv, path) = (installs::uv().with_file_name(""), std::env::var_os("PATH").unwrap());
    add.env("PATH", std::env::join_paths(std::env::split_paths(&path).chain([uv])).unwrap());
    succeed(add.arg(runtime).arg("--read").arg(&notes).arg("--").args(&arguments));
    let config = home.join("mcp-verify.toml");
    let settings = fs::read_to_string(&config).unwrap();
    fs::write(&config, settings.replace("[tools.tool.sandbox]", &format!("[tools.tool.sandbox]\n{SEALED}")))
        .unwrap();
    let mut sealed = command(&["run", "tool"]);

    let mut installs = fs::read_dir(home.join("store")).unwrap().map(|entry| entry.unwrap().path());
    let install = installs.find(|folder| folder.join("tree").exists()).unwrap();
    let manifest = Envelope::load(&install.join("manifest.json")).unwrap().unverified_manifest().unwrap();
    let (tree, (program, words)) = (home.join("bare"), manifest.command().split_first().unwrap());
    // The bare side has none of our bytecode. Python writes its usual kind in the round that is not timed.
    succeed(Command::new("cp").arg("-a").arg(install.join("tree")).arg(&tree));
    succeed(Command::new("find").arg(&tree).args(["-name", "*.pyc", "-delete"]));
    let mut bare = Command::new(if program.contains('/') { tree.join(program) } else { runtime.into() });
    bare.args(words).args(&arguments).current_dir(&tree).env_clear().env("PATH", "/usr/bin:/bin");

    // The runner fills its cache once. It is then kept from asking its registry, which favours it.
    runner.args(&arguments).current_dir(scratch).env_remove("PYTHONDONTWRITEBYTECODE");
    runner.env("npm_config_cache", scratch.join("npm-cache")).env("UV_CACHE_DIR", scratch.join("uv-cache"));
    drop(Session::open(&mut runner));
    runner.envs([("npm_config_offline", "true"), ("UV_OFFLINE", "true")]).env_remove("NODE_EXTRA_CA_CERTS");

    let [bare, sealed, runner] = interleaved_over(
        LAUNCHES,
        [
            &mut || (Session::open(&mut bare), None),
            &mut || (Session::open(&mut sealed), Some(Settle)),
            &mut || (Session::open(&mut runner), None),
        ],
    );
    for (what, ours, theirs, target) in [
        ("sealed, over bare", sealed, bare, targets[0]),
        ("sealed, over its runner", sealed, runner, targets[1]),
    ] {
        let detail = format!("{ours:.1} ms against {theirs:.1} ms");
        report(
            &format!("{kind} first response, {what}"),
            ours / theirs,
            "x",
            Target::AtMost(target),
            &detail,
        );
    }
}

/// The kernel frees a launch's namespaces after it has ended, which must not be charged to the next.
struct Settle;

impl Drop for Settle {
    fn drop(&mut self) {
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

/// A confined server inherits no variables, and some, such as NODE_EXTRA_CA_CERTS, slow Node's start.
pub fn bare(server: &installs::Server) -> Command {
    let mut command = Command::new(installs::require("node"));
    command.args(server.command.split(' ').skip(1)).current_dir(&server.tree).env_clear();
    command
}

pub fn sign(scratch: &Path, tree: &Path, command: &str) {
    let flags = "--key bench.key --name tool --version 1.0.0 --out tool.manifest.json --";
    let words = flags.split(' ').chain(command.split(' '));
    succeed(mcp_verify().arg("sign").arg(tree).args(words).current_dir(scratch));
}

/// Configures the last signed tree in a home of its own, and returns the command that launches it.
pub fn launcher(scratch: &Path, home: &str, tree: &Path, sandbox: &str, verb: &str) -> Command {
    let home = scratch.join(home);
    let config = format!(
        "[keys]\nbench = '../bench.pem'\n[tools.tool]\npath = {tree:?}\nmanifest = '../tool.manifest.json'\n\
         signers = ['bench']\n[tools.tool.sandbox]\n{sandbox}\n"
    );
    fs::create_dir(&home).unwrap();
    fs::write(home.join("mcp-verify.toml"), config).unwrap();
    let mut command = mcp_verify();
    command.args([verb, "tool"]).env("MCP_VERIFY_HOME", home);
    command
}
