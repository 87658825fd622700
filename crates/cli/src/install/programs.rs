//! Finds the installers and runtimes that an install starts.
//!
//! They are asked for their settings with all of the user's rights, before the user has agreed to anything. So
//! none is started from a place that a tool can write, or from the project that names the server.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use mcp_verify_sandbox::{Layer, Profile};

use crate::base::is_within;
use crate::config::Config;
use crate::tool::profile;

const SKIPPED: &str = "relative entries, the server's project and folders that a tool can write are skipped";

pub struct Programs {
    /// The places that tools can write. Nothing is launched with this profile.
    profile: Profile,
    /// The folders that hold the server's project, which a stranger may have written.
    pub projects: Vec<PathBuf>,
    /// The layers that are waived for a tool that is not configured yet.
    pub(super) waived: Vec<Layer>,
}

impl Programs {
    pub fn new(config: &Config) -> Self {
        let profile = profile::new(config, "install", config.home.states(), config.home.scratch());
        Self { profile, projects: Vec::new(), waived: Vec::new() }
    }

    /// Adds the `write` grants of a tool that is not configured yet, since its trial launch has them.
    pub(super) fn add_writable(&mut self, paths: &[PathBuf]) {
        self.profile.write.extend_from_slice(paths);
    }

    /// Prepares to start a program, with a `PATH` that keeps its children to the same rule.
    pub fn command(&self, program: &Path) -> Result<Command> {
        self.check(program)?;
        let folders = self.search_path().chain(program.parent().map(Into::into));
        let mut command = Command::new(program);
        command.env("PATH", std::env::join_paths(folders)?).stdin(Stdio::null());
        Ok(command)
    }

    /// Runs a program that prints one path.
    pub(super) fn ask_for_path<'a>(
        &self,
        program: &Path,
        args: impl IntoIterator<Item = &'a str>,
    ) -> Option<PathBuf> {
        ask_for_path(self.command(program).ok()?.args(args))
    }

    /// Finds the first program of this name on `PATH` that may be started.
    pub(super) fn find(&self, name: &str) -> Option<PathBuf> {
        self.search_path().map(|folder| folder.join(name)).find(|program| self.check(program).is_ok())
    }

    /// Finds the npm beside a chosen Node, which has its own global settings, or else the one on `PATH`.
    pub fn npm(&self, node: Option<&Path>) -> Result<PathBuf> {
        let beside = |node: &Path| Some(node.with_file_name("npm")).filter(|npm| npm.is_file());
        let found = node.and_then(beside).or_else(|| self.find("npm"));
        let found = found.or_else(|| beside(&self.installer_runtime("node", None).ok()?));
        found.with_context(|| format!("npm is not on PATH ({SKIPPED}); install it"))
    }

    /// Gives the full path of the Node or Python that installs a package. It is started and asked,
    /// because the program on `PATH` may be a version manager's shim.
    pub(super) fn installer_runtime(&self, name: &str, chosen: Option<&Path>) -> Result<PathBuf> {
        let program = match chosen {
            Some(chosen) => self.outside_projects(chosen)?,
            None => self.find_runtime(name)?,
        };
        let question: &[&str] = match name {
            "node" => &["--print", "process.execPath"],
            _ => &["-ISc", "import os, sys; print(os.path.realpath(sys.executable))"],
        };
        ask_for_path(self.command(&program)?.args(question))
            .with_context(|| format!("{} does not work as {name}; pass --runtime", program.display()))
    }

    /// Finds a Python by a version such as `3.12` or `>=3.11`, among those that uv manages too.
    pub fn python_from_uv(&self, version: Option<&str>) -> Option<PathBuf> {
        let mut uv = self.command(&self.find("uv")?).ok()?;
        ask_for_path(uv.args(["python", "find"]).args(version).env_remove("VIRTUAL_ENV"))
    }

    /// Gives the full path of the runtime for a folder or bundle, since a desktop host's `PATH` may
    /// lack it. A chosen one that is not on `PATH` is never started here: only its links are resolved.
    pub(super) fn launch_runtime(&self, name: &str, chosen: Option<&Path>) -> Result<PathBuf> {
        let program =
            chosen.map_or_else(|| self.find_runtime(name), |path| Ok(std::path::absolute(path)?))?;
        if !["node", "python", "python3"].contains(&name) {
            Ok(program)
        } else if self.search_path().any(|folder| program.parent() == Some(&folder)) {
            self.installer_runtime(name, Some(&program))
        } else {
            program.canonicalize().with_context(|| format!("cannot use the runtime {}", program.display()))
        }
    }

    /// Replaces a project's link to Node or Python, as a virtual environment has, with its target.
    /// Any other program of a project is refused.
    pub fn outside_projects(&self, runtime: &Path) -> Result<PathBuf> {
        let is_runtime = |target: &PathBuf| {
            let name = target.file_name().unwrap_or_default().to_string_lossy();
            ["node", "python", "pypy"].iter().any(|start| name.starts_with(start))
        };
        let runtime = std::path::absolute(runtime)?;
        let target = runtime.canonicalize().ok().filter(|it| self.is_in_project(&runtime) && is_runtime(it));
        let runtime = target.unwrap_or(runtime);
        self.check(&runtime).map(|()| runtime)
    }

    fn find_runtime(&self, name: &str) -> Result<PathBuf> {
        let from_uv = || self.python_from_uv(None);
        let found = match name {
            "python" | "python3" => self.find("python3").or_else(|| self.find("python")).or_else(from_uv),
            _ => self.find(name),
        };
        found.with_context(|| format!("{name} is not on PATH ({SKIPPED}); install it, or pass --runtime"))
    }

    /// npm's `#!` line and uv look a runtime up for themselves, so a folder is also left out if its
    /// runtime may not be started.
    fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        self.profile.search_path().filter(|folder| {
            let mut runtimes = ["node", "python", "python3"].into_iter().map(|name| folder.join(name));
            !self.is_in_project(folder) && runtimes.all(|it| !it.exists() || self.check(&it).is_ok())
        })
    }

    fn check(&self, program: &Path) -> Result<()> {
        ensure!(
            !self.is_in_project(program),
            "{} lies in its project, and would have to be run unconfined; pin the server with `mcp-verify add`",
            program.display()
        );
        Ok(self.profile.check_unconfined(program)?)
    }

    fn is_in_project(&self, path: &Path) -> bool {
        self.projects.iter().any(|project| is_within(path, project))
    }
}

/// Runs a program that prints one path. It starts in `/`, so that no project's settings steer a shim.
fn ask_for_path(command: &mut Command) -> Option<PathBuf> {
    let output = command.current_dir("/").output().ok()?;
    let path = PathBuf::from(str::from_utf8(&output.stdout).ok()?.trim_end());
    (output.status.success() && path.is_absolute()).then_some(path)
}
