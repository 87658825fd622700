//! Reads npm's settings, and the packuments of the registries that they name.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mcp_verify_verifier::files;
use regex::Captures;
use serde_json::Value;
use url::Url;

use super::client::{Client, Registry, basic};
use crate::base::http::Transport;
use crate::base::regex;
use crate::install::programs::Programs;

/// The largest packuments of the public registry have about 100 MiB.
const MAX_PACKUMENT_MIB: u64 = 256;

/// npm's settings by name. They hold credentials, so this is not `Debug`.
#[derive(Default)]
pub(super) struct Settings(BTreeMap<String, String>);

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

        for file in ["globalconfig", "userconfig"].iter().filter_map(|key| listed.get(*key)?.as_str()) {
            if Path::new(file).is_file() {
                let text = files::read(file.as_ref(), 1)?;
                settings.add_file(&String::from_utf8_lossy(&text), |name| std::env::var(name).ok());
            }
        }
        for (name, value) in std::env::vars_os() {
            settings.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        Self::new(settings)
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
        let identity = |(key, file): (&String, &String)| {
            Some((key.strip_suffix(":certfile").or(key.strip_suffix(":keyfile"))?.to_owned(), file.into()))
        };
        let transport = Transport {
            authority_files: authorities.collect(),
            identity_files: settings.0.iter().filter_map(identity).collect(),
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

impl Settings {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Takes from an `.npmrc` the settings that can hold a credential.
    pub(super) fn add_file(&mut self, text: &str, variable: impl Fn(&str) -> Option<String>) {
        let reference = regex(r"\$\{([^${}?]+)(\?)?\}");
        let expand = |text: &str| {
            let value = |found: &Captures<'_>| {
                variable(&found[1]).unwrap_or_else(|| found.get(2).map_or(&found[0], |_| "").into())
            };
            reference.replace_all(unquoted(text), value).into_owned()
        };
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        for line in lines.take_while(|line| !line.starts_with('[')) {
            if let Some((key, value)) = line.split_once('=') {
                self.add_secret(expand(key), expand(value));
            }
        }
    }

    fn add_variable(&mut self, name: &str, value: &str) {
        let Some((prefix, key)) = name.split_at_checked("npm_config_".len()) else { return };
        if prefix.eq_ignore_ascii_case("npm_config_") && !value.is_empty() {
            let key = if key.starts_with("//") { key.into() } else { key.to_lowercase().replace('_', "-") };
            self.add_secret(key, value.into());
        }
    }

    fn add_secret(&mut self, key: String, value: String) {
        let is_address = ["registry", "proxy", "https-proxy"].contains(&key.as_str());
        if is_address && ["false", "null"].contains(&value.as_str()) {
            self.0.remove(&key);
        } else if is_address || key.starts_with("//") || key.starts_with('@') && key.ends_with(":registry") {
            self.0.insert(key, value);
        }
    }

    /// Pairs an address with the credential of the longest path that leads to it, as npm does.
    pub(super) fn registry(&self, address: &str) -> Result<Registry> {
        let Registry { url, authorization } = Registry::parse(address)?;
        let place = format!("//{}{}", url.authority(), url.path());
        let ends = place.rmatch_indices('/').filter(|(at, _)| *at > 1).flat_map(|(at, _)| [at + 1, at]);
        let configured = ends.map(|end| &place[..end]).find_map(|place| {
            let get = |key| self.get(&format!("{place}:{key}"));
            let with_password = || {
                let password = BASE64_STANDARD.decode(get("_password")?).ok()?;
                Some(basic(get("username")?, &String::from_utf8_lossy(&password)))
            };
            let token = get("_authToken").map(|token| format!("Bearer {token}"));
            token.or_else(|| get("_auth").map(|pair| format!("Basic {pair}"))).or_else(with_password)
        });
        Ok(Registry { url, authorization: configured.or(authorization) })
    }
}

/// Takes the quotes off a word of an INI file, or else the comment that follows it.
fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    inside.unwrap_or_else(|| text.split([';', '#']).next().unwrap_or_default().trim())
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_belongs_to_its_own_host_port_and_path() {
        let mut settings = Settings::default();
        let file = "\u{feff}//a.example/:_authToken = ${TOKEN} ; mine\r\n//a.example/team:_auth=\"YTpi\"\r\n\
                    ; //c.example/:_authToken=old\n//b.example:8443/:username=a\n//b.example:8443/:_password=Yw==";
        settings.add_file(file, |name| (name == "TOKEN").then(|| "secret".into()));
        settings.add_variable("NPM_CONFIG_//d.example/:_authToken", "other");
        for (address, expected) in [
            ("https://a.example", Some("Bearer secret")),
            ("https://a.example/teams/", Some("Bearer secret")),
            ("https://a.example/team/npm", Some("Basic YTpi")),
            ("https://a.example.org/", None),
            ("https://a.example:8443/", None),
            ("https://b.example:8443/", Some("Basic YTpj")),
            ("https://c.example/", None),
            ("https://a:b@c.example/", Some("Basic YTpi")),
            ("https://d.example/", Some("Bearer other")),
        ] {
            let registry = settings.registry(address).unwrap();
            assert_eq!(registry.authorization.as_deref(), expected, "{address}");
            assert!(!registry.url.as_str().contains('@'));
        }
    }
}
