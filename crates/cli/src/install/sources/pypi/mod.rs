//! Installs from a Python index into a virtual environment, with the user's uv or pip.
//!
//! The environment's own Python never starts here, since it would run the packages' `.pth` files.

mod confined;
mod cool_down;
mod index;
mod logins;
mod provenance;
pub(super) mod resolved;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use mcp_verify_policy::network::{Grant, Network};
use mcp_verify_verifier::files;
use serde::Deserialize;

use self::confined::Confined;
use self::index::Index;
use self::provenance::BeforeBuilds;
use self::resolved::{Environment, Wheels, requirements};
use super::{InstalledTree, Task, build_network, choose_program, locked, more_packages};
use crate::advisories::pip_constraints;
use crate::base::python::name_in;
use crate::base::{children, path_text};
use crate::config::Release;
use crate::hosts::{Registry, Repository};
use crate::install::ages::Reader;
use crate::install::confined::{Failed, Job};
use crate::install::installer::{self, progress};
use crate::install::publisher;
use crate::store::Source;

const ENVIRONMENT: &str = include_str!("environment.py");
const PACKAGES: &str = include_str!("packages.py");
const PIP_WITHOUT_BUILDS: &str = include_str!("pip_without_builds.py");

/// The file in the install's folder that lists exact requirements while an installer runs.
const REQUIREMENTS: &str = "requirements.txt";

/// What `environment.py finish` prints.
#[derive(Deserialize)]
struct Finished {
    name: String,
    version: String,
    /// The package's programs by name, each as a path in the tree or as `-m MODULE`. If any package has
    /// a program that is named like this one, that is the only one.
    programs: BTreeMap<String, String>,
    /// The programs of every installed package, for `--bin`.
    all_programs: BTreeMap<String, String>,
    /// The paths that are not Python scripts.
    native: Vec<String>,
}

pub(super) fn install(task: Task<'_>, requirement: &str) -> Result<InstalledTree> {
    install_with(task, task.programs.installer_runtime("python3", task.runtime)?, requirement, None)
}

/// Builds a repository's own wheel in the sandbox, and installs that like any other.
pub(super) fn install_checkout(
    task: Task<'_>,
    folder: &Path,
    repository: &Repository,
) -> Result<InstalledTree> {
    let python = task.programs.installer_runtime("python3", task.runtime)?;
    let project = folder.join(repository.subdirectory.as_deref().unwrap_or_default());
    // A workspace's members inherit the sources of the projects around them.
    for file in
        project.ancestors().take_while(|it| it.starts_with(folder)).map(|it| it.join("pyproject.toml"))
    {
        let table = files::read_text(&file, 1).ok().and_then(|text| text.parse::<toml::Table>().ok());
        let sources = table.as_ref().and_then(|it| it.get("tool")?.get("uv")?.get("sources")?.as_table());
        ensure!(
            sources.is_none_or(toml::Table::is_empty),
            "its [tool.uv.sources] takes dependencies from elsewhere than your index; \
             clone it, run `uv sync` there, and add the folder"
        );
    }
    let (step, wheels) = (progress("building it in the sandbox"), folder.join(".wheels"));
    let wanted = ["--no-deps".into(), project.into()];
    build(task, &python, folder, &wheels, &wanted)?;
    drop(step);
    let wheel = children(&wheels).next().context("the build left no wheel")?;
    let file = wheel.file_name().unwrap_or_default().to_string_lossy();
    let name = format!("{}{}", file.split('-').next().unwrap_or_default(), repository.extras);
    install_with(task, python, &Source::pypi(&name, None)?.requirement()?, Some(&wheel))
}

