//! A tool's output as hosts outside MCP pass it on.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{Report, Sanitizer};
use crate::Escaped;

/// Output of the right shape, cleaned. Only [`Sanitizer::tool_output`] makes one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ToolOutput {
    /// 1 to 64 characters.
    pub tool_name: String,
    /// `success`, `partial` or `error`.
    pub status: String,
    /// An object.
    pub payload: Value,
    /// A fresh random UUID, so that a tool cannot choose it.
    pub trace_id: String,
}

/// Why there is no output.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Rejected {
    /// The input is above [`ToolOutput::MAX_BYTES`].
    #[error("the input is above {} MiB; send less at a time", ToolOutput::MAX_BYTES >> 20)]
    TooLarge,
    /// The input holds more than [`ToolOutput::MAX_VALUES`].
    #[error("the input holds more than 2,000,000 values; send less at a time")]
    TooManyValues,
    /// The input is not one JSON object with exactly the four fields.
    #[error("{}; send one JSON object with tool_name, status, payload and trace_id", Escaped(.0))]
    Shape(String),
    /// It held something that is set to `block`.
    #[error("{0}")]
    Blocked(Report),
}

impl ToolOutput {
    /// The largest input, which equals the guard's limit on a message.
    pub const MAX_BYTES: usize = 64 << 20;
    /// The most values, as in the guard. A parsed value takes about a hundred bytes, however short its text.
    pub const MAX_VALUES: usize = 2_000_000;
}

/// Any value is let in, so that a complaint names the field and does not quote it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    tool_name: Value,
    status: Value,
    payload: Value,
    trace_id: Value,
}

impl Sanitizer {
    /// Checks the shape of a tool's output, cleans its payload and issues a fresh `trace_id`.
    ///
    /// ```
    /// # use mcp_verify_policy::sanitize::Sanitizer;
    /// let json = br#"{"tool_name": "search", "status": "success", "payload": {"title": "a\u0000b"},
    ///     "trace_id": "00000000-0000-4000-8000-000000000000"}"#;
    /// let (output, report) = Sanitizer::default().tool_output(json)?;
    /// assert_eq!(output.payload["title"], "ab");
    /// assert!(!report.is_clean());
    /// # Ok::<(), mcp_verify_policy::sanitize::Rejected>(())
    /// ```
    pub fn tool_output(&self, json: &[u8]) -> Result<(ToolOutput, Report), Rejected> {
        let Fields { tool_name, status, mut payload, trace_id } = self.parse(json)?;
        let shape = |problem: &str| Rejected::Shape(problem.to_owned());
        let tool_name = (tool_name.as_str())
            .filter(|name| (1..=64).contains(&name.chars().count()))
            .ok_or_else(|| shape("tool_name must be a string of 1 to 64 characters"))?;
        // A cleaned name could pass for another tool's.
        if !self.text(tool_name).1.is_clean() {
            return Err(shape("tool_name holds hidden text or a secret"));
        }
        let status = (status.as_str())
            .filter(|status| matches!(*status, "success" | "partial" | "error"))
            .ok_or_else(|| shape("status must be success, partial or error"))?;
        if !payload.is_object() {
            return Err(shape("payload must be an object"));
        }
        if trace_id.as_str().is_none_or(|id| id.parse::<uuid::fmt::Hyphenated>().is_err()) {
            return Err(shape("trace_id must be a UUID, with its hyphens"));
        }
        let report = self.value(&mut payload);
        if report.is_blocked() {
            return Err(Rejected::Blocked(report));
        }
        let trace_id = Uuid::new_v4().to_string();
        Ok((ToolOutput { tool_name: tool_name.into(), status: status.into(), payload, trace_id }, report))
    }

    fn parse(&self, json: &[u8]) -> Result<Fields, Rejected> {
        if json.len() > ToolOutput::MAX_BYTES {
            return Err(Rejected::TooLarge);
        }
        if count_values(json) > ToolOutput::MAX_VALUES {
            return Err(Rejected::TooManyValues);
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        // Serde would also take the fields from an array.
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(Rejected::Shape("the input is not a JSON object in UTF-8".into()));
        }
        // The parser quotes the name of an unknown field.
        serde_json::from_slice(json)
            .map_err(|error| Rejected::Shape(format!("{:.200}", self.text(&error.to_string()).0)))
    }
}

/// Counts the commas and opening brackets outside strings. Every value but the first follows one.
fn count_values(json: &[u8]) -> usize {
    let (mut values, mut is_in_string, mut is_escaped) = (0, false, false);
    for byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => values += 1,
            _ => {}
        }
    }
    values
}
