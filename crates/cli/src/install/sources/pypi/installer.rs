//! Has uv or pip install wheels, and finds out which ones they took.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::build;
use super::confined::Confined;
use super::index::Index;
use super::resolved::{Environment, Wheels, requirements};
use crate::base::path_text;
use crate::config::Release;
use crate::install::confined::Failed;
use crate::install::installer::progress;
use crate::install::sources::{Task, locked};

const PIP_WITHOUT_BUILDS: &str = include_str!("pip_without_builds.py");

/// The file in the install's folder that lists exact requirements while an installer runs.
const REQUIREMENTS: &str = "requirements.txt";

/// Fills an environment's `site` folder, with uv or pip.
pub(super) struct WheelInstaller<'a> {
    pub confined: &'a Confined<'a>,
    pub task: Task<'a>,
    pub python: &'a Path,
    pub index: &'a Index,
    pub site: &'a Path,
    pub requirement: &'a str,
}

impl WheelInstaller<'_> {
    /// Has the installer choose what goes with `wanted`, and returns the wheels that it took.
    pub fn install_chosen(
        &self,
        flags: &[&str],
        wanted: &[OsString],
        describe: impl Fn() -> Result<Environment>,
    ) -> Result<Wheels> {
        let wheels = self.install(flags, wanted)?;
        if self.uv().is_none() || self.task.options.install_scripts {
            return Ok(wheels);
        }
        // uv does not say which wheels it took. So it lists them, and installs them again by their hashes.
        let (chosen, list) = (describe()?, self.task.install.folder().join(REQUIREMENTS));
        let (mut packages, addresses) = (chosen.resolved(&wheels), chosen.addresses());
        packages.retain(|name, _| !addresses.contains_key(name));
        fs::write(&list, requirements(&packages, &addresses, false)?.join("\n"))?;
        let mut command = self.command("compile")?;
        // uv would start from this Python's first release, which a package may have ruled out.
        command.args(["--universal", "--python-version", &chosen.python_version]);
        command.args(["--no-deps", "--format", "pylock.toml"]).arg(&list);
        let listing =
            self.run(&command).context(
            "cannot list the installed packages' wheels (one may hold the .dist-info folder of a package that the \
             index lacks, or uv may be older than 0.7)",
        )?;
        let wheels = Wheels::from_pylock(&listing)?;
        packages = chosen.resolved(&wheels);
        packages.values_mut().for_each(|package| package.other_wheels.clear());
        fs::remove_dir_all(self.site)?;
        fs::create_dir(self.site)?;
        self.install_listed(&["--no-deps"], &requirements(&packages, &addresses, true)?).map(|_| wheels)
    }

    /// Installs the packages of a release. `built` is a repository's own package, with its wheel.
    pub fn install_locked(&self, release: &Release, built: Option<(String, url::Url)>) -> Result<Wheels> {
        let addresses = built.into_iter().map(|(own, url)| (own, url.into())).collect();
        // Another Python or platform may need a package that is not in the lock. The installer is left to find
        // that out, so that `sync` can name it.
        let python = self.site.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let is_alike = release.is_for_this_platform() && release.runtime.as_deref() == Some(&python);
        // Given one hash, pip wants one for everything. What it read is checked afterwards in any case.
        let has_all = release.packages.values().all(|package| package.hash.is_some());
        let with_hashes = !self.task.options.install_scripts && (self.uv().is_some() || is_alike && has_all);
        let mut lines = requirements(&release.packages, &addresses, with_hashes)?;
        let flags: &[&str] = match self.uv() {
            _ if is_alike => &["--no-deps"],
            // uv does not say what it read, so it must not unpack a wheel that the lock lacks.
            Some(_) if with_hashes && has_all => &["--require-hashes"],
            _ => &[],
        };
        let installed = if self.task.options.install_scripts {
            self.install(flags, &lines.drain(..).map(OsString::from).collect::<Vec<_>>())
        } else {
            self.install_listed(flags, &lines)
        };
        installed.map_err(|cause| locked::explain(release, cause))
    }

    /// Installs from lines of requirements, which can have hashes as arguments cannot.
    fn install_listed(&self, flags: &[&str], lines: &[String]) -> Result<Wheels> {
        let list = self.task.install.folder().join(REQUIREMENTS);
        fs::write(&list, lines.join("\n"))?;
        let verify = self.uv().map(|_| "--verify-hashes");
        let wheels =
            self.install(&[flags, verify.as_slice(), &["--requirement", &path_text(&list)?]].concat(), &[])?;
        fs::remove_file(list)?;
        Ok(wheels)
    }

    /// Runs the installer, after the builds if those are allowed. Only pip says which wheels it read.
    fn install(&self, flags: &[&str], wanted: &[OsString]) -> Result<Wheels> {
        let Self { task, python, site, requirement, .. } = *self;
        let (mut command, wheels) = (self.command("install")?, task.install.folder().join("wheels"));
        if task.options.install_scripts {
            let _step = progress(format_args!("building {requirement} in the sandbox"));
            let all: Vec<_> = flags.iter().map(OsString::from).chain(wanted.iter().cloned()).collect();
            build::wheels(task, python, &wheels, &wheels, &all)?;
            command.args(["--no-index", "--find-links"]).arg(&wheels);
        }
        let name = if self.uv().is_some() { "uv" } else { "pip" };
        let _step = progress(format_args!("installing {requirement} with {name}"));
        command.args(flags).arg("--target").arg(site).arg("--").args(wanted);
        let output = self.run(&command).map_err(|cause| {
            if !cause.is::<Failed>() {
                return cause.context(format!("cannot install {requirement}"));
            }
            cause.context(format!(
                "cannot install {requirement} (if a package has no wheel, --install-scripts builds it in the sandbox; \
                 if it needs another Python than {}, pass --runtime)",
                python.display()))
        })?;
        if wheels.exists() {
            fs::remove_dir_all(&wheels)?;
        }
        // A wheel that was built here has other bytes on every machine.
        if self.uv().is_some() || task.options.install_scripts {
            Ok(Wheels::default())
        } else {
            Wheels::from_pip(&output)
        }
    }

    fn run(&self, command: &Command) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.confined.run(command, self.site)?.stdout).into_owned())
    }

    fn uv(&self) -> Option<PathBuf> {
        self.task.programs.find("uv").filter(|_| self.index.suits_uv)
    }

    /// Prepares `pip VERB`, for wheels alone.
    fn command(&self, verb: &str) -> Result<Command> {
        let Self { task: Task { programs, options, .. }, python, index, .. } = *self;
        let mut command = match self.uv() {
            Some(uv) => {
                let mut command = programs.command(&uv)?;
                // By default uv links files to its cache, which may be the person's own.
                command.args(["pip", verb, "--link-mode", "copy", "--python"]).arg(python);
                // A repository's wheel can name dependencies by address, which uv would clone and build.
                command.env("GIT_ALLOW_PROTOCOL", "none");
                command
            }
            None => {
                let mut command = programs.command(python)?;
                // The sandbox's relay takes the place of pip's own proxy.
                let flags = "--no-user --no-compile --no-input --disable-pip-version-check --proxy=";
                command
                    .args(["-c", PIP_WITHOUT_BUILDS, verb])
                    .args(flags.split(' '))
                    .env("PIP_REQUIRE_VIRTUALENV", "0");
                index.apply_to_pip(&mut command)?;
                command
            }
        };
        if options.system_certificates {
            // The second name replaced the first in uv 0.11.
            command.env("UV_NATIVE_TLS", "1").env("UV_SYSTEM_CERTS", "1");
        }
        command.args(["--only-binary", ":all:"]);
        Ok(command)
    }
}
