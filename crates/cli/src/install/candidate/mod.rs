//! A candidate is an install that waits for the user's approval.

mod commit;
mod description;
mod trial;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use mcp_verify_gateway::Recording;
use mcp_verify_verifier::{Digest, Draft, Envelope, Manifest};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

pub use self::description::concerns;
pub use self::trial::{Reach, TrialFailed};
use super::config_table::{Change, ToolPaths};
use super::provenance::Provenance;
use super::release;
use super::sources::InstalledTree;
use crate::advisories::refuse_malware;
use crate::base::home::Home;
use crate::base::is_within;
use crate::config::sharing::Placed;
use crate::config::{Config, Origin, Release, Tool, ToolName};
use crate::release::review;
use crate::store::{Install, Recipe, Source};
use crate::tool::floor;
use crate::tool::grants::{self, Grant};
use crate::tool::local::LocalTool;
use crate::tool::personal::locale;

pub struct Candidate {
    pub name: ToolName,
    pub manifest: Manifest,
    pub root: PathBuf,
    pub notes: Vec<String>,
    /// The grants that its last trial launch lacked.
    pub refused: Vec<Grant>,
    /// Whether its last trial launch was refused a connection, or a path that it is granted.
    pub(super) was_held_back: bool,
    /// The hosts that its code seems to call.
    pub named_hosts: Vec<Grant>,
    pub(super) provenance: Option<Provenance>,
    /// What the lock is to say of it.
    pub(super) release: Release,
    pub(super) download: Download,
    pub(super) home: Home,
    pub(super) install: Install,
    pub(super) recipe: Recipe,
    pub(super) runtime: Option<PathBuf>,
    pub(super) change: Change,
    pub(super) allow_downgrade: bool,
    /// The install that it replaces.
    pub(super) previous: Option<String>,
}

/// What installing a source gave, before the person's settings were applied to it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Download {
    pub runtime: Option<PathBuf>,
    pub tree: Value,
    /// What the tree answered in its last trial launch. An `add` that is taken up again makes another.
    #[serde(skip)]
    pub recording: Recording,
}

impl Candidate {
    pub(super) fn scan(
        home: &Home,
        name: ToolName,
        install: Install,
        recipe: Recipe,
        tree: InstalledTree,
        change: Change,
    ) -> Result<Self> {
        let release = release::describe(home, &recipe, &tree)?;
        let InstalledTree { root, package, version, command, runtime, notes, provenance, .. } = tree;
        ensure!(
            !is_within(&home.config, &root) && !is_within(&home.keys(), &root),
            "{} holds mcp-verify's own files; add a folder that holds only the tool",
            root.display()
        );
        let mut draft = Draft::new(package, version);
        (draft.command, draft.exclude) = (command, recipe.options.exclude.clone());
        let manifest = draft.scan(&root)?;
        if let Source::Bundle(file) = &recipe.source
            && let Some(link) =
                manifest.entries().iter().find(|entry| manifest.escaping_link(entry).is_some())
        {
            bail!("the bundle {} is refused: its link {} leads out of it", file.display(), link.path);
        }
        refuse_malware(&Config::load_or_empty(home.clone())?, &name, &root, manifest.packages())?;
        review::command(&manifest)?;
        let home = home.clone();
        Ok(Self {
            name,
            manifest,
            root,
            notes,
            refused: Vec::new(),
            was_held_back: false,
            named_hosts: Vec::new(),
            provenance,
            release,
            download: Download::default(),
            home,
            install,
            recipe,
            runtime,
            change,
            allow_downgrade: false,
            previous: None,
        })
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.release.origin.as_ref()
    }

    pub fn is_download(&self) -> bool {
        !matches!(self.recipe.source, Source::Path { .. } | Source::Bundle(_))
    }

    /// Lists the grants that the tool would be added with.
    pub fn grants(&self) -> Result<Vec<Grant>> {
        Ok(Grant::all_of(&self.home, self.proposed_config()?.tool(self.name.as_str())?.1))
    }

    /// Gives more grants to a tool that is to be added.
    pub fn grant(&mut self, grants: &[Grant]) -> Result<()> {
        let (config, held) = (self.proposed_config()?, self.grants()?);
        let Change::Add(table) = &mut self.change else { bail!("{} is already in the config", self.name) };
        let mut tool = Item::Table(table.clone());
        for grant in grants.iter().filter(|grant| !held.iter().any(|held| held.covers(grant))) {
            grant.check(&config, &self.root)?;
            grants::insert(&mut tool, grant)?;
        }
        *table = tool.into_table().unwrap_or_default();
        Ok(())
    }

    /// The digest by which the lock would pin it.
    pub fn digest(&self) -> Result<Digest> {
        let (config, manifest) = (self.proposed_config()?, Envelope::new(&self.manifest)?.digest());
        Ok(LocalTool::settings_of(config.tool(self.name.as_str())?)?.pinned_digest(manifest))
    }

    /// Describes the install as this machine's copy of the release with this digest. It keeps the runtime and the
    /// locale that the tool has in `config`, where it has none of its own.
    pub(super) fn placed(&self, config: &Config, release: Digest) -> Result<Placed> {
        let before = config.file.tools.get(&self.name).and_then(Tool::local);
        let runtime = || Some(self.home.resolve(before?.runtime.as_ref()?));
        let recorded = before.and_then(|local| local.locale.clone()).unwrap_or_default();
        Ok(Placed {
            release,
            listed: None,
            digest: Envelope::new(&self.manifest)?.digest(),
            root: self.root.clone(),
            manifest: self.install.manifest(),
            runtime: self.runtime.clone().or_else(runtime),
            locale: recorded.into_iter().chain(locale::current()).collect(),
        })
    }

    /// Points a shared tool in the `changed` config at this install, and returns its release.
    fn place(&self, changed: &mut Config, mut placed: Placed) -> Result<Option<(Release, Placed)>> {
        if LocalTool::settings_of(changed.tool(self.name.as_str())?)?.shared.is_none() {
            return Ok(None);
        }
        let is_listed = !self.is_download() || self.release.holds_files();
        ensure!(is_listed, "that install is from before {} was shared; choose its version anew", self.name);
        let release = release::for_sharing(self.release.clone(), &self.manifest)?;
        placed.release = release.digest();
        changed.place(&self.name, placed.clone());
        Ok(Some((release, placed)))
    }

    /// An install may have been kept since before the floor last changed, so its source is checked again.
    pub(super) fn check_floor(&self, config: &Config) -> Result<()> {
        floor::check_source(config, &self.recipe)?;
        Ok(floor::check_contents(config.floor()?, &self.root, &self.manifest)?)
    }

    fn proposed_config(&self) -> Result<Config> {
        let mut placed = None;
        let mut config = Config::preview(self.home.clone(), |config, document| {
            placed = Some(self.placed(config, self.release.digest())?);
            self.apply(config, document)
        })?;
        placed.map(|placed| self.place(&mut config, placed)).transpose()?;
        Ok(config)
    }

    fn apply(&self, config: &Config, document: &mut DocumentMut) -> Result<()> {
        let place = ToolPaths {
            name: &self.name,
            root: &self.root,
            manifest: &self.install.manifest(),
            package: self.manifest.name(),
            source: &self.release.source,
            runtime: self.runtime.as_deref(),
        };
        self.change.apply(config, document, &place)
    }
}
