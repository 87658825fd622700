//! Adds grants to the config and takes them away. Everything else in the file stays as it was written.

use anyhow::{Context, Result};
use mcp_verify_log::Event;
use mcp_verify_policy::credentials::Origin;
use mcp_verify_policy::network::Network;
use serde_json::json;
use toml_edit::{Array, Item, Table, Value};

use super::grant::{Grant, Kind, without_covered};
use crate::base::home::Home;
use crate::base::log::record_or_warn;
use crate::config::{Config, Edit};
use crate::tool::local::LocalTool;

/// Gives grants to a configured tool in one atomic, logged change, and returns those that it lacked. If a
/// launch would refuse one of them, nothing is changed.
pub fn give(home: &Home, name: &str, grants: &[Grant]) -> Result<Vec<Grant>> {
    give_in(Edit::begin(home.clone())?, name, grants)
}

pub(super) fn give_in(mut edit: Edit, name: &str, grants: &[Grant]) -> Result<Vec<Grant>> {
    let (home, tool) = (&edit.config.home, edit.config.tool(name)?.1);
    let floor = edit.config.floor()?;
    grants.iter().try_for_each(|grant| grant.check_floor(floor))?;
    let new = without_covered(grants.iter().filter(|grant| !grant.is_held(home, tool)).cloned());
    if new.is_empty() {
        return Ok(new);
    }
    edit.change(|_, document| new.iter().try_for_each(|grant| insert(&mut document["tools"][name], grant)))?;
    let configured = edit.config.tool(name)?;
    if configured.1.local().is_some() && new.iter().any(|grant| grant.kind.is_path()) {
        // The files are verified because their signed command says which runtime must stay out of reach.
        let local = LocalTool::ignoring_lock(&edit.config, configured)?;
        local.profile().check_grants(&local.path, Some(&local.verify()?))?;
    }
    save(&edit, name, "granted", new)
}

/// Takes grants from a configured tool, and returns those that it had. A `private` entry goes with the last
/// `network` entry for its name.
pub fn revoke(home: &Home, name: &str, grants: &[Grant]) -> Result<Vec<Grant>> {
    let mut edit = Edit::begin(home.clone())?;
    let held = Grant::all_of(home, edit.config.tool(name)?.1);
    let is_named = |held: &Grant| grants.iter().any(|it| it.covers(held) && held.covers(it));
    let (mut gone, kept): (Vec<_>, Vec<_>) = held.into_iter().partition(is_named);
    let hosts: Vec<_> = kept.iter().filter_map(Grant::host).flat_map(str::parse).collect();
    let is_orphan = |it: &Grant| Network::new(hosts.clone(), vec![it.value.clone()]).is_err();
    gone.extend(kept.into_iter().filter(|it| it.kind == Kind::Private && is_orphan(it)));
    if gone.is_empty() {
        return Ok(gone);
    }
    edit.change(|config, document| {
        gone.iter().try_for_each(|it| remove(config, &mut document["tools"][name], it))
    })?;
    save(&edit, name, "revoked", gone)
}

fn save(edit: &Edit, name: &str, change: &str, grants: Vec<Grant>) -> Result<Vec<Grant>> {
    edit.save(None)?;
    record_or_warn(&edit.config.log(), Event::Approval, name, json!({change: grants}));
    Ok(grants)
}

/// Adds a grant to the end of its list in a tool's table. A credential takes its variable out of `pass_env`.
pub fn insert(tool: &mut Item, grant: &Grant) -> Result<()> {
    let credential = grant.as_credential();
    let passed = tool.as_table_like_mut().and_then(|tool| tool.get_mut("pass_env")?.as_array_mut());
    if let Some(((variable, _), passed)) = credential.zip(passed) {
        remove_from(passed, |entry| entry == variable);
        remove_if_empty(tool, "pass_env");
    }
    let (list, mut entry) =
        (list(tool, grant)?, Value::from(credential.map_or(&*grant.value, |(_, host)| host)));
    let indent = list.iter().last().and_then(|last| Some(prefix(last).rsplit_once('\n')?.1.to_owned()));
    let Some((indent, last)) = indent.zip(list.iter_mut().last()) else {
        list.push(entry);
        return Ok(());
    };
    // The list has one entry a line. A comment after the last entry stays on that entry's line.
    let after = last.decor().suffix().and_then(|it| it.as_str()).unwrap_or_default().to_owned();
    last.decor_mut().set_suffix("");
    let after = after + list.trailing().as_str().unwrap_or_default();
    let (comment, closing) =
        after.rsplit_once('\n').map_or(("", after.clone()), |(it, end)| (it, format!("\n{end}")));
    entry.decor_mut().set_prefix(format!("{comment}\n{indent}"));
    list.push_formatted(entry);
    list.set_trailing(closing);
    Ok(())
}

