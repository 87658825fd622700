//! Stores what `--undo` needs for each host config that was changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_verify_verifier::files;
use serde_json::json;

use super::edit::Step;
use crate::base::home::Home;
use crate::base::lock_folder;
use crate::store::read_record;

/// The undo record. It is locked against other runs of `adopt` until it is dropped.
pub struct UndoRecord {
    path: PathBuf,
    /// Each config's steps, in order. A step is saved before the config is, so some were never applied.
    steps: BTreeMap<PathBuf, Vec<Step>>,
    _exclusive: File,
}

impl UndoRecord {
    pub fn open(home: &Home) -> Result<Self> {
        let (exclusive, path) = (lock_folder(&home.adopted())?, home.adopted().join("undo.json"));
        let steps = load(&path).with_context(|| format!("{}, the record for --undo", path.display()))?;
        Ok(Self { path, steps, _exclusive: exclusive })
    }

    pub fn configs(&self) -> Vec<PathBuf> {
        self.steps.keys().cloned().collect()
    }

    pub fn steps(&self, config: &Path) -> Vec<Step> {
        self.steps.get(&self.key(config)).cloned().unwrap_or_default()
    }

    pub fn save(&mut self, config: &Path, steps: Vec<Step>) -> Result<()> {
        self.steps.insert(self.key(config), steps);
        self.steps.retain(|_, steps| !steps.is_empty());
        let json = serde_json::to_vec_pretty(&json!({"format": 1, "configs": self.steps}))?;
        Ok(files::write(&self.path, &json)?)
    }

    /// Finds the name under which a config is recorded, since one file can also be named through a link.
    fn key(&self, config: &Path) -> PathBuf {
        let real = config.canonicalize().ok();
        let is_same = |known: &&PathBuf| real.is_some() && known.canonicalize().ok() == real;
        self.steps.keys().find(is_same).map_or(config.into(), Clone::clone)
    }
}

fn load(path: &Path) -> Result<BTreeMap<PathBuf, Vec<Step>>> {
    if !path.try_exists()? {
        return Ok(BTreeMap::new());
    }
    Ok(serde_json::from_value(read_record(path, 64)?["configs"].take())?)
}
