//! Audits the definitions in saved `tools/list` results.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use mcp_verify_policy::inspect::{self, Severity};
use mcp_verify_policy::surface::Kind as Item;
use serde_json::Value;

use super::report::Kind;
use super::{Finding, Subject, definitions};
use crate::base::package;
use crate::tool::surface::{self, Definitions};

/// The largest list, which has room for some ten thousand tools.
const MAX_MIB: u64 = 32;
/// The most items of one kind. Each is compared with the others, so their number needs a limit too.
const MAX_ITEMS: usize = 20_000;

/// Treats each file as one server, and all of them as sharing a conversation.
pub fn audit(files: &[PathBuf]) -> Result<Vec<Subject>> {
    let mut servers = files.iter().map(|file| load(file)).collect::<Result<Vec<_>>>()?;
    definitions::check(&mut servers, place);
    Ok(servers.into_iter().map(|(subject, _)| subject).collect())
}

fn place(subject: &Subject, finding: Finding) -> Finding {
    let tool = finding.item.as_deref().and_then(|item| item.strip_prefix("tool:")).map(String::from);
    Finding { tool, ..finding }.in_file(&subject.file)
}

fn load(file: &Path) -> Result<(Subject, Definitions)> {
    let json = package::json_up_to(file, MAX_MIB)?;
    let is_partial = json.get("result").unwrap_or(&json)["nextCursor"].is_string();
    let items = items(json).with_context(|| format!("{} is no tools/list result", file.display()))?;

    // A name can repeat, and no definition may hide behind another: the nth of a name is in layer n.
    let (mut layers, mut seen) = (vec![Definitions::new()], BTreeMap::<_, usize>::new());
    for (key, definition) in items {
        if layers[0].get(&key) != Some(&definition) {
            let depth = *seen.entry(key.clone()).and_modify(|depth| *depth += 1).or_default();
            layers.resize_with(layers.len().max(depth + 1), Definitions::new);
            layers[depth].insert(key, definition);
        }
    }
    let mut subject = Subject::new(Kind::ToolList, file.display(), file);
    let repeated = layers.get(1).into_iter().flat_map(Definitions::keys).map(|key| {
        let message = "it is listed more than once, with different definitions";
        let fix = "A host may show one and use another. Have the server's author give each its own name.";
        Finding { item: Some(key.clone()), ..Finding::new("duplicate-name", Severity::Medium, message, fix) }
    });
    let concerns = layers[1..].iter().flat_map(|layer| inspect::definitions(&[(&subject.name, layer)]));
    let partial = is_partial.then(|| {
        let message = "the list has a nextCursor, so the server has more tools than this page";
        Finding::new("list-incomplete", Severity::High, message, "Save the tools of every page in one list.")
    });
    let found = repeated.chain(partial).chain(concerns.map(Finding::from));
    subject.findings = found.map(|found| place(&subject, found)).collect();
    subject.summary = surface::summary(&layers[0]);
    Ok((subject, layers.swap_remove(0)))
}

/// Takes a JSON-RPC response, its result, or the result's array of tools.
fn items(mut json: Value) -> Result<Vec<(String, Value)>> {
    if let Some(result) = json.get_mut("result") {
        json = result.take();
    }
    let mut result = match json {
        Value::Array(_) => [("tools".to_owned(), json)].into_iter().collect(),
        Value::Object(result) if result.get("tools").is_some_and(Value::is_array) => result,
        _ if json.get("error").is_some() => bail!("it holds the server's error; list the tools again"),
        _ => bail!(r#"expected {{"tools": […]}}, a JSON-RPC response that holds it, or an array of tools"#),
    };
    let mut items =
        Vec::from_iter(result.remove("instructions").map(|text| (Item::Instructions.key(""), text)));
    for (list, kind, id) in [
        ("tools", Item::Tool, "name"),
        ("prompts", Item::Prompt, "name"),
        ("resourceTemplates", Item::Template, "uriTemplate"),
    ] {
        let entries = match result.remove(list) {
            Some(Value::Array(entries)) => entries,
            None | Some(Value::Null) => continue,
            Some(_) => bail!("its {list} are not an array"),
        };
        ensure!(entries.len() <= MAX_ITEMS, "it has more than the limit of {MAX_ITEMS} {list}");
        for (entry, number) in entries.into_iter().zip(1..) {
            ensure!(entry.is_object(), "entry {number} of its {list} is not an object");
            let name = entry[id].as_str().map_or_else(|| format!("#{number}"), String::from);
            items.push((kind.key(&name), entry));
        }
    }
    Ok(items)
}
