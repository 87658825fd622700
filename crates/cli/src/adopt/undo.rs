//! Gives entries back the commands that they had.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use mcp_verify_log::Event;
use serde_json::json;

use super::data::{StateOwner, Transfers};
use super::edit::{GuardedEntry, Step};
use super::record::UndoRecord;
use crate::base::home::Home;
use crate::base::log::record_or_warn;
use crate::base::status::Status;
use crate::base::terminal::{self, Page, command_line, count};
use crate::config::Config;
use crate::hosts::{Document, Location};

struct Undone {
    document: Document,
    restored: usize,
    /// The tools whose entries were restored.
    tools: Vec<String>,
    /// Steps that are still in the file, and may be undone once the user has mended it.
    remaining: Vec<Step>,
}

/// Undoes the adoption of the `named` configs, or of every adopted config if none is named.
pub fn undo(home: &Home, named: Vec<Location>, yes: bool) -> Result<Status> {
    let mut record = UndoRecord::open(home)?;
    let paths =
        if named.is_empty() { record.configs() } else { named.into_iter().map(|it| it.path).collect() };
    let (mut page, mut total, mut is_complete, mut readable) = (Page::default(), 0, true, Vec::new());
    let (mut tools, mut staying) = (Vec::new(), Vec::new());
    for path in paths.iter().filter(|path| path.exists()) {
        page.line(path.display());
        match Location::named(path)?.open() {
            Ok((_, document)) => {
                let undone = undo_steps(document, &record.steps(path), &mut page);
                (total, is_complete) = (total + undone.restored, is_complete && undone.remaining.is_empty());
                tools.extend(undone.tools);
                staying.extend(undone.remaining);
                readable.push(path);
            }
            Err(cause) => {
                page.line(format_args!("  left alone: {cause:#}"));
                is_complete = false;
            }
        }
    }
    if total == 0 {
        page.line("Nothing to undo.").print()?;
        return Ok(Status::passed_if(is_complete));
    }
    let is_undone =
        |config: &Path| readable.iter().any(|it| it.canonicalize().ok() == config.canonicalize().ok());
    staying.extend(
        record.configs().iter().filter(|it| it.exists() && !is_undone(it)).flat_map(|it| record.steps(it)),
    );
    let (mut transfers, owners) = (Transfers::load(home)?, owners(home, &tools, &staying));
    owners.iter().try_for_each(|owner| transfers.describe(owner, &mut page))?;
    page.print()?;
    let servers = count(total, "server");
    if !terminal::confirm(&format!("Let {servers} run unpinned and unconfined again?"), yes)? {
        return Ok(Status::REFUSED);
    }
    owners.iter().try_for_each(|owner| transfers.copy_back(owner))?;
    readable.into_iter().try_for_each(|path| restore(home, path, &mut record))?;
    Page::default()
        .line(format_args!("Restored {servers}. The tools stay installed until `mcp-verify remove NAME`."))
        .print()?;
    Ok(Status::passed_if(is_complete))
}

/// Gives one owner for each state folder of the `restored` tools. `staying` are the steps that are not
/// undone.
fn owners(home: &Home, restored: &[String], staying: &[Step]) -> Vec<StateOwner> {
    // Undo is the way out of a broken config too, so it goes on without one.
    let config = match Config::load_or_empty(home.clone()) {
        Ok(config) => config,
        Err(cause) => {
            terminal::warn(format_args!("saved data stays in {}: {cause:#}", home.states().display()));
            return Vec::new();
        }
    };
    let owner = |name: &String| Some(StateOwner::new(home, config.file.tools.get_key_value(name.as_str())?));
    let running = staying.iter().filter_map(|step| owner(step.tool()?));
    let in_use: BTreeSet<_> = running.map(|owner| owner.state).collect();
    let mut by_state: BTreeMap<_, _> =
        restored.iter().filter_map(owner).map(|it| (it.state.clone(), it)).collect();
    by_state.iter_mut().for_each(|(state, owner)| owner.is_released = !in_use.contains(state));
    by_state.into_values().collect()
}

/// Writes one restored config. It is read again, since its host may have written it during the prompt.
fn restore(home: &Home, path: &Path, record: &mut UndoRecord) -> Result<()> {
    let location = Location::named(path)?;
    let (file, document) = location.open()?;
    let undone = undo_steps(document, &record.steps(path), &mut Page::default());
    if undone.document.text != file.text {
        location.save(&file, &undone.document.text)?;
        // A broken config has no receivers or alerts to offer, and the local log is still written.
        let config = Config::load_or_empty(home.clone()).or_else(|_| Config::parse(home.clone(), ""))?;
        for tool in &undone.tools {
            let fields = json!({"change": "released", "host_config": path.to_string_lossy()});
            record_or_warn(&config.log(), Event::Trust, tool, fields);
        }
    }
    record.save(path, undone.remaining)
}

fn undo_steps(mut document: Document, steps: &[Step], page: &mut Page) -> Undone {
    let (mut restored, mut tools, mut skipped) = (0, Vec::new(), Vec::new());
    for step in steps.iter().rev() {
        let name = step.keys().last().map_or("", String::as_str);
        match (step.undo(&document), step) {
            (Ok(Some(edited)), Step::Run(step)) => {
                page.line(format_args!("  {name} starts {} again", command_line(&step.old)));
                tools.push(step.tool.clone());
                (document, restored) = (edited, restored + 1);
            }
            (Ok(Some(edited)), Step::Remote(step)) => {
                page.line(format_args!("  {name} reaches its remote server unguarded again"));
                tools.push(step.tool.clone());
                (document, restored) = (edited, restored + 1);
            }
            (Ok(Some(edited)), Step::Serve(step)) => {
                let names: Vec<_> = step.entries.iter().map(|(name, _)| name.as_str()).collect();
                page.line(format_args!("  {name} gives way to {}", names.join(", ")));
                restored += usize::from(!steps.iter().any(|step| step.tool().is_some()));
                document = edited;
            }
            (Ok(None), _) => skipped.push((step, None)),
            (Err(cause), _) => skipped.push((step, Some(cause))),
        }
    }
    let mut is_stuck = false;
    for (step, cause) in &skipped {
        let name = step.keys().last().map_or("", String::as_str);
        let starts = |subcommand| GuardedEntry::at(&document, step.keys(), subcommand).is_some();
        if starts("run") || starts("serve") {
            let cause =
                cause.as_ref().map_or("it starts other tools than it was given".into(), ToString::to_string);
            page.line(format_args!("  {name} is left alone: {cause}"));
            is_stuck = true;
        } else if let (None, Step::Run(step)) = (document.at(step.keys()), step) {
            let old = command_line(&step.old);
            page.line(format_args!(
                "  {name} has no entry of its own now; if you renamed it, its command was {old}"
            ));
        }
    }
    let remaining = skipped.into_iter().rev().filter(|_| is_stuck).map(|(step, _)| step.clone()).collect();
    Undone { document, restored, tools, remaining }
}
