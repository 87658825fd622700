//! Prepares the candidate that would replace a configured tool.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use mcp_verify_verifier::{Digest, Envelope, Manifest, Pin, Trust};

use super::candidate::{Candidate, Reach};
use super::config_table::Change;
use super::programs::Programs;
use super::publisher::Check;
use super::{Trial, provenance, source_lines, sources};
use crate::advisories::refuse_malware;
use crate::base::terminal::{self, Page};
use crate::config::{Config, Tool, ToolName};
use crate::store::{Install, Options, Recipe, Source};
use crate::tool::grants::{self, Grant};
use crate::tool::local::LocalTool;

/// A tool as it is pinned now.
pub struct Current {
    pub manifest: Manifest,
    pub digest: Digest,
    root: PathBuf,
    /// Whether it would launch.
    pub is_intact: bool,
    install: Option<Install>,
    /// How the next version is to be installed.
    pub recipe: Recipe,
}

pub enum Target<'a> {
    /// The given version, or else the latest.
    Version(Option<&'a str>),
    /// The install before the current one.
    Previous,
}

impl Current {
    /// Loads a tool's current state. Returns `None` if it has a signer besides the local key, who must sign
    /// its updates.
    pub fn load(config: &Config, (name, tool): (&ToolName, &Tool)) -> Result<Option<Self>> {
        let home = &config.home;
        let settings = tool.local().context("it is a remote server")?;
        config.require_synced(name.as_str(), settings)?;
        let signers = config.signers(settings)?;
        if settings.flat || !signers.iter().all(|key| home.is_local_key(key)) {
            return Ok(None);
        }
        // The difference is shown against this manifest, so it must be the one that was accepted.
        let local = LocalTool::new(config, (name, tool))?;
        // This comes first so that a changed manifest is logged too.
        let is_intact = local.verify().is_ok();
        let envelope = Envelope::load(&local.manifest)?;
        let lost = || {
            format!("the manifest of {name} is not the one that was pinned; `remove` it, and `add` it again")
        };
        let manifest = Trust::new(signers).verify_manifest(&envelope).with_context(lost)?;
        let digest = settings.pinned_digest(envelope.digest());
        ensure!(local.pin.is_none_or(|pin| pin.digest == digest), lost());
        // A candidate for a tool from elsewhere is known by its entry in the lock, and not by that machine's pin.
        let digest = settings.placed().and_then(|placed| placed.listed).unwrap_or(digest);

        let (install, root) = (Install::of(home, tool), local.path.clone());
        let recipe = match &install {
            Some(install) => install.record()?.recipe,
            None => Recipe {
                source: Source::Path { path: root.clone(), command: manifest.command().to_vec() },
                options: Options {
                    exclude: manifest.exclude().to_vec(),
                    no_surface: manifest.surface().is_none(),
                    ..Options::default()
                },
            },
        };
        Ok(Some(Self { manifest, digest, root, is_intact, install, recipe }))
    }

    pub fn changed_lines(&self, new: &Candidate) -> Page {
        let kept = self.install.as_ref().map(Install::sources);
        source_lines::page((&self.root, &self.manifest), (&new.root, &new.manifest), kept.as_deref())
    }
}

