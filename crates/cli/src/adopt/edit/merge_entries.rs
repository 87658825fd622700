//! Turns entries that each `run` a tool into one that serves them all. Their variables move to it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::GuardedEntry;
use super::rewrite_command::anchor;
use super::splice::{self, ReverseSplice};
use crate::config::is_locale_variable;
use crate::hosts::{Document, Member, Node, is_proxy_name};
use crate::tool::personal::GIT_VARIABLES;

/// The name of the entry that serves the others, in the user's own config.
pub const GATEWAY: &str = "mcp-verify";

/// Settings that the gateway's entry takes from the first of those it replaces.
const INHERITED: &[&str] = &["type", "source", "timeout"];
/// Settings that the gateway's entry builds from all of those it replaces.
const MERGED: &[&str] = &["command", "args", "env", "environment", "env_vars"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct MergeEntries {
    pub keys: Vec<String>,
    pub tools: BTreeSet<String>,
    /// The entries that were replaced, by name. Each variable's value is null, since it may be a secret.
    pub entries: Vec<(String, Map<String, Value>)>,
    reverse: Vec<ReverseSplice>,
}

/// The entries of one table that can share a gateway.
pub struct MergePlan<'a> {
    document: &'a Document,
    table: &'a [String],
    /// The gateway's name.
    pub name: String,
    members: Vec<&'a Member>,
    /// Each value as it is written, or `None` for one that the host forwards.
    variables: BTreeMap<String, Option<&'a str>>,
    pub tools: BTreeSet<String>,
}

impl<'a> MergePlan<'a> {
    pub fn new(document: &'a Document, table: &'a [String]) -> Self {
        Self {
            document,
            table,
            name: GATEWAY.into(),
            members: Vec::new(),
            variables: BTreeMap::new(),
            tools: BTreeSet::new(),
        }
    }

    /// Adds an entry, or says why it must stay on its own. Entries must be added in the order of the file.
    pub fn add(&mut self, name: &str) -> Result<()> {
        let member =
            self.document.at(self.table).and_then(|table| table.member(name)).context("it is gone")?;
        let guarded = GuardedEntry::at(self.document, &[self.table, &[name.into()]].concat(), "run");
        let GuardedEntry { local, tools, args_from } = guarded.context("it does not run one tool")?;
        ensure!(args_from == local.words.len(), "the host gives it arguments, which `serve` cannot pass on");
        ensure!(member.node.command_field().1 == "command", "its command is nested");
        let is_alike = self.members.first().is_none_or(|first| first.node.env_key() == member.node.env_key());
        ensure!(is_alike, "its command is not written as the others are");
        let timeout = |entry: &Member| entry.node.get("timeout").map(Node::to_value);
        let is_alike = self.members.first().is_none_or(|first| timeout(first) == timeout(member));
        ensure!(is_alike, "another server has a different `timeout`");
        let settings = member.node.members().unwrap_or_default();
        let keys: BTreeSet<_> = settings.iter().map(|setting| &setting.key).collect();
        ensure!(keys.len() == settings.len(), "it has a setting twice");
        if let Some(setting) = settings.iter().find(|setting| !can_be_merged(setting, member)) {
            bail!("the host would no longer apply its `{}`", setting.key);
        }
        let set = variables(member).iter().map(|it| (it.key.clone(), Some(self.document.source(&it.node))));
        let own: Vec<_> = set.chain(local.forwarded.into_iter().map(|name| (name, None))).collect();
        if let Some((name, _)) =
            own.iter().find(|(name, value)| self.variables.get(name).is_some_and(|it| it != value))
        {
            bail!("another server has a different {name}");
        }
        // mcp-verify reads these itself, so one server's would apply to all.
        let is_ours = |name: &&String| {
            is_proxy_name(name)
                || is_locale_variable(name)
                || GIT_VARIABLES.contains(&name.as_str())
                || ["HOME", "GIT_CONFIG_GLOBAL"].contains(&name.as_str())
        };
        let its: BTreeSet<_> = own.iter().map(|(name, _)| name).filter(is_ours).collect();
        let theirs: BTreeSet<_> = self.variables.keys().filter(is_ours).collect();
        if let Some(name) = its.symmetric_difference(&theirs).next().filter(|_| !self.members.is_empty()) {
            bail!("another server has a different {name}");
        }
        self.variables.extend(own);
        self.tools.extend(tools);
        self.members.push(member);
        Ok(())
    }

