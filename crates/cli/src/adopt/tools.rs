//! Finds or installs a tool for each entry. Two hosts that start the same server under one name share a tool.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use mcp_verify_verifier::{Envelope, Manifest};

use super::data::{DataHints, Origin, Transfers, WouldLoseData};
use super::outcome::Evidence;
use super::proposal::Proposal;
use super::python_module::require_same_code;
use super::remote::{RemoteProposal, RemoteTools};
use crate::base::terminal::Page;
use crate::config::{Config, Tool, ToolName};
use crate::install::{self, Candidate, FileUse, OwnCode, Programs, Reach, Request};
use crate::store::{Install, Source};
use crate::tool::grants::Grant;
use crate::tool::local::LocalTool;

pub struct Tools<'a> {
    pub config: &'a Config,
    pub programs: Programs,
    fresh: BTreeMap<ToolName, (Candidate, Identity)>,
    remotes: RemoteTools,
    transfers: Transfers<'a>,
    /// The saved files that each tool is to be given.
    origins: BTreeMap<ToolName, Origin>,
}

/// The settings that must be equal for two entries to be the same server.
#[derive(PartialEq)]
struct Identity {
    source: Source,
    installs: (Option<String>, Vec<String>),
    args: Vec<String>,
    env: BTreeMap<String, String>,
    pass_env: BTreeSet<String>,
    cwd: Option<PathBuf>,
    paths: BTreeSet<PathBuf>,
    written: BTreeSet<PathBuf>,
    more: Vec<Grant>,
}

