//! Installs from an npm registry, with the user's npm and its settings.

mod checkout;
mod confined;
mod cool_down;
mod lock;
pub(super) mod resolved;
mod scripts;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use mcp_verify_sandbox::Shebang;
use mcp_verify_verifier::files;
use regex::Regex;
use serde_json::Value;

use super::{InstalledTree, Task, choose_program, locked, more_packages};
use crate::base::{package, regex, terminal};
use crate::config::{Packages, Release};
use crate::hosts::Registry;
use crate::install::ages::Reader;
use crate::install::confined::Installer;
use crate::install::installer::progress;
use crate::install::publisher;
use crate::install::registries;
use crate::store::{Options, Source};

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

const FLAGS: &str = "--ignore-scripts --global=false --workspaces=false --save-exact --package-lock --install-links \
    --include=optional --loglevel=warn --no-color --omit-lockfile-registry-resolved=false --no-audit --no-fund --no-update-notifier";

/// Matches npm's warning that a package's `engines` rule out the Node in use.
const WRONG_NODE: &str =
    r"package: '([^']+)',\n.*required: \{[^}]*?node: '([^']+)'[^}]*\},\n.*current: \{ node: '([^']+)'";

/// The archive of a repository's package, which lies in the tree while it is installed.
const ARCHIVE: &str = "package.tgz";

/// The programs that install one tool.
struct Npm<'a> {
    task: Task<'a>,
    node: PathBuf,
    npm: PathBuf,
    /// The Bun that the user chose to run the tool. Node still installs it.
    bun: Option<&'a Path>,
    registries: registries::Npm,
    /// npm in the sandbox, with the cache that its runs for this install share.
    installer: OnceCell<Installer<'a>>,
}

pub(super) fn install(task: Task<'_>, name: &str, requirement: &str) -> Result<InstalledTree> {
    Npm::find(task)?.install(name, requirement)
}

pub(super) fn install_checkout(task: Task<'_>, folder: &Path) -> Result<InstalledTree> {
    let npm = Npm::find(task)?;
    let (archive, in_tree) = (npm.pack(folder)?, task.install.tree().join(ARCHIVE));
    let manifest = package::json(&folder.join("package.json"))?;
    let name = manifest["name"].as_str().unwrap_or_default();
    Source::npm(name, None)?;
    fs::rename(archive, &in_tree)?;
    let mut tree = npm.install(name, &format!("{name}@file:{ARCHIVE}"))?;
    fs::remove_file(in_tree)?;
    // No registry has this archive, and another npm packs the same files into other bytes.
    tree.packages.entry(format!("node_modules/{name}")).and_modify(|own| own.hash = None);
    Ok(tree)
}

/// Lists the packages of a finished tree. One whose script may have changed it is held by its hash alone.
pub(super) fn read_installed(root: &Path, options: &Options) -> Result<Packages> {
    let (mut packages, lock) =
        (resolved::read(root, &options.exclude)?, package::json(&root.join("package-lock.json"))?);
    for (place, package) in packages.iter_mut().filter(|(_, package)| package.hash.is_some()) {
        package.files = package.files.filter(|_| lock["packages"][place]["hasInstallScript"] != true);
    }
    Ok(packages)
}

impl<'a> Npm<'a> {
    fn find(task: Task<'a>) -> Result<Self> {
        let bun = task.runtime.filter(|runtime| runtime.file_stem().is_some_and(|name| name == "bun"));
        let chosen = task.runtime.filter(|_| bun.is_none());
        let node = task.programs.installer_runtime("node", chosen)?;
        let npm = task.programs.npm(chosen.and(Some(&*node)))?;
        fs::create_dir(task.install.tree())?;
        let registries = registries::Npm::read(task.programs, &npm)?;
        Ok(Self { task, node, npm, bun, registries, installer: OnceCell::new() })
    }

    fn install(&self, name: &str, requirement: &str) -> Result<InstalledTree> {
        let (Task { programs, options, .. }, root) = (self.task, self.task.install.tree());
        fs::write(root.join("package.json"), "{\"name\": \"installed-tool\", \"private\": true}\n")?;
        let more = more_packages(options, Registry::Npm)?;
        let mut args = vec!["--omit=dev", "--", requirement];
        args.extend(more.iter().map(String::as_str));
        let (mut notes, packages) = match self.task.locked {
            Some(release) => self.download_locked(&root, name, release)?,
            None => {
                (self.download_aged(&root, &args, requirement)?, resolved::read(&root, &options.exclude)?)
            }
        };
        let publisher = self.task.publisher();
        if let Some(check) = &publisher {
            notes.splice(..0, check.npm(&root, name, requirement, self.task.locked.is_some())?);
        }
        let own = packages
            .get(&format!("node_modules/{name}"))
            .with_context(|| format!("npm did not install {name}"))?;
        // npm takes this for an alias, and the other package's provenance would then vouch for it.
        ensure!(own.name == name, "the registry serves the package {} in place of {name}", own.name);
        let check = self.task.provenance_check().filter(|_| !root.join(ARCHIVE).exists());
        let provenance = check.map(|check| check.npm(&self.registries, own)).transpose()?;

        let manifest_of =
            |name: &str| package::json(&root.join("node_modules").join(name).join("package.json"));
        let (manifest, mut bins) = (manifest_of(name)?, BTreeMap::new());
        let others = more.iter().filter_map(|it| Some(it.rsplit_once('@')?.0));
        for name in others.clone().filter(|_| options.bin.is_some()).chain([name]) {
            let own = bin_entries(&manifest_of(name)?).into_iter();
            bins.extend(own.map(|(bin, path)| (bin, format!("node_modules/{name}/{path}"))));
        }
        let program = choose_program(options, name, &bins)?;
        if publisher.is_some() {
            publisher::require_own(program, program.starts_with(&format!("node_modules/{name}/")))?;
        }
        let warn = |notes: &[String]| notes.iter().for_each(terminal::warn);
        notes.extend(self.complete(&root).inspect_err(|_| warn(&notes))?);
        if self.task.locked.is_some() {
            resolved::list_only(&root, &Vec::from_iter(others.chain([name])))?;
        }
        let command = command_for(&root, program).inspect_err(|_| warn(&notes))?;
        let runtime = match command[0].as_str() {
            "node" if self.bun.is_none() => Some(self.node.clone()),
            "node" | "bun" => Some(programs.launch_runtime("bun", self.bun)?),
            _ => None,
        };
        Ok(InstalledTree {
            package: name.into(),
            version: manifest["version"].as_str().with_context(|| format!("{name} has no version"))?.into(),
            runtime,
            root,
            command,
            notes,
            packages,
            provenance,
            ..InstalledTree::default()
        })
    }

