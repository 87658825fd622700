use std::str::FromStr;

use serde::Deserialize;
use serde_json::Value;

use crate::Escaped;
use crate::fold::folded;

/// Names arguments as `tool/argument[/deeper]`, with `*` for any tool or any key.
///
/// ```
/// # use mcp_verify_policy::arguments::Selector;
/// let selector: Selector = "edit/files/path".parse()?;
/// let arguments = serde_json::json!({"files": [{"path": "/a"}, {"Path": "/b"}]});
/// assert_eq!(selector.select("edit", &arguments), ["/a", "/b"]);
/// # Ok::<(), mcp_verify_policy::arguments::InvalidSelector>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, derive_more::Display)]
#[display("{tool}/{}", keys.join("/"))]
#[serde(try_from = "String")]
pub struct Selector {
    tool: String,
    keys: Vec<String>,
}

/// A text that is no [`Selector`].
#[derive(Debug, thiserror::Error)]
#[error(
    "`{}` names no argument; write TOOL/ARGUMENT, as in `read_file/path`, where `*` stands for a whole part",
    Escaped(.0)
)]
pub struct InvalidSelector(String);

impl Selector {
    /// The tool's name, or `*`.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The values that it names in a call to `tool`. An array stands for its items, and keys match
    /// under [`fold_case`](crate::fold_case).
    pub fn select<'a>(&self, tool: &str, arguments: &'a Value) -> Vec<&'a Value> {
        let mut found = Vec::new();
        if self.tool == "*" || self.tool == tool {
            descend(&self.keys, arguments, &mut found);
        }
        found
    }
}

fn descend<'a>(keys: &[String], value: &'a Value, found: &mut Vec<&'a Value>) {
    match (value, keys) {
        (Value::Array(items), _) => items.iter().for_each(|item| descend(keys, item, found)),
        (_, []) => found.push(value),
        (Value::Object(map), [wanted, deeper @ ..]) => map
            .iter()
            .filter(|(key, _)| wanted == "*" || folded(key).eq(folded(wanted)))
            .for_each(|(_, value)| descend(deeper, value, found)),
        // Python servers parse JSON that comes in a string. Selected whole, it passes no rule.
        (Value::String(text), _) if text.trim_start().starts_with(['{', '[']) => found.push(value),
        _ => {}
    }
}

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        // A part that could never match would leave its rule silently out of force.
        let is_part =
            |part: &str| part == "*" || !part.is_empty() && !part.contains('*') && part == part.trim();
        match text.split_once('/') {
            Some((tool, keys)) if text.split('/').all(is_part) => {
                Ok(Self { tool: tool.into(), keys: keys.split('/').map(String::from).collect() })
            }
            _ => Err(InvalidSelector(text.into())),
        }
    }
}

try_from_string!(Selector);
