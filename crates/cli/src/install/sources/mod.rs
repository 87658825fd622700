//! Installs a tool from each kind of source. A new kind gets a module here and a variant of [`Source`].

mod cool_down;
mod folder;
#[cfg(test)]
pub mod fuzz;
mod git;
mod locked;
pub mod mcpb;
pub mod npm;
mod pypi;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use mcp_verify_policy::network::Grant;
use mcp_verify_verifier::{VerifiedTool, files};

pub use locked::Differs;

use super::confined::Workspace;
use super::programs::Programs;
use super::provenance::{self, Provenance};
use super::publisher::{self, Check};
use crate::config::{Config, Packages, Release, Tool, ToolName};
use crate::hosts::Registry;
use crate::store::{COMMIT_FILE, Install, Options, Recipe, Source};
use crate::tool::{floor, saved_files};

/// The folder of the install that holds a repository's clone while it is built.
const CHECKOUT: &str = "checkout";

/// An installed tree, and how to start it.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct InstalledTree {
    pub root: PathBuf,
    pub package: String,
    pub version: String,
    pub command: Vec<String>,
    pub runtime: Option<PathBuf>,
    /// Settings that the package suggests. None widens the sandbox, and the user's own win.
    pub env: BTreeMap<String, String>,
    /// The arguments that follow `command` and that the user can set, for a bundle.
    #[serde(skip)]
    pub arguments: mcpb::Arguments,
    /// Notes to show before the user agrees.
    pub notes: Vec<String>,
    /// What its installer chose. A folder or bundle has none.
    #[serde(default)]
    pub packages: Packages,
    pub commit: Option<String>,
    /// What its registry proves of it. Only a package that was chosen just now has this.
    pub provenance: Option<Provenance>,
    /// The name of the Python that its packages were chosen for, such as `python3.11`.
    pub python: Option<String>,
}

/// What every kind of source needs in order to install a tool.
#[derive(Clone, Copy)]
struct Task<'a> {
    config: &'a Config,
    programs: &'a Programs,
    tool: &'a ToolName,
    install: &'a Install,
    options: &'a Options,
    runtime: Option<&'a Path>,
    /// The release to install again. Without one, the installer chooses the versions.
    locked: Option<&'a Release>,
}

impl<'a> Task<'a> {
    fn workspace(self) -> Result<Workspace<'a>> {
        let configured = self.config.file.tools.get(self.tool).map(|tool| &tool.sandbox.waive);
        Workspace::new(self.config, self.tool, self.install, configured.unwrap_or(&self.programs.waived))
    }

    /// The check of the publisher's signature, if one is demanded.
    fn publisher(self) -> Option<Check<'a>> {
        Check::new(self.config, self.tool, self.install, self.options)
    }

    /// A locked release needs no check, since the lock holds the hash of the file that was checked.
    fn provenance_check(self) -> Option<provenance::Check<'a>> {
        let check = provenance::Check::new(self.config, self.tool, self.options.origin.as_deref());
        self.locked.is_none().then_some(check)
    }
}

pub fn install(
    config: &Config,
    programs: &mut Programs,
    tool: &ToolName,
    recipe: &Recipe,
    runtime: Option<&Path>,
) -> Result<(Install, InstalledTree)> {
    install_as(config, programs, tool, recipe, runtime, None)
}

