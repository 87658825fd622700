//! The name of a configured tool.

use std::borrow::Borrow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The operator's name for a tool. It is safe as a file name, in a route, and as the `NAME__` prefix that
/// `serve` gives to the server's tools.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ToolName(String);

impl ToolName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ToolName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let allowed = name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if allowed && (1..=32).contains(&name.len()) && !name.starts_with('-') {
            return Ok(Self(name));
        }
        Err(format!("the tool name {name:?} must be 1 to 32 of a-z, 0-9 and `-`, not starting with `-`"))
    }
}

impl Borrow<str> for ToolName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ToolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
