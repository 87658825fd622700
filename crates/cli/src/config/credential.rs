//! `[tools.NAME.credentials.VAR]`, a secret that the tool uses without holding it.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use mcp_verify_policy::credentials::{Origin, Rule, Scope};
use mcp_verify_sandbox::SYSTEM_PATH;
use reqwest::header::HeaderName;
use serde::Deserialize;

use super::ToolName;
use crate::base::home::Home;

/// The relay sets or drops these headers, or servers commonly store or repeat them.
const UNFIT_HEADERS: &str = "host connection upgrade te trailer expect range origin referer user-agent forwarded \
    transfer-encoding content-length content-type content-encoding accept accept-encoding";

/// A tool's credentials, by the variable that it reads.
pub type Credentials = BTreeMap<String, Credential>;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    pub hosts: Vec<Origin>,
    header: Option<String>,
    allow: Option<Vec<Rule>>,
    /// Prints the value. Without it, the value is that of our own variable.
    pub command: Option<Vec<String>>,
    pub timeout_ms: Option<NonZeroU64>,
}

impl Credential {
    pub fn scope(&self, tool: &ToolName, variable: &str) -> Scope {
        Scope {
            variable: variable.into(),
            setting: format!("[tools.{tool}.credentials.{variable}]"),
            hosts: self.hosts.clone(),
            header: self.header(),
            allow: self.allow.clone(),
        }
    }

    /// The command's program: a path that starts beside the config, or a name in the system's folders.
    pub fn program(&self, home: &Home) -> Option<PathBuf> {
        let program = self.command.as_ref()?.first()?;
        if program.contains(std::path::is_separator) {
            return Some(home.resolve(program));
        }
        // The host's `PATH` may lead to places that a tool can write.
        SYSTEM_PATH.iter().map(|folder| Path::new(folder).join(program)).find(|path| path.is_file())
    }

    /// Lists the code that the command runs outside the sandbox: its program, and each file that an argument
    /// names, since that may be a script.
    pub fn programs(&self, home: &Home) -> impl Iterator<Item = PathBuf> {
        self.program(home).into_iter().chain(self.named_paths(home).filter(|path| path.is_file()))
    }

    /// Lists each argument of the command, and each option's value, read as a path, which need not exist.
    pub fn named_paths(&self, home: &Home) -> impl Iterator<Item = PathBuf> {
        let words = self.command.iter().flatten().skip(1).map(String::as_str);
        let values = words.clone().filter_map(|word| Some(word.split_once('=')?.1));
        words.chain(values).map(|word| home.resolve(word))
    }

    /// `is_given` says whether the tool gets the variable in another way too.
    pub(super) fn validate(&self, variable: &str, is_given: bool) -> Result<()> {
        // The message quotes no name, which may be a token in the wrong place.
        ensure!(
            is_variable(variable),
            "a credential is named for its variable, as in [credentials.API_TOKEN]"
        );
        ensure!(!is_given, "{variable} is a credential, so take it out of `pass_env` and `env`");
        ensure!(!self.hosts.is_empty(), "the credential {variable} has no `hosts`");
        let header = self.header();
        ensure!(
            header.parse::<HeaderName>().is_ok() && !UNFIT_HEADERS.split(' ').any(|unfit| unfit == header),
            "the `header` of {variable} is the name of the header that authenticates, such as \"X-Api-Key\""
        );
        ensure!(
            self.command.as_ref().is_none_or(|command| !command.is_empty()),
            "the `command` of {variable} is empty; give a program, then its arguments"
        );
        ensure!(
            self.command.is_some() || self.timeout_ms.is_none(),
            "{variable} has `timeout_ms` and no `command`"
        );
        Ok(())
    }

    fn header(&self) -> String {
        self.header.as_deref().unwrap_or("authorization").to_ascii_lowercase()
    }
}

pub fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
