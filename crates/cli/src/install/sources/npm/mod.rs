//! Installs from an npm registry, with the user's npm and its settings.

mod lock;

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};
use mcp_verify_verifier::files;
use serde_json::Value;

use super::{InstalledTree, Task, build_network, choose_program};
use crate::base::package;
use crate::install::confined::Job;
use crate::install::installer::{self, progress};

/// The settings that keep npm from running a package's code. They are variables, which outrank every `.npmrc`
/// and reach the npm that npm starts for a git dependency. Some releases run such a dependency's code despite
/// `ignore_scripts`, so git and the shell are off too. The shell is a full path, since npm looks a bare name
/// up among the packages' own programs.
const SETTINGS: &[(&str, &str)] = &[
    ("npm_config_ignore_scripts", "true"),
    ("npm_config_git", "false"),
    ("npm_config_allow_git", "none"),
    ("npm_config_script_shell", "/dev/null"),
];

const FLAGS: &str = "--ignore-scripts --global=false --workspaces=false --save-exact --package-lock --install-links --omit=dev \
    --omit-lockfile-registry-resolved=false --no-audit --no-fund --no-update-notifier";

pub(super) fn install(task: Task<'_>, name: &str, version: Option<&str>) -> Result<InstalledTree> {
    let Task { programs, install, options, runtime, .. } = task;
    let (root, node) = (install.tree(), programs.installer_runtime("node", runtime)?);
    let beside = Some(node.with_file_name("npm")).filter(|npm| npm.is_file());
    let npm = programs.npm(runtime.and(Some(&*node)))?;
    fs::create_dir(&root)?;
    fs::write(root.join("package.json"), "{\"name\": \"installed-tool\", \"private\": true}\n")?;
    let spec = format!("{name}@{}", version.unwrap_or("latest"));
    let step = progress(format_args!("installing {spec} with npm"));
    let mut command = programs.command(&npm)?;
    command.arg("install").args(FLAGS.split(' ')).args(["--", &spec]);
    // `--prefix` would choose the folder too, but npm would then look for its global npmrc there.
    command.current_dir(&root);
    installer::run(install, command.envs(SETTINGS.iter().copied()))
        .with_context(|| format!("cannot install {spec}"))?;
    drop(step);
    lock::check_origins(&root).with_context(|| format!("{spec} is refused"))?;

    let folder = format!("node_modules/{name}");
    let manifest = package::json(&root.join(&folder).join("package.json"))?;
    let program = choose_program(options, name, &bin_entries(&manifest))
        .map(|program| format!("{folder}/{program}"))?;
    let mut notes = Vec::new();
    if options.install_scripts {
        let _step = progress("running install scripts in the sandbox");
        run_scripts(task, &root, &node, &beside.unwrap_or(npm))?;
    } else if let scripted @ [_, ..] = with_scripts(&root)?.as_slice() {
        notes.push(format!(
            "the install scripts of {} did not run; --install-scripts runs them in the sandbox",
            scripted.join(", ")
        ));
    }
    let command = command_for(&root, &program)?;
    Ok(InstalledTree {
        package: name.into(),
        version: manifest["version"].as_str().with_context(|| format!("{name} has no version"))?.into(),
        runtime: (command[0] == "node").then_some(node),
        root,
        command,
        notes,
        ..InstalledTree::default()
    })
}

/// The `bin` of a `package.json`: paths by program name.
pub fn bin_entries(manifest: &Value) -> BTreeMap<String, String> {
    let entry = |name: &str, path: &Value| {
        Some((name.to_owned(), path.as_str()?.trim_start_matches("./").to_owned()))
    };
    match manifest["bin"].as_object() {
        Some(programs) => programs.iter().filter_map(|(name, path)| entry(name, path)).collect(),
        None => manifest["name"]
            .as_str()
            .and_then(|name| entry(name.rsplit('/').next()?, &manifest["bin"]))
            .into_iter()
            .collect(),
    }
}

/// Gives a program's command. Node runs one whose `#!` line or name says so, and any other starts itself.
pub fn command_for(root: &Path, program: &str) -> Result<Vec<String>> {
    let file = files::open_regular(&root.join(program))
        .with_context(|| format!("cannot read the program {program}"))?;
    let mut line = Vec::new();
    BufReader::new(file.take(256)).read_until(b'\n', &mut line)?;
    let line = String::from_utf8_lossy(&line);
    let mut words: Vec<String> = match line.strip_prefix("#!") {
        Some(line) => line
            .split_whitespace()
            .skip_while(|word| word.rsplit('/').next() != Some("node"))
            .map(Into::into)
            .collect(),
        None if [".js", ".mjs", ".cjs"].iter().any(|ending| program.ends_with(ending)) => vec![String::new()],
        None => Vec::new(),
    };
    words.first_mut().into_iter().for_each(|first| *first = "node".into());
    words.push(program.into());
    Ok(words)
}

fn with_scripts(root: &Path) -> Result<Vec<String>> {
    let lock = package::json(&root.join("package-lock.json"))?;
    let packages = lock["packages"].as_object().into_iter().flatten();
    let scripted =
        packages.filter(|(path, package)| package["hasInstallScript"] == true && root.join(path).exists());
    Ok(scripted.filter_map(|(path, _)| Some(path.rsplit_once("node_modules/")?.1.to_owned())).collect())
}

fn run_scripts(task: Task<'_>, root: &Path, node: &Path, npm: &Path) -> Result<()> {
    let npm = npm.canonicalize()?;
    let package = npm.ancestors().nth(2).filter(|folder| folder.join("package.json").is_file());
    let mut read = vec![
        package.with_context(|| format!("{} is not npm itself; put npm on PATH", npm.display()))?.to_owned(),
    ];
    let mut env = vec![("npm_config_update_notifier", "false".into())];
    // With Node's own headers at hand, native modules build with no download.
    if let Some(prefix) = node.ancestors().nth(2).filter(|prefix| prefix.join("include/node").is_dir()) {
        read.push(prefix.join("include/node"));
        env.push(("npm_config_nodedir", prefix.into()));
    }
    let network = build_network(task.options)?;
    let args = vec![npm.into(), "rebuild".into(), "--foreground-scripts".into()];
    Job { runtime: node, args, folder: root, read, network, env }.run(task.config, task.tool)
}
