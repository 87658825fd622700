//! What a confined installer is given: the person's settings for it, and a home and cache of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_verify_policy::network::{Grant, Network};
use mcp_verify_sandbox::Layer;
use mcp_verify_verifier::files;
use url::Url;

use super::hosts::Hosts;
use super::{Proxies, cache};
use crate::config::{Config, ToolName};
use crate::store::Install;
use crate::tool::profile;

/// The folder in an installer's `HOME` for what it is given. The rest of `HOME` mirrors the person's granted files.
const OWN_FOLDER: &str = ".installer";

/// What an installer needs of the person's settings. It can hold passwords, so this is not `Debug`.
#[derive(Default)]
pub struct Needs {
    /// What starts in place of a command's program: a runtime, and perhaps its script.
    pub program: Vec<PathBuf>,
    /// The folder to start in, in place of a command's own.
    pub cwd: Option<PathBuf>,
    /// The files and folders that it reads. Those that do not exist are passed over.
    pub read: Vec<PathBuf>,
    /// Variables that outrank the person's, and that a command's own outrank.
    pub env: BTreeMap<OsString, OsString>,
    pub registries: Vec<Url>,
    pub proxies: Proxies,
    /// Whether it is set to download nothing. It then gets no network.
    pub is_offline: bool,
}

/// The install that a confined step works on, and a folder for that step's cache and settings. The folder lasts
/// for one install, so nothing that a package leaves in a cache can reach another install or the person's own npm.
pub struct Workspace<'a> {
    pub(super) config: &'a Config,
    pub(super) tool: &'a ToolName,
    pub(super) install: &'a Install,
    /// The layers that the tool waives and that this machine lacks.
    pub(super) absent: Vec<Layer>,
    pub(super) folder: PathBuf,
    _lock: File,
}

impl Needs {
    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    /// Passes on those of the person's variables that have these names.
    pub fn pass<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        self.env.extend(names.into_iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?))));
    }

    pub fn pass_where(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.env.extend(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(&is_wanted)));
    }

    /// The hosts whose credentials it is given: its registries, and those that the person has `granted`.
    pub fn hosts(&self, granted: &[Grant]) -> Result<Network> {
        Hosts::of(&self.registries).network(granted)
    }
}

impl<'a> Workspace<'a> {
    /// A waiver counts here only for a layer that cannot be had, since it was given for the tool's sake.
    pub fn new(
        config: &'a Config,
        tool: &'a ToolName,
        install: &'a Install,
        waived: &[Layer],
    ) -> Result<Self> {
        let absent = waived.iter().copied().filter(|layer| layer.is_required() && layer.probe().is_err());
        // No tool can read the scratch folders, and a later launch removes what a kill leaves there.
        let (folder, _lock) = profile::new(config, "install", config.home.states(), config.home.scratch())
            .private_folder()
            .context("cannot make a folder for the installer")?;
        let workspace = Self { config, tool, install, absent: absent.collect(), folder, _lock };
        ["cache", "tmp"].iter().try_for_each(|name| fs::create_dir_all(workspace.path(name)))?;
        Ok(workspace)
    }

    /// A path in the installer's own folder, such as `cache`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join("home").join(OWN_FOLDER).join(name)
    }

    /// Gives the installer a file of settings, and returns its path.
    pub fn write(&self, name: &str, content: &[u8]) -> Result<OsString> {
        fs::create_dir_all(self.path(name).with_file_name(""))?;
        files::create(&self.path(name), content, 0o600)?;
        Ok(self.path(name).into())
    }

    /// Lets the installer work offline from the person's own cache, which it can only read.
    pub fn borrow_cache(&self, persons: &Path, needs: &mut Needs) -> Result<()> {
        needs.is_offline = true;
        let Ok(real) = persons.canonicalize() else { return Ok(()) };
        needs.read.push(persons.into());
        cache::borrow(&real, &self.path("cache"))
            .with_context(|| format!("cannot read the cache {}", persons.display()))
    }

    /// Puts a link in the installer's own folder.
    pub fn link(&self, name: &str, target: &Path) -> Result<()> {
        let link = self.path(name);
        fs::create_dir_all(link.with_file_name(""))?;
        Ok(cache::link(target, &link)?)
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
