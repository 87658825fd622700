//! Moves a host's servers behind mcp-verify: each becomes a tool, and its entry starts that.
//!
//! Tools are committed first, then the record for `--undo`, then the host's config, each in one
//! step. So whenever a run is cut short, every entry starts, and every change can be undone.

mod config_edit;
mod data;
mod edit;
mod entry_context;
mod env_file;
mod foreign_trial;
#[cfg(test)]
pub mod fuzz;
mod host_rules;
mod in_place;
mod npx;
mod one_entry;
mod outcome;
mod program;
mod proposal;
mod python_module;
mod record;
mod remote;
mod runner;
mod start;
mod tools;
mod undo;
mod uv_run;
mod uvx;

use anyhow::{Result, bail};

pub use undo::undo;

use crate::base::home::Home;
use crate::base::own_program;
use crate::base::own_program::Invocation;
use crate::base::status::Status;
use crate::base::terminal::{self, Page, count};
use crate::config::Config;
use crate::hosts::{CommandKind, Entry, Location, Scope, Server, discover};
use crate::install::{access, non_secret};
use crate::tool::floor;
use crate::tool::grants::Grant;
use config_edit::{ConfigEdit, MergeContext, Redirect};
use host_rules::HostRules;
use outcome::{Outcome, Row};
use record::UndoRecord;
use tools::Tools;

const ADVICE: &str =
    "A local server reaches only the paths and hosts above. `mcp-verify grant` changes them afterwards.";

pub struct Options {
    pub gateway: bool,
    pub explain: bool,
    pub yes: bool,
    /// Whether to sign in, without asking, to each remote server that demands it.
    pub login: bool,
    /// More grants, each for the entries of one name.
    pub grants: Vec<(String, Grant)>,
}

struct Adoption<'a> {
    tools: Tools<'a>,
    invocation: Invocation,
    locations: &'a [Location],
    record: UndoRecord,
    options: Options,
    page: Page,
    rows: Vec<Row>,
    /// How many entries that the hosts start are left alone.
    left: usize,
    has_failed: bool,
}

pub fn adopt(home: Home, locations: &[Location], options: Options) -> Result<Status> {
    let record = UndoRecord::open(&home)?;
    let config = Config::load_or_empty(home)?;
    let (tools, invocation, page) = (Tools::new(&config)?, Invocation::new(&config.home)?, Page::default());
    let mut run = Adoption {
        tools,
        invocation,
        locations,
        record,
        options,
        page,
        rows: Vec::new(),
        left: 0,
        has_failed: false,
    };
    let changes: Vec<_> = locations.iter().filter_map(|it| Some((it, run.plan(it)?))).collect();
    let is_unused = |name: &&String| !run.rows.iter().any(|row| row.entry == **name);
    if let Some(name) = run.options.grants.iter().map(|(name, _)| name).find(is_unused) {
        bail!("--grant is for {name}, and no entry has that name");
    }
    let mut summary = "Nothing to change.".into();
    if changes.is_empty() {
        run.page.print()?;
    } else {
        run.page.line(ADVICE).print()?;
        let question = format!("Pin these servers and change {}?", count(changes.len(), "host config"));
        if !terminal::confirm(&question, run.options.yes)? {
            return Ok(Status::REFUSED);
        }
        summary = format!("Adopted {}.", count(run.commit(&changes)?, "server"));
    }
    if run.left > 0 {
        summary += &format!(" Left alone, and so not confined: {}.", count(run.left, "server"));
    }
    let mut page = Page::default();
    outcome::write(&config.home, &run.rows, &mut page);
    page.line(summary);
    if !changes.is_empty() {
        page.line("No tool was called. Restart the hosts; `mcp-verify adopt --undo` restores their entries.");
    }
    page.print()?;
    Ok(Status::passed_if(!run.has_failed))
}

