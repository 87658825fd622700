//! A candidate is an install that waits for the user's approval.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use mcp_verify_gateway::Recording;
use mcp_verify_log::Event;
use mcp_verify_policy::inspect::{self, Severity};
use mcp_verify_policy::network::Network;
use mcp_verify_sandbox::Layer;
use mcp_verify_verifier::{Digest, Draft, Entry, Envelope, Manifest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use super::config_table::{Change, ToolPaths};
use super::installer::progress;
use super::provenance::Provenance;
use super::publisher::Check;
use super::sources::InstalledTree;
use super::{Trial, compile_cache, local_key, release, source_lines};
use crate::advisories::refuse_malware;
use crate::base::home::Home;
use crate::base::is_within;
use crate::base::log::record_or_warn;
use crate::base::terminal::{self, Page, count};
use crate::config::sharing::{Placed, Record};
use crate::config::{Config, Edit, Origin, Release, Tool, ToolName};
use crate::launch::server::recordings;
use crate::launch::{self, Purpose, Request, Subject, collector, trial};
use crate::release::{review, summary};
use crate::store::{self, Install, Recipe, Source};
use crate::tool::grants::{self, Grant, Kind};
use crate::tool::local::LocalTool;
use crate::tool::personal::locale;
use crate::tool::surface::{Definitions, unusable_schemas};
use crate::tool::{credentials, floor, pinning};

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

/// The context of the error of a trial launch that was attempted and failed.
#[derive(Debug)]
pub struct TrialFailed {
    /// The grants that it lacked.
    pub refused: Vec<Grant>,
}

impl fmt::Display for TrialFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lacks = match self.refused[..] {
            [] => "an argument after `--`, a variable or a grant: --explain names the paths that it wants",
            _ => "a grant",
        };
        write!(f, "the trial launch failed, so nothing was changed (it may lack {lacks})")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Granted,
    /// The trial gets no network and no lasting writes, so that unreviewed code can send and change nothing.
    ReadOnly,
}

