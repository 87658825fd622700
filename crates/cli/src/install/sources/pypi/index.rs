//! Chooses the index that Python packages come from. uv and pip each read only their own settings, so without
//! this the index would depend on which of the two happens to be installed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::files;
use url::Url;

use crate::base::http::Transport;
use crate::config::floor::{Floor, Identity};
use crate::install::programs::Programs;
use crate::install::registries::{Python, PythonIndex, PythonInstaller};
use crate::store::IndexOwner;

const PYPI: &str = "https://pypi.org/simple";

/// The settings that choose where packages come from, by pip's names.
const KEYS: [&str; 4] = [DEFAULT, EXTRA, LINKS, NO_INDEX];
const DEFAULT: &str = "index-url";
const EXTRA: &str = "extra-index-url";
const LINKS: &str = "find-links";
const NO_INDEX: &str = "no-index";

/// An installer's index settings. They can hold passwords, so this is not `Debug`.
#[derive(Clone, Default, PartialEq)]
struct Settings(BTreeMap<&'static str, String>);

pub struct Index {
    /// Whether uv can be used. It cannot if only pip's settings name the index.
    pub suits_uv: bool,
    /// uv's settings, where they are to replace pip's.
    for_pip: Option<Settings>,
    chosen: Settings,
    /// Every setting of pip's, by its name in `pip.conf`.
    pip: BTreeMap<String, String>,
}

impl Index {
    /// Chooses the index by the settings of `owner`. With none, pip's count if they name an index, and uv's
    /// otherwise.
    pub fn choose(owner: Option<IndexOwner>, python: &Path) -> Result<Self> {
        let (all_of_pip, mut pip, (uv, uv_pip)) =
            (pip_settings(python)?, Settings::default(), uv_settings()?);
        all_of_pip.iter().for_each(|(key, value)| pip.set(key, value));
        ensure!(
            owner != Some(IndexOwner::Uv) || uv == uv_pip,
            "uv.toml names another index under [pip] than the one that uvx uses; name the same one in both"
        );
        let names_index = |settings: &Settings| settings.0.keys().any(|key| *key != LINKS);
        let is_pips = names_index(&pip) || !pip.0.is_empty() && uv_pip.0.is_empty();
        let owner = owner.unwrap_or(if is_pips { IndexOwner::Pip } else { IndexOwner::Uv });
        let (suits_uv, for_pip, chosen) = match owner {
            _ if pip == uv_pip => (true, None, pip),
            IndexOwner::Pip => (false, None, pip),
            IndexOwner::Uv => (true, Some(uv_pip.clone()), uv_pip),
        };
        Ok(Self { suits_uv, for_pip, chosen, pip: all_of_pip })
    }

    /// Gives a reader of the chosen indexes, with the credentials, certificates and proxy of the installer.
    pub fn registries(&self, programs: &Programs) -> Result<Python> {
        self.check_floor(&Floor::load()?)?;
        let is_uv = self.suits_uv && programs.find("uv").is_some();
        let default = self.chosen.words(DEFAULT).next().unwrap_or(PYPI);
        let names = uv_index_names();
        let index = |word| {
            // uv's variables can name an index, as `NAME=URL`.
            let named = str::split_once(word, '=').filter(|(name, _)| !name.contains([':', '/']));
            let in_file = names.get(word).map(String::as_str);
            let (name, address) = named.map_or((in_file, word), |(name, address)| (Some(name), address));
            PythonIndex { address, name }
        };
        let words =
            self.chosen.words(EXTRA).chain([default]).filter(|_| !self.chosen.0.contains_key(NO_INDEX));
        let uv_text = |key| Some(uv_setting(key)?.as_str()?.to_owned());
        let identity = match is_uv {
            true => std::env::var_os("SSL_CLIENT_CERT").map(Into::into),
            false => self.pip_setting("client-cert").and_then(local_path),
        };
        let transport = Transport {
            authority_files: self.pip_setting("cert").and_then(local_path).into_iter().collect(),
            proxy: match is_uv {
                true => uv_text("https-proxy").or_else(|| uv_text("http-proxy")),
                false => self.pip_setting("proxy").map(Into::into),
            },
            no_proxy: uv_no_proxy().filter(|_| is_uv),
            authorities: String::new(),
        };
        let transport = transport.with_authorities_from(&["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]);
        // With another strategy, uv looks at every index as pip does.
        let strategy = std::env::var("UV_INDEX_STRATEGY").ok().or_else(|| uv_text("index-strategy"));
        let first_only = strategy.is_none_or(|it| it == "first-index");
        let installer = match is_uv {
            true => PythonInstaller::Uv { first_only, is_offline: uv_is_offline() },
            false => PythonInstaller::Pip,
        };
        Python::new(&words.map(index).collect::<Vec<_>>(), identity, &transport, installer)
    }

    /// Holds to the floor what supplies packages besides the indexes.
    fn check_floor(&self, floor: &Floor) -> Result<()> {
        if self.pip_setting("requirement").is_some() {
            floor.check_unlisted("pip's setting `requirement`")?;
        }
        for link in self.links() {
            if let Some(page) = link.parse::<url::Url>().ok().filter(url::Url::has_host) {
                floor.check_registry(&page)?;
                continue;
            }
            // Where a relative path starts depends on the installer, so it is left as it is and matches no entry.
            let path = local_path(link).unwrap_or_else(|| link.into());
            let path = if path.is_absolute() { crate::base::canonical(path) } else { path };
            floor.check_source(&Identity::Path(path)).context("your `find-links` setting is refused")?;
        }
        Ok(())
    }

    /// The folders and pages of `find-links`, as they are written. uv's variable has commas between them.
    fn links(&self) -> impl Iterator<Item = &str> {
        self.chosen.words(LINKS).flat_map(|word| word.split(',')).filter(|link| !link.is_empty())
    }

    /// The chosen indexes and the folders and pages of `find-links`, as they are written. They can hold passwords.
    pub fn places(&self) -> impl Iterator<Item = &str> {
        let default = self.chosen.words(DEFAULT).next().unwrap_or(PYPI);
        let indexes =
            self.chosen.words(EXTRA).chain([default]).filter(|_| !self.chosen.0.contains_key(NO_INDEX));
        // uv's variables can name an index, as `NAME=URL`.
        let addresses = indexes.map(|word| {
            word.split_once('=').filter(|(name, _)| !name.contains([':', '/'])).map_or(word, |named| named.1)
        });
        addresses.chain(self.links())
    }

    pub fn pip_setting(&self, key: &str) -> Option<&str> {
        self.pip.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The index for a build in the sandbox, which cannot read either installer's settings. `None` is PyPI.
    pub fn for_build(&self) -> Result<Option<&str>> {
        let Settings(settings) = &self.chosen;
        let index = settings.get(DEFAULT).map(String::as_str);
        // A package's code must not see a password, and the public index may have a stranger's package of that name.
        ensure!(
            !settings.contains_key(EXTRA)
                && !settings.contains_key(NO_INDEX)
                && index.is_none_or(|url| !url.contains('@')),
            "a build in the sandbox can use one index that needs no password, and your settings name others; \
             build the wheel yourself, and put it on your index"
        );
        Ok(index.filter(|url| url.trim_end_matches('/') != PYPI))
    }

    /// Gives pip uv's settings as variables, which outrank its files. pip ignores an empty one, so an empty
    /// list is a space.
    pub fn apply_to_pip(&self, command: &mut Command) -> Result<()> {
        let Some(Settings(settings)) = &self.for_pip else { return Ok(()) };
        // uv takes a package from the first index that has it, and pip the highest version of all.
        ensure!(
            !settings.contains_key(EXTRA),
            "uv's settings name several indexes, among which pip would choose differently; put uv on PATH"
        );
        for (key, unset) in KEYS.into_iter().zip([PYPI, " ", " ", "0"]) {
            command.env(variable("PIP", key), settings.get(key).map_or(unset, String::as_str));
        }
        Ok(())
    }
}

impl Settings {
    fn set(&mut self, key: &str, value: &str) {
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

    fn words(&self, key: &str) -> impl Iterator<Item = &str> {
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
fn pip_settings(python: &Path) -> Result<BTreeMap<String, String>> {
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
fn ini_section(text: &str, wanted: &str) -> Vec<(String, String)> {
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

/// The settings of `uvx`, and those of `uv pip`, which also reads the table `[pip]`.
fn uv_settings() -> Result<(Settings, Settings)> {
    let mut both = [Settings::default(), Settings::default()];
    for file in &uv_files() {
        // The parser's message would quote a line, which can hold a password.
        let table = files::read_text(file, 1)?.parse::<toml::Table>().ok();
        let table = table.with_context(|| format!("{} is not valid TOML", file.display()))?;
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
pub fn uv_setting(key: &str) -> Option<toml::Value> {
    uv_files().iter().rev().find_map(|file| {
        let table = files::read_text(file, 1).ok()?.parse::<toml::Table>().ok()?;
        table.get("pip").and_then(|pip| pip.get(key)).or(table.get(key)).cloned()
    })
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
fn uv_index_names() -> BTreeMap<String, String> {
    let indexes =
        |file: PathBuf| files::read_text(&file, 1).ok()?.parse::<toml::Table>().ok()?.remove("index");
    let named =
        |index: &toml::Value| Some((index.get("url")?.as_str()?.into(), index.get("name")?.as_str()?.into()));
    let lists: Vec<_> = uv_files().into_iter().filter_map(indexes).collect();
    lists.iter().filter_map(toml::Value::as_array).flatten().filter_map(named).collect()
}

fn variable(installer: &str, key: &str) -> String {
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
pub(super) fn local_path(word: &str) -> Option<PathBuf> {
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
