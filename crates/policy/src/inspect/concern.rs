//! What a check reports.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::Escaped;

/// How many characters of a tool's text a message quotes, which is about a line.
const EXCERPT: usize = 100;

/// How soon a finding needs a person's attention.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Worth knowing, and common in honest tools.
    #[default]
    Low,
    /// Rare in honest tools: read it before use.
    Medium,
    /// Hard to explain except as an attack.
    High,
}

/// Something in a definition that a person should read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Concern {
    /// A stable name for the kind of concern, such as `hidden-text`.
    pub code: &'static str,
    /// How strong the evidence is.
    pub severity: Severity,
    /// The server's name, as it was given.
    pub server: String,
    /// The definition's key in the surface, such as `tool:add`. Escape it for display.
    pub item: String,
    /// A JSON pointer into the definition, empty for the whole of it. Escape it for display.
    pub field: String,
    /// What was found, with a short excerpt that is already escaped.
    pub message: String,
    /// What to do about it.
    pub fix: &'static str,
}

/// A concern that has not been given its server, item and field yet.
pub(super) struct Flaw {
    pub code: &'static str,
    pub severity: Severity,
    pub message: String,
}

impl Flaw {
    pub fn new(code: &'static str, severity: Severity, what: impl Display, text: &str) -> Self {
        let text = text.trim();
        let shown: String = text.chars().take(EXCERPT).collect();
        let more = if shown.len() < text.len() { "…" } else { "" };
        let shown = shown.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
        Self { code, severity, message: format!("{what}: \"{}{more}\"", Escaped(shown)) }
    }

    pub fn at(self, server: &str, item: &str, field: &str) -> Concern {
        let Self { code, severity, message } = self;
        let fix = match code {
            "hidden-text" | "encoded-payload" => {
                "Ask the author to say it in plain, visible text. Until then, do not use this server."
            }
            "look-alike-name" => "Check where this server came from, and remove it if it imitates another.",
            "shadowed-name" => {
                "Deny one of the two, or run both under `mcp-verify serve`, which prefixes names."
            }
            _ => "Read the whole definition. Unless this is the tool's honest job, remove the server.",
        };
        Concern {
            code,
            severity,
            server: server.into(),
            item: item.into(),
            field: field.into(),
            message,
            fix,
        }
    }
}
