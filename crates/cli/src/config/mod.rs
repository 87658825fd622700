//! Reads, validates and edits `mcp-verify.toml` and its lock.
//!
//! An unknown key is an error, since it may be a protection that was misspelt.

mod audit;
mod changes;
pub mod credential;
mod edit;
pub mod floor;
#[cfg(test)]
pub mod fuzz;
mod guard;
mod headers;
mod install;
pub mod lockfile;
mod log;
mod name;
mod oauth;
mod origin;
mod placed;
mod registry;
mod release;
mod revoked;
mod routes;
mod sandbox;
pub mod sharing;
mod tool;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, bail, ensure};
use mcp_verify_log::Log;
use mcp_verify_verifier::{PublicKey, Revocations, files};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use audit::{KNOWN_MALWARE, Waiver};
pub use edit::Edit;
use floor::Floor;
pub use headers::is_transport_header;
pub use install::Age;
use lockfile::Lock;
pub use name::ToolName;
pub use oauth::OAuth;
pub use origin::Origin;
pub use release::{Packages, Release, Resolved};
pub use tool::{Kind, Local, Remote, Tool, is_locale_variable};

use crate::base::home::Home;
use crate::base::{line_of, terminal, text_file};

/// The largest config, which has room for some hundred thousand routes.
const MAX_MIB: u64 = 8;

pub struct Config {
    pub home: Home,
    pub file: File,
    /// The lock is present if `locked` is set. A missing lock file gives an empty one, which refuses every tool.
    pub lock: Option<Lock>,
    /// Only `[revoked]`. Checks use `tool::revocations::in_force`, which adds the other sources.
    pub written_revocations: Revocations,
    log: log::FlushOnDrop,
    floor: OnceLock<Result<Arc<Floor>>>,
    /// This is present if the config has a shared tool, or was ever synced.
    acceptance: Option<sharing::Acceptance>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    #[serde(rename = "format")]
    _format: Option<u32>,
    pub locked: bool,
    pub keys: BTreeMap<String, PathBuf>,
    revoked: revoked::Revoked,
    pub registry: Option<registry::Registry>,
    pub install: install::Settings,
    pub audit: audit::Settings,
    pub log: log::Settings,
    pub routes: routes::Settings,
    /// The tools as they are written, until `Config::validate` turns them into `tools`.
    #[serde(rename = "tools")]
    tool_tables: BTreeMap<ToolName, tool::Table>,
    #[serde(skip)]
    pub tools: BTreeMap<ToolName, Tool>,
}

impl File {
    pub fn local_tools(&self) -> impl Iterator<Item = &Local> {
        self.tools.values().filter_map(Tool::local)
    }

    /// The names of the keys that sign the tools with flat manifests, or those with DSSE manifests.
    fn signers(&self, flat: bool) -> impl Iterator<Item = &String> {
        self.local_tools().filter(move |tool| tool.flat == flat).flat_map(|tool| &tool.signers)
    }
}

impl Config {
    pub fn load(home: Home) -> Result<Self> {
        Self::require_file(&home)?;
        // A failure is ignored, since a reader may lack write access and finds the right lock anyway.
        let _ = edit::finish_interrupted(&home);
        let text = files::read_text(&home.config, MAX_MIB)?;
        let mut config = Self::parse(home, &text)?;
        if config.file.locked || config.lock.is_some() {
            if config.lock.is_none() {
                config.lock = Some(Lock::load(&config.home, &text)?.unwrap_or_default());
            }
            // An update between the two reads would pair the old config with the new lock.
            if files::read_text(&config.home.config, MAX_MIB)? != text {
                return Self::load(config.home);
            }
        } else if config.home.lock().exists() {
            let lock = config.home.lock().display().to_string();
            terminal::warn(format!(
                "{lock} is not in force; set `locked = true` in the config, or delete it"
            ));
        }
        Ok(config)
    }

    /// Like [`Self::load`], for commands that work before there is a config.
    pub fn load_or_empty(home: Home) -> Result<Self> {
        if home.config.try_exists()? { Self::load(home) } else { Self::parse(home, "") }
    }

    pub fn require_file(home: &Home) -> Result<()> {
        let path = home.config.display();
        ensure!(
            home.config.try_exists()?,
            "there is no config at {path}; write one, or name one with --config"
        );
        Ok(())
    }

    /// Parses and validates a config. Its lock is read only to find the installs of shared tools.
    pub fn parse(home: Home, text: &str) -> Result<Self> {
        Self::parse_edited(home, text, None)
    }

