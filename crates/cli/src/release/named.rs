//! Finds the manifest that an argument of `show` or `diff` names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::base::home::Home;
use crate::config::{Config, ToolName};

/// Takes the argument for a file if there is one, and else for the name of a configured tool.
pub fn manifest(argument: &Path, home: impl FnOnce() -> Result<Home>) -> Result<PathBuf> {
    let name = argument.to_str().filter(|name| ToolName::try_from((*name).to_owned()).is_ok());
    let Some(name) = name.filter(|_| !argument.is_file()) else { return Ok(argument.into()) };
    let of_tool = || {
        let config = Config::load(home()?)?;
        let local = config.tool(name)?.1.local().context("a remote server has no manifest")?;
        anyhow::Ok(config.home.resolve(&local.manifest))
    };
    of_tool().with_context(|| format!("there is no file {name}"))
}
