//! Reads the person's settings for pip and for uv, from their files and variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_verify_verifier::files;
use url::Url;

/// The settings that choose where packages come from, by pip's names.
pub const KEYS: [&str; 4] = [DEFAULT, EXTRA, LINKS, NO_INDEX];
pub const DEFAULT: &str = "index-url";
pub const EXTRA: &str = "extra-index-url";
pub const LINKS: &str = "find-links";
pub const NO_INDEX: &str = "no-index";

/// An installer's index settings. They can hold passwords, so this is not `Debug`.
#[derive(Clone, Default, PartialEq)]
pub struct Settings(pub BTreeMap<&'static str, String>);

impl Settings {
    pub fn set(&mut self, key: &str, value: &str) {
        let Some(key) = KEYS.into_iter().find(|known| *known == key) else { return };
        let is_off = ["0", "false", "no", "off"].contains(&&*value.trim().to_ascii_lowercase());
        if key == NO_INDEX && is_off {
            self.0.remove(key);
        } else {
            self.0.insert(key, value.trim().into());
        }
    }

    /// uv adds up its extra indexes, and asks those of the setting that ranks higher first.
    fn add_uv(&mut self, key: &str, value: &str) {
        match self.0.get(key).filter(|_| key == EXTRA) {
            Some(earlier) => self.set(key, &format!("{value} {earlier}")),
            None => self.set(key, value),
        }
    }

    fn add_uv_variable(&mut self, key: &str, variable: &str) {
        if let Some(value) = std::env::var(variable).ok().filter(|value| !value.trim().is_empty()) {
            self.add_uv(key, &value);
        }
    }

    pub fn words(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.get(key).into_iter().flat_map(|value| value.split_whitespace())
    }

    fn add_uv_table(&mut self, table: &toml::Table) {
        for (key, value) in table {
            let words = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter();
            let words: Vec<_> =
                words.map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into)).collect();
            if !words.is_empty() {
                self.add_uv(key, &words.join(" "));
            }
        }
        for index in table.get("index").and_then(toml::Value::as_array).into_iter().flatten().rev() {
            let says = |key| index.get(key).and_then(toml::Value::as_bool) == Some(true);
            if let Some(url) = index.get("url").and_then(toml::Value::as_str).filter(|_| !says("explicit")) {
                self.add_uv(if says("default") { DEFAULT } else { EXTRA }, url);
            }
        }
    }
}

/// The files of settings that pip reads, each over the one before.
pub fn pip_files(python: &Path) -> Vec<PathBuf> {
    let home = dirs::home_dir().unwrap_or_default();
    let mut places: Vec<_> = system_folders().map(|folder| folder.join("pip/pip.conf")).collect();
    places.extend(["/etc/pip.conf".into(), home.join(".pip/pip.conf"), user_folder().join("pip/pip.conf")]);
    places.extend(dirs::config_dir().map(|folder| folder.join("pip/pip.conf")));
    places.extend(python.ancestors().nth(2).map(|prefix| prefix.join("pip.conf")));
    match std::env::var_os("PIP_CONFIG_FILE") {
        Some(file) if file == "/dev/null" => places.clear(),
        file => places.extend(file.map(PathBuf::from)),
    }
    places.into_iter().filter(|file| file.is_file()).collect()
}

/// Every setting of `pip install`: those of its files, and over them its variables.
pub fn pip_settings(python: &Path) -> Result<BTreeMap<String, String>> {
    let (mut global, mut install) = (BTreeMap::new(), BTreeMap::new());
    for file in pip_files(python) {
        let text = String::from_utf8_lossy(&files::read(&file, 1)?).into_owned();
        global.extend(ini_section(&text, "global"));
        install.extend(ini_section(&text, "install"));
    }
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let value = value.into_string().ok().filter(|value| !value.trim().is_empty())?;
        Some((pip_key(name.to_str()?.strip_prefix("PIP_")?), value))
    });
    Ok(global.into_iter().chain(install).chain(variables).collect())
}

/// Reads one section of a `pip.conf`. A line that is indented further than its key continues the value.
pub fn ini_section(text: &str, wanted: &str) -> Vec<(String, String)> {
    let (mut pairs, mut section, mut key_indent) = (Vec::<(String, String)>::new(), "", usize::MAX);
    for line in text.trim_start_matches('\u{feff}').lines() {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((_, value)) = pairs.last_mut().filter(|_| indent > key_indent) {
            *value = format!("{value} {line}").trim().into();
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (section, key_indent) = (name, usize::MAX);
        } else if let Some((key, value)) = line.split_once(['=', ':']).filter(|_| section == wanted) {
            pairs.push((pip_key(key), value.trim().into()));
            key_indent = indent;
        }
    }
    pairs
}

fn pip_key(written: &str) -> String {
    written.trim().trim_start_matches('-').to_ascii_lowercase().replace('_', "-")
}

