//! Decides which of an entry's variables are passed on, set in our config, dropped or refused.

use anyhow::{Result, bail, ensure};

use super::{Proposal, UNKNOWN_VALUE};
use crate::adopt::access::GrantPolicy;
use crate::adopt::entry_context::EntryContext;
use crate::adopt::non_secret;
use crate::config::is_locale_variable;
use crate::hosts::{has_placeholder, is_proxy_name};
use crate::store::Source;
use crate::tool::personal::GIT_VARIABLES;

/// The sandbox sets these itself, or they would load code that is not pinned.
const NOT_PASSED: &[&str] =
    &["PATH", "HOME", "TMPDIR", "NODE_OPTIONS", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];

/// The server would import other code, or none, without these.
const SEARCH_PATHS: &[&str] = &["NODE_PATH", "PYTHONPATH", "PYTHONHOME"];

/// The prefixes of installers' variables, and the words in those that change what is installed.
const INSTALLERS: &[&str] = &["NPM_CONFIG_", "PNPM_CONFIG_", "BUN_CONFIG_", "YARN_", "UV_", "PIP_", "PIPX_"];

const SOURCE_SETTINGS: &[&str] = &[
    "REGISTRY",
    "INDEX",
    "FIND_LINKS",
    "CONFIG_FILE",
    "USERCONFIG",
    "GLOBALCONFIG",
    "NO_CONFIG",
    "CONSTRAINT",
    "OVERRIDE",
    "EXCLUDE",
    "PRERELEASE",
    "RESOLUTION",
    "BEFORE",
    "RELEASE_AGE",
    "_TAG",
    "_PACKAGE",
    "PIP_PRE_",
    "UV_PYTHON_",
];

/// The host would give these to mcp-verify itself, which runs outside the sandbox.
const PRELOADING: &[&str] = &["LD_PRELOAD", "LD_AUDIT", "DYLD_INSERT_LIBRARIES"];

impl Proposal<'_> {
    /// Every variable stays in the host's entry, and is passed on from there. A path or an address
    /// is set in our config instead, where `update` finds it and the guard does not take it for a secret.
    pub(super) fn take_variables(
        &mut self,
        context: &EntryContext<'_>,
        policy: &GrantPolicy<'_>,
    ) -> Result<()> {
        for (name, value) in &context.written {
            refuse_preloading(name)?;
            if is_proxy_name(name) {
                self.notes.push(format!("mcp-verify follows its {name}, for the hosts that it is granted"));
                continue;
            }
            if SEARCH_PATHS.contains(&name.as_str()) {
                self.take_search_path(name, value, context)?;
                continue;
            }
            let is_personal = is_locale_variable(name) || GIT_VARIABLES[..4].contains(&name.as_str());
            let is_node_setting =
                name == "NODE_OPTIONS" && value.split_whitespace().all(non_secret::is_node_setting);
            if (is_personal || is_node_setting) && !has_placeholder(value) {
                self.request.env.insert(name.clone(), value.clone());
                continue;
            }
            if NOT_PASSED.contains(&name.as_str()) {
                self.notes.push(format!("its {name} is not passed on"));
                continue;
            }
            let path = self.grant(name, value, context, policy)?;
            let filled = context.expand(value);
            let is_full = filled.as_ref().is_some_and(|value| value.starts_with('/'));
            let fixed = match &path {
                // The working folder is kept, and a server may take a relative path to start at its own code.
                Some(_) if !value.starts_with(['/', '~']) && !has_placeholder(value) => Some(value.clone()),
                Some(path) if !has_placeholder(value) || !is_full => path.to_str().map(String::from),
                _ => non_secret::host_of(name, value).map(|_| value.clone()),
            };
            if let Some(fixed) = fixed {
                self.request.env.insert(name.clone(), fixed);
                continue;
            }
            self.request.trial.secrets.extend(filled.clone().filter(|_| path.is_none()));
            self.request.trial.env.insert(name.clone(), filled.unwrap_or_else(|| UNKNOWN_VALUE.into()));
            self.request.grants.pass_env.push(name.clone());
        }
        Ok(())
    }

    /// Keeps a module search path if all of its folders are pinned, and fails otherwise.
    fn take_search_path(&mut self, name: &str, value: &str, context: &EntryContext<'_>) -> Result<()> {
        let tree = if let Source::Path { path, .. } = &self.request.source { Some(path) } else { None };
        let pinned = |part: &str| {
            let folder = context.path(part)?.canonicalize().ok()?;
            folder.starts_with(tree?).then(|| folder.to_str().map(String::from))?
        };
        let parts = context.expand(value).filter(|_| name != "PYTHONHOME" || value.is_empty());
        let folders: Option<Vec<_>> =
            parts.and_then(|it| it.split(':').filter(|it| !it.is_empty()).map(pinned).collect());
        let Some(folders) = folders else { bail!("its {name} loads code from outside what would be pinned") };
        self.request.env.extend((!folders.is_empty()).then(|| (name.into(), folders.join(":"))));
        Ok(())
    }
}

pub fn refuse_preloading(variable: &str) -> Result<()> {
    ensure!(!PRELOADING.contains(&variable), "its {variable} would load code into mcp-verify itself");
    Ok(())
}

pub(super) fn require_same_source(variable: &str) -> Result<()> {
    let upper = format!("{}_", variable.to_ascii_uppercase().replace('-', "_"));
    // Of uv's variables about Python, only UV_PYTHON itself chooses one.
    let chooses = |part: &&str| if *part == "UV_PYTHON_" { upper == *part } else { upper.contains(part) };
    ensure!(
        !INSTALLERS.iter().any(|start| upper.starts_with(start)) || !SOURCE_SETTINGS.iter().any(chooses),
        "its {variable} chooses what is installed, or from where; set it yourself, and use `mcp-verify add`"
    );
    Ok(())
}