const WITHOUT_NAMESPACES: &str = "this machine denies user namespaces, so it runs from a copy on disk and cannot \
    set extended attributes, or use abstract Unix sockets or UDP but for DNS; \
    if it must, `mcp-verify doctor` says how to allow them";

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

    /// Starts the tool in the sandbox as it would be configured, and records its definitions in the manifest.
    pub fn try_out(&mut self, extras: &Trial, reach: Reach) -> Result<()> {
        let config = self.proposed_config()?;
        let configured = config.tool(self.name.as_str())?;
        self.check_floor(&config)?;
        // An install that was kept from an earlier `add` may have expired or been revoked since.
        if let Some(check) = Check::new(&config, &self.name, &self.install, &self.recipe.options) {
            check.again(self.manifest.name())?;
        }
        // A revoked release, or one that `version` or `code` rules out, is not even tried.
        let (trust, envelope) = launch::self_signed(&self.manifest)?;
        let local = LocalTool::with_signers(&config, configured, trust)?;
        local.log_refusal(local.trust().verify_manifest(&envelope))?;
        if local.settings.code.is_set() {
            local.log_refusal(local.trust().verify_envelope(&self.root, &envelope, None))?;
        }
        if self.recipe.options.no_surface {
            return Ok(());
        }
        let mut profile = local.profile();
        profile.explain = extras.explain;
        profile.env.extend(extras.env.iter().map(|(name, value)| (name.into(), value.into())));
        profile.credentials = credentials::resolve(&local, Some(&extras.env))?;
        if reach == Reach::ReadOnly {
            profile.network = Network::default();
            profile.sockets.clear();
            profile.read.append(&mut profile.write);
        }
        let subject = Subject::Unsigned { root: &self.root, manifest: &self.manifest };
        let mut request = Request::new(&config, Purpose::Trial, subject, profile);
        request.args = local.args(&extras.args.iter().map(Into::into).collect::<Vec<_>>());
        terminal::note(format_args!("starting {} in the sandbox, to list its definitions", self.name));
        let (observer, wanted) = collector();
        request.observer = observer;
        let surface = trial::recorded(request, &local.tool.pass_env, &extras.secrets);

        let is_lacking = |grant: &Grant| {
            !grant.is_held(&self.home, local.tool) && grant.check(&config, &self.root).is_ok()
        };
        let wanted: Vec<_> = wanted.try_iter().collect();
        self.was_held_back =
            wanted.iter().any(|grant| grant.kind == Kind::Network || grant.is_held(&self.home, local.tool));
        self.refused = grants::without_covered(wanted.into_iter().filter(is_lacking));
        let (surface, recording) = surface.with_context(|| {
            self.notes.iter().for_each(terminal::warn);
            TrialFailed { refused: self.refused.clone() }
        })?;
        self.manifest = self.manifest.clone().with_surface(surface);
        // `serve` gives a tool neither the arguments nor the variables of a host's own entry.
        if extras.args.is_empty() && extras.env.is_empty() {
            self.download.recording = recording;
        }
        Ok(())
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

    /// Describes what the user is about to trust.
    pub fn describe(&self, page: &mut Page) -> Result<()> {
        let (manifest, config) = (&self.manifest, self.proposed_config()?);
        let tool = config.tool(self.name.as_str())?.1;
        page.line(format_args!("{}: {} {}", self.name, manifest.name(), manifest.version()));
        page.field("source", &self.recipe.source)
            .field("packages", count(manifest.packages().len(), "package"));
        let real = |entry: &Entry| self.root.join(entry.path.as_str()).canonicalize().ok();
        // A virtual environment's links to its Python say no more than this line does.
        let program = manifest.command().first().and_then(|program| manifest.entry(program));
        let linked = program.filter(|program| manifest.escaping_link(program).is_some()).and_then(real);
        let runtime = linked.or_else(|| self.runtime.clone());
        page.fields("runtime", runtime.iter().map(|runtime| runtime.display()));
        summary::describe(manifest, |link| runtime.is_some() && real(link) == runtime, page);
        let listed = |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
        let set = tool.local().into_iter().flat_map(|local| local.env.keys());
        page.field("read", listed(tool.sandbox.read.clone()))
            .field("write", listed(tool.sandbox.write.clone()))
            .field("network", listed(tool.sandbox.network.iter().map(ToString::to_string).collect()))
            .field("variables", listed(tool.pass_env.iter().chain(set).cloned().collect()));
        if !tool.credentials.is_empty() {
            page.field("credentials", listed(Grant::values_of(Kind::Credential, &self.home, tool)));
        }
        if !tool.sandbox.sockets.is_empty() {
            page.field("sockets", listed(tool.sandbox.sockets.clone()));
        }
        if !tool.sandbox.waive.is_empty() {
            page.field("waived", listed(tool.sandbox.waive.iter().map(ToString::to_string).collect()));
        }
        if !tool.sandbox.private.is_empty() {
            page.field("private", listed(tool.sandbox.private.clone()));
        }
        page.fields("warning", Grant::all_of(&self.home, tool).iter().filter_map(Grant::warning));
        self.cautions(page);
        Ok(())
    }

    pub fn cautions(&self, page: &mut Page) {
        self.provenance.iter().for_each(|provenance| provenance.describe(page));
        concerns(&self.name, self.manifest.surface(), page);
        page.fields("note", &self.notes);
        page.fields("note", Layer::Namespaces.probe().is_err().then_some(WITHOUT_NAMESPACES));
    }

    /// The digest by which the lock would pin it.
    pub fn digest(&self) -> Result<Digest> {
        let (config, manifest) = (self.proposed_config()?, Envelope::new(&self.manifest)?.digest());
        Ok(LocalTool::settings_of(config.tool(self.name.as_str())?)?.pinned_digest(manifest))
    }

    /// Signs the manifest with the local key, unless the install has a signed one.
    pub(super) fn sign(&self) -> Result<()> {
        // The config will name this key, even if an earlier one has signed the install.
        let key = local_key::load(&self.home)?;
        if !self.install.manifest().exists() {
            if self.is_download()
                && let Err(cause) = compile_cache::make(self, &key)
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

    /// Marks the install as complete, so that it is kept.
    pub(super) fn finish(&self) -> Result<()> {
        if self.release.holds_files() {
            self.install.set_release(&self.release)?;
        }
        self.install.finish(&self.home, &self.name, &self.recipe, self.previous.clone())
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

/// Warns of definitions that look poisoned, or whose schemas cannot be used.
pub fn concerns(name: &ToolName, surface: Option<&Definitions>, page: &mut Page) {
    page.fields("warning", surface.iter().flat_map(|surface| unusable_schemas(name.as_str(), surface)));
    let found = inspect::definitions(surface.map(|surface| (name.as_str(), surface)).as_slice());
    let serious = found.iter().filter(|concern| concern.severity > Severity::Low);
    page.fields("warning", serious.map(|it| format!("{} {} [{}]", it.item, it.message, it.code)));
}
