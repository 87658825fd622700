//! A config that a team shares. It names only what is the same for everyone, and each machine keeps a record of
//! the rest: where its installs are, and which of the config's settings its person has accepted.

mod paths;
mod record;
mod settings;

use anyhow::Result;
use mcp_verify_verifier::{Code, Digest, Finding, Pin, PublicKey, Refusal, files};

pub use paths::portable_path;
pub(super) use paths::rewrite_new_paths;
pub use record::Record;
pub use settings::Change;
use settings::Settings;

use super::lockfile::Lock;
pub use super::placed::Placed;
use super::placed::Shared;
use super::{Config, Kind, Local, MAX_MIB, ToolName};
use crate::base::is_within;
use crate::base::terminal::count;

/// A shared config's settings, and the changes to them that this person has not accepted.
pub struct Acceptance {
    settings: Settings,
    unaccepted: Vec<Change>,
}

impl Config {
    /// Whether what is added to this config is written so that it can be committed. Outside a checkout, only
    /// `sync` makes it so.
    pub fn is_shared(&self) -> bool {
        self.acceptance.is_some() || !self.home.is_personal() && paths::checkout(&self.home).is_some()
    }

    /// Applies this machine's record, if the config has a shared tool or was ever synced.
    pub(super) fn apply_record(&mut self, text: &str) -> Result<()> {
        let record = Record::load(&self.home, text)?.or_else(|| self.has_shared_tool().then(Record::default));
        record.map_or(Ok(()), |record| self.apply(&record, text))
    }

    fn apply(&mut self, record: &Record, text: &str) -> Result<()> {
        let settings = Settings::of(&self.home, text)?;
        self.acceptance = Some(Acceptance { unaccepted: settings.changes_since(&record.accepted), settings });
        let elsewhere: Vec<_> =
            self.file.tools.keys().filter(|it| self.was_added_elsewhere(it)).cloned().collect();
        if !self.has_shared_tool() && elsewhere.is_empty() {
            return Ok(());
        }
        let lock = Lock::load(&self.home, text)?.unwrap_or_default();
        for (name, tool) in &mut self.file.tools {
            let Kind::Local(local) = &mut tool.kind else { continue };
            if let Some(release) = lock.download(name).filter(|_| elsewhere.contains(name)) {
                let source = release.source.clone();
                local.shared = Some(Shared { source, is_from_elsewhere: true, ..Shared::default() });
                local.runtime = None;
            }
            let Some(shared) = &local.shared else { continue };
            let release = lock.release(name, &shared.source).ok();
            let pinned = release.map(|release| (release.digest(), lock.tools[name].digest));
            let pinned = pinned.filter(|(listed, pin)| shared.is_pin_of(*listed, *pin));
            // Another machine's pin says nothing of the entry beside it, so an install must match both.
            let is_pinned = |it: &Placed| Some((it.listed_digest(), it.release)) == pinned;
            let installs = record.installs_of(&self.home, name);
            let folder = self.home.store().join(name.as_str());
            (local.path, local.manifest) = (folder.join("tree"), folder.join("manifest.json"));
            if let Some(placed) = installs.into_iter().max_by_key(is_pinned) {
                local.place(is_pinned(&placed), placed);
            }
        }
        self.lock = Some(lock);
        Ok(())
    }

    fn has_shared_tool(&self) -> bool {
        self.file.local_tools().any(|local| local.shared.is_some())
    }

    /// Whether `add` put a tool in a store that this machine does not have, and the config demands no other
    /// signature than that of the local key beside that store.
    pub fn was_added_elsewhere(&self, name: &ToolName) -> bool {
        let (home, local) = (&self.home, self.file.tools[name].local());
        let Some(local) = local.filter(|it| it.shared.is_none() && !it.flat && it.threshold.get() == 1)
        else {
            return false;
        };
        let manifest = home.resolve(&local.manifest);
        let store = manifest.ancestors().nth(2).filter(|store| store.ends_with("store"));
        let Some((install, store)) = manifest.parent().zip(store) else { return false };
        let keys = store.with_file_name("keys");
        let is_local_key = |signer: &String| {
            let key = home.resolve(&self.file.keys[signer]);
            key.ends_with("local.pem") && key.ancestors().nth(2) == Some(keys.as_path())
        };
        // An install that waits for approval has its folder, and no manifest yet.
        local.signers.iter().all(is_local_key) && !(is_within(install, &home.store()) && install.exists())
    }