/// The files of settings that uv reads. A project's `uv.toml` or `pyproject.toml` has no say here.
pub fn uv_files() -> Vec<PathBuf> {
    let system = system_folders().chain(["/etc".into()]).map(|folder| folder.join("uv/uv.toml"));
    let places: Vec<_> = match std::env::var_os("UV_CONFIG_FILE") {
        Some(file) => vec![file.into()],
        None if std::env::var("UV_NO_CONFIG").is_ok_and(|value| ["1", "true"].contains(&&*value)) => {
            Vec::new()
        }
        None => {
            system.filter(|file| file.is_file()).take(1).chain([user_folder().join("uv/uv.toml")]).collect()
        }
    };
    places.into_iter().filter(|file| file.is_file()).collect()
}

pub fn uv_table(file: &Path) -> Result<toml::Table> {
    // The parser's message would quote a line, which can hold a password.
    let table = files::read_text(file, 1)?.parse().ok();
    table.with_context(|| format!("{} is not valid TOML", file.display()))
}

/// The settings of `uvx`, and those of `uv pip`, which also reads the table `[pip]`.
pub fn uv_settings() -> Result<(Settings, Settings)> {
    let mut both = [Settings::default(), Settings::default()];
    for file in &uv_files() {
        let table = uv_table(file)?;
        both.iter_mut().for_each(|settings| settings.add_uv_table(&table));
        table
            .get("pip")
            .and_then(toml::Value::as_table)
            .into_iter()
            .for_each(|pip| both[1].add_uv_table(pip));
    }
    for settings in &mut both {
        [DEFAULT, EXTRA, LINKS].iter().for_each(|key| settings.add_uv_variable(key, &variable("UV", key)));
        settings.add_uv_variable(DEFAULT, "UV_DEFAULT_INDEX");
        settings.add_uv_variable(EXTRA, "UV_INDEX");
    }
    Ok(both.into())
}

/// A setting of `uv pip`, as its files give it.
fn uv_setting(key: &str) -> Option<toml::Value> {
    uv_files().iter().rev().find_map(|file| {
        let table = uv_table(file).ok()?;
        table.get("pip").and_then(|pip| pip.get(key)).or(table.get(key)).cloned()
    })
}

pub fn uv_text(key: &str) -> Option<String> {
    Some(uv_setting(key)?.as_str()?.to_owned())
}

/// The hosts that uv's files exempt from their proxy, between commas.
pub fn uv_no_proxy() -> Option<String> {
    Some(
        uv_setting("no-proxy")?
            .as_array()?
            .iter()
            .filter_map(toml::Value::as_str)
            .collect::<Vec<_>>()
            .join(","),
    )
}

pub fn uv_is_offline() -> bool {
    match std::env::var("UV_OFFLINE") {
        Ok(value) => ["1", "true", "t", "yes", "y", "on"].contains(&&*value.to_lowercase()),
        Err(_) => uv_setting("offline").and_then(|it| it.as_bool()) == Some(true),
    }
}

/// The names that uv's files give to indexes, by address.
pub fn uv_index_names() -> BTreeMap<String, String> {
    let indexes = |file: PathBuf| uv_table(&file).ok()?.remove("index");
    let named =
        |index: &toml::Value| Some((index.get("url")?.as_str()?.into(), index.get("name")?.as_str()?.into()));
    let lists: Vec<_> = uv_files().into_iter().filter_map(indexes).collect();
    lists.iter().filter_map(toml::Value::as_array).flatten().filter_map(named).collect()
}

pub fn variable(installer: &str, key: &str) -> String {
    format!("{installer}_{}", key.to_ascii_uppercase().replace('-', "_"))
}

fn user_folder() -> PathBuf {
    let named = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    named.unwrap_or_else(|| dirs::home_dir().unwrap_or_else(|| "/".into()).join(".config"))
}

fn system_folders() -> impl Iterator<Item = PathBuf> {
    let folders = std::env::var_os("XDG_CONFIG_DIRS").unwrap_or_else(|| "/etc/xdg".into());
    std::env::split_paths(&folders).filter(|folder| folder.is_absolute()).collect::<Vec<_>>().into_iter()
}

/// The file or folder of this machine that a setting names by a `file:` URL or a path.
pub fn local_path(word: &str) -> Option<PathBuf> {
    match (Url::parse(word), word.strip_prefix("~/")) {
        (Ok(url), _) => Some(url).filter(|url| url.scheme() == "file")?.to_file_path().ok(),
        (_, Some(below)) => Some(dirs::home_dir()?.join(below)),
        _ => Some(word.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pip_conf_keeps_its_sections_apart_and_its_continued_lines_together() {
        let text = "\u{feff}[global]\r\n# proxy = old\r\nExtra_Index_URL =\r\n  https://a.example\r\n  https://b.example\r\n\
                    cert: /ca.pem\r\n[search]\r\n  cert = /other.pem\r\n";
        let expected = [(EXTRA, "https://a.example https://b.example"), ("cert", "/ca.pem")];
        assert_eq!(ini_section(text, "global"), expected.map(|(key, value)| (key.into(), value.into())));
    }
}
