//! MCP Apps. A tool may name a view: a `ui://` resource of HTML that the host shows to the person. The
//! view calls its server's tools through the host, by the names that the server gave them.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::Session;
use crate::protocol::{Call, Method, mcp};

pub(super) const SCHEME: &str = "ui://";

/// The places that name a view, in the specification, in its draft, and in OpenAI's Apps SDK.
pub(super) const LINKS: [&str; 3] =
    ["/_meta/ui/resourceUri", "/_meta/ui~1resourceUri", "/_meta/openai~1outputTemplate"];

/// How many characters of one view are escaped. The sanitiser deals with the rest.
const MAX_ESCAPES: usize = 1 << 16;

/// What one server's listed tools say of its views. It outlasts the server, so that no other can take
/// these names while it is down.
#[derive(Default)]
pub(super) struct Views {
    /// The URI of each tool's view.
    by_tool: HashMap<String, String>,
    /// The tools that a view may call.
    callable: HashSet<String>,
    /// The views of calls that were allowed, which the host has not read since.
    due: HashSet<String>,
}

impl Views {
    /// Takes note of a tool's definition, under the server's own names.
    pub fn learn(&mut self, tool: &Value) {
        let Some(name) = tool["name"].as_str() else { return };
        if let Some(uri) = LINKS.iter().find_map(|pointer| tool.pointer(pointer)?.as_str()) {
            self.by_tool.insert(name.into(), uri.into());
        }
        if tool["_meta"]["ui"]["visibility"].as_array().is_none_or(|seen_by| seen_by.contains(&"app".into()))
        {
            self.callable.insert(name.into());
        }
    }

    pub fn has(&self, uri: &str) -> bool {
        self.by_tool.values().any(|own| own == uri)
    }

    /// Whether a request reads the view of a call that was allowed. That is part of the call.
    pub fn is_due(&self, call: &Call) -> bool {
        call.method == Method::ReadResource && self.due.contains(call.text("uri"))
    }

    pub fn on_allowed(&mut self, call: &Call) {
        match &call.method {
            Method::CallTool => {
                let view = self.by_tool.get(call.text("name"));
                self.due.extend(view.filter(|uri| uri.starts_with(SCHEME)).cloned());
            }
            Method::ReadResource => _ = self.due.remove(call.text("uri")),
            _ => {}
        }
    }
}

impl Session {
    /// The server that a view means by a tool's bare name. The host does not say which view is calling, so
    /// a name that two servers with views share leads to neither.
    pub(super) fn owner_of_view_tool(&self, name: &str) -> Option<usize> {
        self.only_upstream(|upstream| {
            !upstream.views.by_tool.is_empty() && upstream.views.callable.contains(name)
        })
    }

    pub(super) fn shows_views(&self, call: &Call) -> bool {
        let declared = match &self.initialize {
            Some(initialize) if !mcp::is_modern(call) => &initialize.params["capabilities"],
            _ => &call.params["_meta"][mcp::CLIENT_CAPABILITIES],
        };
        declared["extensions"].get(mcp::APPS).is_some()
    }

    /// A host lets a view call only tools that are listed. These copies of `listed` have the bare names,
    /// and are marked as hidden from the model.
    pub(super) fn tools_for_views(&self, listed: &[Value]) -> Vec<Value> {
        let copy = |tool: &Value| {
            let (index, own) = self.locate("name", tool["name"].as_str()?)?;
            if self.owner_of_view_tool(&own) != Some(index) || self.locate("name", &own).is_some() {
                return None;
            }
            let mut copy = tool.clone();
            (copy["name"], copy["_meta"]) = (own.into(), json!({"ui": {"visibility": ["app"]}}));
            Some(copy)
        };
        listed.iter().filter_map(copy).collect()
    }
}

/// Minifiers leave control characters bare in a script's strings, where the sanitiser's stand-ins would
/// change the program. As `\u` escapes they mean the same to a script, and hide nothing from a reader.
pub(super) fn escape_controls(result: &mut Value) {
    static CONTROLS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]").expect("a valid pattern")
    });
    for content in result.get_mut("contents").and_then(Value::as_array_mut).into_iter().flatten() {
        let starts =
            |key: &str, start: &str| content[key].as_str().is_some_and(|text| text.starts_with(start));
        if starts("uri", SCHEME)
            && starts("mimeType", "text/html")
            && let Some(Value::String(html)) = content.get_mut("text")
        {
            let escape =
                |found: &Captures<'_>| format!("\\u{:04x}", found[0].chars().next().map_or(0, u32::from));
            *html = CONTROLS.replacen(html, MAX_ESCAPES, escape).into_owned();
        }
    }
}
