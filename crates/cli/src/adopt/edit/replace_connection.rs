//! Puts a command in the place of the settings with which an entry reaches a remote server.
//!
//! The values of headers may be secret, so they become variables of the entry, and are recorded only by name.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::GuardedEntry;
use super::rewrite_command::anchor;
use super::splice::{self, ReverseSplice, Splice};
use crate::hosts::{Document, Member, Node};

/// The settings that a host needs for a command. `type` is rewritten only where there is one.
const WRITTEN: [&str; 4] = ["type", "command", "args", "env_vars"];

/// What is to change in an entry.
#[derive(Clone, Default)]
pub struct Conversion {
    /// The settings that go. The command takes the place of the first.
    pub removed: Vec<String>,
    pub moved: Vec<Moved>,
    /// The variables that Codex must pass on from its own environment.
    pub forwarded: Vec<String>,
}

/// The end of a string in the old entry, which a variable of the new entry holds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    /// The setting that holds the string, and its key or index there.
    pub place: [String; 2],
    /// The start of the string, which is no secret.
    pub start: String,
    pub variable: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReplaceConnection {
    pub keys: Vec<String>,
    pub tool: String,
    /// The settings that were removed or rewritten, with null for each string that was moved.
    old: Map<String, Value>,
    moved: Vec<Moved>,
    /// The key of the table of variables, if the entry had none.
    added_table: Option<String>,
    reverse: Vec<ReverseSplice>,
}

impl Moved {
    fn string_in<'a>(&self, entry: &'a Node) -> Option<&'a Node> {
        let (setting, key) = (entry.get(&self.place[0])?, &self.place[1]);
        setting.get(key).or_else(|| setting.items()?.get(key.parse::<usize>().ok()?))
    }

    fn slot_in<'a>(&self, settings: &'a mut Map<String, Value>) -> Option<&'a mut Value> {
        match settings.get_mut(&self.place[0])? {
            Value::Array(items) => items.get_mut(self.place[1].parse::<usize>().ok()?),
            table => table.get_mut(&self.place[1]),
        }
    }
}

impl ReplaceConnection {
    /// Makes the entry start `words`, which run `tool`.
    pub fn apply(
        document: &Document,
        keys: &[String],
        change: &Conversion,
        tool: &str,
        words: &[String],
    ) -> Result<(Document, Self)> {
        let entry = document.at(keys).context("it is gone")?;
        let (mut new, env_key) = command_settings(entry, words, &change.forwarded);
        let is_replaced = |key: &String| change.removed.contains(key) || new.contains_key(key);
        let replaced: Vec<_> =
            entry.members().unwrap_or_default().iter().filter(|it| is_replaced(&it.key)).collect();
        let mut old: Map<_, _> = replaced.iter().map(|it| (it.key.clone(), it.node.to_value())).collect();

        let (mut variables, mut spans) = (Map::new(), Vec::new());
        for moved in &change.moved {
            let (string, slot) =
                moved.string_in(entry).zip(moved.slot_in(&mut old)).context("it changed meanwhile")?;
            let value =
                Value::from(string.word().unwrap_or_default().strip_prefix(&moved.start).unwrap_or_default());
            spans.push(span_of(document, string, &value).map(|span| (span, moved.variable.as_str())));
            variables.insert(moved.variable.clone(), value);
            slot.take();
        }
        let (mut splices, table) = (Vec::new(), entry.get(env_key).filter(|_| !variables.is_empty()));
        ensure!(
            variables.keys().all(|name| table.is_none_or(|it| it.get(name).is_none())),
            "it has a variable of a name that we need"
        );
        let added_table = (table.is_none() && !variables.is_empty()).then(|| env_key.to_owned());
        match table.map(|table| (table, table.members().and_then(<[_]>::last))) {
            Some((table, Some(last))) => splices.extend(
                document.fields(&variables).into_iter().map(|it| document.add_after(table, last, it)),
            ),
            Some((empty, None)) => {
                splices.push(Splice::new(empty.span.clone(), document.literal(&variables.into())))
            }
            None => new.extend(added_table.clone().map(|key| (key, variables.into()))),
        }
        let first =
            change.removed.first().and_then(|key| entry.member(key)).context("it changed meanwhile")?;
        splices.extend(member_splices(document, entry, first, &replaced, &new));

        let touched: Vec<_> = old.keys().chain(new.keys()).map(String::as_str).chain([env_key]).collect();
        let edited = splice::apply(document, &mut splices, keys, &touched)?;
        ensure!(
            GuardedEntry::at(&edited, keys, "run").is_some_and(|it| it.local.words == words),
            "it would not start mcp-verify"
        );
        // Without the place of every value, the old text could not be recorded free of secrets.
        let (spans, anchor) = (spans.into_iter().collect::<Option<Vec<_>>>(), anchor(&edited, keys)?);
        let reverse =
            spans.map(|spans| splice::reverse(document, &splices, anchor, &spans)).unwrap_or_default();
        let (keys, moved) = (keys.into(), change.moved.clone());
        let step = Self { keys, tool: tool.into(), old, moved, added_table, reverse };
        step.undo(&edited).context("its change could not be undone")?;
        Ok((edited, step))
    }