    /// Like [`Self::parse`], for a text that the person's own command has made of the config `before`.
    fn parse_edited(home: Home, text: &str, before: Option<&Self>) -> Result<Self> {
        let file: File = parse_toml(&home.config, text)?;
        let log = file.log.open_locally(&home);
        let mut config = Self {
            file,
            home,
            log,
            lock: None,
            floor: OnceLock::new(),
            acceptance: None,
            written_revocations: Revocations::default(),
        };
        config.validate().with_context(|| config.home.config.display().to_string())?;
        config.apply_record(text)?;
        before.iter().for_each(|before| config.accept_changes_from(before));
        let log =
            config.file.log.open(&config.home).with_context(|| config.home.config.display().to_string())?;
        if !config.unaccepted().iter().any(sharing::Change::is_about_log) {
            config.log = log;
        }
        config.written_revocations = config.file.revoked.resolve(&config)?;
        Ok(config)
    }

    fn validate(&mut self) -> Result<()> {
        for (name, table) in std::mem::take(&mut self.file.tool_tables) {
            let tool = table.into_tool(&name, &self.file.keys).with_context(|| format!("[tools.{name}]"))?;
            self.file.tools.insert(name, tool);
        }
        if let Some(registry) = &self.file.registry {
            registry.validate(self).context("[registry]")?;
        }
        for flat in self.file.signers(true) {
            for other in self.file.signers(false) {
                ensure!(
                    self.key(flat)? != self.key(other)?,
                    "the key {flat} signs both a flat tool and a DSSE one (as {other}), and a flat signature \
                     can forge an envelope; use separate keys"
                );
            }
        }
        Ok(())
    }

    /// The administrator's floor. It is read when first needed, so that a broken one stops no command that only
    /// lists or removes.
    pub fn floor(&self) -> Result<&Arc<Floor>> {
        self.floor.get_or_init(|| Floor::load().map(Arc::new)).as_ref().map_err(|cause| anyhow!("{cause}"))
    }

    /// The security log.
    pub fn log(&self) -> Log {
        self.log.0.clone()
    }

    pub fn tool(&self, name: &str) -> Result<(&ToolName, &Tool)> {
        self.file.tools.get_key_value(name).with_context(|| {
            let known: Vec<_> = self.file.tools.keys().map(ToolName::as_str).collect();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            format!("{} has no tool {name}; it has: {known}", self.home.config.display())
        })
    }

    /// The origin that the lock pins for a tool, if its provenance was verified.
    pub fn origin(&self, name: &ToolName) -> Option<&Origin> {
        self.lock.as_ref()?.installs.get(name)?.origin.as_ref()
    }

    /// Returns the tools of these names, or every tool if there are no names.
    pub fn select(&self, names: &[String]) -> Result<Vec<(&ToolName, &Tool)>> {
        ensure!(!self.file.tools.is_empty(), "{} has no tools", self.home.config.display());
        if names.is_empty() {
            return Ok(self.file.tools.iter().collect());
        }
        names.iter().map(|name| self.tool(name)).collect()
    }

    pub fn key(&self, name: &str) -> Result<PublicKey> {
        let path =
            self.file.keys.get(name).with_context(|| format!("there is no key {name} under [keys]"))?;
        PublicKey::load(&self.home.resolve(path)).with_context(|| format!("the key {name}"))
    }
}

/// Parses a file that has a `format`. An error does not quote the line, which may hold a secret.
pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    parse_toml_up_to(1, path, text)
}

fn parse_toml_up_to<T: DeserializeOwned>(newest: u32, path: &Path, text: &str) -> Result<T> {
    let located = |cause: toml::de::Error| {
        let line = line_of(text, cause.span().map_or(0, |span| span.start));
        anyhow!("{}, line {line}: {}", path.display(), cause.message().trim_end().replace('\n', "; "))
    };
    text_file::check_toml_size(text).map_err(|cause| anyhow!("{}: {cause}", path.display()))?;
    let table = toml::de::DeTable::parse(text).map_err(located)?;
    if let Some(format) = table.get_ref().get("format").and_then(|format| format.get_ref().as_integer())
        && !(1..=newest).any(|known| known.to_string() == format.as_str())
    {
        bail!(
            "{} has format {format}, and this release reads up to format {newest}; upgrade mcp-verify",
            path.display()
        );
    }
    T::deserialize(toml::de::Deserializer::from(table)).map_err(located)
}
