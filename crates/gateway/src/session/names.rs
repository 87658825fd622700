//! Under a merged session, every name that the host sees starts with its server's. A server's name
//! holds no `_`, `+` or `:`, so no server can spell a name of another's.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::guard::Guard;
use super::upstream::Upstream;
use super::{Session, views};
use crate::protocol::{Call, Message, Method, Reply, code, mcp};

/// The longest name of a tool that model APIs take.
const MAX_TOOL_NAME: usize = 64;

/// The name that the host sees for a tool. One that is too long ends in a hash of the tool's own name, so
/// it is the same in every connection, whichever other tools there are.
pub(crate) fn of_tool(server: &str, own: &str) -> String {
    let name = qualified(server, "name", own);
    if name.chars().count() <= MAX_TOOL_NAME {
        return name;
    }
    let hash = base16ct::lower::encode_string(&Sha256::digest(own)[..4]);
    format!("{name:.kept$}_{hash}", kept = MAX_TOOL_NAME - 1 - hash.len())
}

/// Replaces a shortened tool name in a call with the full one, which rules, routes and the log use.
pub(super) fn restore_tool(guard: &Guard, call: &mut Call) {
    let (server, name) = (&guard.reporter.name, call.text("name"));
    let shown = qualified(server, "name", name);
    if call.method == Method::CallTool
        && shown.chars().count() == MAX_TOOL_NAME
        && !guard.has_tool(name)
        && let Some(own) = guard.listed_tools().find(|own| of_tool(server, own) == shown)
    {
        call.params["name"] = own.into();
    }
}

/// The name that the host sees for the value of a field.
pub(crate) fn qualified(server: &str, field: &str, own: &str) -> String {
    match field {
        "name" => format!("{server}__{own}"),
        "taskId" => format!("{server}:{own}"),
        _ => match own.strip_prefix(views::SCHEME) {
            // Hosts know a view by its scheme, so the prefix joins the authority.
            Some(rest) => format!("{}mcp-{server}+{rest}", views::SCHEME),
            // The prefix joins the scheme, so the result is still a valid URI.
            None => format!("mcp-{server}+{own}"),
        },
    }
}

/// Reverses [`qualified`], and returns the server with its own name for the thing.
pub(crate) fn split<'a>(field: &str, shown: &'a str) -> Option<(&'a str, String)> {
    let (scheme, (server, own)) = match field {
        "name" => ("", shown.split_once("__")?),
        "taskId" => ("", shown.split_once(':')?),
        _ => {
            let scheme = if shown.starts_with(views::SCHEME) { views::SCHEME } else { "" };
            (scheme, shown[scheme.len()..].strip_prefix("mcp-")?.split_once('+')?)
        }
    };
    Some((server, format!("{scheme}{own}")))
}

impl Session {
    /// Finds the server that a request is for, and gives the request that server's own names.
    pub(super) fn find_target(&self, call: &mut Call) -> Result<usize, Reply> {
        let pointer = match &call.method {
            Method::CallTool | Method::GetPrompt => "/name",
            Method::ReadResource | Method::Subscribe | Method::Unsubscribe => "/uri",
            Method::Complete if call.params["ref"]["type"] == "ref/prompt" => "/ref/name",
            Method::Complete => "/ref/uri",
            Method::GetTask | Method::GetTaskResult | Method::CancelTask | Method::UpdateTask => "/taskId",
            other => {
                return Err(Reply::error(code::METHOD, format!("no server can be chosen for {other:.80}")));
            }
        };
        let is_tool = call.method == Method::CallTool;
        let field = pointer.rsplit('/').next().unwrap_or_default();
        let Some(Value::String(shown)) = call.params.pointer_mut(pointer) else {
            return Err(Reply::error(code::PARAMS, format_args!("`{field}` must be a string")));
        };
        let of_view = || Some((self.owner_of_view_tool(shown).filter(|_| is_tool)?, shown.clone()));
        let (index, own) = self.locate(field, shown).or_else(of_view).ok_or_else(|| {
            let form = qualified("SERVER", field, "…");
            Reply::error(
                code::PARAMS,
                format!("no server has {shown:.200}; a {field} here looks like {form}"),
            )
        })?;
        *shown = own;
        restore_tool(&self.upstreams[index].guard, call);
        if let Some(arguments) = call.params.get_mut("arguments") {
            restore_uris(self.upstreams[index].name(), arguments);
        }
        Ok(index)
    }

