use std::path::Path;

use regex::bytes::Regex;
use serde::Deserialize;

use super::Hint;

/// `[tools.NAME.code]`: what a tool's files may not hold.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Blocklist {
    pub block: Vec<Hint>,
    pub block_matching: Vec<Pattern>,
    /// The paths that are exempt. They are not package names, since a package can call itself anything.
    except: Vec<Exception>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub Regex);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Exception(mcp_verify_verifier::TreePath);

impl Blocklist {
    pub fn is_set(&self) -> bool {
        !self.block.is_empty() || !self.block_matching.is_empty()
    }

    pub fn covers(&self, path: &str) -> bool {
        self.is_set() && !self.except.iter().any(|except| Path::new(path).starts_with(except.0.as_str()))
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Regex::new(&text).map(Self).map_err(|cause| {
            let cause = cause.to_string();
            format!("`{text}` is not a regular expression: {}", cause.lines().last().unwrap_or_default())
        })
    }
}

impl TryFrom<String> for Exception {
    type Error = mcp_verify_verifier::Error;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        path.trim_start_matches("./").trim_end_matches('/').to_owned().try_into().map(Self)
    }
}
