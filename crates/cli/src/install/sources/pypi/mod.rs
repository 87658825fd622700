//! Installs from a Python index into a virtual environment, with the user's uv or pip.
//!
//! The environment's own Python never starts here, since it would run the packages' `.pth` files.

mod index;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use self::index::Index;
use super::{InstalledTree, Task, build_network, choose_program};
use crate::install::confined::Job;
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
    /// The package's programs by name, each as a path in the tree or as `-m MODULE`.
    programs: BTreeMap<String, String>,
    /// The programs of every installed package, for `--bin`.
    all_programs: BTreeMap<String, String>,
    /// The paths that are not Python scripts.
    native: Vec<String>,
}

pub(super) fn install(task: Task<'_>, source: &Source) -> Result<InstalledTree> {
    let Task { programs, install, options, runtime, .. } = task;
    let (root, python) = (install.tree(), programs.installer_runtime("python3", runtime)?);
    let mut wanted = vec![requirement(source)?];
    for other in &options.with {
        wanted.push(requirement(&Source::parse(&format!("pypi:{other}"))?)?);
    }
    let environment = |step: &str| {
        let mut command = programs.command(&python)?;
        command.args(["-ISc", ENVIRONMENT, step]).arg(&root).arg(&wanted[0]);
        installer::run(install, &mut command)
    };
    let site = PathBuf::from(environment("create")?.trim_end());

    let index = Index::choose(options.index_of, &python)?;
    let (installer_name, mut command) = wheel_installer(programs, &python, &index)?;
    let wheels = install.folder().join("wheels");
    if options.install_scripts {
        let _step = progress(format_args!("building {} in the sandbox", wanted[0]));
        build(task, &python, &wheels, &wanted, index.for_build()?)?;
        command.args(["--no-index", "--find-links"]).arg(&wheels);
    }
    let step = progress(format_args!("installing {} with {installer_name}", wanted[0]));
    command.args(["--only-binary", ":all:", "--target"]).arg(&site).arg("--").args(&wanted);
    installer::run(install, &mut command).with_context(|| {
        format!(
            "cannot install {} (if a package has no wheel, --install-scripts builds it in the sandbox; \
             if it needs another Python than {}, pass --runtime)",
            wanted[0],
            python.display()
        )
    })?;
    if wheels.exists() {
        fs::remove_dir_all(&wheels)?;
    }
    drop(step);

    let _step = progress("compiling bytecode");
    let Finished { name: package, version, programs, all_programs, native } =
        serde_json::from_str(&environment("finish")?)?;
    let program =
        choose_program(options, &package, if options.bin.is_some() { &all_programs } else { &programs })?;
    let command = match program.split_once(' ') {
        _ if native.iter().any(|path| path == program) => vec![program],
        Some(("-m", module)) => vec!["bin/python3", "-m", module],
        _ => vec!["bin/python3", program],
    };
    let command = command.into_iter().map(Into::into).collect();
    Ok(InstalledTree { root, package, version, command, runtime: Some(python), ..InstalledTree::default() })
}

fn requirement(source: &Source) -> Result<String> {
    match source {
        Source::Pypi { name, version: Some(version) } => Ok(format!("{name}=={version}")),
        Source::Pypi { name, version: None } => Ok(name.clone()),
        other => bail!("{other} is no PyPI package"),
    }
}

fn wheel_installer(programs: &Programs, python: &Path, index: &Index) -> Result<(&'static str, Command)> {
    if let Some(uv) = programs.find("uv").filter(|_| index.suits_uv) {
        let mut command = programs.command(&uv)?;
        // uv looks for settings in every folder above its own, and the store is usually below the home folder.
        command.current_dir("/");
        // By default uv links files to its cache, where a change would reach every install.
        command.args(["pip", "install", "--link-mode", "copy", "--python"]).arg(python);
        return Ok(("uv", command));
    }
    let mut command = programs.command(python)?;
    let flags = "install --no-user --no-compile --no-input --disable-pip-version-check";
    command.args(["-c", PIP_WITHOUT_BUILDS]).args(flags.split(' ')).env("PIP_REQUIRE_VIRTUALENV", "0");
    index.apply_to_pip(&mut command)?;
    Ok(("pip", command))
}

/// Makes wheels of everything, so that the install itself is again of wheels alone.
fn build(task: Task<'_>, python: &Path, wheels: &Path, wanted: &[String], index: Option<&str>) -> Result<()> {
    fs::create_dir(wheels)?;
    let mut network = build_network(task.options)?;
    if index.is_none() {
        network.extend(["pypi.org".parse()?, "files.pythonhosted.org".parse()?]);
    }
    let flags = "-I -m pip wheel --no-input --disable-pip-version-check --";
    let args = flags.split(' ').chain(wanted.iter().map(String::as_str)).map(OsString::from).collect();
    let headers =
        python.ancestors().nth(2).map(|prefix| prefix.join("include")).filter(|folder| folder.is_dir());
    let mut env = vec![("PIP_WHEEL_DIR", wheels.into())];
    env.extend(index.map(|url| ("PIP_INDEX_URL", url.into())));
    Job { runtime: python, args, folder: wheels, read: headers.into_iter().collect(), network, env }
        .run(task.config, task.tool)?;
    // The installer reads this folder unconfined. It would follow a link, and the addresses in a page.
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
