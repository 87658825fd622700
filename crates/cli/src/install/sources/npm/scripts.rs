//! Finds what an installed tree still lacks, and runs npm's scripts in the sandbox.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcp_verify_policy::network::Network;
use mcp_verify_verifier::files;
use serde_json::Value;
use walkdir::WalkDir;

use super::Npm;
use crate::advisories::refuse_malware_in;
use crate::base::package;
use crate::install::confined::Job;
use crate::install::installer::progress;
use crate::install::sources::build_network;

/// The shell that npm runs scripts with. It lists each package's folder, because npm reports success even
/// where its settings have kept a script from running.
const LISTING_SHELL: &str = "#!/bin/sh\npwd -P >>\"$SCRIPTS_RUN\"\nexec /bin/sh \"$@\"\n";

/// Words of an install script that compiles or downloads a native add-on.
const ADD_ON_BUILDERS: &[&str] = &["node-gyp", "node-pre-gyp", "prebuild-install", "cmake-js"];

/// A package of the tree.
struct Installed {
    name: String,
    folder: String,
    manifest: Value,
    is_optional: bool,
    /// The text of the scripts that npm would run when installing it.
    scripts: String,
}

impl Npm<'_> {
    /// Runs every install script if the user asked for that. Otherwise it runs only those that build a native
    /// add-on, without which the tree cannot work. Returns notes on what is still missing.
    pub(super) fn complete(&self, root: &Path) -> Result<Vec<String>> {
        let (packages, runs_all) = (installed(root)?, self.task.options.install_scripts);
        let (wanted, left): (Vec<_>, Vec<_>) = (packages.iter().filter(|it| !it.scripts.is_empty()))
            .partition(|it| runs_all || it.lacks_add_on(root));
        let mut notes = Vec::new();
        for package in &packages {
            let Some(lack) = package.lacks_platform_part(&packages) else { continue };
            // A package's script may make up for the part, and a build may not use the package at all.
            let is_needed =
                root == self.task.install.tree() && !wanted.iter().any(|it| it.folder == package.folder);
            ensure!(
                !is_needed,
                "{lack}. If the package works without it, install it yourself and add the folder"
            );
            notes.push(lack);
        }
        if !wanted.is_empty() {
            let _step =
                progress(format_args!("running the install scripts of {} in the sandbox", names(&wanted)));
            let mut args = vec!["rebuild", "--"];
            args.extend(wanted.iter().filter(|_| !runs_all).map(|it| it.name.as_str()));
            let running: Vec<_> = wanted.iter().map(|it| it.folder.as_str()).collect();
            let publisher = self.task.publisher();
            let before = publisher.as_ref().map(|check| check.before_scripts(root, &running)).transpose()?;
            let ran = self.run_confined(root, &args).with_context(|| {
                format!(
                    "cannot build {} (native code takes python3, make and a C++ compiler)",
                    names(&wanted)
                )
            })?;
            if let Some((check, before)) = publisher.zip(before.flatten()) {
                check.after_scripts(before)?;
            }
            let real = root.canonicalize()?;
            let has_run = |it: &Installed| ran.lines().any(|line| real.join(&it.folder) == Path::new(line));
            let skipped: Vec<_> = wanted.iter().copied().filter(|it| !has_run(it)).collect();
            ensure!(skipped.is_empty(), "npm did not run the install scripts of {}", names(&skipped));
            notes.push(format!("the install scripts of {} ran in the sandbox", names(&wanted)));
        }
        if !left.is_empty() {
            notes.push(format!(
                "the install scripts of {} did not run; --install-scripts, for `add` or `update`, runs them in the sandbox",
                names(&left)
            ));
        }
        Ok(notes)
    }

    /// Runs npm in the sandbox with scripts on. Returns the folders that a script ran in, one on each line.
    pub(super) fn run_confined(&self, folder: &Path, args: &[&str]) -> Result<String> {
        let (Self { task, node, .. }, (npm, package)) = (self, self.script_and_package()?);
        refuse_malware_in(task.config, task.tool, folder)?;
        let own = tempfile::tempdir()?;
        let (shell, list) = (own.path().join("shell"), own.path().join("list"));
        files::create(&shell, LISTING_SHELL.as_bytes(), 0o755)?;
        files::create(&list, b"", 0o644)?;
        let mut read = vec![package];
        let mut env = vec![
            ("npm_config_update_notifier", "false".into()),
            ("npm_config_foreground_scripts", "true".into()),
            // From version 12, npm runs only the scripts that a project has approved.
            ("npm_config_dangerously_allow_all_scripts", "true".into()),
            ("npm_config_script_shell", shell.clone().into()),
            ("SCRIPTS_RUN", list.clone().into()),
        ];
        // With Node's own headers at hand, native modules build with no download.
        if let Some(prefix) = node.ancestors().nth(2).filter(|prefix| prefix.join("include/node").is_dir()) {
            read.push(prefix.join("include/node"));
            env.push(("npm_config_nodedir", prefix.into()));
        }
        let args = [npm.into()].into_iter().chain(args.iter().map(Into::into)).collect();
        let network = Network::new(build_network(task.options)?, Vec::new())?;
        Job { runtime: node, args, folder, read, write: vec![own.path().into()], network, env }
            .run(task.config, task.tool)?;
        Ok(files::read_text(&list, 1)?)
    }
}

