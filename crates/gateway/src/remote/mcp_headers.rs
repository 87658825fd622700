//! The modern era repeats parts of a request in its headers, for load balancers to read.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::protocol::{Call, Method, mcp};

pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");

/// Headers are remembered for as many tools as the guard keeps.
const MAX_TOOLS: usize = 10_000;
/// Common servers refuse a request with more than 100 headers.
const MAX_PARAMS: usize = 64;
/// This bounds a tool's name, a header's name and an argument's pointer, all of which are kept.
const MAX_NAME_BYTES: usize = 256;

/// Each header of one tool, and the JSON pointer to its argument.
type Params = HashMap<HeaderName, String>;

/// The arguments that each tool wants mirrored.
#[derive(Default)]
pub struct McpHeaders(HashMap<String, Params>);

impl McpHeaders {
    /// Learns from a listed tool. An error says why its `x-mcp-header` cannot be obeyed.
    pub fn learn(&mut self, tool: &Value) -> Result<(), &'static str> {
        let (name, mut params) = (tool["name"].as_str().unwrap_or_default(), Params::new());
        self.0.remove(name);
        collect(&tool["inputSchema"], Some(""), &mut params)?;
        if !params.is_empty() && name.len() > MAX_NAME_BYTES {
            return Err("is in a tool whose name is above the limit of 256 bytes");
        }
        if !params.is_empty() && self.0.len() < MAX_TOOLS {
            self.0.insert(name.into(), params);
        }
        Ok(())
    }

    pub fn headers(&self, call: &Call) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.extend(encode(&call.params["_meta"][mcp::VERSION]).map(|version| (VERSION, version)));
        let subject = match &call.method {
            Method::CallTool | Method::GetPrompt => &call.params["name"],
            Method::ReadResource => &call.params["uri"],
            method if method.starts_with("tasks/") => &call.params["taskId"],
            _ => &Value::Null,
        };
        for (name, value) in [("mcp-method", &(*call.method).into()), ("mcp-name", subject)] {
            headers.extend(encode(value).map(|value| (HeaderName::from_static(name), value)));
        }
        let params = self.0.get(call.text("name")).filter(|_| call.method == Method::CallTool);
        for (name, pointer) in params.into_iter().flatten() {
            let value = call.params["arguments"].pointer(pointer).and_then(encode);
            headers.extend(value.map(|value| (name.clone(), value)));
        }
        headers
    }
}

/// `pointer` is `None` once the way has led through anything but `properties`, or is too long.
fn collect(schema: &Value, pointer: Option<&str>, params: &mut Params) -> Result<(), &'static str> {
    for item in schema.as_array().into_iter().flatten() {
        collect(item, None, params)?;
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            "x-mcp-header" => {
                let pointer =
                    pointer.filter(|pointer| !pointer.is_empty()).ok_or("is not on a plain property")?;
                if !matches!(schema["type"].as_str(), Some("string" | "integer" | "boolean")) {
                    return Err("is not on a string, an integer or a boolean");
                }
                let token = value.as_str().filter(|token| (1..=MAX_NAME_BYTES).contains(&token.len()));
                let name = token.and_then(|token| format!("mcp-param-{token}").parse().ok());
                if params.insert(name.ok_or("is not a header's name")?, pointer.into()).is_some() {
                    return Err("names one header twice");
                }
                if params.len() > MAX_PARAMS {
                    return Err("names more than the limit of 64 headers");
                }
            }
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (name, inner) in value.as_object().into_iter().flatten() {
                    let step = |pointer| format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
                    let fits = |pointer: &&str| pointer.len() + name.len() <= MAX_NAME_BYTES;
                    let pointer = pointer.filter(|_| keyword == "properties").filter(fits).map(step);
                    collect(inner, pointer.as_deref(), params)?;
                }
            }
            "default" | "examples" | "const" | "enum" => {}
            _ => collect(value, None, params)?,
        }
    }
    Ok(())
}

/// Whatever would not survive as a header's value, a line break above all, is wrapped in Base64.
fn encode(value: &Value) -> Option<HeaderValue> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => return None,
    };
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    if is_plain { text } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_unique_token_on_a_plain_scalar_property_is_obeyed() {
        let marked = |name: &str| json!({"type": "string", "x-mcp-header": name});
        for (schema, is_valid) in [
            (json!({"properties": {"a": marked("A"), "b": {"properties": {"c": marked("C")}}}}), true),
            (json!({"properties": {"x-mcp-header": {"default": marked("")}}}), true),
            (json!({"properties": {"a": marked("A"), "b": marked("a")}}), false),
            (json!({"properties": {"a": marked("")}}), false),
            (json!({"properties": {"a": marked("A: b\r\nC")}}), false),
            (json!({"properties": {"a": {"type": "number", "x-mcp-header": "A"}}}), false),
            (json!({"properties": {"a": {"items": marked("A")}}}), false),
            (json!({"anyOf": [{"properties": {"a": marked("A")}}]}), false),
            (json!({"$defs": {"a": marked("A")}}), false),
            (marked("A"), false),
            (json!({"properties": {"a": marked(&"A".repeat(257))}}), false),
            (json!({"properties": {"a".repeat(257): marked("A")}}), false),
            (json!({"properties": {"a".repeat(257): {}, "b": marked("B")}}), true),
        ] {
            let learnt = McpHeaders::default().learn(&json!({"name": "t", "inputSchema": schema}));
            assert_eq!(learnt.is_ok(), is_valid, "{schema}");
        }
        for (length, is_valid) in [(256, true), (257, false)] {
            let tool = json!({"name": "t".repeat(length), "inputSchema": {"properties": {"a": marked("A")}}});
            assert_eq!(McpHeaders::default().learn(&tool).is_ok(), is_valid);
        }
    }
}
