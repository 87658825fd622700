//! Keeps the definitions that the server has shown, and decides whether each may be used.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use mcp_verify_policy::surface::{Kind, Served};
use serde_json::Value;

use super::{Guard, OpenRequest, Output};
use crate::protocol::mcp::{self, Listing};
use crate::protocol::{Call, Method, Next, Pager, Reply, has_disguised_key};
use crate::session::ServerEffect;
use crate::session::schemas::{SchemaSource, Schemas};

/// The limit on definitions, a hundred times those of the largest server measured. With `MAX_SURFACE_BYTES`,
/// it bounds what a hostile server can make us keep.
const MAX_ITEMS: usize = 10_000;

#[derive(Default)]
pub struct Catalog {
    items: HashMap<(Kind, String), Result<Item, String>>,
    bytes: usize,
    /// The tools whose schemas a call has needed. A result may still come for any of them.
    pub called: HashSet<String>,
    /// The kinds that have been listed to the end since they last changed.
    current: HashSet<Kind>,
    /// The parameters of the guard's own listings that are under way.
    fetching: HashMap<Kind, Value>,
    /// The last listing of each kind, and whether it is the guard's own.
    pagers: HashMap<(Kind, bool), Pager>,
    /// The kinds whose last fetch failed, which the call that waited for it must not repeat.
    failed: HashSet<Kind>,
    /// The error that each kind's last fetch failed with.
    errors: HashMap<Kind, Reply>,
    /// The kinds whose first listing has begun.
    started: HashSet<Kind>,
    /// The tools that rules name and the first listing has not shown yet.
    unseen: BTreeSet<String>,
    /// The tools that the server has listed and the rules hide.
    hidden: HashSet<String>,
}

/// A definition that the pins let through.
pub struct Item {
    pub source: Arc<SchemaSource>,
    pub compiled: Compiled,
    pub output: OutputCheck,
    /// Whether it is served under its pinned text, which has then been reported.
    is_reworded: bool,
}

pub enum Compiled {
    No,
    Requested,
    Done(Result<Schemas, String>),
}

/// Whether a tool's output schema is one that hosts can be shown.
#[derive(PartialEq)]
pub enum OutputCheck {
    Due,
    Passed,
    Failed,
}

impl Catalog {
    /// Returns `None` if the server has not listed the item, and an error if the item is withheld.
    pub fn get(&self, kind: Kind, name: &str) -> Option<&Result<Item, String>> {
        self.items.get(&(kind, name.to_owned()))
    }

    pub fn tool_mut(&mut self, name: &str) -> Option<&mut Item> {
        self.items.get_mut(&(Kind::Tool, name.to_owned()))?.as_mut().ok()
    }

    /// The tool that `source` was taken from, unless the server has listed other schemas for it since.
    pub fn tool_from(&mut self, source: &Arc<SchemaSource>) -> Option<&mut Item> {
        self.tool_mut(&source.tool).filter(|item| Arc::ptr_eq(&item.source, source))
    }

    pub fn invalidate(&mut self, kind: Kind) {
        self.current.remove(&kind);
    }

    pub fn fail_fetch(&mut self, method: &Method, error: Reply) {
        if let Some(listing) = mcp::LISTINGS.iter().find(|listing| listing.method == *method) {
            self.fetching.remove(&listing.kind);
            self.failed.insert(listing.kind);
            self.errors.insert(listing.kind, error);
        }
    }

    /// Returns the error of a failed listing. A host acts on some, such as that of an unsupported revision.
    pub fn error(&self, kind: Kind) -> Option<&Reply> {
        self.errors.get(&kind).filter(|_| !self.current.contains(&kind))
    }

    fn turn_page(&mut self, listing: &Listing, open: &OpenRequest, page: &mut Value) -> Next {
        let pager = self.pagers.entry((listing.kind, open.caller.is_none())).or_default();
        if !pager.is_continued_by(open.cursor.as_deref()) {
            *pager = Pager::default();
        }
        let next = pager.turn(page, listing.field, listing.name);
        if next == Next::TooLong {
            // A host may go on by itself, and must not make the pager grow without end.
            *pager = Pager::default();
        }
        next
    }

    /// Counts one more definition against the limits, and returns whether it fits.
    fn make_room(&mut self, definition: &Value) -> bool {
        let bytes = self.bytes + definition.to_string().len();
        let fits = self.items.len() < MAX_ITEMS && bytes <= mcp::MAX_SURFACE_BYTES;
        if fits {
            self.bytes = bytes;
        }
        fits
    }
}

