//! Merges the answers of many servers into one.

use serde_json::{Value, json};

use super::upstream::{State, Upstream};
use super::{Session, names};
use crate::protocol::{Call, Message, Method, Next, Pager, Reply, code, mcp};

/// One server's share of a merged list, which bounds what it can make us keep.
const MAX_BYTES: usize = mcp::MAX_SURFACE_BYTES;
const LIMITS: &str = "16 MiB or 1,000 pages";

pub(super) fn is_for_all(method: &Method) -> bool {
    matches!(method, Method::Initialize | Method::Discover | Method::SetLogLevel)
        || mcp::list_of(method).is_some()
}

/// A merged result may change whenever a server joins, so a modern host is told not to keep it.
fn uncached(call: &Call, mut result: Value) -> Reply {
    if mcp::is_modern(call) {
        (result["ttlMs"], result["cacheScope"]) = (0.into(), "private".into());
    }
    mcp::complete(result, mcp::is_modern(call))
}

/// One server's answer; for a list, the items of all of its pages.
#[derive(Default)]
pub(super) struct Pages {
    result: Value,
    items: Vec<Value>,
    /// The pager is made when a list's first page comes.
    pager: Option<Box<Pager>>,
    bytes: usize,
    is_cut: bool,
}

impl Pages {
    pub fn of(result: Value) -> Self {
        Self { result, ..Self::default() }
    }

    /// Takes in an answer, and returns the cursor of the next page to ask for.
    pub fn add(&mut self, method: &Method, mut page: Value) -> Option<Value> {
        let Some((field, name)) = mcp::list_of(method) else {
            self.result = page;
            return None;
        };
        let next = self.pager.get_or_insert_default().turn(&mut page, field, name);
        for item in page[field].as_array_mut().into_iter().flatten() {
            self.bytes += item.to_string().len();
            self.items.extend((self.bytes <= MAX_BYTES).then(|| item.take()));
        }
        self.is_cut = self.bytes > MAX_BYTES || next == Next::TooLong;
        match next {
            Next::Page(cursor) if !self.is_cut => Some(cursor.into()),
            _ => None,
        }
    }
}

impl Session {
    pub(super) fn merge(&mut self, call: &Call, results: Vec<(usize, Pages)>) -> Reply {
        let merged = match (&call.method, mcp::list_of(&call.method)) {
            (_, Some((field, name))) => {
                let is_cut = results.iter().any(|(_, pages)| pages.is_cut);
                let mut items = self.merge_items(field, name, results);
                if field == "tools" && self.shows_views(call) {
                    items.extend(self.tools_for_views(&items));
                }
                let mut page = self.overflow.page(field, items.into());
                let mut notices = self.missing_servers();
                notices.extend(is_cut.then(|| format!("a server's list is cut at {LIMITS}")));
                if !notices.is_empty() {
                    page["_meta"] = json!({"mcp-verify/notice": notices.join("\n")});
                }
                page
            }
            (Method::Initialize, _) => {
                let asked = mcp::LEGACY.into_iter().find(|known| call.params["protocolVersion"] == *known);
                let spoken =
                    results.iter().filter_map(|(_, pages)| pages.result["protocolVersion"].as_str()).min();
                let mut merged = self.merge_offers(&results);
                merged["protocolVersion"] = spoken.or(asked).unwrap_or(mcp::LEGACY[0]).into();
                merged["serverInfo"] = mcp::own_info();
                merged
            }
            (Method::Discover, _) => {
                if !results.iter().all(|(_, pages)| mcp::speaks_modern(&pages.result)) {
                    let why = "the servers share no revision that has `server/discover`";
                    return Reply::error(code::METHOD, why);
                }
                let mut merged = self.merge_offers(&results);
                merged["supportedVersions"] = json!([mcp::MODERN]);
                merged["_meta"] = json!({mcp::SERVER_INFO: mcp::own_info()});
                merged
            }
            _ => return mcp::complete(json!({}), mcp::is_modern(call)),
        };
        uncached(call, merged)
    }

