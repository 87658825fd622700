//! Signs an approved candidate, and switches the config and the lock to it.

use anyhow::{Context, Result, bail};
use mcp_verify_log::Event;
use mcp_verify_verifier::{Envelope, SigningKey};
use serde_json::json;

use super::Candidate;
use crate::base::log::record_or_warn;
use crate::base::terminal::{self, Page};
use crate::config::sharing::Record;
use crate::config::{Config, Edit};
use crate::install::config_table::Change;
use crate::install::installer::progress;
use crate::install::{compile_cache, local_key, release, source_lines};
use crate::launch::server::recordings;
use crate::store::{self, Source};
use crate::tool::local::LocalTool;
use crate::tool::pinning;

impl Candidate {
    /// Signs the manifest, and switches the config and the lock to it in one step.
    pub fn commit(mut self) -> Result<()> {
        self.sign()?;
        let mut edit = Edit::begin(self.home.clone())?;
        self.check_floor(&edit.config)?;
        let placed = self.placed(&edit.config, self.release.digest())?;
        edit.change(|config, document| self.apply(config, document))?;
        let (release, placed) = self.place(&mut edit.config, placed)?.unzip();
        self.release = match release {
            Some(release) => release,
            // Any config may be copied to another machine, where `sync` has no manifest to take the definitions from.
            None if !self.release.packages.is_empty() => release::for_sharing(self.release, &self.manifest)?,
            None => self.release,
        };
        let mut lock = pinning::lock_in_force(&edit)?.context("mend or remove that tool first")?;
        // This verifies the files again, as a launch will, and holds them to every demand of the config.
        let local = LocalTool::ignoring_lock(&edit.config, edit.config.tool(self.name.as_str())?)?;
        let old = lock.tools.get(&self.name).filter(|_| !matches!(self.change, Change::Add(_)));
        let mut refusals = Page::default();
        let options = pinning::Options { allow_downgrade: self.allow_downgrade, runtime: None };
        let Some(mut pin) = pinning::pin_local(&local, old, options, &mut refusals)? else {
            refusals.print_to_stderr();
            bail!("nothing was changed");
        };
        if let (Change::Share(_), Some(old)) = (&self.change, old) {
            pin.approved.clone_from(&old.approved);
        }
        // The user was shown the tool's files, and nothing of its runtime.
        if let Some(old) = old.filter(|old| old.runtime != pin.runtime) {
            pin.runtime = old.runtime;
            terminal::warn(format_args!(
                "the runtime is not the pinned one, so {0} will not start; to accept it, run `mcp-verify lock {0}`",
                self.name
            ));
        }
        let mut approval =
            json!({"digest": pin.digest, "version": pin.version, "source": self.recipe.source.to_string()});
        if let Some(origin) = self.origin() {
            approval["origin"] = origin.to_string().into();
        }
        lock.tools.insert(self.name.clone(), pin);
        lock.installs.remove(&self.name);
        lock.installs.extend(self.release.holds_files().then(|| (self.name.clone(), self.release.clone())));

        self.finish()?;
        let recorded = placed.iter().try_for_each(|placed| edit.place(&self.name, placed));
        if let Err(cause) = recorded.and_then(|()| edit.commit(&lock)) {
            // A failure can come after the switch, so the config says which installs are still wanted.
            let _ = Config::load_or_empty(self.home).map(|config| store::retire_unused(&config, &self.name));
            return Err(cause);
        }
        record_or_warn(&edit.config.log(), Event::Approval, self.name.as_str(), approval);
        store::retire_unused(&edit.config, &self.name);
        placed.iter().try_for_each(|placed| Record::place(&edit.config, &self.name, placed, true))?;
        recordings::keep_trial(self.home, self.name.as_str(), self.download.recording);
        Ok(())
    }

    /// Signs the manifest with the local key, unless the install has a signed one.
    pub(in crate::install) fn sign(&self) -> Result<()> {
        // The config will name this key, even if an earlier one has signed the install.
        let key = local_key::load(&self.home)?;
        if !self.install.manifest().exists() {
            if self.is_download()
                && let Err(cause) = self.save_compile_cache(&key)
            {
                terminal::warn(format_args!(
                    "{} has no compile cache, and so starts more slowly: {cause:#}",
                    self.name
                ));
            }
            let _step = progress("signing");
            // A tree that is pinned in place can change, so `update` needs a copy to compare it with.
            if let Source::Path { path, .. } = &self.recipe.source {
                source_lines::keep(path, &self.manifest, &self.install.sources())?;
            }
            let mut envelope = Envelope::new(&self.manifest)?;
            envelope.sign(&key)?;
            envelope.save(&self.install.manifest())?;
        }
        Ok(())
    }

    fn save_compile_cache(&self, key: &SigningKey) -> Result<()> {
        let Self { home, name, root, manifest, runtime, .. } = self;
        let cache = compile_cache::make(home, name, root, manifest, runtime.as_deref())?;
        cache.map_or(Ok(()), |cache| cache.save(&self.install.manifest(), manifest, key))
    }

    /// Marks the install as complete, so that it is kept.
    pub(in crate::install) fn finish(&self) -> Result<()> {
        if self.release.holds_files() {
            self.install.set_release(&self.release)?;
        }
        self.install.finish(&self.home, &self.name, &self.recipe, self.previous.clone())
    }
}
