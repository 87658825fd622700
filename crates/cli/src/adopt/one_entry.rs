//! Adopts one entry of a host's config, or says why it is left alone.

use anyhow::{Context, Result};

use super::config_edit::{ConfigEdit, Redirect, Replaced};
use super::data::WouldLoseData;
use super::edit::ReplaceConnection;
use super::foreign_trial::ForeignTrial;
use super::host_rules::HostRules;
use super::outcome::Evidence;
use super::proposal::Proposal;
use super::remote::{self, NeedsGrant, RemoteProposal};
use super::{Adoption, tools};
use crate::base::terminal::{command_line, count};
use crate::hosts::{Entry, Local, Location, Server};
use crate::install::TrialFailed;
use crate::install::remote::NeedsSignIn;
use crate::tool::grants::Grant;

impl Adoption<'_> {
    pub(super) fn adopt_entry(
        &mut self,
        location: &Location,
        entry: &Entry,
        rules: &HostRules,
        edit: &mut ConfigEdit,
    ) -> Result<(Redirect, Evidence)> {
        let local = if let Server::Local(local) = &entry.server { local.clone() } else { Local::default() };
        rules.require_adoptable(entry, &local.words)?;
        let (node, stem) = (edit.document.at(&entry.keys).context("it is gone")?, tools::stem(&entry.name));
        let proposal = match (&entry.server, remote::arguments_from(&local.words)) {
            (Server::Remote(remote), _) => RemoteProposal::of_url(entry, node, &remote.url, &stem)?,
            (_, Some(from)) => RemoteProposal::of_wrapper(entry, node, &local, from, &stem)?,
            _ => return self.adopt_program(location, entry, &local, edit),
        };
        let replaced = Replaced::Connection(proposal.conversion.clone(), node.to_value());
        let new = |tool: &str| self.invocation.words("run", [tool], local.env.keys());
        // An entry that cannot be edited must cost no sign-in, and leave no tool.
        ReplaceConnection::apply(&edit.document, &entry.keys, &proposal.conversion, &stem, &new(&stem))?;
        if location.is_foreign() {
            proposal.admit_foreign(node, self.given(&entry.name))?;
        }

        let login = (self.options.login || self.options.yes).then_some(self.options.login);
        let (tool, evidence) = self.tools.provide_remote(&entry.name, &proposal, login, &mut self.page)?;
        (self.page.field("entry", format_args!("{} (line {})", entry.name, entry.line)))
            .line(format_args!("  - {}", proposal.url.origin()))
            .line(format_args!("  + {}", command_line(&new(tool.as_str()))))
            .line("");
        let change = Redirect { keys: entry.keys.clone(), local, replaced, tool };
        edit.redirect(&change, &self.invocation)?;
        Ok((change, evidence))
    }

    fn adopt_program(
        &mut self,
        location: &Location,
        entry: &Entry,
        local: &Local,
        edit: &mut ConfigEdit,
    ) -> Result<(Redirect, Evidence)> {
        let mut proposal = Proposal::new(entry, local, location, &mut self.tools.programs)?;
        proposal.follow_addresses(self.tools.config)?;
        proposal.more.extend(self.given(&entry.name).cloned());
        proposal.foreign = (location.is_foreign() && !self.options.yes).then(|| ForeignTrial::new(location));
        let (request, replaced) = (&mut proposal.request, proposal.replaced);
        request.trial.explain = self.options.explain;
        let copied: Vec<_> = request.env.keys().map(String::as_str).collect();
        let copied = (!copied.is_empty())
            .then(|| format!("mcp-verify's config now sets {}; change it there", copied.join(", ")));
        let (tool, evidence) = self
            .tools
            .provide(&mut proposal, &mut self.page)
            .inspect_err(|cause| self.has_failed |= !cause.is::<WouldLoseData>())?;
        let change = Redirect {
            keys: entry.keys.clone(),
            local: local.clone(),
            replaced: Replaced::Words(replaced),
            tool,
        };
        edit.redirect(&change, &self.invocation)?;

        let page = &mut self.page;
        page.fields("note", proposal.notes.iter().chain(&copied));
        let kept = count(local.words.len() - replaced, "argument");
        let (dashes, kept) = if replaced == local.words.len() {
            ("", String::new())
        } else {
            (" --", format!(" ({kept} kept as written)"))
        };
        let new = self.invocation.words("run", [change.tool.as_str()], local.env.keys());
        page.field("entry", format_args!("{} (line {})", entry.name, entry.line))
            .line(format_args!("  - {}{kept}", command_line(&local.words[..replaced])))
            .line(format_args!("  + {}{dashes}{kept}", command_line(&new)))
            .line("");
        Ok((change, evidence))
    }

    /// Says why an entry is left alone. If its server did not start for want of a grant, that is with the command
    /// that gives it, since there is no tool yet for `grant` to change.
    pub(super) fn reason(&self, location: &Location, entry: &str, cause: &anyhow::Error) -> String {
        let mut words = ["mcp-verify", "adopt", "--host-config"].map(String::from).to_vec();
        words.push(location.path.display().to_string());
        let flags = self.tools.config.home.flags();
        words.extend(self.options.gateway.then(|| "--gateway".into()));
        let flag = |grant: &Grant| {
            format!("--grant={entry}:{}={}", grant.kind.flag().trim_start_matches('-'), grant.value)
        };
        words.extend(self.given(entry).map(flag));
        if let Some(NeedsGrant { grant, .. }) = cause.downcast_ref() {
            words.push(flag(grant));
            return format!("{cause}; to allow that, run: {}{flags}", command_line(&words));
        }
        if cause.is::<NeedsSignIn>() {
            return format!("{cause}; to sign in and move it, run: {} --login{flags}", command_line(&words));
        }
        let Some(TrialFailed { refused }) =
            cause.downcast_ref().filter(|it: &&TrialFailed| !it.refused.is_empty())
        else {
            return format!("{cause:#}");
        };
        words.extend(refused.iter().map(flag));
        let warnings: String =
            refused.iter().filter_map(Grant::warning).map(|it| format!(" ({it})")).collect();
        format!(
            "it did not start without a grant{warnings}; to give it, run: {}{flags}",
            command_line(&words)
        )
    }

    fn given(&self, entry: &str) -> impl Iterator<Item = &Grant> {
        self.options.grants.iter().filter(move |(name, _)| name == entry).map(|(_, grant)| grant)
    }
}