impl Installed {
    fn lacks_add_on(&self, root: &Path) -> bool {
        let is_add_on = |entry: walkdir::DirEntry| entry.path().extension().is_some_and(|it| it == "node");
        !self.is_optional
            && ADD_ON_BUILDERS.iter().any(|builder| self.scripts.contains(builder))
            && !self.platform_parts().any(|part| root.join("node_modules").join(part).exists())
            && !WalkDir::new(root.join(&self.folder)).into_iter().flatten().any(is_add_on)
    }

    /// npm says nothing when it leaves an optional dependency out, as it does if the download fails or the
    /// dependency needs another Node.
    fn lacks_platform_part(&self, packages: &[Self]) -> Option<String> {
        let first = self.platform_parts().next().filter(|_| !self.is_optional)?;
        (!self.platform_parts().any(|part| packages.iter().any(|it| it.name == part))).then(|| {
            format!(
                "npm left out {first}, the part of {} for this machine; `npm install {first}` shows why",
                self.name
            )
        })
    }

    /// Its optional dependencies that are named for this system and processor.
    fn platform_parts(&self) -> impl Iterator<Item = &str> {
        let system = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
        let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        let optional = self.manifest["optionalDependencies"].as_object().into_iter().flat_map(|it| it.keys());
        optional.map(String::as_str).filter(move |name| name.contains(system) && name.contains(processor))
    }
}

/// Lists the packages that npm installed. A bundled one came built, as part of another.
fn installed(root: &Path) -> Result<Vec<Installed>> {
    let lock = package::json(&root.join("package-lock.json"))?;
    let read = |(folder, listed): (&String, &Value)| {
        let name = folder.rsplit_once("node_modules/")?.1.into();
        let manifest = package::json(&root.join(folder).join("package.json")).ok()?;
        let mut scripts: String = ["preinstall", "install", "postinstall"]
            .iter()
            .filter_map(|it| manifest["scripts"][it].as_str())
            .collect();
        let has_own_build = ["preinstall", "install"].iter().any(|it| manifest["scripts"][it].is_string());
        if !has_own_build && manifest["gypfile"] != false && root.join(folder).join("binding.gyp").exists() {
            scripts.push_str("node-gyp rebuild");
        }
        if listed["inBundle"] == true {
            scripts.clear();
        }
        Some(Installed {
            name,
            folder: folder.clone(),
            manifest,
            is_optional: listed["optional"] == true,
            scripts,
        })
    };
    Ok(lock["packages"].as_object().into_iter().flatten().filter_map(read).collect())
}

fn names(packages: &[&Installed]) -> String {
    let names: BTreeSet<_> = packages.iter().map(|it| it.name.as_str()).collect();
    Vec::from_iter(names).join(", ")
}
