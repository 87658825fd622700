//! Moves a host's servers behind mcp-verify: each becomes a tool, and its entry starts that.
//!
//! Tools are committed first, then the record for `--undo`, then the host's config, each in one
//! step. So whenever a run is cut short, every entry starts, and every change can be undone.

mod config_edit;
mod data;
mod edit;
mod entry_context;
#[cfg(test)]
pub mod fuzz;
mod host_rules;
mod npx;
mod program;
mod proposal;
mod record;
mod tools;
mod undo;
mod uvx;

use anyhow::Result;

pub use undo::undo;

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page, command_line, count};
use crate::config::{Config, ToolName};
use crate::hosts::{CommandKind, Entry, Local, Location, Scope, Server, discover};
use crate::install::{access, non_secret};
use config_edit::{ConfigEdit, Invocation, MergeContext, Redirect};
use data::WouldLoseData;
use host_rules::HostRules;
use proposal::Proposal;
use record::UndoRecord;
use tools::Tools;

const ADVICE: &str = "Where reading is enough, move a path from `write` to `read` afterwards.
A server reaches only the paths above, and no host. When it is refused one, the host's log of it
says so; with `--explain` after `run NAME` or `serve` in its entry, the log names each path and";

#[derive(Clone, Copy)]
pub struct Options {
    pub gateway: bool,
    pub explain: bool,
    pub yes: bool,
}

struct Adoption<'a> {
    tools: Tools<'a>,
    invocation: Invocation,
    locations: &'a [Location],
    record: UndoRecord,
    options: Options,
    page: Page,
    left: usize,
    has_failed: bool,
}

pub fn adopt(home: Home, locations: &[Location], options: Options) -> Result<Status> {
    let record = UndoRecord::open(&home)?;
    let config = Config::load_or_empty(home)?;
    let (tools, invocation, page) = (Tools::new(&config)?, Invocation::new(&config)?, Page::default());
    let mut run =
        Adoption { tools, invocation, locations, record, options, page, left: 0, has_failed: false };
    let changes: Vec<_> = locations.iter().filter_map(|it| Some((it, run.plan(it)?))).collect();
    let left = match run.left {
        0 => String::new(),
        left => format!(" Left alone, and so not confined: {}.", count(left, "server")),
    };
    if changes.is_empty() {
        run.page.line(format_args!("Nothing to change.{left}")).print()?;
        return Ok(Status::passed_if(!run.has_failed));
    }
    let last = format!("host, with the line that grants it in {}.", config.home.config.display());
    run.page.lines(ADVICE.lines()).line(last).print()?;
    let question = format!("Pin these servers and change {}?", count(changes.len(), "host config"));
    if !terminal::confirm(&question, options.yes)? {
        return Ok(Status::REFUSED);
    }
    let adopted = count(run.commit(&changes)?, "server");
    Page::default()
        .line(format_args!("Adopted {adopted}.{left}"))
        .line("Restart the hosts. `mcp-verify adopt --undo` restores their entries.")
        .print()?;
    Ok(Status::passed_if(!run.has_failed))
}

