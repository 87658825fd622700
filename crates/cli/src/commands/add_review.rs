//! The part of `add` in which the person decides: on grants, and then on the tool.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::Result;

use crate::base::home::Home;
use crate::base::own_program;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::{Config, ToolName};
use crate::install::{Candidate, Pending, Reach, Request, Trial, TrialFailed, propose};
use crate::release::summary;
use crate::tool::grants::{self, Grant, Kind};
use crate::tool::surface::Definitions;

#[derive(Default)]
pub struct Review {
    yes: bool,
    full: bool,
    /// The grants that follow from the person's own words, and that nobody was there to accept.
    unanswered: Vec<Grant>,
    /// The flags and variables that give the tool a token.
    tokens: Vec<String>,
}

impl Review {
    pub fn new(request: &Request, yes: bool, full: bool) -> Self {
        Self { yes, full, unanswered: Vec::new(), tokens: propose::tokens(request) }
    }

    /// Goes on with an `add` whose trial launch failed, with more grants.
    pub fn resume(home: &Home, pending: Pending, more: &[Grant], yes: bool) -> Result<Status> {
        let review = Self { yes: yes || pending.yes, ..Self::default() };
        let mut candidate = pending.resume(home)?;
        candidate.grant(more)?;
        review.finish(home, candidate, &Trial::default())
    }

    fn can_ask(&self) -> bool {
        !self.yes && io::stdin().is_terminal()
    }

    /// Adds to the request those of the grants that follow from it which the person accepts.
    pub fn propose(&mut self, config: &Config, request: &mut Request) -> Result<()> {
        let (name, proposals) = (request.free_name(config)?, propose::proposals(config, request)?);
        for propose::Proposal { grant, origin, is_plain } in proposals {
            let accepted = if self.can_ask() {
                terminal::note(format_args!("{origin} names {}", grant.value));
                let only_reading = (grant.kind == Kind::Write && Path::new(&grant.value).exists())
                    .then(|| Grant { kind: Kind::Read, ..grant.clone() });
                grants::offer(name.as_str(), [grant].into_iter().chain(only_reading))?
            } else if self.yes && is_plain {
                terminal::note(format_args!("granting {grant}, which follows from {origin}"));
                vec![grant]
            } else {
                self.unanswered.push(grant);
                continue;
            };
            accepted.into_iter().try_for_each(|grant| request.grants.push(grant))?;
        }
        Ok(())
    }

    /// Tries the tool out, and adds it if the person agrees.
    pub fn finish(&self, home: &Home, mut candidate: Candidate, trial: &Trial) -> Result<Status> {
        let name = candidate.name.clone();
        // This comes before the trial, so that code which nobody has reviewed never sees the secret.
        let injections = grants::injections(&candidate.grants()?);
        if self.can_ask() && !injections.is_empty() {
            terminal::note(
                "With --credential, the tool gets a stand-in and its secret goes only to that host.",
            );
            candidate.grant(&grants::offer(name.as_str(), injections)?)?;
        }
        while let Err(cause) = candidate.try_out(trial, Reach::Granted) {
            let Some(TrialFailed { refused }) = cause.downcast_ref() else { return Err(cause) };
            let mut page = Page::default();
            let wanted = self.still_wanted(home, &candidate, &mut page)?;
            if candidate.is_download() || !wanted.is_empty() {
                Pending::keep(&candidate, self.yes)?;
            }
            if self.can_ask() && !refused.is_empty() {
                terminal::warn(format_args!("the trial launch failed: {}", cause.root_cause()));
                let agreed = grants::offer(name.as_str(), refused.clone())?;
                if !agreed.is_empty() {
                    candidate.grant(&agreed)?;
                    continue;
                }
            }
            terminal::error(format_args!("{cause:#}"));
            if candidate.is_download() {
                terminal::note("The install is kept for a day, so `add` will not download it again.");
            }
            page.print_to_stderr();
            commands(home, &name, wanted, "To grant that and finish adding it").print_to_stderr();
            return Ok(Status::ERROR);
        }
        let mut page = Page::default();
        add_definitions(candidate.manifest.surface(), self.full, &mut page);
        candidate.describe(&mut page)?;
        let wanted = self.still_wanted(home, &candidate, &mut page)?;
        // What a server calls as it starts, such as a check for updates, is seldom the host of its token.
        let likely = wanted.iter().filter(|grant| !candidate.refused.contains(grant));
        let advice = grants::injection_advice(
            home,
            name.as_str(),
            &[candidate.grants()?, likely.cloned().collect()].concat(),
        );
        let status = confirm_and_commit(home, &name, &page, self.yes, || {
            Pending::discard(home, &name)?;
            candidate.commit()
        })?;
        if status == Status::PASSED {
            commands(home, &name, wanted, "To grant what it may still need")
                .fields("note", advice)
                .print()?;
        }
        Ok(status)
    }