/// Installs beside the current version. The new code's trial launch has no network and writes
/// nothing that lasts; if it needs more, `may_reach` asks the user, who has the candidate to look at.
pub fn prepare_update(
    config: &Config,
    (name, tool): (&ToolName, &Tool),
    current: &Current,
    target: Target<'_>,
    allow_downgrade: bool,
    trial: &Trial,
    may_reach: impl FnOnce(&Candidate) -> Result<bool>,
) -> Result<Option<Candidate>> {
    let settings = tool.local().context("it is a remote server")?;
    let change = Change::Replace(settings.manifest.clone());
    let Target::Version(version) = target else {
        return previous(config, (name, tool), current, change).map(Some);
    };
    let mut recipe = current.recipe.clone();
    recipe.source = recipe.source.at(version)?;
    recipe.options.updates = version.is_none().then(|| current.manifest.version().into());
    if let Source::Path { path, .. } = &mut recipe.source {
        *path =
            current.root.canonicalize().with_context(|| format!("cannot read {}", current.root.display()))?;
    }
    let runtime =
        settings.runtime.as_ref().map(|runtime| config.home.resolve(runtime)).filter(|path| path.exists());
    let (install, mut tree) =
        sources::install(config, &mut Programs::new(config), name, &recipe, runtime.as_deref())?;
    let is_unset = |variable| {
        !settings.env.contains_key(variable)
            && !tool.pass_env.contains(variable)
            && !tool.credentials.contains_key(variable)
    };
    for (variable, value) in tree.env.iter().filter(|(variable, _)| is_unset(*variable)) {
        tree.notes.push(format!("it suggests {variable}={value}, which `update` does not add to `env`"));
    }
    let wanted = tree.arguments.fill(settings.args.clone(), &mut Vec::new());
    if wanted.iter().any(|word| !settings.args.contains(word)) {
        let wanted = terminal::command_line(&wanted);
        tree.notes.push(format!("it suggests the arguments {wanted}, and `update` does not change `args`"));
    }
    let mut candidate = Candidate::scan(&config.home, name.clone(), install, recipe, tree, change)?;
    candidate.allow_downgrade = allow_downgrade;
    candidate.previous = current.install.as_ref().map(Install::name);

    // A shared tool's tree differs with the machine and the installer, so it is its packages that are compared.
    let pinned =
        config.lock.as_ref().and_then(|lock| lock.installs.get(name)).filter(|_| settings.shared.is_some());
    let has_same_packages = pinned.is_some_and(|pinned| candidate.release.keep_packages_of(pinned));
    let (old, new) = (&current.manifest, &candidate.manifest);
    if matches!(candidate.recipe.source, Source::Bundle(_)) && old.name() != new.name() {
        bail!(
            "that bundle is {}, and {name} is {}; `add` it under a name of its own",
            new.name(),
            old.name()
        );
    }
    if candidate.recipe.options.signer.is_some() && old.name() != new.name() {
        bail!("the publisher signed this as {}, and {name} is {}", new.name(), old.name());
    }
    if !allow_downgrade && !Pin::new(old.version(), current.digest).may_advance_to(new.version()) {
        terminal::note(format_args!(
            "refused: {name} {} is not later than the pinned {}; if you mean it, pass --allow-downgrade",
            new.version(),
            old.version()
        ));
        return Ok(None);
    }
    if let Some(surface) = old
        .surface()
        .filter(|_| (has_same_packages || old.entries() == new.entries()) && old.command() == new.command())
    {
        candidate.manifest = new.clone().with_surface(surface.clone());
        return Ok(Some(candidate));
    }
    let sandbox = &tool.sandbox;
    let has_outlets = sandbox.grants_connections() || !sandbox.write.is_empty();
    let mut outcome = candidate.try_out(trial, Reach::ReadOnly);
    let doubt = match &outcome {
        Err(cause) => has_outlets.then(|| cause.root_cause().to_string()),
        // A server may start without its service, and then list fewer tools than it will with it.
        Ok(()) => (has_outlets && candidate.was_held_back && candidate.manifest.surface() != old.surface())
            .then(|| "it was refused one, and its definitions differ from the pinned ones".into()),
    };
    let has_had_grants = !has_outlets || doubt.is_some();
    if let Some(doubt) = doubt {
        terminal::warn(format_args!("without its write, network and socket grants: {doubt}"));
        if !may_reach(&candidate)? {
            return Ok(None);
        }
        outcome = candidate.try_out(trial, Reach::Granted);
    }
    if has_had_grants && !candidate.refused.is_empty() {
        let warnings = candidate.refused.iter().filter_map(Grant::warning);
        let command = grants::command(&config.home, name.as_str(), &candidate.refused);
        let notes = warnings.chain([format!("this version was refused what this would grant: {command}")]);
        match outcome {
            Ok(()) => candidate.notes.extend(notes),
            Err(_) => notes.for_each(terminal::warn),
        }
    }
    outcome.map(|()| Some(candidate))
}

fn previous(
    config: &Config,
    (name, tool): (&ToolName, &Tool),
    current: &Current,
    change: Change,
) -> Result<Candidate> {
    let home = &config.home;
    let before =
        current.install.as_ref().map(Install::record).transpose()?.and_then(|record| record.previous);
    let install = before.and_then(|folder| Install::named(home, &folder));
    let install = install.with_context(|| format!("no earlier install of {name} is kept"))?;
    let mut recipe = install.record()?.recipe;
    recipe.options.signer.clone_from(&current.recipe.options.signer);
    if let Source::Path { path, .. } = &recipe.source {
        bail!("{name} is pinned where it is; restore the files at {}, and run `update`", path.display());
    }
    if let Some(check) = Check::new(config, name, &install, &recipe.options) {
        check.again(&format!("the earlier install of {name}"))?;
    }
    let local = LocalTool::ignoring_lock(config, (name, tool))?;
    let verified = local.log_refusal(local.trust().verify(&install.tree(), &install.manifest()));
    let manifest =
        verified.with_context(|| format!("the earlier install of {name} is refused"))?.manifest().clone();
    refuse_malware(config, name, &install.tree(), manifest.packages())?;
    let release = install.release()?.unwrap_or_default();
    let check = provenance::Check::new(config, name, current.recipe.options.origin.as_deref());
    let provenance = check.again(manifest.version(), release.origin.as_ref())?;
    Ok(Candidate {
        name: name.clone(),
        root: install.tree(),
        notes: Vec::new(),
        refused: Vec::new(),
        was_held_back: false,
        named_hosts: Vec::new(),
        provenance: matches!(recipe.source, Source::Npm { .. } | Source::Pypi { .. }).then_some(provenance),
        release,
        download: Default::default(),
        home: home.clone(),
        runtime: None,
        allow_downgrade: true,
        previous: current.install.as_ref().map(Install::name),
        manifest,
        install,
        recipe,
        change,
    })
}
