//! Writes a tool's table in the config. Everything else in the file stays as it was written.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};

use super::Request;
use super::sources::InstalledTree;
use crate::base::home::Home;
use crate::base::path_text;
use crate::config::{Config, Tool, ToolName};
use crate::tool::grants::{self, Grant, Grants, Kind};
use crate::tool::personal::locale;

pub enum Change {
    /// A new tool, with the user's settings.
    Add(Table),
    /// Another install for the tool that has this manifest.
    Replace(PathBuf),
    /// The tool that has this manifest becomes a shared one.
    Share(PathBuf),
}

/// The paths and names that a change writes into the tool's table.
pub struct ToolPaths<'a> {
    pub name: &'a ToolName,
    pub root: &'a Path,
    pub manifest: &'a Path,
    pub package: &'a str,
    pub source: &'a str,
    pub runtime: Option<&'a Path>,
}

pub fn new_table(request: &Request, tree: &mut InstalledTree) -> Result<Table> {
    let (grants, mut table) = (&request.grants, Table::new());
    // The tool starts in its own tree, where a relative path would mean something else.
    let is_granted = |arg: &str| grants.read.iter().chain(&grants.write).any(|path| path == Path::new(arg));
    let args = request.args.iter().map(|arg| if is_granted(arg) { absolute(arg) } else { Ok(arg.clone()) });
    set_list(&mut table, "args", args.collect::<Result<Vec<_>>>()?);
    if let Some(cwd) = &request.cwd {
        table["cwd"] = value(absolute(cwd)?);
    }
    if let Some(folder) = &request.saves_beside {
        table["saves_beside"] = value(path_text(folder)?);
    }
    if let Some(state) = &request.state {
        table["state"] = value(state);
    }
    table["locale"] = value(locale::current().into_iter().collect::<InlineTable>());
    set_list(&mut table, "pass_env", grants.pass_env.clone());
    let env: InlineTable = std::mem::take(&mut tree.env).into_iter().chain(request.env.clone()).collect();
    if !env.is_empty() {
        table["env"] = value(env);
    }
    set_sandbox(&mut table, grants)?;
    let credentials = grants.credentials.iter().map(|text| Grant::new(Kind::Credential, text));
    let mut tool = Item::Table(table);
    for credential in grants::without_covered(credentials.collect::<Result<Vec<_>>>()?) {
        grants::insert(&mut tool, &credential)?;
    }
    Ok(tool.into_table().unwrap_or_default())
}

pub fn set_sandbox(table: &mut Table, grants: &Grants) -> Result<()> {
    let mut sandbox = Table::new();
    set_list(&mut sandbox, "read", grants.read.iter().map(absolute).collect::<Result<_>>()?);
    set_list(&mut sandbox, "write", grants.write.iter().map(absolute).collect::<Result<_>>()?);
    set_list(&mut sandbox, "sockets", grants.sockets.iter().map(absolute).collect::<Result<_>>()?);
    set_list(&mut sandbox, "network", grants.network.iter().map(ToString::to_string).collect());
    set_list(&mut sandbox, "private", grants.private.clone());
    set_list(&mut sandbox, "waive", grants.waive.iter().map(ToString::to_string).collect());
    if !sandbox.is_empty() {
        table["sandbox"] = Item::Table(sandbox);
    }
    Ok(())
}

impl Change {
    /// Whether the tool is a shared one after the change.
    fn is_shared(&self, config: &Config, name: &ToolName) -> bool {
        match self {
            Self::Add(_) => config.is_shared(),
            Self::Replace(_) => {
                config.file.tools.get(name).and_then(Tool::local).is_some_and(|it| it.shared.is_some())
            }
            Self::Share(_) => true,
        }
    }

    /// Writes only what is the same on every machine.
    fn apply_shared(&self, config: &Config, document: &mut DocumentMut, place: &ToolPaths<'_>) -> Result<()> {
        let (name, existing) = (place.name.as_str(), config.file.tools.get(place.name));
        let keys = [("source", value(place.source)), ("package", value(place.package))];
        let manifest = match self {
            Self::Replace(manifest) | Self::Share(manifest) => manifest,
            Self::Add(settings) => {
                ensure!(existing.is_none(), "another tool {name} was added meanwhile");
                let mut table = Table::from_iter(keys);
                table.extend(settings.clone().into_iter().filter(|(key, _)| key != "locale"));
                return insert(document, "tools", name, Item::Table(table));
            }
        };
        let local = existing.and_then(Tool::local).filter(|tool| tool.manifest == *manifest);
        let local = local.with_context(|| format!("{name} changed meanwhile; run the command again"))?;
        let tool = &mut document["tools"][name];
        keys.into_iter().for_each(|(key, item)| replace(&mut tool[key], item));
        let has_own_paths = local.shared.as_ref().is_none_or(|shared| shared.is_from_elsewhere);
        if let Some(tool) = tool.as_table_like_mut().filter(|_| has_own_paths) {
            ["path", "manifest", "signers", "runtime", "locale"].iter().for_each(|key| _ = tool.remove(key));
            // The local key's entry is a path of this machine.
            let users = |key| config.file.local_tools().filter(|tool| tool.signers.contains(key)).count();
            for key in local.signers.iter().filter(|key| users(key) == 1) {
                document["keys"].as_table_like_mut().map(|keys| keys.remove(key));
            }
        }
        Ok(())
    }

