//! Holds a server that is already running to the config, the lock, the revocations and the floor as they change.

use std::sync::Arc;

use mcp_verify_gateway::{Regrant, Stamp};
use mcp_verify_verifier::{Code, Finding, Refusal, Trust, VerifiedTool};

use crate::base::terminal;
use crate::config::floor::Written;
use crate::config::{Config, Local, Remote, Tool, ToolName};
use crate::launch::live::Live;
use crate::tool::remote::RemoteTool;
use crate::tool::report::Verdict;
use crate::tool::{floor, local, revocations};

/// One run of a server.
pub struct Run {
    /// The config that it was started under.
    pub config: Arc<Config>,
    /// The state of the files when it was last held to them.
    pub stamp: Stamp,
    /// The release that runs, and its grants, unless the server is remote. An update or a fetch may have replaced
    /// the manifest on disk.
    pub local: Option<(VerifiedTool, Live)>,
}

impl Run {
    /// Returns how the server must change. One that is refused is stopped, and its next launch decides anew.
    pub fn follow(&mut self, name: &str, stamp: &Stamp) -> Option<Regrant> {
        if !self.stamp.advance_to(stamp) {
            return None;
        }
        let home = &self.config.home;
        let warn = |cause| terminal::warn(format_args!("{name} keeps the grants that it has: {cause:#}"));
        // A config that is being edited may be broken for a moment, and must not end the server. The floor and
        // the fetched revocations hold without it.
        let (now, is_loaded) = match Config::load(home.clone()).map_err(warn) {
            Ok(config) => (config, true),
            Err(()) => (Config::parse(home.clone(), "").ok()?, false),
        };
        let (name, started) = self.config.tool(name).ok()?;
        let configured = now.file.tools.get(name);
        if let Err(refusal) = self.recheck(&now, name, started, configured) {
            let refusal = floor::name_revocation(&now, refusal);
            terminal::warn(format_args!("{name} is being stopped, since it is now refused: {refusal}"));
            Verdict::refused(name.as_str(), &refusal).record_or_warn(&self.config.log());
            return Some(Regrant::Narrower);
        }
        let must_restart = match configured {
            Some(tool) => needs_more_layers(started, tool) || tool.local().is_some() != self.local.is_some(),
            None => is_loaded,
        };
        if must_restart || self.local.is_some() && confines_more(&self.config, &now) {
            return Some(Regrant::Narrower);
        }
        let (_, live) = self.local.as_mut().filter(|_| is_loaded)?;
        live.follow_config(&now, name.as_str()).map_err(warn).ok()?
    }

    /// Judges what runs, which the settings `started` name. If `configured` has since moved on to another install
    /// or URL, only a revocation or the floor refuses the earlier one, so that an update interrupts nothing.
    fn recheck(
        &self,
        now: &Config,
        name: &ToolName,
        started: &Tool,
        configured: Option<&Tool>,
    ) -> Result<(), Refusal> {
        if let Some(remote) = started.remote() {
            return recheck_remote(now, name, remote, configured.and_then(Tool::remote));
        }
        let Some(((verified, _), settings)) = self.local.as_ref().zip(started.local()) else { return Ok(()) };
        floor::check_installed(now, started, verified)?;
        let awaits_sync = |local: &Local| {
            local.shared.as_ref().is_some_and(|shared| !shared.is_pinned)
                && now.lock.as_ref().is_some_and(|lock| lock.tools.contains_key(name))
        };
        let current = configured
            .and_then(Tool::local)
            .filter(|it| it.manifest == settings.manifest && !awaits_sync(it));
        let signers = match current {
            Some(local) => now.signers(local),
            None => self.config.signers(settings),
        };
        let demands = signers.and_then(|keys| {
            let revoked = revocations::in_force_since(&self.config, now)?;
            Ok(local::demands(name, current.unwrap_or(settings), Trust::new(keys)).revoke(&revoked))
        });
        let mut trust = demands.map_err(|cause| Finding::new(Code::Unreadable, format!("{cause:#}")))?;
        if let Some(lock) = &now.lock {
            trust = trust
                .locked(lock.tools.get(name).map(|pin| current.unwrap_or(settings).for_this_machine(pin)));
        }
        let mut findings = trust.recheck(verified, &now.home.resolve(&settings.manifest));
        // Expiry changes no file, so it would strike only when something else happened to change.
        findings
            .retain(|found| found.code == Code::Revoked || current.is_some() && found.code != Code::Expired);
        Refusal::of(findings).map_or(Ok(()), Err)
    }
}

fn recheck_remote(
    now: &Config,
    name: &ToolName,
    started: &Remote,
    configured: Option<&Remote>,
) -> Result<(), Refusal> {
    floor::check_remote(now, started)?;
    RemoteTool::new(now, name, started).check_revocations()?;
    let Some(configured) = configured.map(|settings| RemoteTool::new(now, name, settings)) else {
        return Ok(());
    };
    // A revocation by name is recorded under the URL that the config has now.
    configured.check_revocations()?;
    configured.check_lock()
}

/// Whether a waiver was taken back, or a layer has become required. Layers are fixed at launch.
fn needs_more_layers(started: &Tool, now: &Tool) -> bool {
    has_more(&started.sandbox.waive, &now.sandbox.waive)
        || has_more(&now.sandbox.require, &started.sandbox.require)
}

/// Whether the floor has gained a rule that only a new sandbox can enforce.
fn confines_more(started: &Config, now: &Config) -> bool {
    let rules =
        |config: &Config| config.floor().ok().and_then(|floor| floor.written.clone()).unwrap_or_default();
    let (old, new): (Written, Written) = (rules(started), rules(now));
    has_more(&new.require, &old.require)
        || has_more(&new.path_deny, &old.path_deny)
        || has_more(&new.network_deny, &old.network_deny)
}

fn has_more<T: PartialEq>(list: &[T], other: &[T]) -> bool {
    list.iter().any(|item| !other.contains(item))
}