/// Installs `requirement`, from the index unless its `wheel` is given.
fn install_with(
    task: Task<'_>,
    python: PathBuf,
    requirement: &str,
    wheel: Option<&Path>,
) -> Result<InstalledTree> {
    let (Task { programs, install, options, .. }, root) = (task, task.install.tree());
    let (mut wanted, mut built) = (vec![OsString::from(requirement)], None);
    if let Some(wheel) = wheel {
        let url = url::Url::from_file_path(wheel).ok().context("the store's path is not absolute")?;
        wanted[0].push(format!(" @ {url}"));
        built = Some(url);
    }
    wanted.extend(more_packages(options, Registry::Pypi)?.into_iter().map(Into::into));
    let script = |source, step| run_script(task, &python, [source, step, requirement]);
    let describe = || -> Result<Environment> { Ok(serde_json::from_slice(&script(PACKAGES, "describe")?)?) };
    let mut create = programs.command(&python)?;
    create.args(["-ISc", ENVIRONMENT, "create"]).arg(&root).arg(requirement);
    let site = PathBuf::from(installer::run(install, &mut create)?.trim_end());

    let index = Index::choose(options.index_of, &python)?;
    let confined = &Confined::new(task, &python, &index, requirement)?;
    let installer =
        WheelInstaller { confined, task, python: &python, index: &index, site: &site, requirement };
    let check = task.provenance_check().filter(|_| wheel.is_none());
    let name = name_in(requirement);
    let before_builds = (check.as_ref().filter(|_| options.install_scripts))
        .map(|check| BeforeBuilds::check(check, &installer, (&name, &mut wanted), describe))
        .transpose()?;
    let (wheels, mut notes) = match task.locked {
        Some(release) => (installer.install_locked(release, built.map(|url| (name, url)))?, Vec::new()),
        None => {
            let attempt = |flags: &[&str]| installer.install_chosen(flags, &wanted, describe);
            let list = |wheels: &Wheels| Ok(describe()?.resolved(wheels));
            cool_down::install_aged(task, &installer.confined.indexes, &site, &wanted, attempt, list)?
        }
    };

    let signed = task.publisher().map(|check| check.wheel(&site, requirement)).transpose()?;
    if task.locked.is_some_and(|release| release.packages.values().any(|package| package.hash.is_none())) {
        script(PACKAGES, "scripts")?;
    }
    let _step = progress("compiling bytecode");
    let Finished { name: package, version, programs, all_programs, native } =
        serde_json::from_slice(&script(ENVIRONMENT, "finish")?)?;
    let described = describe()?;
    if let Some(release) = task.locked {
        described.compare(release, &wheels)?;
        task.check_locked_ages(
            Reader::Python(&installer.confined.indexes),
            Registry::Pypi,
            &described.resolved(&wheels),
        )?;
    }
    let mut packages = described.resolved(&wheels);
    if let Some(own) = packages.get_mut(&package).filter(|_| wheel.is_some()) {
        (own.hash, own.wheel) = (None, None);
    }
    let own = packages.get(&package).with_context(|| format!("{package} was not installed"))?;
    let provenance = check.map(|check| match before_builds {
        Some(before_builds) => before_builds.confirm(&check, own),
        None => check.pypi(&confined.indexes, own),
    });
    let provenance = provenance.transpose()?;
    let program = match options.bin.as_deref() {
        Some(module) if module.starts_with("-m ") => module,
        Some(_) => choose_program(options, &package, &all_programs)?,
        None => choose_program(options, &package, &programs)?,
    };
    if let Some(signed) = signed {
        publisher::require_own(program, signed.has_program(program))?;
        notes.extend(signed.notes);
    }
    let command = match program.split_once(' ') {
        _ if native.iter().any(|path| path == program) => vec![program],
        Some(("-m", module)) => vec!["bin/python3", "-m", module],
        _ => vec!["bin/python3", program],
    };
    let command = command.into_iter().map(Into::into).collect();
    let (runtime, python) = (Some(python.clone()), Some(described.python));
    Ok(InstalledTree {
        root,
        package,
        version,
        command,
        runtime,
        python,
        packages,
        notes,
        provenance,
        ..InstalledTree::default()
    })
}

