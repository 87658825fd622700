//! Reads packuments from the registries that npm's settings name.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::files;
use serde_json::Value;
use url::Url;

use super::client::Client;
use super::npmrc::Settings;
use crate::base::http::Transport;
use crate::install::programs::Programs;

/// The largest packuments of the public registry have about 100 MiB.
const MAX_PACKUMENT_MIB: u64 = 256;

pub struct Npm {
    pub client: Client,
    settings: Settings,
    default: Url,
    /// The registries of scopes, by names such as `@example`.
    scoped: BTreeMap<String, Url>,
}

impl Npm {
    /// Asks npm for its settings. It leaves out those that hold credentials, so its files and variables are
    /// read too.
    pub fn read(programs: &Programs, npm: &Path) -> Result<Self> {
        let mut command = programs.command(npm)?;
        command.args(["config", "list", "--json", "--no-update-notifier", "--logs-max=0"]).current_dir("/");
        let output = command.output().with_context(|| format!("cannot start {}", npm.display()))?;
        ensure!(output.status.success(), "npm cannot read its settings; `npm config list` shows why");
        let listed: BTreeMap<String, Value> =
            serde_json::from_slice(&output.stdout).context("`npm config list --json` printed no JSON")?;
        let mut settings =
            Settings(listed.iter().map(|(key, value)| (key.clone(), text_of(value))).collect());

        let variable = |name: &str| std::env::var(name).ok();
        for file in ["globalconfig", "userconfig"].iter().filter_map(|key| listed.get(*key)?.as_str()) {
            if Path::new(file).is_file() {
                let text = files::read(file.as_ref(), 1)?;
                settings.add_file(&String::from_utf8_lossy(&text), variable);
            }
        }
        for (name, value) in std::env::vars_os() {
            settings.add_variable(&name.to_string_lossy(), &value.to_string_lossy(), variable);
        }
        Self::new(settings)
    }

    /// Takes these settings, and none of this machine's.
    #[cfg(test)]
    pub fn with_settings(settings: &[(&str, &str)]) -> Result<Self> {
        Self::new(Settings(settings.iter().map(|&(key, value)| (key.into(), value.into())).collect()))
    }

    fn new(settings: Settings) -> Result<Self> {
        let mut registries =
            vec![settings.registry(settings.get("registry").context("npm has no registry")?)?];
        let mut scoped = BTreeMap::new();
        for (key, address) in &settings.0 {
            // An address that is of no use matters only to the packages of its scope, which npm then refuses.
            if let Some(scope) = key.strip_suffix(":registry").filter(|scope| scope.starts_with('@'))
                && let Ok(registry) = settings.registry(address)
            {
                scoped.insert(scope.to_owned(), registry.url.clone());
                if registries.iter().all(|known| known.url != registry.url) {
                    registries.push(registry);
                }
            }
        }
        let authorities = settings.get("cafile").map(Into::into).into_iter();
        let transport = Transport {
            authority_files: authorities.collect(),
            authorities: settings.get("ca").unwrap_or_default().into(),
            proxy: settings.get("https-proxy").or(settings.get("proxy")).map(Into::into),
            no_proxy: settings.get("noproxy").map(|hosts| hosts.replace('\n', ",")),
        };
        let transport = transport.with_authorities_from(&["NODE_EXTRA_CA_CERTS"]);
        let default = registries[0].url.clone();
        Ok(Self { client: Client::new(registries, &transport)?, settings, default, scoped })
    }

    /// Gives a setting that has a value. The items of a list are on a line each.
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.get(key)
    }

    /// Lists every setting by its name. Some are credentials.
    pub fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.settings
            .0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .filter(|it| !it.1.is_empty())
    }

    pub fn urls(&self) -> Vec<Url> {
        self.client.urls()
    }

    pub fn registry_of(&self, package: &str) -> &Url {
        package.split_once('/').and_then(|(scope, _)| self.scoped.get(scope)).unwrap_or(&self.default)
    }

    /// Downloads the JSON that describes every version of a package.
    pub fn packument(&self, package: &str) -> Result<Option<Vec<u8>>> {
        let mut url = self.registry_of(package).clone();
        url.path_segments_mut().ok().context("the registry's URL has no path")?.pop_if_empty().push(package);
        // npm writes the slash of a scope in lower case, and some registries know only that.
        url.set_path(&url.path().replace("%2F", "%2f"));
        self.client.get(&url, "application/json", MAX_PACKUMENT_MIB)
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}