pub(super) fn remove(config: &Config, tool: &mut Item, grant: &Grant) -> Result<()> {
    let list = list(tool, grant)?;
    let Some((variable, host)) = grant.as_credential() else {
        remove_from(list, |entry| {
            Grant::written(&config.home, grant.kind, entry).is_ok_and(|it| it == *grant)
        });
        let (tables, key) = place(grant);
        if let Some(table) = tables.first() {
            remove_if_empty(&mut tool[table], key);
            remove_if_empty(tool, table);
        } else {
            remove_if_empty(tool, key);
        }
        return Ok(());
    };
    remove_from(list, |entry| entry.parse::<Origin>().is_ok_and(|it| it.to_string() == host));
    if list.is_empty() {
        tool["credentials"].as_table_like_mut().map(|credentials| credentials.remove(variable));
    }
    Ok(())
}

/// Takes out a list or a table that holds nothing, unless a comment would go with it.
fn remove_if_empty(outer: &mut Item, key: &str) {
    let Some(outer) = outer.as_table_like_mut() else { return };
    let Some((name, item)) = outer.get_key_value(key) else { return };
    let is_empty =
        item.as_array().is_some_and(Array::is_empty) || item.as_table_like().is_some_and(|it| it.is_empty());
    let decors = [name.leaf_decor()].into_iter().chain(item.as_table().map(Table::decor));
    let around = decors.flat_map(|decor| [decor.prefix(), decor.suffix()]).filter_map(|text| text?.as_str());
    let text = around.collect::<String>() + &item.to_string();
    if is_empty && !text.contains('#') {
        outer.remove(key);
    }
}

fn remove_from(list: &mut Array, is_it: impl Fn(&str) -> bool) {
    let Some(at) = list.iter().position(|entry| entry.as_str().is_some_and(&is_it)) else { return };
    // The comments before an entry are about the line above it, so what follows the entry takes them over.
    let removed = list.remove(at);
    let joined = |next: &str| match (prefix(&removed).rsplit_once('\n'), next.split_once('\n')) {
        (Some((comments, _)), Some((_, rest))) => format!("{comments}\n{rest}"),
        (None, Some(_)) => next.to_owned(),
        (_, None) => prefix(&removed).to_owned(),
    };
    if let Some(next) = list.get_mut(at) {
        let joined = joined(prefix(next));
        next.decor_mut().set_prefix(joined);
    } else if prefix(&removed).contains('\n') {
        let after = removed.decor().suffix().and_then(|it| it.as_str()).unwrap_or_default();
        list.set_trailing(joined(&[after, list.trailing().as_str().unwrap_or_default()].concat()));
    }
}

/// The tables, within a tool's, that lead to a grant's list, and the key of that list.
fn place(grant: &Grant) -> (Vec<&str>, &'static str) {
    let (variable, _) = grant.as_credential().unwrap_or_default();
    match grant.kind {
        Kind::Read => (vec!["sandbox"], "read"),
        Kind::Write => (vec!["sandbox"], "write"),
        Kind::Network => (vec!["sandbox"], "network"),
        Kind::Private => (vec!["sandbox"], "private"),
        Kind::Socket => (vec!["sandbox"], "sockets"),
        Kind::PassEnv => (vec![], "pass_env"),
        Kind::Credential => (vec!["credentials", variable], "hosts"),
    }
}

/// Finds a grant's list in a tool's table, and makes it if it is missing.
fn list<'a>(tool: &'a mut Item, grant: &Grant) -> Result<&'a mut Array> {
    let (tables, key) = place(grant);
    let table = tables.iter().fold(tool, |outer, name| {
        if let Some(outer) = outer.as_table_mut().filter(|outer| !outer.is_dotted()) {
            let mut new = Table::new();
            new.set_implicit(true);
            outer.entry(name).or_insert(Item::Table(new));
        }
        &mut outer[name]
    });
    table[key]
        .or_insert(toml_edit::value(Array::new()))
        .as_array_mut()
        .with_context(|| format!("`{key}` is not a list"))
}

fn prefix(entry: &Value) -> &str {
    entry.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default()
}
