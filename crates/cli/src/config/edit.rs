//! Changes the config and the lock together, atomically.

use std::fs::File;

use anyhow::{Result, ensure};
use mcp_verify_verifier::files;
use toml_edit::DocumentMut;

use super::changes::Snapshot;
use super::sharing::{self, Placed, Record};
use super::{Config, MAX_MIB, ToolName};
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
    /// Whether the config was subject to acceptance before this edit.
    was_shared: bool,
    _exclusive: File,
}

impl Edit {
    pub fn begin(home: Home) -> Result<Self> {
        // The files are replaced by renaming, so it is their folder that can be locked.
        let exclusive = lock_folder(&home.resolve(""))?;
        let original = TextFile::load(&home.config, MAX_MIB)?;
        Lock::finish_staging(&home, &original.text)?;
        let (lock, config) = (Lock::load(&home, &original.text)?, Config::parse(home, &original.text)?);
        Ok(Self {
            lock,
            was_shared: config.acceptance.is_some(),
            config,
            text: original.text.clone(),
            original,
            _exclusive: exclusive,
        })
    }

    /// Like [`Self::begin`], for adding a remote server. A config that is meant to be shared is from then on subject
    /// to acceptance, as it is once it has a shared tool.
    pub fn begin_sharing(home: Home) -> Result<Self> {
        let mut edit = Self::begin(home.clone())?;
        if edit.config.is_shared() && !edit.was_shared {
            Record::begin(&home, &edit.text)?;
            (edit.config, edit.was_shared) = (Config::parse(home, &edit.text)?, true);
        }
        Ok(edit)
    }

    /// Keeps a config that the person is asked about from taking effect without a yes, even if it has no shared tool.
    pub fn await_acceptance(self) -> Result<()> {
        Record::ensure_exists(&self.config.home)
    }

    /// Edits the config in memory. The result must be a valid config.
    pub fn change(&mut self, change: impl FnOnce(&Config, &mut DocumentMut) -> Result<()>) -> Result<()> {
        (self.config, self.text) = self.config.changed(&self.text, change)?;
        Ok(())
    }

    /// Records this machine's install of a shared tool. It is used once the lock pins its release.
    pub fn place(&self, name: &ToolName, placed: &Placed) -> Result<()> {
        if !self.was_shared {
            Record::begin(&self.config.home, &self.original.text)?;
        }
        Record::place(&self.config, name, placed, false)
    }

    /// Accepts the config and the lock that the person was `shown`, and returns them as they are then in force.
    pub fn accept(self, shown: &Config) -> Result<Config> {
        let is_same = shown.lock.as_ref().is_none_or(|lock| *lock == self.lock.clone().unwrap_or_default());
        ensure!(is_same, "the lock changed meanwhile; run `sync` again");
        Record::accept(shown, &self.text)?;
        Config::load(shown.home.clone())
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
        let replaced = Record::edit(&self.config, (&self.original.text, text), || self.replace(text, lock));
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
    if Lock::staged_files(home).is_empty() {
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
        Ok(Self::parse(home, &text)?.changed(&text, change)?.0)
    }

    /// Returns what a change makes of this config and of its text.
    fn changed(
        &self,
        text: &str,
        change: impl FnOnce(&Config, &mut DocumentMut) -> Result<()>,
    ) -> Result<(Self, String)> {
        let before: DocumentMut = text.parse()?;
        let mut document = before.clone();
        change(self, &mut document)?;
        sharing::rewrite_new_paths(self, &before, &mut document);
        let text = document.to_string();
        Ok((Self::parse_edited(self.home.clone(), &text, Some(self))?, text))
    }
}
