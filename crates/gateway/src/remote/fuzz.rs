//! The fuzz target for the headers that a remote server's schema asks for.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::mcp_headers::McpHeaders;
use crate::protocol::{Call, Method};

pub fn seeds() -> Vec<Vec<u8>> {
    let property = |kind, header| json!({"type": kind, "x-mcp-header": header});
    let schema = json!({"properties": {"a/b": property("string", "A"), "c": {"properties": {"d": property("integer", "D")}}}});
    let tool =
        json!({"name": " é", "inputSchema": schema, "arguments": {"a/b": "=?base64?YQ==?=", "c": {"d": 1}}});
    vec![tool.to_string().into()]
}

/// Takes a tool's definition that also holds a call's arguments. The server chooses no header outside its own
/// prefix, and each value arrives as it was.
pub fn headers(input: &[u8]) -> Option<()> {
    let (tool, mut known): (Value, _) = (serde_json::from_slice(input).ok()?, McpHeaders::default());
    known.learn(&tool).ok()?;
    let (name, arguments) = (tool["name"].as_str()?, &tool["arguments"]);
    for (header, value) in
        &known.headers(&Call::new(Method::CallTool, json!({"name": name, "arguments": arguments})))
    {
        let text = value.to_str().unwrap();
        assert_eq!(text.trim(), text);
        let wrapped = text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?="));
        let text =
            wrapped.map_or(text.into(), |it| String::from_utf8(BASE64_STANDARD.decode(it).unwrap()).unwrap());
        match header.as_str() {
            "mcp-method" => assert_eq!(text, "tools/call"),
            "mcp-name" => assert_eq!(text, name),
            other => assert!(other.starts_with("mcp-param-") && holds(arguments, &text)),
        }
    }
    Some(())
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|field| holds(field, text)),
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::String(own) => own == text,
        other => other.to_string().as_str() == text,
    }
}
