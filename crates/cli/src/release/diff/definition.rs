//! Changes to what a model will read: instructions, tools, prompts and templates.

use std::collections::BTreeSet;

use mcp_verify_policy::surface::is_same;
use serde::Serialize;
use serde_json::Value;
use similar::{Algorithm, ChangeTag};

use crate::tool::surface::Definitions;

#[derive(Serialize)]
pub struct DefinitionChange<'a> {
    /// The definition's key: `instructions`, `tool:NAME`, `prompt:NAME` or `template:URI`.
    pub item: &'a str,
    pub old: Option<&'a Value>,
    pub new: Option<&'a Value>,
}

/// Lists the items that differ between two surfaces, in order.
pub fn changes<'a>(old: &'a Definitions, new: &'a Definitions) -> Vec<DefinitionChange<'a>> {
    let items: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let both =
        items.into_iter().map(|item| DefinitionChange { item, old: old.get(item), new: new.get(item) });
    both.filter(|change| !change.old.zip(change.new).is_some_and(|(old, new)| is_same(old, new))).collect()
}

/// Describes the changes line by line. The lines are not escaped, so print them through a `Page`.
pub fn lines(changes: &[DefinitionChange<'_>]) -> Vec<String> {
    changes.iter().flat_map(DefinitionChange::lines).collect()
}

impl DefinitionChange<'_> {
    /// Returns a heading, then each sentence or value that was removed (`-`) or added (`+`).
    fn lines(&self) -> Vec<String> {
        let Some(new) = self.new else { return vec![format!("{} removed", self.item)] };
        let mut lines =
            vec![format!("{} {}", self.item, if self.old.is_some() { "changed" } else { "added" })];
        let (old, new) = (self.old.map(|old| flatten("", old)).unwrap_or_default(), flatten("", new));
        let edits = similar::capture_diff_slices(Algorithm::Myers, &old, &new);
        for change in edits.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            match change.tag() {
                ChangeTag::Delete => lines.push(format!("  - {}", change.value())),
                ChangeTag::Insert => lines.push(format!("  + {}", change.value())),
                ChangeTag::Equal => {}
            }
        }
        lines
    }
}

/// Gives one line for each value and for each sentence of a text, so that an added sentence stands out.
fn flatten(place: &str, value: &Value) -> Vec<String> {
    let line = |value: &Value| if place.is_empty() { value.to_string() } else { format!("{place}: {value}") };
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| (*key != "description", *key));
            fields.into_iter().flat_map(|(key, value)| flatten(&join_key(place, key), value)).collect()
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().zip(0..).flat_map(|(item, at)| flatten(&format!("{place}[{at}]"), item)).collect()
        }
        Value::String(text) if !text.is_empty() => {
            let sentences = text.split_inclusive('\n').flat_map(|line| line.split_inclusive(". "));
            sentences.map(|sentence| line(&sentence.into())).collect()
        }
        _ => vec![line(value)],
    }
}

/// Appends a key to a path. An unusual key is quoted, so that two definitions never flatten alike.
fn join_key(place: &str, key: &str) -> String {
    let plain = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-$".contains(c));
    match place {
        _ if !plain => format!("{place}[{key:?}]"),
        "" => key.into(),
        _ => format!("{place}.{key}"),
    }
}
