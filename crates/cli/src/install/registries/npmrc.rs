//! Reads npm's files and variables of settings as npm does, and finds the credential for a registry in them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use regex::{Captures, Regex};

use super::client::Registry;
use crate::base::http::basic;
use crate::base::regex;

/// npm's settings by name. They hold credentials, so this is not `Debug`.
#[derive(Default)]
pub(super) struct Settings(pub BTreeMap<String, String>);

impl Settings {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Takes from an `.npmrc` the settings that can hold a credential.
    pub fn add_file(&mut self, text: &str, variable: impl Fn(&str) -> Option<String>) {
        let is_section = |line: &str| line.starts_with('[') && line.ends_with(']');
        for line in lines(text).take_while(|line| !is_section(line)) {
            if let Some((key, value)) = line.split_once('=') {
                self.add_secret(&unquoted(key), &unquoted(value), &variable);
            }
        }
    }

    pub fn add_variable(&mut self, name: &str, value: &str, variable: impl Fn(&str) -> Option<String>) {
        let Some((prefix, key)) = name.split_at_checked("npm_config_".len()) else { return };
        if prefix.eq_ignore_ascii_case("npm_config_") && !value.is_empty() {
            let key = if key.starts_with("//") { key.into() } else { key.to_lowercase().replace('_', "-") };
            self.add_secret(&key, value, &variable);
        }
    }

    /// Pairs an address with what is configured for the longest path that leads to it. As with npm, that one
    /// path supplies both the credential and the client certificate.
    pub fn registry(&self, address: &str) -> Result<Registry> {
        let Registry { url, authorization, .. } = Registry::parse(address)?;
        let place = format!("//{}{}", url.authority(), url.path());
        let ends = place.rmatch_indices('/').filter(|(at, _)| *at > 1).flat_map(|(at, _)| [at + 1, at]);
        let closest = ends.map(|end| &place[..end]).find_map(|place| {
            let get = |key| self.get(&format!("{place}:{key}"));
            let with_password = || {
                let password = STANDARD_PAD_INDIFFERENT.decode(get("_password")?).ok()?;
                Some(basic(get("username")?, &String::from_utf8_lossy(&password)))
            };
            let token = get("_authToken").map(|token| format!("Bearer {token}"));
            let header =
                token.or_else(|| get("_auth").map(|pair| format!("Basic {pair}"))).or_else(with_password);
            let identity =
                get("certfile").zip(get("keyfile")).map(|(cert, key)| vec![cert.into(), key.into()]);
            (header.is_some() || identity.is_some()).then(|| (header, identity.unwrap_or_default()))
        });
        let (configured, identity_files) = closest.unwrap_or_default();
        Ok(Registry { url, authorization: configured.or(authorization), identity_files })
    }

    fn add_secret(&mut self, key: &str, value: &str, variable: &impl Fn(&str) -> Option<String>) {
        let (key, value) = (expanded(key, variable), expanded(value.trim(), variable));
        let is_address = ["registry", "proxy", "https-proxy"].contains(&key.as_str());
        if is_address && ["false", "null"].contains(&value.as_str()) {
            self.0.remove(&key);
        } else if is_address || key.starts_with("//") || key.starts_with('@') && key.ends_with(":registry") {
            self.0.insert(key, value);
        }
    }
}

/// Lists the lines of an `.npmrc` that are neither empty nor comments. A carriage return alone ends one too.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with([';', '#']))
}

/// Takes the quotes off a word of an INI file, or else the comment that follows it, and undoes its escapes.
fn unquoted(text: &str) -> String {
    let text = text.trim();
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(quoted) = inside('\'').or(inside('"').map(|_| text)) {
        return serde_json::from_str(quoted).unwrap_or_else(|_| quoted.into());
    }
    let (mut word, mut letters) = (String::new(), text.chars().peekable());
    while let Some(letter) = letters.next().filter(|letter| !";#".contains(*letter)) {
        word.push(letters.next_if(|next| letter == '\\' && r"\;#".contains(*next)).unwrap_or(letter));
    }
    word.trim().into()
}

