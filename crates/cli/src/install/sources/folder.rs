//! Works out how to start a folder or file, which is pinned in place.

use std::path::Path;

use anyhow::{Context, Result};

use super::{InstalledTree, Task, choose_program, mcpb, npm};
use crate::base::package;
use crate::store::Options;

const USUAL_PROGRAMS: &[&str] =
    &["server.js", "index.js", "server.mjs", "index.mjs", "server.py", "main.py", "__main__.py"];
const USUAL_PYTHONS: &[&str] = &[".venv/bin/python3", "venv/bin/python3", "bin/python3"];

pub(super) fn read(task: Task<'_>, root: &Path, command: &[String]) -> Result<InstalledTree> {
    let Some(check) = task.publisher() else { return describe(task, root, command) };
    let (signed, mut notes) = check.in_place(root)?;
    let mut tree = describe(task, root, if command.is_empty() { signed.command() } else { command })?;
    notes.append(&mut tree.notes);
    Ok(InstalledTree { version: signed.version().into(), notes, ..tree })
}

fn describe(task: Task<'_>, root: &Path, command: &[String]) -> Result<InstalledTree> {
    let Task { programs, options, runtime, .. } = task;
    if command.is_empty() && mcpb::is_bundle(root) {
        return mcpb::read(task, root);
    }
    let command = if command.is_empty() { guess(root, options)? } else { command.to_vec() };
    let is_own = command[0].contains('/') || base(root).join(&command[0]).is_file();
    let (package, version) = package::name_and_version(root, None, None)?;
    let mut notes = Vec::new();
    if root.join(".git").exists() && options.exclude.is_empty() {
        notes.push("its .git folder is pinned too, so git's own writes will need an `update`; --exclude .git avoids that".into());
    }
    Ok(InstalledTree {
        root: root.into(),
        package,
        version,
        runtime: match is_own {
            true => runtime.map(std::path::absolute).transpose()?,
            false => Some(programs.launch_runtime(&command[0], runtime)?),
        },
        command,
        notes,
        ..InstalledTree::default()
    })
}

fn guess(root: &Path, options: &Options) -> Result<Vec<String>> {
    let first_of =
        |names: &[&str]| names.iter().find(|name| root.join(name).is_file()).map(|name| (*name).to_owned());
    let manifest = package::json(&root.join("package.json")).unwrap_or_default();
    let programs = npm::bin_entries(&manifest);
    let program = if root.is_file() {
        root.file_name().map(|name| name.to_string_lossy().into_owned())
    } else if !programs.is_empty() {
        Some(choose_program(options, manifest["name"].as_str().unwrap_or_default(), &programs)?.to_owned())
    } else {
        let main = manifest["main"].as_str().map(|main| main.trim_start_matches("./"));
        first_of(main.as_slice()).or_else(|| first_of(USUAL_PROGRAMS))
    };
    let program = program.with_context(|| {
        format!("cannot tell how to start {}; pass a --command such as 'node dist/index.js'", root.display())
    })?;
    match program.ends_with(".py") {
        true => Ok(vec![first_of(USUAL_PYTHONS).unwrap_or_else(|| "python3".into()), program]),
        false => npm::command_for(base(root), &program),
    }
}

fn base(root: &Path) -> &Path {
    root.parent().filter(|_| root.is_file()).unwrap_or(root)
}