impl Guard {
    /// Whether a request can be judged now. If not, the listing that it needs has been asked for:
    /// in the modern era, a call can be the very first message.
    pub fn is_ready_for(&mut self, call: &Call) -> bool {
        let Some(listing) = mcp::listing_for(call) else { return true };
        if self.catalog.current.contains(&listing.kind) || self.catalog.failed.remove(&listing.kind) {
            return true;
        }
        self.fetch(listing, call);
        false
    }

    /// Makes a listing of the guard's own, like one that the host made earlier.
    pub fn list_again(&mut self, call: &Call) {
        match mcp::LISTINGS.iter().find(|listing| listing.method == call.method) {
            Some(listing) => self.fetch(listing, call),
            None => self.send_own(Call::new(call.method.clone(), mcp::params_like(call))),
        }
    }

    fn fetch(&mut self, listing: &Listing, cause: &Call) {
        if let Entry::Vacant(fetch) = self.catalog.fetching.entry(listing.kind) {
            let params = mcp::params_like(cause);
            fetch.insert(params.clone());
            self.send_own(Call::new(listing.method.clone(), params));
        }
    }

    /// Whether the server has listed a tool, be it shown, hidden or withheld.
    pub fn has_tool(&self, name: &str) -> bool {
        self.catalog.get(Kind::Tool, name).is_some() || self.catalog.hidden.contains(name)
    }

    /// The names of the tools that the server has listed, those that are withheld included.
    pub fn listed_tools(&self) -> impl Iterator<Item = &str> {
        self.catalog.items.keys().filter(|(kind, _)| *kind == Kind::Tool).map(|(_, name)| name.as_str())
    }

    pub fn is_allowed(&self, tool: &str) -> bool {
        let named = |list: &Vec<String>| list.iter().any(|name| name == tool);
        !named(&self.rules.deny) && self.rules.allow.as_ref().is_none_or(named)
    }

    /// Leaves in one page of a listing only what may be shown.
    pub(super) fn filter_page(&mut self, listing: &Listing, open: &OpenRequest, result: &mut Value) {
        let next = self.catalog.turn_page(listing, open, result);
        let is_first_page = open.cursor.is_none();
        // Starting over does not reopen a first listing that was left unfinished.
        let is_repeat = is_first_page && !self.catalog.started.insert(listing.kind);
        let unfinished = (is_repeat && !self.rules.surface.is_pinned()).then(|| self.rules.surface.clone());
        if is_repeat {
            self.rules.surface.close(listing.kind);
        }

        if listing.kind == Kind::Tool && is_first_page && !is_repeat {
            self.catalog.unseen = self.rules.named_tools().map(str::to_owned).collect();
        }

        let mut seen = HashSet::new();
        let mut items =
            if let Value::Array(items) = result[listing.field].take() { items } else { Vec::new() };
        items.retain_mut(|item| {
            let name = item[listing.name].as_str().map(str::to_owned);
            let Some(name) = &name.filter(|name| seen.insert(name.clone())) else {
                self.reporter.complaint(
                    "surface",
                    "",
                    "withheld a definition with no name, or a repeated one",
                );
                return false;
            };
            self.catalog.unseen.remove(name);
            let is_hidden = listing.kind == Kind::Tool && !self.is_allowed(name);
            if is_hidden
                && !self.catalog.hidden.contains(name)
                && self.catalog.hidden.len() < MAX_ITEMS
                && self.catalog.make_room(&name.as_str().into())
            {
                self.catalog.hidden.insert(name.into());
            }
            !is_hidden && self.admit(listing.kind, name, item)
        });
        result[listing.field] = items.into();

        if let Some(unfinished) = unfinished {
            self.rules.surface = unfinished;
        }
        if next == Next::End {
            self.rules.surface.close(listing.kind);
            self.catalog.current.insert(listing.kind);
            self.catalog.failed.remove(&listing.kind);
            let table = self.config_table();
            for tool in self.catalog.unseen.extract_if(.., |_| listing.kind == Kind::Tool) {
                self.reporter.warn(format!("warning: {table} names {tool}, which the server does not list"));
            }
        }
        if open.caller.is_none()
            && let Some(mut params) = self.catalog.fetching.remove(&listing.kind)
        {
            match next {
                Next::Page(cursor) => {
                    params["cursor"] = cursor.into();
                    self.catalog.fetching.insert(listing.kind, params.clone());
                    self.send_own(Call::new(listing.method.clone(), params));
                }
                _ => _ = self.catalog.current.insert(listing.kind),
            }
        }
    }

