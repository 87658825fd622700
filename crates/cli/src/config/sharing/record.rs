//! `synced/DIGEST.json` in the data folder, which is this machine's record of one shared config.
//!
//! Whoever writes it holds the config's lock. Each change is written before the config or the lock that it goes
//! with, and is in force only together with that, so a kill in between leaves every tool as it was.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::{Digest, files};
use serde::{Deserialize, Serialize};

use super::settings::Settings;
use crate::base::home::Home;
use crate::config::placed::Placed;
use crate::config::{Config, ToolName};

/// This leaves room for the settings of the largest config twice over.
const MAX_MIB: u64 = 64;

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub(super) accepted: Settings,
    /// What is accepted in place of that while the config's text has this digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    next: Option<(Digest, Settings)>,
    /// A tool has two while `add` or `update` switches the lock from one to the other.
    installs: BTreeMap<ToolName, Vec<Placed>>,
}

#[derive(Deserialize)]
struct Format {
    format: u32,
}

impl Record {
    /// Loads the record that goes with a config of this text.
    pub(super) fn load(home: &Home, text: &str) -> Result<Option<Self>> {
        let Some(mut record) = Self::read(home)? else {
            return Ok(home.sync_records_before_links().iter().any(|path| path.exists()).then(Self::default));
        };
        if let Some((_, next)) = record.next.take().filter(|(digest, _)| *digest == digest_of(text)) {
            record.accepted = next;
        }
        Ok(Some(record))
    }

    /// Starts the record of a config that was not shared until now, and so was in force as a whole.
    pub(in crate::config) fn begin(home: &Home, text: &str) -> Result<()> {
        let accepted = Settings::of(home, text)?;
        Self::change(home, |record| record.accepted = accepted)
    }

    /// Makes a record that accepts nothing, unless there is one.
    pub(in crate::config) fn ensure_exists(home: &Home) -> Result<()> {
        Self::change(home, |_| ())
    }

    /// Accepts every setting of a config that the person was shown.
    pub(in crate::config) fn accept(config: &Config, text: &str) -> Result<()> {
        let accepted = Settings::of(&config.home, text)?;
        let is_shown = config.acceptance.as_ref().is_none_or(|shown| shown.settings == accepted);
        ensure!(is_shown, "the config changed meanwhile; run `sync` again");
        Self::change(&config.home, |record| (record.accepted, record.next) = (accepted, None))
    }

    /// Records what the person's own edit has accepted, around `save`, which gives the config its `new` text.
    pub(in crate::config) fn edit(
        config: &Config,
        (old, new): (&str, &str),
        save: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if config.acceptance.is_none() || old == new {
            return save();
        }
        let home = &config.home;
        let before = Self::load(home, old)?.unwrap_or_default().accepted;
        let after = Settings::of(home, new)?.apart_from(config.unaccepted());
        let next = Some((digest_of(new), after.clone()));
        Self::change(home, |record| (record.accepted, record.next) = (before, next))?;
        save()?;
        Self::change(home, |record| (record.accepted, record.next) = (after, None))
    }

    /// Adds an install of a tool. With `is_only`, it replaces the others.
    pub fn place(config: &Config, name: &ToolName, placed: &Placed, is_only: bool) -> Result<()> {
        let (home, mut placed) = (&config.home, placed.clone());
        for path in [&mut placed.root, &mut placed.manifest] {
            *path = path.strip_prefix(home.data()).unwrap_or(path).into();
        }
        Self::change(home, |record| {
            let installs = record.installs.entry(name.clone()).or_default();
            installs.retain(|other| !is_only && other.release != placed.release);
            installs.push(placed);
        })
    }

    /// Forgets the installs of the tools that have left the config, and returns their names.
    pub fn forget_removed(config: &Config) -> Result<Vec<ToolName>> {
        let known = Self::read(&config.home)?.unwrap_or_default().installs.into_keys();
        let gone: Vec<_> = known.filter(|name| !config.file.tools.contains_key(name)).collect();
        if !gone.is_empty() {
            Self::change(&config.home, |record| record.installs.retain(|name, _| !gone.contains(name)))?;
        }
        Ok(gone)
    }

    /// Lists the installs of a tool that still exist, oldest first.
    pub(super) fn installs_of(&self, home: &Home, name: &ToolName) -> Vec<Placed> {
        let located = |placed: &Placed| Placed {
            root: home.data().join(&placed.root),
            manifest: home.data().join(&placed.manifest),
            ..placed.clone()
        };
        self.installs.get(name).into_iter().flatten().map(located).filter(|it| it.manifest.exists()).collect()
    }

    fn read(home: &Home) -> Result<Option<Self>> {
        let path = home.sync_record();
        if !path.try_exists().with_context(|| path.display().to_string())? {
            return Ok(None);
        }
        let (json, shown) = (files::read(&path, MAX_MIB)?, path.display());
        let damaged = || format!("{shown} is damaged; delete it, and run `mcp-verify sync`");
        let Format { format } = serde_json::from_slice(&json).with_context(damaged)?;
        ensure!(format == 1, "{shown} is not of format 1, which this release reads; upgrade mcp-verify");
        serde_json::from_slice(&json).with_context(damaged)
    }

    fn change(home: &Home, change: impl FnOnce(&mut Self)) -> Result<()> {
        let (path, found) = (home.sync_record(), Self::read(home)?);
        let before = found.as_ref().map(serde_json::to_vec).transpose()?;
        let mut record = Self { format: 1, ..found.unwrap_or_default() };
        change(&mut record);
        let json = serde_json::to_vec(&record)?;
        fs::create_dir_all(home.synced())?;
        for other in home.sync_records_before_links().iter().filter(|other| !other.exists()) {
            files::write_private(other, &serde_json::to_vec(&Self { format: 1, ..Self::default() })?)?;
        }
        if before.as_ref() == Some(&json) {
            return Ok(());
        }
        // The settings can hold tokens.
        Ok(files::write_private(&path, &json)?)
    }
}

fn digest_of(text: &str) -> Digest {
    Digest::of(text.replace('\r', ""))
}
