//! Installs from a Python index into a virtual environment, with the user's uv or pip.
//!
//! The environment's own Python never starts here, since it would run the packages' `.pth` files.

mod confined;
mod index;
mod logins;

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
use super::{InstalledTree, Task, build_network, choose_program, more_packages};
use crate::advisories::pip_constraints;
use crate::base::children;
use crate::hosts::{Registry, Repository};
use crate::install::confined::{Failed, Job};
use crate::install::installer::{self, progress};
use crate::install::programs::Programs;
use crate::store::Source;

const ENVIRONMENT: &str = include_str!("environment.py");
const PIP_WITHOUT_BUILDS: &str = include_str!("pip_without_builds.py");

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
    let mut wanted = vec![OsString::from(requirement)];
    if let Some(wheel) = wheel {
        let url = url::Url::from_file_path(wheel).ok().context("the store's path is not absolute")?;
        wanted[0].push(format!(" @ {url}"));
    }
    wanted.extend(more_packages(options, Registry::Pypi)?.into_iter().map(Into::into));
    let environment = |step: &str| -> Result<Command> {
        let mut command = programs.command(&python)?;
        command.args(["-ISc", ENVIRONMENT, step]).arg(&root).arg(requirement);
        Ok(command)
    };
    let site = PathBuf::from(installer::run(install, &mut environment("create")?)?.trim_end());

    let index = Index::choose(options.index_of, &python)?;
    let (installer_name, mut command) = wheel_installer(programs, &python, &index)?;
    let confined = Confined::new(task, &python, &index, requirement)?;
    if options.system_certificates {
        // The second name replaced the first in uv 0.11.
        command.env("UV_NATIVE_TLS", "1").env("UV_SYSTEM_CERTS", "1");
    }
    let wheels = install.folder().join("wheels");
    if options.install_scripts {
        let _step = progress(format_args!("building {requirement} in the sandbox"));
        build(task, &python, &wheels, &wheels, &wanted)?;
        command.args(["--no-index", "--find-links"]).arg(&wheels);
    }
    let step = progress(format_args!("installing {requirement} with {installer_name}"));
    command.args(["--only-binary", ":all:", "--target"]).arg(&site).arg("--").args(&wanted);
    confined.run(&command, &site).map_err(|cause| {
        if !cause.is::<Failed>() {
            return cause.context(format!("cannot install {requirement}"));
        }
        cause.context(format!(
            "cannot install {requirement} (if a package has no wheel, --install-scripts builds it in the sandbox; \
             if it needs another Python than {}, pass --runtime)",
            python.display()
        ))
    })?;
    if wheels.exists() {
        fs::remove_dir_all(&wheels)?;
    }
    drop(step);

    let _step = progress("compiling bytecode");
    let Finished { name: package, version, programs, all_programs, native } =
        serde_json::from_slice(&confined::run_script(task, &environment("finish")?, &root)?.stdout)?;
    let program = match options.bin.as_deref() {
        Some(module) if module.starts_with("-m ") => module,
        Some(_) => choose_program(options, &package, &all_programs)?,
        None => choose_program(options, &package, &programs)?,
    };
    let command = match program.split_once(' ') {
        _ if native.iter().any(|path| path == program) => vec![program],
        Some(("-m", module)) => vec!["bin/python3", "-m", module],
        _ => vec!["bin/python3", program],
    };
    let command = command.into_iter().map(Into::into).collect();
    Ok(InstalledTree { root, package, version, command, runtime: Some(python), ..InstalledTree::default() })
}

fn wheel_installer(programs: &Programs, python: &Path, index: &Index) -> Result<(&'static str, Command)> {
    if let Some(uv) = programs.find("uv").filter(|_| index.suits_uv) {
        let mut command = programs.command(&uv)?;
        // By default uv links files to its cache, which may be the person's own.
        command.args(["pip", "install", "--link-mode", "copy", "--python"]).arg(python);
        // A repository's wheel can name dependencies by address, which uv would clone and build.
        command.env("GIT_ALLOW_PROTOCOL", "none");
        return Ok(("uv", command));
    }
    let mut command = programs.command(python)?;
    // The sandbox's relay takes the place of pip's own proxy.
    let flags = "install --no-user --no-compile --no-input --disable-pip-version-check --proxy=";
    command.args(["-c", PIP_WITHOUT_BUILDS]).args(flags.split(' ')).env("PIP_REQUIRE_VIRTUALENV", "0");
    index.apply_to_pip(&mut command)?;
    Ok(("pip", command))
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
        read: headers.into_iter().chain(checkout).chain([constraints.path().into()]).collect(),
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