/// Like [`install`]. With a `locked` release, other packages than its own fail with [`Differs`], before any of
/// their install scripts runs.
pub fn install_as(
    config: &Config,
    programs: &mut Programs,
    tool: &ToolName,
    recipe: &Recipe,
    runtime: Option<&Path>,
    locked: Option<&Release>,
) -> Result<(Install, InstalledTree)> {
    let options = &recipe.options;
    // The config's waivers, ages and trusted root steer the install.
    config.require_accepted(tool.as_str()).map_err(mcp_verify_sandbox::Error::Refused)?;
    floor::check_source(config, recipe)?;
    for host in build_network(options)? {
        config.floor()?.check_network_grant(&host)?;
    }
    publisher::require_checkable(recipe)?;
    provenance::require_checkable(recipe)?;
    ensure!(
        options.with.is_empty() || !matches!(recipe.source, Source::Path { .. } | Source::Bundle(_)),
        "--with is for npm: and pypi: packages"
    );
    if config.file.tools.get(tool).and_then(Tool::local).is_some_and(|tool| tool.saves_beside.is_some()) {
        saved_files::write_modules(&config.home)?;
    }
    let install = Install::create(&config.home, tool)?;
    if let Source::Path { path, .. } = &recipe.source {
        programs.projects.push(path.clone());
    }
    let task = Task { config, programs, tool, install: &install, options, runtime, locked };
    task.refuse_unknown_age(&recipe.source)?;
    let tree = match &recipe.source {
        Source::Npm { name, .. } => npm::install(task, name, &recipe.source.requirement()?)?,
        Source::Pypi { .. } => pypi::install(task, &recipe.source.requirement()?)?,
        Source::Git(repository) => git::install(task, repository)?,
        Source::Bundle(file) => {
            mcpb::archive::install(config, file, &install)?;
            let signed = task.publisher().map(|check| check.bundle(&install.tree())).transpose()?;
            let mut tree = mcpb::read(task, &install.tree())?;
            tree.notes.splice(..0, signed.unwrap_or_default());
            tree
        }
        Source::Path { path, command } => folder::read(task, path, command)?,
    };
    ensure!(
        !matches!(recipe.source, Source::Npm { .. } | Source::Pypi { .. })
            || install.tree().join(COMMIT_FILE).symlink_metadata().is_err(),
        "its installation wrote {COMMIT_FILE}, by which it would pass for a repository; do not use this package"
    );
    if install.tree().exists() {
        install.remove_shared_write()?;
    }
    Ok((install, tree))
}

/// Describes an install from its files alone, with no download.
pub fn read_installed(
    config: &Config,
    name: &ToolName,
    install: &Install,
    recipe: &Recipe,
    tool: &VerifiedTool,
    runtime: Option<PathBuf>,
) -> Result<InstalledTree> {
    let (manifest, root) = (tool.manifest(), tool.root());
    let mut tree = InstalledTree {
        root: if install.tree().exists() { install.tree() } else { root.into() },
        package: manifest.name().into(),
        version: manifest.version().into(),
        command: manifest.command().into(),
        runtime,
        ..InstalledTree::default()
    };
    let registry = match &recipe.source {
        Source::Npm { .. } => Registry::Npm,
        Source::Pypi { .. } => Registry::Pypi,
        Source::Git(repository) => {
            tree.commit = files::read_text(&root.join(COMMIT_FILE), 1)?.split(' ').next().map(Into::into);
            repository.registry
        }
        Source::Path { .. } | Source::Bundle(_) => return Ok(tree),
    };
    match registry {
        Registry::Npm => tree.packages = npm::read_installed(root, &recipe.options)?,
        Registry::Pypi => {
            let (programs, options) = (&Programs::new(config), &recipe.options);
            let task = Task { config, programs, tool: name, install, options, runtime: None, locked: None };
            pypi::read_installed(task, &mut tree)?
        }
    }
    Ok(tree)
}

/// The installer's arguments for the packages of `--with`.
fn more_packages(options: &Options, registry: Registry) -> Result<Vec<String>> {
    options.with.iter().map(|other| Source::package(registry, other)?.requirement()).collect()
}

fn build_network(options: &Options) -> Result<Vec<Grant>> {
    Ok(options.install_network.iter().map(|host| host.parse()).collect::<Result<_, _>>()?)
}

/// Chooses the program to start: the one that was asked for, the only one, or the one named like the package.
fn choose_program<'a>(
    options: &Options,
    package: &str,
    programs: &'a BTreeMap<String, String>,
) -> Result<&'a str> {
    let own = package.rsplit('/').next().unwrap_or(package);
    let only = programs.values().next().filter(|first| programs.values().all(|other| other == *first));
    let found = match &options.bin {
        Some(wanted) => programs.get(wanted),
        None => only.or(programs.get(own)),
    };
    let names = programs.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    match found {
        Some(program) => Ok(program),
        None if programs.is_empty() => bail!("{package} has no program to run; is it the server's package?"),
        None => bail!("choose one of the programs of {package} with --bin: {names}"),
    }
}