impl Adoption<'_> {
    /// Installs, tries and describes a config's servers. Returns the changes, each with its row of the table,
    /// or `None` if the config would not change.
    fn plan(&mut self, location: &Location) -> Option<Vec<(usize, Redirect)>> {
        self.page.line(format_args!("== {} ({})", location.path.display(), location.host()));
        let (file, document) = match location.open() {
            Ok(opened) => opened,
            Err(cause) => {
                self.page.line(format_args!("left alone: {cause:#}")).line("");
                self.has_failed |= !location.is_yaml();
                return None;
            }
        };
        let entries = location.entries(&document);
        let rules = HostRules::of(location, &document, self.locations);
        let mut edit = ConfigEdit { document, steps: self.record.steps(&location.path) };
        let mut moves = Vec::new();
        for entry in &entries {
            let Entry { name, line, .. } = entry;
            let row = |outcome| Row { config: location.path.clone(), entry: name.clone(), outcome };
            let why = match &entry.server {
                _ if entry.disabled => "it is disabled".into(),
                Server::Unreadable(why) => why.clone(),
                Server::Local(local)
                    if matches!(CommandKind::of(&local.words), CommandKind::Guarded { .. }) =>
                {
                    self.rows.push(row(Outcome::AlreadyMoved));
                    continue;
                }
                _ => match self.adopt_entry(location, entry, &rules, &mut edit) {
                    Ok((change, evidence)) => {
                        self.rows.push(row(Outcome::Moved(change.tool.clone(), evidence)));
                        moves.push((self.rows.len() - 1, change));
                        continue;
                    }
                    Err(cause) => {
                        floor::log_refusal(self.tools.config, &tools::stem(name), "install", &cause);
                        self.reason(location, name, &cause)
                    }
                },
            };
            self.left += usize::from(!entry.disabled);
            self.page.line(format_args!("{name} (line {line}) is left alone: {why}"));
            self.rows.push(row(Outcome::LeftAlone(why)));
        }
        if entries.is_empty() {
            self.page.line("it names no servers");
        }
        self.merge_entries(location, &mut edit);
        self.page.line("");
        (edit.document.text != file.text).then_some(moves)
    }

    /// Commits the tools, and then changes the host configs. Returns how many entries were changed.
    fn commit(&mut self, changes: &[(&Location, Vec<(usize, Redirect)>)]) -> Result<usize> {
        let (failed, mut adopted) = (self.tools.commit(), 0);
        for (location, moves) in changes {
            // The file is read again, since its host may have written it during the installs.
            let (file, document) = location.open()?;
            let mut edit = ConfigEdit { document, steps: self.record.steps(&location.path) };
            for (row, change) in moves {
                let why = match failed.get(&change.tool) {
                    Some(cause) => Some(format!("{cause:#}")),
                    None => edit.redirect(change, &self.invocation).err().map(|cause| format!("{cause:#}")),
                };
                let Some(why) = why else {
                    adopted += 1;
                    continue;
                };
                terminal::error(format_args!("{} is left alone: {why}", change.tool));
                self.rows[*row].outcome = Outcome::LeftAlone(why);
                (self.left, self.has_failed) = (self.left + 1, true);
            }
            self.merge_entries(location, &mut edit);
            if edit.document.text != file.text {
                own_program::keep(&self.tools.config.home)?;
                self.record.save(&location.path, edit.steps)?;
                location.save(&file, &edit.document.text)?;
            }
        }
        Ok(adopted)
    }

    fn merge_entries(&mut self, location: &Location, edit: &mut ConfigEdit) {
        let Self { locations, invocation, tools, .. } = self;
        let context = MergeContext { location, locations, invocation, tools };
        self.has_failed |= self.options.gateway && !edit.merge_into_gateways(&context, &mut self.page);
    }
}

/// Finds the user's own host configs. Adopting signs what an entry names and grants what it asks for, so a
/// repository's config is adopted only when it is named.
pub fn own_configs() -> Vec<Location> {
    let mut found = discover(std::env::current_dir().ok().as_deref());
    found.retain(|location| {
        let whose = match location.scope {
            Scope::User => return true,
            Scope::Machine => "the machine's",
            Scope::Project(_) => "a project's",
        };
        let path = location.path.display();
        terminal::note(format_args!("{path} is {whose} config; if you trust it, name it with --host-config"));
        false
    });
    if found.is_empty() {
        terminal::note("no host's config was found in your home folder; name one with --host-config");
    }
    found
}