/// Replaces `${NAME}` and `${NAME?}`. Backslashes before one are halved, and an odd number of them escapes it.
fn expanded(text: &str, variable: &impl Fn(&str) -> Option<String>) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| regex(r"(\\*)(\$\{([^${}?]+)(\?)?\})"));
    let replacement = |found: &Captures<'_>| {
        let (slashes, written) = (&found[1], found[2].to_owned());
        let value = || variable(&found[3]).or_else(|| found.get(4).map(|_| String::new()));
        let value = (slashes.len() % 2 == 0).then(value).flatten().unwrap_or(written);
        format!("{}{value}", &slashes[..slashes.len() / 2])
    };
    REFERENCE.replace_all(text, replacement).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variable(name: &str) -> Option<String> {
        (name == "TOKEN").then(|| "secret".into())
    }

    fn settings(file: &str) -> Settings {
        let mut settings = Settings::default();
        settings.add_file(file, variable);
        settings
    }

    #[test]
    fn a_credential_belongs_to_its_own_host_port_and_path() {
        let mut settings = settings(
            "\u{feff}//a.example/:_authToken = ${TOKEN} ; mine\r\n//a.example/team:_auth=\"YTpi\"\r\
             ; //c.example/:_authToken=old\n//b.example:8443/:username=a\n//b.example:8443/:_password=Yw",
        );
        settings.add_variable("NPM_CONFIG_//d.example/:_authToken", "other-${TOKEN}", variable);
        for (address, expected) in [
            ("https://a.example", Some("Bearer secret")),
            ("https://a.example/teams/", Some("Bearer secret")),
            ("https://a.example/team/npm", Some("Basic YTpi")),
            ("https://a.example.org/", None),
            ("https://a.example:8443/", None),
            ("https://b.example:8443/", Some("Basic YTpj")),
            ("https://c.example/", None),
            ("https://a:b@c.example/", Some("Basic YTpi")),
            ("https://d.example/", Some("Bearer other-secret")),
        ] {
            let registry = settings.registry(address).unwrap();
            assert_eq!(registry.authorization.as_deref(), expected, "{address}");
            assert!(!registry.url.as_str().contains('@'));
        }
    }

    #[test]
    fn one_path_supplies_both_the_token_and_the_client_certificate() {
        let settings = settings(
            "//a.example/:_authToken=host\n//a.example/:certfile=a\n//a.example/:keyfile=b\n\
             //a.example/team:certfile=c\n//a.example/team:keyfile=d\n\
             //a.example/token/:_authToken=own\n//a.example/half/:certfile=e",
        );
        for (address, authorization, files) in [
            ("https://a.example/teams/", Some("Bearer host"), "a b"),
            ("https://a.example/team/npm/", None, "c d"),
            ("https://a.example/token/", Some("Bearer own"), ""),
            ("https://a.example/half/", Some("Bearer host"), "a b"),
            ("https://a.example:8443/", None, ""),
        ] {
            let registry = settings.registry(address).unwrap();
            let files: Vec<_> = files.split_whitespace().map(std::path::PathBuf::from).collect();
            assert_eq!((registry.authorization.as_deref(), registry.identity_files), (authorization, files));
        }
    }

    #[test]
    fn values_are_unescaped_as_npm_does_it() {
        for (written, value) in [
            (r"a\#b\;c\\d\e # comment", r"a#b;c\d\e"),
            (r#""a\"b;\u0063""#, r#"a"b;c"#),
            (r"'a\#b'", r"a\#b"),
            (r"\${TOKEN} ${UNSET} ${UNSET?}.", "${TOKEN} ${UNSET} ."),
            (r"'\\${TOKEN}'", r"\secret"),
        ] {
            assert_eq!(settings(&format!("//a/:b={written}")).get("//a/:b"), Some(value), "{written}");
        }
    }
}