impl<'a> Tools<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        Ok(Self {
            config,
            programs: Programs::new(config),
            fresh: BTreeMap::new(),
            remotes: RemoteTools::default(),
            transfers: Transfers::load(&config.home)?,
            origins: BTreeMap::new(),
        })
    }

    /// Installs and tries a server unless there is a tool for it, and describes it on `page`.
    pub fn provide(&mut self, proposal: &mut Proposal<'_>, page: &mut Page) -> Result<(ToolName, Evidence)> {
        let (wanted, data) = (Identity::of(proposal), &proposal.data);
        for name in names(data.entry) {
            let is_same = match (self.fresh.get(&name), self.config.file.tools.get_key_value(&name)) {
                _ if self.remotes.has(&name) => false,
                (Some((_, identity)), _) => *identity == wanted,
                (None, Some(configured)) => {
                    self.is_same_server(configured, &wanted)
                        && self.keeps_data(configured, &proposal.request, data)?
                }
                (None, None) => {
                    proposal.request.name = Some(name.clone());
                    let candidate = self.install(&name, proposal)?;
                    candidate.describe(page)?;
                    self.fresh.insert(name.clone(), (candidate, wanted));
                    return Ok((name.clone(), self.evidence(&name, proposal)?));
                }
            };
            if is_same {
                page.line(format_args!("{name}: the same tool serves this entry too"));
                return Ok((name.clone(), self.evidence(&name, proposal)?));
            }
        }
        bail!("its name is taken")
    }

    /// Like [`Self::provide`], for a remote server. For `login`, see [`RemoteTools::provide`].
    pub fn provide_remote(
        &mut self,
        entry: &str,
        proposal: &RemoteProposal,
        login: Option<bool>,
        page: &mut Page,
    ) -> Result<(ToolName, Evidence)> {
        for name in names(entry).filter(|name| !self.fresh.contains_key(name)) {
            if self.remotes.provide(self.config, &name, proposal, login, page)? {
                let listed = self.remotes.offered_by(name.as_str()).map(|tools| tools.len());
                return Ok((name, Evidence { listed, ..Evidence::default() }));
            }
        }
        bail!("its name is taken")
    }

    /// Copies each new tool's data, then signs and configures the tool. Returns the errors of those that
    /// failed.
    pub fn commit(&mut self) -> BTreeMap<ToolName, anyhow::Error> {
        let mut lost: BTreeMap<_, _> = (self.origins.iter())
            .filter_map(|(name, origin)| Some((name.clone(), self.transfers.copy_in(origin).err()?)))
            .collect();
        for (name, (candidate, _)) in std::mem::take(&mut self.fresh) {
            if !lost.contains_key(&name) {
                lost.extend(candidate.commit().err().map(|cause| (name, cause)));
            }
        }
        lost.extend(self.remotes.commit());
        lost
    }

    /// The names of the MCP tools that a server offers, as pinned in its manifest.
    pub fn offered_by(&self, name: &str) -> Vec<String> {
        let names = |manifest: &Manifest| -> Vec<String> {
            let keys = manifest.surface().into_iter().flat_map(|surface| surface.keys());
            keys.filter_map(|key| key.strip_prefix("tool:")).map(Into::into).collect()
        };
        if let Some((candidate, _)) = self.fresh.get(name) {
            return names(&candidate.manifest);
        }
        if let Some(offered) = self.remotes.offered_by(name) {
            return offered;
        }
        // A tool that was committed a moment ago is not in the config that was loaded before.
        let pinned = || -> Result<_> {
            let config = Config::load(self.config.home.clone())?;
            if config.tool(name)?.1.remote().is_some() {
                let pins = config
                    .lock
                    .iter()
                    .flat_map(|lock| lock.tools.get(name))
                    .flat_map(|pin| pin.approved.keys());
                return Ok(pins.filter_map(|key| key.strip_prefix("tool:")).map(Into::into).collect());
            }
            let local = LocalTool::new(&config, config.tool(name)?)?;
            Ok(names(&local.trust().verify_manifest(&Envelope::load(&local.manifest)?)?))
        };
        pinned().unwrap_or_default()
    }

    fn evidence(&self, name: &ToolName, proposal: &Proposal<'_>) -> Result<Evidence> {
        let (held, mut evidence) = match self.fresh.get(name) {
            Some((candidate, _)) => {
                let held = candidate.grants()?;
                (held.clone(), Evidence::of(candidate, &held, &proposal.tokens))
            }
            None => {
                (Grant::all_of(&self.config.home, self.config.tool(name.as_str())?.1), Evidence::default())
            }
        };
        let named = proposal.more.iter().chain(&proposal.withheld);
        evidence.lacks.extend(named.filter(|grant| !held.iter().any(|held| held.covers(grant))).cloned());
        evidence.doubts.extend(proposal.doubts.iter().cloned());
        Ok(evidence)
    }

    fn install(&mut self, name: &ToolName, proposal: &mut Proposal<'_>) -> Result<Candidate> {
        let Proposal { request, data, installed_in, more, own_variables, foreign, .. } = proposal;
        let mut origin = None;
        let mut candidate =
            install::prepare(self.config, &mut self.programs, request, |request, own, used, notes| {
                installed_in.iter().try_for_each(|site| require_same_code(site, own))?;
                origin = data.provide_for(request, own, used, notes).map_err(WouldLoseData)?;
                let state = origin.as_ref().map(|origin| self.transfers.assign(origin, name));
                request.state = state.filter(|state| state != name.as_str());
                notes.extend(
                    request.state.iter().map(|state| format!("it shares its state folder with {state}")),
                );
                Ok(())
            })?;
        candidate.grant(more)?;
        if let Some(foreign) = foreign {
            foreign.confirm(data.entry, &candidate.grants()?, own_variables)?;
        }
        candidate.try_out(&request.trial, Reach::Granted)?;
        self.origins.extend(origin.map(|origin| (name.clone(), origin)));
        Ok(candidate)
    }

    /// Whether an earlier tool can take over what the unconfined server has saved since it was added.
    fn keeps_data(
        &mut self,
        configured: (&ToolName, &Tool),
        wanted: &Request,
        data: &DataHints<'_>,
    ) -> Result<bool> {
        let ((name, tool), local) = (configured, LocalTool::new(self.config, configured)?);
        let manifest = local.trust().verify_manifest(&Envelope::load(&local.manifest)?)?;
        let own = OwnCode::of(&local.path, manifest.command());
        let mut request = Request {
            grants: wanted.grants.clone(),
            cwd: wanted.cwd.clone(),
            ..Request::new(wanted.source.clone())
        };
        let origin = data
            .provide_for(&mut request, &own, &FileUse::of(&own.code), &mut Vec::new())
            .map_err(WouldLoseData)?;
        let written: Vec<_> = tool.sandbox.write.iter().map(|path| self.config.home.resolve(path)).collect();
        let is_granted = |path| wanted.grants.write.contains(path) || written.contains(path);
        if !request.grants.write.iter().all(is_granted)
            || request.saves_beside.is_some() && local.settings.saves_beside.is_none()
        {
            return Ok(false);
        }
        if let Some(origin) = origin.filter(|_| local.settings.saves_beside.is_some()) {
            let state = &local.settings.state;
            if self.transfers.assign(&origin, state) != state.as_str() {
                return Ok(false);
            }
            self.origins.insert(name.clone(), origin);
        }
        Ok(true)
    }

    /// Whether a configured tool runs the wanted server. It may have gained settings and grants since.
    fn is_same_server(&self, configured @ (_, tool): (&ToolName, &Tool), wanted: &Identity) -> bool {
        let home = &self.config.home;
        let Some(Ok(record)) = Install::of(home, tool).map(|install| install.record()) else { return false };
        let Some(settings) = tool.local() else { return false };
        let granted: BTreeSet<_> =
            tool.sandbox.read.iter().chain(&tool.sandbox.write).map(|path| home.resolve(path)).collect();
        let (source, options) = (any_version_as_none(&record.recipe.source), record.recipe.options);
        let env = settings.env.iter().filter(|(name, value)| *name != "HOME" && !value.contains("${state}"));
        source == wanted.source
            && (options.bin, options.with) == wanted.installs
            && settings.args == wanted.args
            && settings.cwd.as_ref().map(|cwd| home.resolve(cwd)) == wanted.cwd
            && env.eq(&wanted.env)
            && wanted
                .pass_env
                .iter()
                .all(|name| tool.pass_env.contains(name) || tool.credentials.contains_key(name))
            && wanted.paths.is_subset(&granted)
            && LocalTool::new(self.config, configured).is_ok_and(|local| local.verify().is_ok())
    }
}

