//! Starts a candidate once in the sandbox, to list its definitions and to learn which grants it lacks.

use std::fmt;

use anyhow::{Context, Result};
use mcp_verify_policy::network::Network;

use super::Candidate;
use crate::base::terminal;
use crate::install::Trial;
use crate::install::publisher::Check;
use crate::launch::{self, Purpose, Request, Subject, collector, trial};
use crate::tool::credentials;
use crate::tool::grants::{self, Grant, Kind};
use crate::tool::local::LocalTool;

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

impl Candidate {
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
}
