//! Builds the new text of one host config, and the steps that undo it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

use super::edit::{Conversion, GATEWAY, GuardedEntry, MergePlan, ReplaceConnection, RewriteCommand, Step};
use super::host_rules::HostRules;
use super::tools::Tools;
use crate::base::own_program::Invocation;
use crate::base::terminal::{Page, command_line};
use crate::config::ToolName;
use crate::hosts::{Document, Local, Location, Scope, Server};

const OWN_ENTRY: &str = "keeps its own entry, outside the gateway's routes";

/// An entry that will be changed to start a tool.
pub struct Redirect {
    pub keys: Vec<String>,
    /// The entry's command, which is empty if it has a URL.
    pub local: Local,
    pub replaced: Replaced,
    pub tool: ToolName,
}

/// The part of an entry that gives way.
pub enum Replaced {
    /// This many words at the start of its command.
    Words(usize),
    /// All that it says about a remote server. The value is the whole entry, as it was read.
    Connection(Conversion, Value),
}

pub struct MergeContext<'a> {
    pub location: &'a Location,
    /// Every config that is being adopted.
    pub locations: &'a [Location],
    pub invocation: &'a Invocation,
    pub tools: &'a Tools<'a>,
}

pub struct ConfigEdit {
    pub document: Document,
    /// The steps of earlier runs, followed by the new ones.
    pub steps: Vec<Step>,
}

impl ConfigEdit {
    pub fn redirect(&mut self, change: &Redirect, invocation: &Invocation) -> Result<()> {
        let Redirect { keys, local, replaced, tool } = change;
        let is_unchanged = self.document.at(keys).is_some_and(|entry| match replaced {
            Replaced::Words(_) => Server::of(entry) == Server::Local(local.clone()),
            Replaced::Connection(_, before) => entry.to_value() == *before,
        });
        ensure!(is_unchanged, "it changed meanwhile");
        let words = invocation.words("run", [tool.as_str()], local.env.keys());
        let (document, step) = match replaced {
            Replaced::Words(count) => {
                RewriteCommand::apply(&self.document, keys, *count, tool.as_str(), &words)
                    .map(|(document, step)| (document, Step::Run(step)))?
            }
            Replaced::Connection(change, _) => {
                ReplaceConnection::apply(&self.document, keys, change, tool.as_str(), &words)
                    .map(|(document, step)| (document, Step::Remote(step)))?
            }
        };
        self.push_step(document, step);
        Ok(())
    }

    /// Gives each table of servers one gateway, and describes that on `page`. Returns false if one fails.
    pub fn merge_into_gateways(&mut self, context: &MergeContext<'_>, page: &mut Page) -> bool {
        let mut is_complete = true;
        let entries = context.location.entries(&self.document);
        let tables: BTreeSet<_> =
            entries.iter().filter_map(|entry| Some(entry.keys.split_last()?.1)).collect();
        for table in tables {
            if let Err(cause) = self.merge_table(table, context, page) {
                page.line(format_args!("no gateway is made, since {cause:#}"));
                is_complete = false;
            }
        }
        is_complete
    }

    fn merge_table(&mut self, table: &[String], context: &MergeContext<'_>, page: &mut Page) -> Result<()> {
        let MergeContext { location, invocation, .. } = context;
        let keys = |name: &str| [table, &[name.into()]].concat();
        // To add servers to an existing gateway, it is undone and then made again.
        let is_merge = |step: &&Step| {
            matches!(step, Step::Serve(_)) && step.keys().split_last().is_some_and(|(_, own)| own == table)
        };
        let mut merges = self.steps.iter().rev().filter(is_merge);
        let earlier = merges
            .find_map(|step| Some((step.keys().last()?.clone(), step.undo(&self.document).transpose()?)));
        let (existing, apart) = earlier.unzip();
        let apart = apart.transpose()?;
        let document = apart.as_ref().unwrap_or(&self.document);

        let mut rules = HostRules::of(location, document, context.locations);
        rules.unreadable.pop().map_or(Ok(()), Err).context("the host's rules cannot be read")?;
        let mut entries = location.entries(document);
        entries.retain(|it| !it.disabled && it.keys[..it.keys.len() - 1] == *table);
        let project = entries.first().and_then(|entry| entry.project.clone());
        // Hosts merge their scopes by name, so the gateway of each scope needs a name of its own.
        let stem = match (&location.scope, &project) {
            (Scope::Project(_), _) => format!("{GATEWAY}-project"),
            (Scope::Machine, _) => format!("{GATEWAY}-machine"),
            (Scope::User, Some(_)) => format!("{GATEWAY}-local"),
            (Scope::User, None) => GATEWAY.into(),
        };
        let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
        let is_free = |name: &String| !rules.is_taken(&location.path, &keys(name), project.as_deref());
        let name = existing.or_else(|| names.find(is_free)).unwrap_or(stem);
        let is_listed = rules.is_listed(&keys(&name), project.as_deref());

        let (mut plan, mut members) = (MergePlan::new(document, table), BTreeMap::new());
        plan.name.clone_from(&name);
        for entry in entries {
            let Some(guarded) = GuardedEntry::at(document, &entry.keys, "run") else { continue };
            let mut join = || {
                let tools = guarded.tools.iter().map(|it| &**it);
                let words = invocation.words("run", tools.clone(), guarded.local.env.keys());
                ensure!(guarded.local.words.starts_with(&words), "it starts mcp-verify in another way");
                // Rules that were written for a server which is in the gateway already use its new name.
                if self.document.at(&entry.keys).is_some() {
                    ensure!(!is_listed, "what a rule says about {name} would then apply to it");
                    let offered: Vec<_> = tools.flat_map(|tool| context.tools.offered_by(tool)).collect();
                    rules.require_unnamed(&location.path, &entry, &offered)?;
                }
                plan.add(&entry.name)
            };
            match join() {
                Ok(()) => _ = members.insert(entry.name, guarded.local),
                Err(why) => _ = page.line(format_args!("{} {OWN_ENTRY}: {why}", entry.name)),
            }
        }
        let is_own_entry = |name: &&String| self.document.at(&keys(name)).is_some();
        let joining: Vec<_> = members.keys().filter(is_own_entry).map(String::as_str).collect();
        if joining.is_empty() {
            return Ok(());
        }
        let entries: Vec<_> = members.values().collect();
        let words = invocation.words(
            "serve",
            plan.tools.iter().map(|it| &**it),
            entries.iter().flat_map(|it| it.env.keys()),
        );
        let (document, step) = plan.apply(&words)?;
        let replaced = joining.join(", ");
        page.line(format_args!("{name}: one entry, with their variables, takes the place of {replaced}"));
        page.line(format_args!("  + {}", command_line(&words)));
        self.push_step(document, Step::Serve(step));
        Ok(())
    }

    fn push_step(&mut self, document: Document, step: Step) {
        self.document = document;
        // The same step may be left from a run that was cut short.
        self.steps.retain(|old| *old != step);
        self.steps.push(step);
    }
}