impl Identity {
    fn of(proposal: &Proposal<'_>) -> Self {
        let Request { source, options, grants, args, env, cwd, .. } = &proposal.request;
        Self {
            source: any_version_as_none(source),
            installs: (options.bin.clone(), options.with.clone()),
            args: args.clone(),
            env: env.clone(),
            pass_env: grants.pass_env.iter().cloned().collect(),
            cwd: cwd.clone(),
            paths: grants.read.iter().chain(&grants.write).cloned().collect(),
            more: proposal.more.clone(),
            written: grants.write.iter().cloned().collect(),
        }
    }
}

/// `npx NAME` and `npx NAME@latest` are the same server.
fn any_version_as_none(source: &Source) -> Source {
    match source {
        Source::Npm { name, version } => {
            Source::Npm { name: name.clone(), version: version.clone().filter(|it| it != "*") }
        }
        other => other.clone(),
    }
}

/// The names that an entry's tool may have, best first.
fn names(entry: &str) -> impl Iterator<Item = ToolName> + use<> {
    let stem = stem(entry);
    let names =
        std::iter::once(stem.clone()).chain((2..1000).map(move |number| format!("{stem:.28}-{number}")));
    names.flat_map(ToolName::try_from)
}

/// Derives a tool's name from an entry's: `My Files` gives `my-files`, and `github.com/a/notes` gives
/// `notes`.
pub fn stem(entry: &str) -> String {
    let words = entry.rsplit('/').next().unwrap_or(entry).split(|c: char| !c.is_ascii_alphanumeric());
    let stem = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_ascii_lowercase();
    if stem.is_empty() { "server".into() } else { format!("{stem:.32}") }
}
