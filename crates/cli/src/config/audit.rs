//! `[audit]`, which waives findings of `mcp-verify audit`.

use anyhow::ensure;
use serde::{Deserialize, Deserializer};

pub const KNOWN_MALWARE: &str = "known-malware";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "waivers")]
    pub waive: Vec<Waiver>,
}

/// One `[[audit.waive]]`, which accepts the findings that match every key it sets. It has no effect on a launch,
/// but it lets malware that it names be installed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    pub code: String,
    pub reason: Reason,
    pub tool: Option<String>,
    pub path: Option<String>,
    pub item: Option<String>,
    pub package: Option<String>,
    /// The id of an OSV record, or one of its aliases.
    pub advisory: Option<String>,
}

fn waivers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Waiver>, D::Error> {
    let waivers = Vec::<Waiver>::deserialize(deserializer)?;
    if waivers.iter().any(|it| it.code.eq_ignore_ascii_case(KNOWN_MALWARE) && it.advisory.is_none()) {
        let message = "a waiver of known-malware must name its `advisory`, or it would hide the next one too";
        return Err(serde::de::Error::custom(message));
    }
    Ok(waivers)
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