    /// Makes the change in `document`. `config` is what that says before the change.
    pub fn apply(&self, config: &Config, document: &mut DocumentMut, place: &ToolPaths<'_>) -> Result<()> {
        let (home, name) = (&config.home, place.name);
        let existing = config.file.tools.get(name);
        let local = existing.and_then(Tool::local);
        if self.is_shared(config, name) {
            return self.apply_shared(config, document, place);
        }
        let mut keys = vec![
            ("path", value(from_config(home, place.root)?)),
            ("manifest", value(from_config(home, place.manifest)?)),
            ("package", value(place.package)),
        ];
        // A runtime that the user set stays, for as long as it exists.
        let has_runtime =
            local.and_then(|tool| tool.runtime.as_ref()).is_some_and(|path| home.resolve(path).exists());
        if let Some(runtime) = place.runtime.filter(|_| !has_runtime) {
            keys.push(("runtime", value(path_text(runtime)?)));
        }
        match self {
            Self::Add(settings) => {
                ensure!(existing.is_none(), "another tool {name} was added meanwhile");
                keys.push(("signers", value(Array::from_iter([signer(config, document)?]))));
                let mut table = Table::new();
                table.extend(keys);
                table.extend(settings.clone());
                insert(document, "tools", name.as_str(), Item::Table(table))
            }
            Self::Replace(manifest) | Self::Share(manifest) => {
                ensure!(
                    local.is_some_and(|tool| tool.manifest == *manifest),
                    "{name} changed meanwhile; run `mcp-verify update {name}` again"
                );
                // An earlier local key stays, since it signed the install that `--rollback` returns to.
                let mut signers = local.map(|tool| tool.signers.clone()).unwrap_or_default();
                let has_lost_key = home.local_keys().first().is_some_and(|first| *first != home.local_key());
                if has_lost_key && !signers.is_empty() {
                    let present = signer(config, document)?;
                    if !signers.contains(&present) {
                        signers.push(present);
                        keys.push(("signers", value(Array::from_iter(signers))));
                    }
                }
                for (key, item) in keys {
                    replace(&mut document["tools"][name.as_str()][key], item);
                }
                Ok(())
            }
        }
    }
}

/// The local key's name under `[keys]`, where it is added if it is new.
fn signer(config: &Config, document: &mut DocumentMut) -> Result<String> {
    let (keys, file) = (&config.file.keys, config.home.local_key());
    if let Some((name, _)) = keys.iter().find(|(_, path)| config.home.resolve(path) == file) {
        return Ok(name.clone());
    }
    let mut names = std::iter::once("local".to_owned()).chain((2..).map(|number| format!("local-{number}")));
    let name = names.find(|name| !keys.contains_key(name)).unwrap_or_default();
    insert(document, "keys", &name, value(from_config(&config.home, &file)?))?;
    Ok(name)
}

pub fn insert(document: &mut DocumentMut, section: &str, key: &str, item: Item) -> Result<()> {
    let mut fresh = Table::new();
    fresh.set_implicit(true);
    let table = document.entry(section).or_insert(Item::Table(fresh));
    let item =
        if table.is_inline_table() { item.into_value().map_or_else(|item| item, Item::Value) } else { item };
    table.as_table_like_mut().with_context(|| format!("`{section}` is not a table"))?.insert(key, item);
    Ok(())
}

/// Replaces a value, and keeps the comment beside it.
pub fn replace(slot: &mut Item, mut item: Item) {
    if let (Some(old), Some(new)) = (slot.as_value(), item.as_value_mut()) {
        new.decor_mut().clone_from(old.decor());
    }
    *slot = item;
}

pub fn absolute(path: impl AsRef<Path>) -> Result<String> {
    path_text(&std::path::absolute(path)?)
}

pub fn set_list(table: &mut Table, key: &str, items: Vec<String>) {
    if !items.is_empty() {
        table[key] = value(Array::from_iter(items));
    }
}

/// Writes a path relative to the config if it lies beside that, so that the two can move together.
fn from_config(home: &Home, path: &Path) -> Result<String> {
    path_text(path.strip_prefix(home.resolve("")).unwrap_or(path))
}