    /// Replaces the entries with one that runs `words`, the command that serves `self.tools`.
    pub fn apply(self, words: &[String]) -> Result<(Document, MergeEntries)> {
        let Self { document, members, .. } = &self;
        let name = self.name.as_str();
        let (table, (first, others)) =
            document.at(self.table).zip(members.split_first()).context("it is gone")?;
        let mut touched: Vec<_> = members.iter().map(|member| member.key.as_str()).collect();
        ensure!(touched.contains(&name) || table.get(name).is_none(), "another entry is named {name}");
        touched.push(name);

        let inherited =
            INHERITED.iter().filter_map(|key| Some((*key, document.source(first.node.get(key)?).into())));
        let mut fields: Vec<(&str, String)> = inherited.collect();
        if first.node.env_key() == "env" {
            fields.push(("command", document.literal(&words[0].as_str().into())));
            fields.push(("args", document.literal(&words[1..].into())));
        } else {
            fields.push(("command", document.literal(&words.into())));
        }
        let set: Vec<_> =
            self.variables.iter().filter_map(|(name, it)| Some((name.clone(), (*it)?.into()))).collect();
        let forwarded: Vec<_> =
            self.variables.iter().filter(|(_, it)| it.is_none()).map(|(name, _)| &**name).collect();
        fields.extend((!set.is_empty()).then(|| (first.node.env_key(), document.inline(&set))));
        fields.extend((!forwarded.is_empty()).then(|| ("env_vars", document.literal(&forwarded.into()))));
        let fields = fields.into_iter().map(|(key, value)| (key.into(), value)).collect();

        let mut splices = document.replace(self.table, table, first, &[(name, fields)]);
        splices.extend(document.remove(table, others));
        let edited = splice::apply(document, &mut splices, self.table, &touched)?;
        let keys = [self.table, &[name.into()]].concat();
        let values: Vec<_> =
            members.iter().flat_map(|it| variables(it)).map(|it| (it.node.span.clone(), &*it.key)).collect();
        let reverse = splice::reverse(document, &splices, anchor(&edited, &keys)?, &values);
        let entries = members.iter().map(|member| (member.key.clone(), without_values(member))).collect();
        Ok((edited, MergeEntries { keys, tools: self.tools, entries, reverse }))
    }
}

impl MergeEntries {
    pub(super) fn undo(&self, document: &Document) -> Result<Option<Document>> {
        let guarded = GuardedEntry::at(document, &self.keys, "serve");
        if guarded.is_none_or(|it| it.tools.into_iter().collect::<BTreeSet<_>>() != self.tools) {
            return Ok(None);
        }
        let (name, keys) = self.keys.split_last().context("the record names no entry")?;
        let table = document.at(keys).context("it is gone")?;
        let gateway = table.member(name).context("it is gone")?;
        let mut touched: Vec<_> = self.entries.iter().map(|(name, _)| name.as_str()).collect();
        if let Some(taken) = touched.iter().find(|old| **old != name && table.get(old).is_some()) {
            bail!("there is a new entry named {taken}; rename it");
        }
        touched.push(name);
        let fields = |entry| document.fields(&self.filled(entry, gateway));
        let entries: Vec<_> = self.entries.iter().map(|(name, entry)| (&**name, fields(entry))).collect();
        let meant =
            splice::apply(document, &mut document.replace(keys, table, gateway, &entries), keys, &touched)?;
        let value_of =
            |name: &str| Some(document.source(gateway.node.get(gateway.node.env_key())?.get(name)?));
        Ok(Some(splice::restore(document, &self.reverse, anchor(document, &self.keys)?, value_of, meant)))
    }

    /// Gives a recorded entry its variables' current values. Settings added to the gateway go to every entry.
    fn filled(&self, entry: &Map<String, Value>, gateway: &Member) -> Map<String, Value> {
        let (mut entry, key) = (entry.clone(), gateway.node.env_key());
        let holds =
            |entry: &Map<_, Value>, name: &str| entry.get(key).is_some_and(|env| env.get(name).is_some());
        let is_own =
            |name: &str| holds(&entry, name) || !self.entries.iter().any(|(_, other)| holds(other, name));
        let own = variables(gateway).iter().filter(|it| is_own(&it.key));
        let env: Map<_, _> = own.map(|it| (it.key.clone(), it.node.to_value())).collect();
        if !env.is_empty() || entry.get(key).is_some_and(Value::is_object) {
            entry.insert(key.into(), env.into());
        }
        let settings = gateway.node.members().unwrap_or_default().iter();
        let gained = settings.filter(|it| !INHERITED.contains(&&*it.key) && !MERGED.contains(&&*it.key));
        entry.extend(gained.map(|it| (it.key.clone(), it.node.to_value())));
        entry
    }
}

/// Whether the gateway can do without a setting. A list of allowed tools, even an empty one, would be lost.
fn can_be_merged(setting: &Member, entry: &Member) -> bool {
    let value = setting.node.to_value();
    match setting.key.as_str() {
        "cwd" => true,
        "disabled" | "trust" => value == false,
        "enabled" => value == true,
        "timeout" => value.is_number(),
        "autoApprove" | "alwaysAllow" => value == Value::Array(Vec::new()),
        key @ ("env" | "environment") => key == entry.node.env_key(),
        "args" => entry.node.env_key() == "env",
        key => INHERITED.contains(&key) || MERGED.contains(&key),
    }
}

fn variables(entry: &Member) -> &[Member] {
    entry.node.get(entry.node.env_key()).and_then(|env| env.members()).unwrap_or_default()
}

fn without_values(entry: &Member) -> Map<String, Value> {
    let Value::Object(mut settings) = entry.node.to_value() else { return Map::new() };
    if let Some(Value::Object(env)) = settings.get_mut(entry.node.env_key()) {
        env.values_mut().for_each(|value| *value = Value::Null);
    }
    settings
}