impl Adoption<'_> {
    /// Installs, tries and describes a config's servers. Returns `None` if the config would not change.
    fn plan(&mut self, location: &Location) -> Option<Vec<Redirect>> {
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
            let why = match &entry.server {
                _ if entry.disabled => "it is disabled".into(),
                Server::Remote(_) => {
                    "it is remote, with no code here to pin; `mcp-verify add URL` can guard it".into()
                }
                Server::Unreadable(why) => why.clone(),
                Server::Local(local)
                    if matches!(CommandKind::of(&local.words), CommandKind::Guarded { .. }) =>
                {
                    self.page.line(format_args!("{name} (line {line}) is behind mcp-verify already"));
                    continue;
                }
                Server::Local(local) => match rules
                    .require_adoptable(entry, &local.words)
                    .and_then(|()| self.adopt_entry(location, entry, local, &mut edit))
                {
                    Ok(change) => {
                        moves.push(change);
                        continue;
                    }
                    Err(cause) => format!("{cause:#}"),
                },
            };
            self.left += usize::from(!entry.disabled);
            self.page.line(format_args!("{name} (line {line}) is left alone: {why}"));
        }
        if entries.is_empty() {
            self.page.line("it names no servers");
        }
        self.merge_entries(location, &mut edit);
        self.page.line("");
        (edit.document.text != file.text).then_some(moves)
    }

    /// Commits the tools, and then changes the host configs. Returns how many entries were changed.
    fn commit(&mut self, changes: &[(&Location, Vec<Redirect>)]) -> Result<usize> {
        let (failed, mut adopted) = (self.tools.commit(), 0);
        failed.iter().for_each(|(name, cause)| self.report_failure(name, cause));
        for (location, moves) in changes {
            // The file is read again, since its host may have written it during the installs.
            let (file, document) = location.open()?;
            let mut edit = ConfigEdit { document, steps: self.record.steps(&location.path) };
            for change in moves.iter().filter(|change| !failed.contains_key(&change.tool)) {
                match edit.redirect(change, &self.invocation) {
                    Ok(()) => adopted += 1,
                    Err(cause) => self.report_failure(&change.tool, &cause),
                }
            }
            self.merge_entries(location, &mut edit);
            if edit.document.text != file.text {
                self.record.save(&location.path, edit.steps)?;
                location.save(&file, &edit.document.text)?;
            }
        }
        Ok(adopted)
    }

    fn report_failure(&mut self, name: &ToolName, cause: &anyhow::Error) {
        terminal::error(format_args!("{name} is left alone: {cause:#}"));
        self.has_failed = true;
    }

    fn merge_entries(&mut self, location: &Location, edit: &mut ConfigEdit) {
        let Self { locations, invocation, tools, .. } = self;
        let context = MergeContext { location, locations, invocation, tools };
        self.has_failed |= self.options.gateway && !edit.merge_into_gateways(&context, &mut self.page);
    }

    fn adopt_entry(
        &mut self,
        location: &Location,
        entry: &Entry,
        local: &Local,
        edit: &mut ConfigEdit,
    ) -> Result<Redirect> {
        let Proposal { mut request, data, replaced, network_signs, notes } =
            Proposal::new(entry, local, location, &mut self.tools.programs)?;
        request.trial.explain = self.options.explain;
        let copied: Vec<_> = request.env.keys().map(String::as_str).collect();
        let copied = (!copied.is_empty())
            .then(|| format!("mcp-verify's config now sets {}; change it there", copied.join(", ")));
        let tool = self
            .tools
            .provide(request, &data, &mut self.page)
            .inspect_err(|cause| self.has_failed |= !cause.is::<WouldLoseData>())?;
        let change = Redirect { keys: entry.keys.clone(), local: local.clone(), replaced, tool };
        edit.redirect(&change, &self.invocation)?;

        let page = &mut self.page;
        page.fields("note", notes.iter().chain(&copied));
        if !network_signs.is_empty() {
            let (signs, tool) = (network_signs.join(", "), &change.tool);
            page.field(
                "needs",
                format_args!("a `network` grant under [tools.{tool}.sandbox], going by {signs}"),
            );
        }
        let kept = count(local.words.len() - replaced, "argument");
        let (dashes, kept) = if replaced == local.words.len() {
            ("", String::new())
        } else {
            (" --", format!(" ({kept} kept as written)"))
        };
        let new = self.invocation.words("run", [change.tool.as_str()], &[local]);
        page.field("entry", format_args!("{} (line {})", entry.name, entry.line))
            .line(format_args!("  - {}{kept}", command_line(&local.words[..replaced])))
            .line(format_args!("  + {}{dashes}{kept}", command_line(&new)))
            .line("");
        Ok(change)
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
