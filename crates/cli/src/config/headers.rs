//! The HTTP headers of a remote server. No error quotes a value, since it may be a secret.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use mcp_verify_policy::secrets::{KnownSecrets, is_secret_name};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

/// The transport sets these headers itself, and also every one whose name starts with `mcp-`.
const RESERVED: &str = "accept accept-encoding connection content-encoding content-length content-type host \
    last-event-id te transfer-encoding upgrade";

/// The headers as they are written, with no variable filled in.
#[derive(Default, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Headers(pub BTreeMap<String, String>);

impl TryFrom<toml::Value> for Headers {
    type Error = &'static str;

    fn try_from(table: toml::Value) -> Result<Self, Self::Error> {
        table.try_into().map(Self).map_err(|_| "`headers` is a table of names and strings")
    }
}

impl Headers {
    pub fn has_authorization(&self) -> bool {
        self.0.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    /// Returns the headers with their variables filled in, and the secrets that they hold.
    /// The `given` values take the place of our own variables.
    pub fn expand(&self, given: &BTreeMap<String, String>) -> Result<(HeaderMap, KnownSecrets)> {
        let (mut headers, mut secrets) = (HeaderMap::new(), Vec::new());
        for (name, template) in &self.0 {
            let (name, value) = expand_header(name, template, |variable| {
                // A token that was read from a file often ends in a line break.
                let value = given.get(variable).cloned().or_else(|| std::env::var(variable).ok());
                let value = value.unwrap_or_default().trim().to_owned();
                ensure!(
                    !value.is_empty(),
                    "{variable} is unset or empty; set it where mcp-verify is started"
                );
                secrets.push((variable.to_owned(), value.clone()));
                Ok(value)
            })?;
            // Other headers hold such things as the names of tools, which must not be redacted.
            if is_secret_name(name.as_str()) {
                secrets.push((name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
            }
            headers.insert(name, value);
        }
        Ok((headers, KnownSecrets::new(secrets)))
    }

    pub(super) fn validate(&self, pass_env: &[String]) -> Result<()> {
        let mut seen = BTreeSet::new();
        for (name, template) in &self.0 {
            let (known, _) = expand_header(name, template, |variable| {
                ensure!(
                    pass_env.iter().any(|passed| passed == variable),
                    "add {variable} to `pass_env`, or give `add` --pass-env {variable}"
                );
                Ok(String::new())
            })?;
            ensure!(seen.insert(known.to_string()), "the header {name} is given twice");
        }
        Ok(())
    }
}

pub fn is_transport_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with("mcp-") || RESERVED.split(' ').any(|reserved| name == reserved)
}

/// Checks one header, and replaces each `${NAME}` in its value with what `lookup` gives.
fn expand_header(
    name: &str,
    template: &str,
    mut lookup: impl FnMut(&str) -> Result<String>,
) -> Result<(HeaderName, HeaderValue)> {
    let known: HeaderName = name.parse().context("a name in `headers` is not one that HTTP allows")?;
    ensure!(
        !is_transport_header(name),
        "the header {name} belongs to the transport; take it out of `headers`"
    );
    let mut pieces = template.split("${");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let (variable, rest) = piece
            .split_once('}')
            .filter(|(variable, _)| is_name(variable))
            .with_context(|| format!("the header {name} has a `${{` that is not of the form ${{NAME}}"))?;
        text += &lookup(variable).with_context(|| format!("the header {name} uses ${{{variable}}}"))?;
        text += rest;
    }
    let mut value = HeaderValue::from_str(text.trim())
        .ok()
        .with_context(|| format!("the header {name} holds a line break or another control character"))?;
    value.set_sensitive(true);
    Ok((known, value))
}
