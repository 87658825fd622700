//! Installs from a Python index into a virtual environment, with the user's uv or pip.
//!
//! The environment's own Python never starts here, since it would run the packages' `.pth` files.

mod build;
mod confined;
mod cool_down;
mod index;
mod installer;
mod logins;
mod provenance;
pub(super) mod resolved;
pub(super) mod settings;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::files;
use serde::Deserialize;

use self::confined::Confined;
use self::index::Index;
use self::installer::WheelInstaller;
use self::provenance::BeforeBuilds;
use self::resolved::{Environment, Wheels};
use super::{InstalledTree, Task, choose_program, more_packages};
use crate::base::children;
use crate::base::python::name_in;
use crate::hosts::{Registry, Repository};
use crate::install::ages::Reader;
use crate::install::installer::{progress, run};
use crate::install::publisher;
use crate::store::Source;

const ENVIRONMENT: &str = include_str!("environment.py");
const PACKAGES: &str = include_str!("packages.py");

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
    build::wheels(task, &python, folder, &wheels, &wanted)?;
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
    let site = PathBuf::from(run(install, &mut create)?.trim_end());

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
