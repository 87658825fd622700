//! Writes a shared config's paths so that they mean the same in another checkout and another home.

use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item, TableLike, Value};

use crate::base::canonical;
use crate::base::home::Home;
use crate::config::Config;

/// The folder that is shared: the Git checkout that holds the config, or else the config's own folder.
pub(super) fn project(home: &Home) -> PathBuf {
    checkout(home).unwrap_or_else(|| canonical(home.resolve("")))
}

/// The Git checkout that holds the config, unless that is one of the whole home folder. The config's folder
/// need not exist yet.
pub(super) fn checkout(home: &Home) -> Option<PathBuf> {
    let own = home.config.ancestors().skip(1).find_map(|folder| folder.canonicalize().ok())?;
    let found = own.ancestors().find(|folder| folder.join(".git").exists());
    found.filter(|folder| !holds_home(folder)).map(Into::into)
}

fn holds_home(folder: &Path) -> bool {
    dirs::home_dir().is_some_and(|home| canonical(home).starts_with(folder))
}

/// Spells a full path from the config's folder if it is in the project, or else from `~` if it is in the home
/// folder. Any other text is returned as it is.
pub fn portable_path(home: &Home, text: &str) -> String {
    let (path, project) = (Path::new(text), project(home));
    let below = |folder: &Path| {
        let start = path.ancestors().filter(|it| path.is_absolute() && canonical(it) == folder).last()?;
        path.strip_prefix(start).ok()
    };
    let spelled = if let Some(rest) = below(&project).filter(|_| !holds_home(&project)) {
        let (own, path) = (canonical(home.resolve("")), project.join(rest));
        let mut climbed = own.ancestors().enumerate();
        let (steps, rest) =
            climbed.find_map(|(steps, it)| Some((steps, path.strip_prefix(it).ok()?))).unwrap_or((0, rest));
        Path::new(&if steps == 0 { ".".into() } else { "../".repeat(steps) }).join(rest)
    } else if let Some(rest) = dirs::home_dir().and_then(|home| below(&canonical(home))) {
        Path::new("~").join(rest)
    } else {
        return text.into();
    };
    spelled.to_string_lossy().trim_end_matches('/').into()
}

/// Does the same for an argument or a variable's value, which is a path or an option with one.
fn portable_word(home: &Home, word: &str) -> String {
    let split = word.find('=').filter(|_| word.starts_with('-')).map_or(0, |at| at + 1);
    let (option, path) = word.split_at(split);
    let spelled = portable_path(home, path);
    match spelled.strip_prefix('~') {
        _ if spelled == path => word.into(),
        Some(rest) => format!("{option}${{home}}{rest}"),
        None if spelled.starts_with("..") => format!("{option}${{config}}/{spelled}"),
        None => format!("{option}${{config}}{}", &spelled[1..]),
    }
}

/// Makes portable the paths that an edit has given to shared tools and remote servers. What was there stays.
pub fn rewrite_new_paths(config: &Config, old: &DocumentMut, new: &mut DocumentMut) {
    const KEYS: [&str; 7] = ["sandbox.read", "sandbox.write", "sandbox.sockets", "ca", "cwd", "args", "env"];
    let (home, is_shared) = (&config.home, config.is_shared());
    let is_portable = |tool: &Item| tool.get("source").or(tool.get("url").filter(|_| is_shared)).is_some();
    let tools =
        new.get_mut("tools").and_then(Item::as_table_like_mut).into_iter().flat_map(TableLike::iter_mut);
    for (name, tool) in tools.filter(|(_, tool)| is_portable(tool)) {
        let before = old.get("tools").and_then(|tools| tools.get(name.get()));
        let mut before = before.filter(|tool| is_portable(tool)).cloned().unwrap_or_default();
        for key in KEYS {
            let kept: Vec<_> =
                values(&mut before, key).into_iter().map(|it| it.as_str().map(String::from)).collect();
            let spell = if ["args", "env"].contains(&key) { portable_word } else { portable_path };
            for value in values(tool, key) {
                let Some(text) = value.as_str().filter(|it| !kept.contains(&Some((*it).into()))) else {
                    continue;
                };
                let (spelled, decor) = (spell(home, text), value.decor().clone());
                if spelled != text {
                    *value = spelled.into();
                    *value.decor_mut() = decor;
                }
            }
        }
    }
}

/// Lists the value under a dotted key, or the entries of the list or table that is there.
fn values<'a>(tool: &'a mut Item, key: &str) -> Vec<&'a mut Value> {
    match key.split('.').try_fold(tool, |item, part| item.as_table_like_mut()?.get_mut(part)) {
        Some(Item::Value(Value::Array(list))) => list.iter_mut().collect(),
        Some(item) if item.is_table_like() => {
            let entries = item.as_table_like_mut().into_iter().flat_map(TableLike::iter_mut);
            entries.filter_map(|(_, item)| item.as_value_mut()).collect()
        }
        item => item.and_then(Item::as_value_mut).into_iter().collect(),
    }
}