    /// Decides on one definition, and remembers the decision for calls. If it may be shown,
    /// `definition` is left as the host must get it.
    pub(super) fn admit(&mut self, kind: Kind, name: &str, definition: &mut Value) -> bool {
        let key = (kind, name.to_owned());
        if !self.catalog.items.contains_key(&key) && !self.catalog.make_room(definition) {
            let why = format!("withheld definitions past the limit of {MAX_ITEMS}, or of 16 MiB");
            self.reporter.complaint("surface", "", why);
            return false;
        }
        let known = self.catalog.items.remove(&key);
        let item = match self.apply_pins(kind, name, definition) {
            Ok(unreviewed) => {
                let known = known.and_then(Result::ok);
                let is_reported = known.as_ref().is_some_and(|item| item.is_reworded);
                if let Some(unreviewed) = unreviewed.as_ref().filter(|_| !is_reported) {
                    let what = "is served under its pinned text, which the server has changed";
                    self.report_drift(kind, name, &format!("{what}. {}", self.how_to_approve()), unreviewed);
                }
                let known = known.filter(|item| item.source.is_for(definition));
                let mut item = known.unwrap_or_else(|| self.new_item(name, definition));
                item.is_reworded = unreviewed.is_some();
                item
            }
            Err(why) => {
                let what = format!("is withheld: {why}");
                if !matches!(known, Some(Err(_))) {
                    self.report_drift(kind, name, &what, definition);
                }
                self.catalog.items.insert(key, Err(self.about(kind, name, &what)));
                return false;
            }
        };
        self.catalog.items.insert(key, Ok(item));
        if kind == Kind::Tool && self.catalog.called.contains(name) {
            self.request_compile(name);
        }
        true
    }

    /// Puts the pinned definition in place of the server's where they differ, and returns the
    /// server's if it says something that nobody reviewed. An error is why it is withheld.
    fn apply_pins(
        &mut self,
        kind: Kind,
        name: &str,
        definition: &mut Value,
    ) -> Result<Option<Value>, String> {
        let served = self.rules.surface.serve(kind, name, definition);
        let (pinned, is_reworded) =
            match served.map_err(|drift| format!("{drift}. {}", self.how_to_approve()))? {
                Served::AsShown => (None, false),
                Served::Reordered(pinned) => (Some(pinned), false),
                Served::Reworded(pinned) => (Some(pinned), true),
            };
        let served = pinned.as_ref().unwrap_or(definition);
        // Cleaning a name could turn it into another item's.
        if self.rules.sanitizer.text(name).0 != name || has_disguised_key(served) {
            return Err("its name or a key of it is disguised".into());
        }
        let report = self.rules.sanitizer.value(&mut served.clone());
        if report.is_blocked() {
            return Err(report.to_string());
        }
        Ok(pinned.map(|pinned| std::mem::replace(definition, pinned)).filter(|_| is_reworded))
    }

    fn new_item(&self, name: &str, definition: &Value) -> Item {
        let output =
            if definition["outputSchema"].is_null() { OutputCheck::Passed } else { OutputCheck::Due };
        let source = SchemaSource::new(name, definition, &self.rules).into();
        Item { source, compiled: Compiled::No, output, is_reworded: false }
    }

    /// Logs a definition that the host does not get, and hands it over for review.
    fn report_drift(&mut self, kind: Kind, name: &str, what: &str, unreviewed: &Value) {
        if self.reporter.may_complain() {
            self.reporter.denial("surface", &self.rules.sanitizer.text(name).0, self.about(kind, name, what));
            let (key, definition) = (kind.key(name), unreviewed.clone());
            self.output.push(Output::Effect(ServerEffect::SaveWithheld { key, definition }));
        }
    }

    pub(super) fn about(&self, kind: Kind, name: &str, what: &str) -> String {
        format!("{:.140} {what}", kind.key(&self.rules.sanitizer.text(name).0))
    }

    fn how_to_approve(&self) -> String {
        let (name, end) = (&self.reporter.name, &self.rules.command_end);
        format!("Review it with `mcp-verify approve {name}{end}`, then restart the server")
    }
}
