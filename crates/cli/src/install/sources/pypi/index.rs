//! Chooses the index that Python packages come from. uv and pip each read only their own settings, so without
//! this the index would depend on which of the two happens to be installed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::files;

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
}

impl Index {
    /// Chooses the index by the settings of `owner`. With none, pip's count if they name an index, and uv's
    /// otherwise.
    pub fn choose(owner: Option<IndexOwner>, python: &Path) -> Result<Self> {
        let (pip, (uv, uv_pip)) = (pip_settings(python)?, uv_settings()?);
        ensure!(
            owner != Some(IndexOwner::Uv) || uv == uv_pip,
            "uv.toml names another index under [pip] than the one that uvx uses; name the same one in both"
        );
        let names_index = |settings: &Settings| settings.0.keys().any(|key| *key != LINKS);
        let is_pips = names_index(&pip) || !pip.0.is_empty() && uv_pip.0.is_empty();
        Ok(match owner.unwrap_or(if is_pips { IndexOwner::Pip } else { IndexOwner::Uv }) {
            _ if pip == uv_pip => Self { suits_uv: true, for_pip: None, chosen: pip },
            IndexOwner::Pip => Self { suits_uv: false, for_pip: None, chosen: pip },
            IndexOwner::Uv => Self { suits_uv: true, for_pip: Some(uv_pip.clone()), chosen: uv_pip },
        })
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

    fn set_from(&mut self, key: &str, variable: &str) {
        if let Some(value) = std::env::var(variable).ok().filter(|value| !value.trim().is_empty()) {
            self.set(key, &value);
        }
    }

    fn add_uv_table(&mut self, table: &toml::Table) {
        for (key, value) in table {
            let words = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter();
            let words: Vec<_> =
                words.map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into)).collect();
            if !words.is_empty() {
                self.set(key, &words.join(" "));
            }
        }
        for index in table.get("index").and_then(toml::Value::as_array).into_iter().flatten() {
            let says = |key| index.get(key).and_then(toml::Value::as_bool) == Some(true);
            if let Some(url) = index.get("url").and_then(toml::Value::as_str).filter(|_| !says("explicit")) {
                self.set(if says("default") { DEFAULT } else { EXTRA }, url);
            }
        }
    }
}

/// The settings of `pip install`: those of its files, each over the one before, and then its variables.
fn pip_settings(python: &Path) -> Result<Settings> {
    let home = dirs::home_dir().unwrap_or_default();
    let mut places: Vec<_> = system_folders().map(|folder| folder.join("pip/pip.conf")).collect();
    places.extend(["/etc/pip.conf".into(), home.join(".pip/pip.conf"), user_folder().join("pip/pip.conf")]);
    places.extend(dirs::config_dir().map(|folder| folder.join("pip/pip.conf")));
    places.extend(python.ancestors().nth(2).map(|prefix| prefix.join("pip.conf")));
    match std::env::var_os("PIP_CONFIG_FILE") {
        Some(file) if file == "/dev/null" => places.clear(),
        file => places.extend(file.map(PathBuf::from)),
    }
    let mut settings = Settings::default();
    for file in places.iter().filter(|file| file.is_file()) {
        let text = files::read(file, 1)?;
        for (key, value) in
            String::from_utf8_lossy(&text).lines().filter_map(|line| line.split_once(['=', ':']))
        {
            settings.set(&key.trim().trim_start_matches('-').to_ascii_lowercase().replace('_', "-"), value);
        }
    }
    KEYS.iter().for_each(|key| settings.set_from(key, &variable("PIP", key)));
    Ok(settings)
}

/// The settings of `uvx`, and those of `uv pip`, which also reads the table `[pip]`. A project's
/// `uv.toml` or `pyproject.toml` has no say in either here.
fn uv_settings() -> Result<(Settings, Settings)> {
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
    let mut both = [Settings::default(), Settings::default()];
    for file in places.iter().filter(|file| file.is_file()) {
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
        [DEFAULT, EXTRA, LINKS].iter().for_each(|key| settings.set_from(key, &variable("UV", key)));
        settings.set_from(DEFAULT, "UV_DEFAULT_INDEX");
        settings.set_from(EXTRA, "UV_INDEX");
    }
    Ok(both.into())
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