/// Lists the packages of a finished environment. Their wheels are not known, so only their files hold them.
pub(super) fn read_installed(task: Task<'_>, tree: &mut InstalledTree) -> Result<()> {
    let python = task.programs.installer_runtime("python3", tree.runtime.as_deref())?;
    let described: Environment =
        serde_json::from_slice(&run_script(task, &python, [PACKAGES, "describe", &tree.package])?)?;
    (tree.packages, tree.python) = (described.resolved(&Wheels::default()), Some(described.python));
    Ok(())
}

/// Runs one step of one of our own scripts on an install's environment.
fn run_script(task: Task<'_>, python: &Path, [source, step, requirement]: [&str; 3]) -> Result<Vec<u8>> {
    let (mut command, root) = (task.programs.command(python)?, task.install.tree());
    command.args(["-ISc", source, step]).arg(&root).arg(requirement);
    Ok(confined::run_script(task, &command, &root)?.stdout)
}

/// Fills an environment's `site` folder, with uv or pip.
struct WheelInstaller<'a> {
    confined: &'a Confined<'a>,
    task: Task<'a>,
    python: &'a Path,
    index: &'a Index,
    site: &'a Path,
    requirement: &'a str,
}

impl WheelInstaller<'_> {
    /// Has the installer choose what goes with `wanted`, and returns the wheels that it took.
    fn install_chosen(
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
    fn install_locked(&self, release: &Release, built: Option<(String, url::Url)>) -> Result<Wheels> {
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
            build(task, python, &wheels, &wheels, &all)?;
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

/// Makes wheels in the sandbox, so that the install itself is again of wheels alone. The build can write only
/// `folder`, in which `wheels` lies.
fn build(task: Task<'_>, python: &Path, folder: &Path, wheels: &Path, wanted: &[OsString]) -> Result<()> {
    let index = Index::choose(task.options.index_of, python)?;
    let index = index.for_build()?;
    fs::create_dir(wheels)?;
    let real = wheels.canonicalize()?;
    // A company's resolver may send PyPI's names to its mirror, and no package controls those names.
    let pypi = ["pypi.org", "files.pythonhosted.org"].into_iter().filter(|_| index.is_none());
    let mut hosts = build_network(task.options)?;
    hosts.extend(pypi.clone().flat_map(str::parse::<Grant>));
    let network = Network::new(hosts, pypi.map(Into::into).collect())?;
    let flags = "-I -m pip wheel --no-input --disable-pip-version-check";
    let args = flags.split(' ').map(OsString::from).chain(wanted.iter().cloned()).collect();
    let headers =
        python.ancestors().nth(2).map(|prefix| prefix.join("include")).filter(|folder| folder.is_dir());
    let mut env = vec![("PIP_WHEEL_DIR", wheels.into())];
    env.extend(index.map(|url| ("PIP_INDEX_URL", url.into())));
    let (constraints, mut failure) = (tempfile::NamedTempFile::new()?, "the build failed");
    if let Some(text) = pip_constraints(task.config, task.tool)? {
        fs::write(&constraints, text)?;
        // From version 25.3, pip has a variable of its own for what a build itself needs.
        env.extend(["PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT"].map(|name| (name, constraints.path().into())));
        failure = "the build failed (a constraint that pip names is there to rule out known malware)";
    }
    // A repository's wheel was built before, and is among what is wanted.
    let checkout = Some(task.install.folder().join(super::CHECKOUT)).filter(|it| it != folder && it.exists());
    Job {
        runtime: python,
        args,
        folder,
        read: headers
            .into_iter()
            .chain(checkout)
            .chain(Some(task.install.folder().join(cool_down::CONSTRAINTS)).filter(|it| it.exists()))
            .chain([constraints.path().into()])
            .collect(),
        write: Vec::new(),
        network,
        env,
    }
    .run(task.config, task.tool)
    .context(failure)?;
    // The installer has the person's credentials, and would follow a link and the addresses in a page.
    ensure!(wheels.canonicalize()? == real, "the build replaced its folder of wheels with a link");
    for entry in fs::read_dir(wheels)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        ensure!(
            entry.file_type()?.is_file() && name.ends_with(".whl"),
            "the build left {name} among its wheels, which is no plain wheel"
        );
    }
    Ok(())
}
