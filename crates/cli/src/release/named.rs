//! Reads an argument that may be a configured tool's name or a path.
//!
//! The name wins, because nobody has vetted the working folder. `./NAME` is always the path.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::base::home::Home;
use crate::config::{Config, Tool, ToolName};

/// Returns the configured tool that the argument names, if it names one.
pub fn tool<'a>(config: &'a Config, argument: &Path) -> Option<(&'a ToolName, &'a Tool)> {
    config.file.tools.get_key_value(argument.to_str()?)
}

/// Finds the manifest that an argument of `show` or `diff` names.
pub fn manifest(argument: &Path, home: impl FnOnce() -> Result<Home>) -> Result<PathBuf> {
    let name = argument.to_str().filter(|name| ToolName::try_from((*name).to_owned()).is_ok());
    let Some(name) = name else { return Ok(argument.into()) };
    let unsure = || format!("cannot tell whether {name} is a configured tool; for the file, write ./{name}");
    let config = home().and_then(Config::load_or_empty).with_context(unsure)?;
    match config.tool(name) {
        Ok((_, tool)) => {
            Ok(config.home.resolve(&tool.local().context("a remote server has no manifest")?.manifest))
        }
        Err(_) if argument.is_file() => Ok(argument.into()),
        Err(cause) => bail!("there is no file {name}: {cause}"),
    }
}