    /// Installs the packages of a release, and holds them to it.
    fn download_locked(&self, root: &Path, name: &str, release: &Release) -> Result<(Vec<String>, Packages)> {
        resolved::write_lock(root, release, name)?;
        let notes = self.run("ci", root, &[], &format!("{name}@{}", release.version));
        let notes = notes.map_err(|cause| locked::explain(release, cause))?;
        let packages = resolved::compare(root, &self.task.options.exclude, release)?;
        self.task.check_locked_ages(Reader::Npm(&self.registries), Registry::Npm, &packages)?;
        Ok((notes, packages))
    }

    fn download(&self, folder: &Path, args: &[&str], what: &str) -> Result<Vec<String>> {
        self.run("install", folder, args, what)
    }

    /// Runs `npm install` or `npm ci` in a folder, with no code of any package. Returns a note if this Node is
    /// not one that they support.
    fn run(&self, verb: &str, folder: &Path, args: &[&str], what: &str) -> Result<Vec<String>> {
        let _step = progress(format_args!("installing {what} with npm"));
        let mut command = self.task.programs.command(&self.npm)?;
        // `--prefix` would choose the folder too, but npm would then look for its global npmrc there.
        command.arg(verb).args(FLAGS.split(' ')).args(args).current_dir(folder);
        let output = self
            .run_installer(command.envs(SETTINGS.iter().copied()))
            .with_context(|| format!("cannot install {what}"))?;
        lock::check_origins(self.task.config.floor()?, folder)
            .with_context(|| format!("{what} is refused"))?;
        let note = wrong_node(&String::from_utf8_lossy(&output.stderr), what);
        Ok(note.filter(|_| self.bun.is_none()).into_iter().collect())
    }
}

/// Gives a note if npm's `warnings` say that a package needs another Node. `what` is being installed.
pub(super) fn wrong_node(warnings: &str, what: &str) -> Option<String> {
    static WARNING: LazyLock<Regex> = LazyLock::new(|| regex(WRONG_NODE));
    let found: Vec<_> = WARNING.captures_iter(warnings).map(|found| found.extract().1).collect();
    // The tool's own package says best what it needs.
    let is_own = |[package, ..]: &&[&str; 3]| {
        let rest = package.rsplit_once('@').and_then(|(name, _)| what.strip_prefix(name));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['@', ' ']))
    };
    let [package, wanted, used] = found.iter().find(is_own).or(found.first())?;
    Some(format!(
        "{package} needs Node {wanted}, and this one is {used}; if it fails, choose another with --runtime"
    ))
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

/// Gives a program's command. Node or Bun runs one whose `#!` line or name says so, and any other starts itself.
pub fn command_for(root: &Path, program: &str) -> Result<Vec<String>> {
    let file = files::open_regular(&root.join(program))
        .with_context(|| format!("cannot read the program {program}"))?;
    let mut start = Vec::new();
    file.take(Shebang::MAX_BYTES).read_to_end(&mut start)?;
    Ok(command_of_script(&start, program))
}

pub(super) fn command_of_script(start: &[u8], program: &str) -> Vec<String> {
    let mut words: Vec<String> = match Shebang::parse(start) {
        Some(line) => {
            // A relative path leads to a program of the package's own.
            let is_runtime = |(word, name): &(&String, &str)| {
                ["node", "bun"].contains(name) && (word == name || word.starts_with('/'))
            };
            let mut rest = line.words().iter().zip(line.names()).skip_while(|it| !is_runtime(it));
            let runtime = rest.next().map(|(_, name)| name.to_owned());
            runtime.into_iter().chain(rest.map(|(word, _)| word.clone())).collect()
        }
        None if [".js", ".mjs", ".cjs"].iter().any(|ending| program.ends_with(ending)) => vec!["node".into()],
        None => Vec::new(),
    };
    words.push(program.into());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_runtime_is_named_and_its_options_stay_as_written() {
        for (start, expected) in [
            ("#!/usr/bin/env -S node --import /opt/a.mjs\r\n", "node --import /opt/a.mjs b"),
            ("#!/opt/bin/bun\n", "bun b"),
            ("#!/bin/sh\nnode", "b"),
        ] {
            assert_eq!(command_of_script(start.as_bytes(), "b").join(" "), expected);
        }
    }
}
