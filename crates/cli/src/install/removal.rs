//! Takes a tool out of the config, the lock and the store.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::config::{Config, Edit, ToolName};
use crate::launch::server::recordings;
use crate::tool::{baseline, grants};
use crate::{oauth, store};

pub struct Removal<'a> {
    config: &'a Config,
    name: &'a ToolName,
    state: PathBuf,
    purge: bool,
}

impl<'a> Removal<'a> {
    /// Refuses to `purge` a state folder that another tool shares.
    pub fn new(config: &'a Config, name: &'a ToolName, purge: bool) -> Result<Self> {
        let tools = &config.file.tools;
        let state = |name: &'a ToolName| tools[name].local().map_or(name, |local| &local.state);
        if let Some(other) = tools.keys().find(|other| purge && *other != name && state(other) == state(name))
        {
            bail!("{other} keeps its data in the same state folder; remove {name} without --purge");
        }
        Ok(Self { config, name, state: config.home.states().join(state(name).as_str()), purge })
    }

    /// Removes the tool, and returns its state folder if that still holds data.
    pub fn commit(self) -> Result<Option<PathBuf>> {
        let Self { config, name, state, purge } = self;
        let mut edit = Edit::begin(config.home.clone())?;
        edit.change(|_, document| {
            document["tools"].as_table_like_mut().and_then(|tools| tools.remove(name.as_str()));
            Ok(())
        })?;
        let mut lock = edit.lock.clone();
        lock.iter_mut().for_each(|lock| _ = lock.tools.remove(name));
        edit.save(lock.as_ref())?;
        let tokens = oauth::forget(&config.home, name)?;
        store::retire_unused(&edit.config, name);
        grants::forget_refusals(&config.home, name.as_str());
        recordings::forget(&config.home, name.as_str());
        baseline::forget(&config.home, name.as_str())?;
        if purge && state.exists() {
            fs::remove_dir_all(&state).with_context(|| format!("cannot delete {}", state.display()))?;
        }
        let holds_data = fs::remove_dir(&state).is_err() && state.exists();
        // An issuer may be slow to answer, and no other command should wait for that.
        drop(edit);
        tokens.revoke();
        Ok(holds_data.then_some(state))
    }
}
