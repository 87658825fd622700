//! How a tool is installed. It is kept, so that `update` does the same again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use mcp_verify_policy::network::Grant;
use serde::{Deserialize, Serialize};

use super::store::Install;
use super::{Source, bundle, folder, mcpb, npm, pypi, source_lines};
use crate::config::{Config, ToolName};

#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub source: Source,
    #[serde(default)]
    pub options: Options,
}

#[derive(clap::Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[command(next_help_heading = "Installing")]
#[serde(default)]
pub struct Options {
    /// Which of the package's programs to run
    #[arg(long, value_name = "PROGRAM")]
    pub bin: Option<String>,
    /// Another PyPI package to install beside it
    #[arg(long, value_name = "NAME[==V]")]
    pub with: Vec<String>,
    /// Run npm's install scripts, or build Python packages that have no wheel, in the sandbox
    #[arg(long)]
    pub install_scripts: bool,
    /// A host that those scripts or builds may reach
    #[arg(long, value_name = "H", requires = "install_scripts")]
    pub install_network: Vec<String>,
    /// Leave matching paths unsigned, and out of the sealed copy
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,
    /// Make no trial launch and pin no definitions, as for a tool that is not an MCP server
    #[arg(long)]
    pub no_surface: bool,
    /// Whose settings choose the Python index, for a tool that was adopted from that installer's runner.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_of: Option<super::IndexOf>,
}

/// An installed tree, and how to start it.
#[derive(Default)]
pub struct Tree {
    pub root: PathBuf,
    pub package: String,
    pub version: String,
    pub command: Vec<String>,
    pub runtime: Option<PathBuf>,
    /// Settings that the package suggests. None widens the sandbox, and the person's own win.
    pub env: BTreeMap<String, String>,
    /// The arguments that follow `command` and that the person can set, for a bundle.
    pub arguments: mcpb::Arguments,
    /// What the person should know.
    pub notes: Vec<String>,
}

impl Recipe {
    pub(super) fn install(
        &self,
        config: &Config,
        name: &ToolName,
        runtime: Option<&Path>,
    ) -> Result<(Install, Tree)> {
        let options = &self.options;
        options.network()?;
        ensure!(
            options.with.is_empty() || matches!(self.source, Source::Pypi { .. }),
            "--with is for pypi: packages"
        );
        if config.file.tools.get(name).is_some_and(|tool| tool.saves_beside.is_some()) {
            crate::tool::saved_files::write_modules(&config.home)?;
        }
        let install = Install::create(&config.home, name)?;
        let tree = match &self.source {
            Source::Npm { name, version } => {
                npm::install(config, &install, name, version.as_deref(), options, runtime)?
            }
            Source::Pypi { .. } => pypi::install(config, &install, self, runtime)?,
            Source::Bundle(file) => {
                bundle::install(config, file, &install)?;
                mcpb::read(&install.tree(), runtime)?
            }
            Source::Path { path, command } => folder::read(path, command, options, runtime)?,
        };
        if install.tree().exists() {
            install.close_to_others()?;
        }
        Ok((install, tree))
    }

    /// A tree that is pinned where it is can change under us, so its sources are kept to compare with.
    pub(super) fn keep_sources(
        &self,
        install: &Install,
        manifest: &mcp_verify_verifier::Manifest,
    ) -> Result<()> {
        match &self.source {
            Source::Path { path, .. } => source_lines::keep(path, manifest, &install.sources()),
            _ => Ok(()),
        }
    }
}

impl Options {
    pub(super) fn network(&self) -> Result<Vec<Grant>> {
        Ok(self.install_network.iter().map(|host| host.parse()).collect::<Result<_, _>>()?)
    }

    /// The program to start: the one that was asked for, the only one, or the package's namesake.
    pub(super) fn choose<'a>(
        &self,
        package: &str,
        programs: &'a BTreeMap<String, String>,
    ) -> Result<&'a str> {
        let own = package.rsplit('/').next().unwrap_or(package);
        let only = programs.values().next().filter(|first| programs.values().all(|other| other == *first));
        let found = match &self.bin {
            Some(wanted) => programs.get(wanted),
            None => only.or(programs.get(own)),
        };
        let names = programs.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        match found {
            Some(program) => Ok(program),
            None if programs.is_empty() => {
                bail!("{package} has no program to run; is it the server's package?")
            }
            None => bail!("choose one of the programs of {package} with --bin: {names}"),
        }
    }
}