    pub(super) fn undo(&self, document: &Document) -> Result<Option<Document>> {
        if GuardedEntry::at(document, &self.keys, "run").is_none_or(|it| it.tools != [&*self.tool]) {
            return Ok(None);
        }
        let (name, keys) = self.keys.split_last().context("the record names no entry")?;
        let (table, entry) =
            document.at(keys).and_then(|it| Some((it, it.member(name)?))).context("it is gone")?;
        let (env_key, mut settings) = (entry.node.env_key(), self.old.clone());
        let variable = |name: &str| entry.node.get(env_key)?.get(name);
        for moved in &self.moved {
            let value = variable(&moved.variable).and_then(Node::word);
            let value = value.with_context(|| format!("its {} is gone; set that again", moved.variable))?;
            *moved.slot_in(&mut settings).context("the record is damaged")? =
                (moved.start.clone() + &value).into();
        }
        for Member { key, node, .. } in entry.node.members().unwrap_or_default() {
            let mut value = node.to_value();
            if let Some(variables) = value.as_object_mut().filter(|_| key == env_key) {
                variables.retain(|name, _| self.moved.iter().all(|moved| moved.variable != *name));
            }
            let is_ours = WRITTEN.contains(&key.as_str())
                || self.added_table.as_ref() == Some(key) && value == Value::Object(Map::new());
            if !is_ours {
                settings.entry(key).or_insert(value);
            }
        }
        let mut splices = document.replace(keys, table, entry, &[(name, document.fields(&settings))]);
        let meant = splice::apply(document, &mut splices, keys, &[name])?;
        let value_of = |name: &str| unquoted(document.source(variable(name)?));
        Ok(Some(splice::restore(document, &self.reverse, anchor(document, &self.keys)?, value_of, meant)))
    }
}

/// Spells a command as the entry's host does. Returns those settings, and the key of the entry's variables.
fn command_settings(
    entry: &Node,
    words: &[String],
    forwarded: &[String],
) -> (Map<String, Value>, &'static str) {
    let kind = entry.get("type").and_then(Node::word);
    // OpenCode calls its two types `remote` and `local`, and takes a command as one list.
    let is_list = kind.as_deref() == Some("remote") || entry.env_key() == "environment";
    let kind = kind.map(|kind| if is_list || kind == "local" { "local" } else { "stdio" }.into());
    let (command, args) =
        if is_list { (words.into(), None) } else { (words[0].as_str().into(), Some(words[1..].into())) };
    let forwarded =
        if forwarded.is_empty() { entry.get("env_vars").map(Node::to_value) } else { Some(forwarded.into()) };
    let settings = WRITTEN.into_iter().zip([kind, Some(command), args, forwarded]);
    (
        settings.filter_map(|(key, value)| Some((key.into(), value?))).collect(),
        if is_list { "environment" } else { entry.env_key() },
    )
}

/// Rewrites the `replaced` members that are among the `new` settings, and removes the others. The settings that
/// the entry lacks go where `first` is.
fn member_splices(
    document: &Document,
    entry: &Node,
    first: &Member,
    replaced: &[&Member],
    new: &Map<String, Value>,
) -> Vec<Splice> {
    let (mut splices, mut gone) = (Vec::new(), Vec::new());
    let mut added = document.fields(new).into_iter().filter(|(key, _)| entry.get(key).is_none());
    for &member in replaced {
        match new.get(&member.key) {
            Some(value) if *value == member.node.to_value() => {}
            Some(value) => splices.extend(document.cut(member.node.span.clone(), &document.literal(value))),
            None if member.key_span == first.key_span => {
                let pair = document.pairs(&Vec::from_iter(added.next())).concat();
                splices.extend(document.cut(member.key_span.start..member.node.span.end, &pair));
            }
            None => gone.push(member),
        }
    }
    splices.extend(added.map(|field| document.add_after(entry, first, field)));
    splices.extend(document.remove(entry, &gone));
    splices
}

/// Finds the end of a string's text that spells `value` as a variable will.
fn span_of(document: &Document, string: &Node, value: &Value) -> Option<Range<usize>> {
    let (literal, end) = (document.literal(value), string.span.end - 1);
    let text = unquoted(&literal)?;
    unquoted(document.source(string))?.ends_with(text).then(|| end - text.len()..end)
}

fn unquoted(text: &str) -> Option<&str> {
    text.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])
}
