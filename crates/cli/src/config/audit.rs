//! `[audit]`, which waives findings of `mcp-verify audit`.

use anyhow::ensure;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub waive: Vec<Waiver>,
}

/// One `[[audit.waive]]`, which accepts the findings that match every key it sets. It has no effect on a launch.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    pub code: String,
    pub reason: Reason,
    pub tool: Option<String>,
    pub path: Option<String>,
    pub item: Option<String>,
    pub package: Option<String>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Reason(pub String);

impl TryFrom<String> for Reason {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        ensure!(!text.trim().is_empty(), "a waiver's `reason` is empty; say why it is safe");
        Ok(Self(text))
    }
}
