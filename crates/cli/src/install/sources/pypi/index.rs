//! Chooses the index that Python packages come from. uv and pip each read only their own settings, so without
//! this the index would depend on which of the two happens to be installed.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::settings::{
    DEFAULT, EXTRA, KEYS, LINKS, NO_INDEX, Settings, local_path, pip_settings, uv_index_names, uv_is_offline,
    uv_no_proxy, uv_settings, uv_text, variable,
};
use crate::base::http::Transport;
use crate::config::floor::{Floor, Identity};
use crate::install::programs::Programs;
use crate::install::registries::{Python, PythonIndex, PythonInstaller};
use crate::store::IndexOwner;

const PYPI: &str = "https://pypi.org/simple";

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
    pub fn registries(&self, programs: &Programs, floor: &Floor) -> Result<Python> {
        self.check_floor(floor)?;
        let is_uv = self.suits_uv && programs.find("uv").is_some();
        let names = uv_index_names();
        let index = |(name, address): (Option<_>, _)| PythonIndex {
            address,
            name: name.or_else(|| names.get(address).map(String::as_str)),
        };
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
        Python::new(&self.indexes().map(index).collect::<Vec<_>>(), identity, &transport, installer)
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
        self.indexes().map(|(_, address)| address).chain(self.links())
    }

    /// The address of each chosen index, after its name if one of uv's variables gives that, as `NAME=URL`.
    fn indexes(&self) -> impl Iterator<Item = (Option<&str>, &str)> {
        let default = self.chosen.words(DEFAULT).next().unwrap_or(PYPI);
        let words =
            self.chosen.words(EXTRA).chain([default]).filter(|_| !self.chosen.0.contains_key(NO_INDEX));
        words.map(|word| match word.split_once('=') {
            Some((name, address)) if !name.contains([':', '/']) => (Some(name), address),
            _ => (None, word),
        })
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