    /// Returns the grants that the tool may still need, and says on `page` what suggests each.
    fn still_wanted(&self, home: &Home, candidate: &Candidate, page: &mut Page) -> Result<Vec<Grant>> {
        let (name, held) = (candidate.name.as_str(), candidate.grants()?);
        let is_host = |grant: &Grant| grant.host().is_some();
        // A server that was told where to connect has no use for its default hosts.
        let has_host = held.iter().any(is_host);
        let named = if has_host { &[][..] } else { &candidate.named_hosts };
        let mut wanted = Vec::new();
        for (why, list) in [
            ("Not granted, though your arguments or variables name it", &self.unanswered[..]),
            ("Its trial launch was refused", &candidate.refused),
            ("Not granted, though its code names it", named),
        ] {
            let new: Vec<_> = list.iter().filter(|it| !wanted.contains(*it)).cloned().collect();
            if !new.is_empty() {
                let values: Vec<_> = new.iter().map(|grant| grant.value.as_str()).collect();
                page.line(format_args!("{why}: {}", values.join(", ")));
            }
            wanted.extend(new);
        }
        if let Some(token) = self.tokens.first().filter(|_| !has_host) {
            page.line(format_args!("{name} has a token ({token}) and no host to send it to."));
            if !wanted.iter().any(is_host) {
                page.line(format_args!(
                    "Once a call has failed, this names the host: {}",
                    grants::command(home, name, &[])
                ));
            }
        }
        page.lines(wanted.iter().filter_map(Grant::warning).map(|warning| format!("warning: {warning}")));
        Ok(wanted)
    }
}

/// Shows one command that gives the grants. Those that amount to everything are only in a second command, so
/// that a package cannot hide one among the others.
fn commands(home: &Home, name: &ToolName, wanted: Vec<Grant>, purpose: &str) -> Page {
    let plain: Vec<_> = wanted.iter().filter(|grant| grant.warning().is_none()).cloned().collect();
    let all = if plain == wanted { Vec::new() } else { wanted };
    let mut page = Page::default();
    for (list, caveat) in [(plain, ""), (all, ", even what amounts to everything")] {
        if !list.is_empty() {
            let command = grants::command(home, name.as_str(), &grants::without_covered(list));
            page.line(format_args!("{purpose}{caveat}:")).line(format_args!("  {command}"));
        }
    }
    page
}

/// Adds the full definitions, or says how to see them. They come first, so that the summary and its warnings
/// stay next to the question.
pub fn add_definitions(shown: Option<&Definitions>, full: bool, page: &mut Page) {
    match shown.filter(|shown| !shown.is_empty()) {
        Some(shown) if full => summary::full_definitions(shown, page),
        Some(_) => _ = page.line("This is a summary; --full shows all that the model will read."),
        None => {}
    }
}

pub fn confirm_and_commit(
    home: &Home,
    name: &ToolName,
    page: &Page,
    yes: bool,
    commit: impl FnOnce() -> Result<()>,
) -> Result<Status> {
    page.print()?;
    if !terminal::confirm(&format!("Trust {name} as shown?"), yes)? {
        return Ok(Status::REFUSED);
    }
    let command = own_program::Invocation::new(home)?.words("run", [name.as_str()], []);
    own_program::keep(home)?;
    commit()?;
    Page::default()
        .line(format_args!("added {name} to {}", home.config.display()))
        .line(format_args!("Have your host start it as: {}", terminal::command_line(&command)))
        .print()?;
    Ok(Status::PASSED)
}