    /// Whether `sync` can install from the lock a tool that was added elsewhere.
    pub fn has_tools_from_elsewhere(&self) -> bool {
        let is_listed =
            |name: &ToolName| self.lock.as_ref().is_some_and(|lock| lock.download(name).is_some());
        self.file.tools.keys().any(|name| is_listed(name) && self.was_added_elsewhere(name))
    }

    /// Has every setting and every install wait for acceptance, if this machine has no record of the config yet.
    pub fn require_acceptance(&mut self) -> Result<()> {
        if self.acceptance.is_some() {
            return Ok(());
        }
        let text = files::read_text(&self.home.config, MAX_MIB)?;
        self.apply(&Record::default(), &text)
    }

    /// Takes the changes that the person has just made, from `before` to this config, as accepted.
    pub(super) fn accept_changes_from(&mut self, before: &Self) {
        if let Some(acceptance) = &mut self.acceptance {
            acceptance.unaccepted.retain(|change| before.unaccepted().binary_search(change).is_ok());
        }
    }

    /// Lists the changes to a shared config that wait for `sync`, in order.
    pub fn unaccepted(&self) -> &[Change] {
        self.acceptance.as_ref().map_or(&[], |acceptance| &acceptance.unaccepted)
    }

    /// Refuses a tool while a change to its settings, or to those of the whole config, waits for `sync`.
    pub fn require_accepted(&self, name: &str) -> Result<(), Refusal> {
        let changes: Vec<_> =
            self.unaccepted().iter().filter(|change| change.tool().is_none_or(|tool| tool == name)).collect();
        let Some(first) = changes.first() else { return Ok(()) };
        // A value may be a token, so only a key is named.
        let (total, key) = (count(changes.len(), "change"), first.key());
        Err(self.not_synced(&format!("the config has {total} that you have not accepted, such as {key}")))
    }

    /// Also refuses a shared tool whose release in the lock is not the one that is installed.
    pub fn require_synced(&self, name: &str, local: &Local) -> Result<(), Refusal> {
        match &local.shared {
            Some(shared) if !shared.is_pinned => {
                Err(self.not_synced("the release that the lock pins is not installed here"))
            }
            _ => self.require_accepted(name),
        }
    }

    fn not_synced(&self, why: &str) -> Refusal {
        Finding::new(Code::NotSynced, format!("{why}; run `mcp-verify sync{}`", self.home.flags())).into()
    }

    /// Points a shared tool at an install that is about to be pinned. Nothing is written.
    pub fn place(&mut self, name: &ToolName, placed: Placed) {
        if let Some(Kind::Local(local)) = self.file.tools.get_mut(name).map(|tool| &mut tool.kind) {
            local.place(true, placed);
        }
    }

    /// Loads the keys that may sign a tool. Each machine signs its own install of a shared one.
    pub fn signers(&self, local: &Local) -> Result<Vec<PublicKey>> {
        match local.shared {
            Some(_) => Ok(self.home.local_keys().iter().flat_map(|file| PublicKey::load(file)).collect()),
            None => local.signers.iter().map(|signer| self.key(signer)).collect(),
        }
    }
}

impl Local {
    /// This machine's install of a shared tool.
    pub fn placed(&self) -> Option<&Placed> {
        self.shared.as_ref()?.placed.as_ref()
    }

    /// Gives the digest by which locks and revocations know the tool whose manifest has this one. A shared tool's
    /// manifest differs between machines, and the digest of its release does not.
    pub fn pinned_digest(&self, manifest: Digest) -> Digest {
        self.placed().filter(|placed| placed.digest == manifest).map_or(manifest, |placed| placed.release)
    }

    /// Gives the pin that this machine's manifest must meet, for the tool's pin in the lock.
    pub fn for_this_machine(&self, pin: &Pin) -> Pin {
        let mut own = pin.clone();
        own.digest = self.placed().filter(|it| it.release == pin.digest).map_or(pin.digest, |it| it.digest);
        own
    }

    fn place(&mut self, is_pinned: bool, placed: Placed) {
        let Some(shared) = &mut self.shared else { return };
        (self.path, self.manifest) = (placed.root.clone(), placed.manifest.clone());
        if !shared.has_runtime {
            self.runtime.clone_from(&placed.runtime);
        }
        self.locale.get_or_insert_with(|| placed.locale.clone());
        (shared.is_pinned, shared.placed) = (is_pinned, Some(placed));
    }
}