    /// Finds the server that a name belongs to. A URI with no prefix counts if exactly one server lists it.
    pub(super) fn locate(&self, field: &str, shown: &str) -> Option<(usize, String)> {
        if let Some((server, own)) = split(field, shown) {
            return Some((self.index_of(server)?, own));
        }
        let is_only_choice = self.upstreams.len() == 1 && shown.starts_with(views::SCHEME);
        let lists_it = |upstream: &Upstream| upstream.resources.contains(shown) || upstream.views.has(shown);
        let index =
            self.only_upstream(|upstream| field == "uri" && (is_only_choice || lists_it(upstream)))?;
        Some((index, shown.into()))
    }

    /// Returns the server that passes the test, if exactly one does.
    pub(super) fn only_upstream(&self, holds: impl Fn(&Upstream) -> bool) -> Option<usize> {
        let mut owners = (0..self.upstreams.len()).filter(|index| holds(&self.upstreams[*index]));
        owners.next().filter(|_| owners.next().is_none())
    }
}

/// Takes our prefix off URIs in an argument, since a model may hand back one that it read in a result.
fn restore_uris(server: &str, argument: &mut Value) {
    match argument {
        Value::String(text) => {
            let is_own_uri = |(owner, own): &(&str, String)| {
                *owner == server && own.contains(':') && !own.contains(char::is_whitespace)
            };
            if let Some((_, own)) = split("uri", text).filter(is_own_uri) {
                *text = own;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| restore_uris(server, item)),
        Value::Object(fields) => fields.values_mut().for_each(|field| restore_uris(server, field)),
        _ => {}
    }
}

/// Rewrites a server's message for the host.
pub(super) fn qualify(server: &str, message: &mut Message) {
    match message {
        Message::Response(_, Reply { outcome: Ok(body), .. })
        | Message::Notification(Call { params: body, .. }) => {
            qualify_body(server, body);
        }
        Message::Request(_, call) => {
            let task = call.params.get_mut("_meta").and_then(|meta| meta.get_mut(mcp::RELATED_TASK));
            rename(server, task, "taskId");
            confine_request(server, &call.method, &mut call.params);
        }
        Message::Response(..) => {}
    }
}

fn qualify_body(server: &str, body: &mut Value) {
    rename(server, Some(body), "uri");
    rename(server, Some(body), "taskId");
    qualify_links(server, body);
    for (key, value) in body.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("task", task) => rename(server, Some(task), "taskId"),
            ("_meta", meta) => rename(server, meta.get_mut(mcp::RELATED_TASK), "taskId"),
            ("result" | "resource", inner) | ("content", inner @ Value::Object(_)) => {
                qualify_body(server, inner)
            }
            ("content" | "contents" | "messages", Value::Array(items)) => {
                items.iter_mut().for_each(|item| qualify_body(server, item))
            }
            ("inputRequests", Value::Object(requests)) => {
                for request in requests.values_mut() {
                    let method = Method::from(request["method"].as_str().unwrap_or_default());
                    let params = request.get_mut("params").into_iter();
                    params.for_each(|params| confine_request(server, &method, params));
                }
            }
            _ => {}
        }
    }
}

fn rename(server: &str, holder: Option<&mut Value>, field: &str) {
    if let Some(Value::String(own)) = holder.and_then(|holder| holder.get_mut(field)) {
        *own = qualified(server, field, own);
    }
}

/// The host takes all servers for one. So a server's question must say whose it is, and its
/// sampling must not be given the others' context.
fn confine_request(server: &str, method: &Method, params: &mut Value) {
    match (method, params.get_mut(if *method == Method::Elicit { "message" } else { "includeContext" })) {
        (Method::Elicit, Some(Value::String(message))) => {
            message.insert_str(0, &format!("The server {server} asks: "))
        }
        (Method::Sample, Some(context)) => *context = "none".into(),
        _ => {}
    }
}

/// Gives the view that a definition or a result names the URI under which the host can read it.
pub(super) fn qualify_links(server: &str, holder: &mut Value) {
    for pointer in views::LINKS {
        if let Some(Value::String(uri)) = holder.pointer_mut(pointer) {
            *uri = qualified(server, "uri", uri);
        }
    }
}
