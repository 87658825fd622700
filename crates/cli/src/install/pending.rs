//! Keeps an install whose trial launch failed, so that `grant` or another `add` goes on without downloading.
//!
//! Nothing that is kept here can run as a tool: it is unsigned, and in neither the config nor the lock.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::{Digest, Manifest, files};
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item, Table};

use super::candidate::{Candidate, Download};
use super::config_table::Change;
use super::sources::InstalledTree;
use crate::base::children;
use crate::base::home::Home;
use crate::config::{Age, Edit, ToolName};
use crate::store::{self, Install, Recipe};

/// After this long, a package's name may well mean a newer version.
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// An `add` that waits for a grant.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pending {
    /// Whether the person gave `--yes`.
    pub yes: bool,
    name: ToolName,
    config: PathBuf,
    install: String,
    download: Download,
    content: Digest,
    /// The tool's table for the config, which may hold a token.
    table: String,
    notes: Vec<String>,
    /// The flag, which a stored recipe leaves out.
    #[serde(default)]
    min_age: Option<Age>,
}

impl Pending {
    pub fn keep(candidate: &Candidate, yes: bool) -> Result<()> {
        let Candidate { home, name, install, change: Change::Add(table), .. } = candidate else {
            return Ok(());
        };
        let pending = Self {
            yes,
            name: name.clone(),
            config: home.config.clone(),
            install: install.name(),
            download: candidate.download.clone(),
            content: content(&candidate.manifest),
            table: DocumentMut::from(table.clone()).to_string(),
            notes: candidate.notes.clone(),
            min_age: candidate.recipe.options.min_age,
        };
        Self::discard(home, name)?;
        install.finish(home, name, &candidate.recipe, None)?;
        fs::create_dir_all(home.pending())?;
        Ok(files::create(&file(home, name.as_str()), &serde_json::to_vec(&pending)?, 0o600)?)
    }

    /// Finds the `add` that waits under a name. Those that have waited too long are removed.
    pub fn find(home: &Home, name: &str) -> Option<Self> {
        let mut found = None;
        for file in children(&home.pending()) {
            let read = files::read(&file, 8).ok().and_then(|json| serde_json::from_slice::<Self>(&json).ok());
            let Some(pending) = read.filter(|pending| pending.config == home.config) else { continue };
            let age =
                file.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > LIFETIME) {
                let _ = Self::discard(home, &pending.name);
            } else if pending.name.as_str() == name {
                found = Some(pending);
            }
        }
        found
    }

    /// Returns the candidate as it was when its trial launch failed.
    pub fn resume(self, home: &Home) -> Result<Candidate> {
        let lost =
            || format!("the install that was kept for {} has changed or is gone; run `add` again", self.name);
        let install = Install::named(home, &self.install).with_context(lost)?;
        let (recipe, tree) = (install.record().with_context(lost)?.recipe, self.tree()?);
        let mut table = self.table.parse::<DocumentMut>()?.as_table().clone();
        // A parsed table remembers its place in the text that it came from, which is not the config.
        if let Some(Item::Table(sandbox)) = table.get_mut("sandbox") {
            *sandbox = Table::from_iter(sandbox.clone());
        }
        let mut candidate =
            Candidate::scan(home, self.name.clone(), install, recipe, tree, Change::Add(table))?;
        ensure!(content(&candidate.manifest) == self.content, lost());
        candidate.recipe.options.min_age = self.min_age;
        (candidate.notes, candidate.download) = (self.notes, self.download);
        Ok(candidate)
    }

    /// Returns the install, if it is what following `recipe` downloaded and is unchanged since.
    pub(super) fn reuse(
        self,
        home: &Home,
        recipe: &Recipe,
        runtime: &Option<PathBuf>,
    ) -> Option<(Install, InstalledTree)> {
        let tree = self.tree().ok().filter(|_| self.download.runtime == *runtime)?;
        let Candidate { install, recipe: kept, .. } =
            self.resume(home).ok().filter(Candidate::is_download)?;
        (kept.source == recipe.source && kept.options == recipe.options).then_some((install, tree))
    }

    /// Forgets the `add` that waits under a name, if one does. Its install goes once nobody has it open.
    pub fn discard(home: &Home, name: &ToolName) -> Result<()> {
        if fs::remove_file(file(home, name.as_str())).is_ok() {
            store::retire_unused(&Edit::begin(home.clone())?.config, name);
        }
        Ok(())
    }

    fn tree(&self) -> Result<InstalledTree> {
        Ok(InstalledTree::deserialize(&self.download.tree)?)
    }
}

fn file(home: &Home, name: &str) -> PathBuf {
    home.pending().join(name).with_extension("json")
}

/// Hashes the entries as a manifest stores them, so that a later release computes the same digest.
fn content(manifest: &Manifest) -> Digest {
    Digest::of(serde_json::to_vec(manifest.entries()).expect("its keys are strings"))
}
