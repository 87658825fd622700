//! The constants and message shapes of MCP. "Legacy" revisions begin with an `initialize` handshake. The
//! "modern" one has none, and each of its requests states its revision. The two groups are called eras.

use mcp_verify_policy::surface::Kind;
use serde_json::{Value, json};

use super::wire::{Call, Method, Reply, code};

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
pub const TASKS: &str = "io.modelcontextprotocol/tasks";
pub const APPS: &str = "io.modelcontextprotocol/ui";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

/// The revisions with a handshake, newest first, and the one without.
pub const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
pub const MODERN: &str = "2026-07-28";

/// A paginated list of definitions.
pub struct Listing {
    pub kind: Kind,
    pub method: Method,
    /// The result's array, and the field that names each item in it.
    pub field: &'static str,
    pub name: &'static str,
}

pub const TOOLS: Listing =
    Listing { kind: Kind::Tool, method: Method::ListTools, field: "tools", name: "name" };
pub const PROMPTS: Listing =
    Listing { kind: Kind::Prompt, method: Method::ListPrompts, field: "prompts", name: "name" };
pub const TEMPLATES: Listing = Listing {
    kind: Kind::Template,
    method: Method::ListTemplates,
    field: "resourceTemplates",
    name: "uriTemplate",
};
pub const LISTINGS: [&Listing; 3] = [&TOOLS, &PROMPTS, &TEMPLATES];

/// The capabilities whose lists can change, each with the notification that says so.
pub const LIST_CHANGES: [(&str, Method); 3] = [
    ("tools", Method::ToolsChanged),
    ("prompts", Method::PromptsChanged),
    ("resources", Method::ResourcesChanged),
];

/// For a method that lists anything, returns the result's array and the field that names each item in it.
pub fn list_of(method: &Method) -> Option<(&'static str, &'static str)> {
    match method {
        Method::ListResources => Some(("resources", "uri")),
        Method::ListTasks => Some(("tasks", "taskId")),
        _ => LISTINGS.iter().find(|list| list.method == *method).map(|list| (list.field, list.name)),
    }
}

/// Returns the list that defines the tool or prompt which a request names.
pub fn listing_for(call: &Call) -> Option<&'static Listing> {
    match &call.method {
        Method::CallTool => Some(&TOOLS),
        Method::GetPrompt => Some(&PROMPTS),
        _ => None,
    }
}

/// The limit on all of a server's definitions together, which a manifest must hold and a person should read.
pub const MAX_SURFACE_BYTES: usize = 16 << 20;

/// What a request asks for, in routes and in the log: a tool's name, or else the method.
pub fn action(call: &Call) -> &str {
    if call.method == Method::CallTool { call.text("name") } else { &call.method }
}

/// Whether a list's item has what clients insist on. They reject a whole list for one bad item.
pub fn is_well_formed(list: &str, item: &Value) -> bool {
    let is_text = |key: &str| item.get(key).is_none_or(Value::is_string);
    let is_schema = |schema: &Value| schema["type"] == "object";
    (list == "tasks" || item["name"].is_string())
        && ["title", "description", "mimeType"].into_iter().all(is_text)
        && ["annotations", "_meta"].iter().all(|key| item.get(key).is_none_or(Value::is_object))
        && (list != "tools"
            || is_schema(&item["inputSchema"]) && item.get("outputSchema").is_none_or(Value::is_object))
}

pub fn own_info() -> Value {
    json!({"name": "mcp-verify", "version": env!("CARGO_PKG_VERSION")})
}

/// Whether a request is of the modern era, which it shows by stating its revision.
pub fn is_modern(call: &Call) -> bool {
    call.params["_meta"].get(VERSION).is_some()
}

/// Whether a result of `server/discover` offers the revision that we speak.
pub fn speaks_modern(offer: &Value) -> bool {
    offer["supportedVersions"].as_array().is_some_and(|all| all.contains(&MODERN.into()))
}

/// The parameters for a request of our own, made in the era and with the capabilities of `cause`.
pub fn params_like(cause: &Call) -> Value {
    let meta = &cause.params["_meta"];
    let kept = [VERSION, CLIENT_CAPABILITIES, CLIENT_INFO]
        .into_iter()
        .filter_map(|key| Some((key, meta.get(key)?.clone())));
    if is_modern(cause) { json!({"_meta": Value::from_iter(kept)}) } else { json!({}) }
}

/// Wraps a result of our own, and adds the field that the modern era requires.
pub fn complete(mut result: Value, modern: bool) -> Reply {
    if modern {
        result["resultType"] = "complete".into();
    }
    Reply::result(result)
}

/// Builds a refusal that reaches the model: a failed result for a tool call, and otherwise an error.
pub fn refusal(method: &Method, modern: bool, why: impl std::fmt::Display) -> Reply {
    match method {
        Method::CallTool => complete(failure(&why), modern),
        _ => Reply::error(code::REFUSED, why),
    }
}

/// The [`refusal`] of a request that is still at hand.
pub fn refuse(call: &Call, why: impl std::fmt::Display) -> Reply {
    refusal(&call.method, is_modern(call), why)
}

/// A tool's result that says why it failed.
pub fn failure(why: &impl std::fmt::Display) -> Value {
    json!({"content": [{"type": "text", "text": in_our_name(why)}], "isError": true})
}

/// Marks text for the model as ours, and not the server's.
pub fn in_our_name(text: &impl std::fmt::Display) -> String {
    format!("mcp-verify: {text}")
}