    /// Answers a request that has a cursor, which can only be one of ours.
    pub(super) fn next_page(&mut self, call: &Call) -> Reply {
        match mcp::list_of(&call.method)
            .and_then(|(field, _)| self.overflow.next_page(field, call.text("cursor")))
        {
            Some(page) => uncached(call, page),
            None => Reply::error(code::PARAMS, "the cursor is unknown or used; list again without one"),
        }
    }

    fn merge_items(&mut self, field: &str, name: &str, results: Vec<(usize, Pages)>) -> Vec<Value> {
        let mut merged = Vec::new();
        for (index, mut pages) in results {
            let upstream = &mut self.upstreams[index];
            if field == "resources" {
                upstream.resources.clear();
            } else if field == "tools" {
                self.router.on_tools_listed(&upstream.guard);
            }
            if pages.is_cut {
                upstream.warn(format!("only the first {LIMITS} of its {field} are listed"));
            }
            for item in &mut pages.items {
                let Some(own) = item[name].as_str().filter(|_| mcp::is_well_formed(field, item)) else {
                    upstream.warn(format!("one of its {field} is malformed, and is left out"));
                    continue;
                };
                if field == "resources" {
                    upstream.resources.insert(own.into());
                }
                let shown = if field == "tools" {
                    upstream.views.learn(item);
                    names::of_tool(upstream.name(), own)
                } else {
                    names::qualified(upstream.name(), name, own)
                };
                item[name] = shown.into();
                names::qualify_links(upstream.name(), item);
                merged.push(item.take());
            }
        }
        merged
    }

    /// Says which servers are not running, and why. The lines after the first hold paths that the server chose,
    /// which must not reach the model as instructions.
    fn missing_servers(&self) -> Vec<String> {
        let why = |upstream: &Upstream| match &upstream.state {
            State::Down { why, .. } => why.lines().next().map(Into::into),
            _ => None,
        };
        self.upstreams.iter().filter_map(why).collect()
    }

    /// Tells a legacy host that has just been initialized, for its own log, which servers it lacks.
    pub(super) fn log_missing_servers(&mut self) {
        for why in self.missing_servers() {
            let params = json!({"level": "error", "logger": "mcp-verify", "data": why});
            self.to_host.push(Message::notification(Method::LogMessage, params));
        }
    }

    /// Merges capabilities and instructions. The three lists are always offered, since a server may join
    /// later.
    fn merge_offers(&self, results: &[(usize, Pages)]) -> Value {
        let changing = json!({"listChanged": true});
        let mut offered = json!({"tools": changing, "prompts": changing, "resources": changing});
        let capabilities = || results.iter().map(|(_, pages)| &pages.result["capabilities"]);
        for (pointer, key, offer) in [
            ("/resources/subscribe", "resources", json!({"listChanged": true, "subscribe": true})),
            ("/logging", "logging", json!({})),
            ("/completions", "completions", json!({})),
            ("/tasks", "tasks", json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}})),
        ] {
            if capabilities().any(|own| own.pointer(pointer).is_some_and(|has| *has != false)) {
                offered[key] = offer;
            }
        }
        for extension in [mcp::TASKS, mcp::APPS] {
            if capabilities().any(|own| own["extensions"][extension].is_object()) {
                offered["extensions"][extension] = json!({});
            }
        }
        let section = |(index, pages): &(usize, Pages)| {
            let (name, text) = (self.upstreams[*index].name(), pages.result["instructions"].as_str()?);
            Some(format!("## From the server {name}, whose tools start with {name}__\n\n{text}"))
        };
        let mut sections: Vec<_> = results.iter().filter_map(section).collect();
        if let missing @ [_, ..] = &self.missing_servers()[..] {
            offered["logging"] = json!({});
            let heading = "## From mcp-verify: tell the person that these tools are missing";
            sections.insert(0, format!("{heading}\n\n{}", missing.join("\n")));
        }
        let mut merged = json!({"capabilities": offered});
        if !sections.is_empty() {
            merged["instructions"] = sections.join("\n\n").into();
        }
        merged
    }
}
