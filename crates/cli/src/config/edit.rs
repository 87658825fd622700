//! Changes the config and the lock together, atomically.

use std::fs::File;

use anyhow::Result;
use mcp_verify_verifier::files;
use toml_edit::DocumentMut;

use super::changes::Snapshot;
use super::{Config, MAX_MIB};
use crate::base::home::Home;
use crate::base::lock_folder;
use crate::base::text_file::TextFile;
use crate::config::lockfile::Lock;

/// An edit in progress. Other writers of the config and the lock wait until it is dropped.
pub struct Edit {
    /// The config with the changes so far.
    pub config: Config,
    /// The lock as it was found, or `None` if there is no lock yet.
    pub lock: Option<Lock>,
    original: TextFile,
    text: String,
    _exclusive: File,
}

impl Edit {
    pub fn begin(home: Home) -> Result<Self> {
        // The files are replaced by renaming, so it is their folder that can be locked.
        let exclusive = lock_folder(&home.resolve(""))?;
        let original = TextFile::load(&home.config, MAX_MIB)?;
        Lock::finish_staging(&home, &original.text)?;
        Ok(Self {
            lock: Lock::load(&home, &original.text)?,
            config: Config::parse(home, &original.text)?,
            text: original.text.clone(),
            original,
            _exclusive: exclusive,
        })
    }

    /// Edits the config in memory. The result must be a valid config.
    pub fn change(&mut self, change: impl FnOnce(&Config, &mut DocumentMut) -> Result<()>) -> Result<()> {
        let mut document = self.text.parse()?;
        change(&self.config, &mut document)?;
        self.text = document.to_string();
        self.config = Config::parse(self.config.home.clone(), &self.text)?;
        Ok(())
    }

    /// Saves the changes and `lock` together, and puts the lock in force.
    pub fn commit(&self, lock: &Lock) -> Result<()> {
        if self.config.file.locked {
            return self.save(Some(lock));
        }
        let mut document: DocumentMut = self.text.parse()?;
        document["locked"] = toml_edit::value(true);
        // A blank line separates the new key from a table that was the first thing in the file.
        let text = document.to_string().replacen("locked = true\n[", "locked = true\n\n[", 1);
        self.write(&text, Some(lock))
    }

    /// Saves the changes and `lock` together, and leaves `locked` as it is.
    pub fn save(&self, lock: Option<&Lock>) -> Result<()> {
        self.write(&self.text, lock)
    }

    /// Every command saves through here, so every change is logged. The log follows what is on disk,
    /// because a failure can come after the files were replaced.
    fn write(&self, text: &str, lock: Option<&Lock>) -> Result<()> {
        let home = &self.config.home;
        let before = Snapshot::read(home, &self.original.text)?;
        let replaced = self.replace(text, lock);
        let after = Snapshot::read(home, &TextFile::load(&home.config, MAX_MIB)?.text)?;
        after.log_changes_since(&before, &self.config.log());
        replaced
    }

    /// Where both files change, replacing the config is the one step that switches: see [`Lock::stage`].
    fn replace(&self, text: &str, lock: Option<&Lock>) -> Result<()> {
        let (home, lock) = (&self.config.home, lock.filter(|lock| self.lock.as_ref() != Some(lock)));
        if text == self.original.text {
            return lock.map_or(Ok(()), |lock| lock.save(home));
        }
        lock.map_or(Ok(()), |lock| lock.stage(home, text))?;
        // A new config is private, since `env`, `args`, `headers` and `url` can hold tokens.
        let saved = match home.config.symlink_metadata() {
            Ok(_) => self.original.save(text),
            Err(_) => files::create(&home.config, text.as_bytes(), 0o600).map_err(Into::into),
        };
        Lock::finish_staging(home, &TextFile::load(&home.config, MAX_MIB)?.text)?;
        saved
    }
}

/// Clears what a killed edit left beside the config, unless another edit is under way.
pub(super) fn finish_interrupted(home: &Home) -> Result<()> {
    files::remove_abandoned_drafts(&home.resolve(""));
    if Lock::staged_files(home)?.is_empty() {
        return Ok(());
    }
    let folder = File::open(home.resolve(""))?;
    folder.try_lock()?;
    Lock::finish_staging(home, &TextFile::load(&home.config, MAX_MIB)?.text)
}

impl Config {
    /// Returns the config as a change would leave it. Nothing is written.
    pub fn preview(home: Home, change: impl FnOnce(&Config, &mut DocumentMut) -> Result<()>) -> Result<Self> {
        let text = TextFile::load(&home.config, MAX_MIB)?.text;
        let (config, mut document) = (Self::parse(home, &text)?, text.parse()?);
        change(&config, &mut document)?;
        Self::parse(config.home, &document.to_string())
    }
}
