//! The administrator's floor: rules in a file of root's that no config, flag or variable can loosen.
//!
//! This module reads the file and decides. `tool::floor` puts tools, grants and launches to it.

mod account;
mod file;
#[cfg(all(test, unix))]
pub mod fixture;
#[cfg(test)]
pub mod fuzz;
mod paths;
mod sources;
#[cfg(all(test, unix))]
mod tests;
mod urls;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use mcp_verify_policy::network::{self, Host, Hosts, Network};
use mcp_verify_sandbox::Layer;
use mcp_verify_verifier::{Code, Finding, Refusal, Revocations};
use serde::{Deserialize, Serialize};
use url::Url;

use self::paths::DeniedPath;
pub use self::sources::Identity;
use self::sources::SourceRule;
use super::install::Age;
use super::parse_toml;
use super::revoked::Revoked;

pub const PATH: &str = "/etc/mcp-verify/policy.toml";

/// The rules in force. The default is what an absent file means, and refuses nothing.
#[derive(Default)]
pub struct Floor {
    /// The file's own words, if there is a file.
    pub written: Option<Written>,
    pub revoked: Revocations,
    allow: Option<Vec<SourceRule>>,
    deny: Vec<SourceRule>,
    /// Each entry of `network_deny`, with the words that name it.
    hosts: Arc<[(Hosts, String)]>,
    paths: Vec<DeniedPath>,
    min_age: Option<Age>,
}

/// The file as it is written.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Written {
    #[serde(rename = "format", skip_serializing)]
    _format: Option<u32>,
    pub allow: Option<Vec<String>>,
    pub deny: Vec<String>,
    pub require: Vec<Layer>,
    pub network_deny: Vec<String>,
    pub path_deny: Vec<String>,
    pub min_age: Option<String>,
    #[serde(skip_serializing)]
    revoked: Revoked,
}

impl Floor {
    // #[gamma::skip(fn_value, reason = "It reads this machine, so tests/floor tests it.")]
    pub fn load() -> Result<Self> {
        let load =
            || file::read(PATH.as_ref())?.map_or_else(|| Ok(Self::default()), |text| Self::parse(&text));
        load().map_err(|cause| {
            anyhow!("the administrator's floor, {PATH}, cannot be used, so every tool is refused: {cause:#}")
        })
    }

    fn parse(text: &str) -> Result<Self> {
        let written: Written = parse_toml(Path::new("policy.toml"), text)?;
        let hosts = entries("network_deny", &written.network_deny, |entry| {
            let hosts = entry.parse().map_err(|why| anyhow!("{why}, with no scheme, port or range"))?;
            Ok((hosts, rule("network_deny", entry)))
        })?;
        Ok(Self {
            allow: written
                .allow
                .as_ref()
                .map(|list| entries("allow", list, SourceRule::parse))
                .transpose()?,
            deny: entries("deny", &written.deny, SourceRule::parse)?,
            hosts: hosts.into(),
            paths: DeniedPath::all(&written.path_deny, account::home, dirs::home_dir())?,
            min_age: entries("min_age", written.min_age.as_slice(), |age| {
                age.parse().map_err(anyhow::Error::msg)
            })?
            .pop(),
            revoked: written.revoked.resolve_alone()?,
            written: Some(written),
        })
    }

    /// The age below which no release may be installed, even one that is named exactly.
    pub fn min_age(&self) -> Option<Age> {
        self.min_age
    }

    pub fn min_age_rule(&self) -> String {
        rule("min_age", self.written.as_ref().and_then(|it| it.min_age.as_deref()).unwrap_or_default())
    }

    /// Whether any source can be refused, and so whether a tool's identity is worth working out.
    pub fn judges_sources(&self) -> bool {
        self.allow.is_some() || !self.deny.is_empty()
    }

    /// Refuses a source that `deny` names, or that `allow` is present and does not name.
    pub fn check_source(&self, identity: &Identity) -> Result<(), Refusal> {
        self.check_not_denied(identity, identity)?;
        let is_allowed = |rules: &Vec<SourceRule>| {
            identity.is_public_registry() || rules.iter().any(|rule| rule.allows(identity))
        };
        if self.allow.as_ref().is_none_or(is_allowed) {
            return Ok(());
        }
        let why = match identity {
            Identity::Bundle(_) => {
                ", which takes no bundle, since nothing ties an unpacked one to its file; have it unpacked \
                 in an allowed folder, and add that"
                    .into()
            }
            Identity::Registry(_) => format!(
                ". Your npm, uv or pip is set to use that registry, and a registry decides what an allowed name \
                 stands for. Take it out of your settings, or ask for \"{identity}\" to be added to `allow`"
            ),
            _ => String::new(),
        };
        Err(refusal(format!("{identity} is not under `allow` in the administrator's floor, {PATH}{why}")))
    }

    /// Refuses a setting by which an installer takes packages that `allow` was never asked about.
    pub fn check_unlisted(&self, setting: &str) -> Result<(), Refusal> {
        let why =
            format!("{setting} adds packages past `allow` in the administrator's floor, {PATH}; use --with");
        if self.allow.is_some() { Err(refusal(why)) } else { Ok(()) }
    }

    /// Refuses what `deny` names. The message calls it `shown`.
    pub fn check_not_denied(&self, identity: &Identity, shown: impl Display) -> Result<(), Refusal> {
        let found = self.deny.iter().find(|rule| rule.denies(identity));
        found.map_or(Ok(()), |found| Err(denied(shown, rule("deny", &found.written))))
    }

    /// Refuses an npm registry or a Python index.
    pub fn check_registry(&self, url: &Url) -> Result<(), Refusal> {
        self.check_host(url)?;
        self.check_source(&Identity::Registry(url.clone()))
    }

    /// Refuses a URL whose host `network_deny` names.
    pub fn check_host(&self, url: &Url) -> Result<(), Refusal> {
        let Some(name) = url.host_str() else { return Ok(()) };
        // A resolver may make a denied name of one that we cannot read.
        let host = name.parse::<Host>();
        let found =
            self.hosts.iter().find(|(hosts, _)| host.as_ref().map_or(true, |host| hosts.denies(host)));
        found.map_or(Ok(()), |(_, rule)| Err(denied(name, rule)))
    }

    /// Refuses a `network` entry of which `network_deny` leaves nothing.
    pub fn check_network_grant(&self, grant: &network::Grant) -> Result<(), Refusal> {
        let found = self.hosts.iter().find(|(hosts, _)| hosts.denies_all_of(grant));
        found.map_or(Ok(()), |(_, rule)| Err(denied(grant, rule)))
    }

    /// Takes the denied hosts out of a tool's grants, and out of any answer to a question about one.
    pub fn narrow(&self, network: Network) -> Network {
        network.denying(self.hosts.clone())
    }

    /// Lists the layers that no tool may do without, each with the words that name its rule. Denied hosts and
    /// paths are only as firm as the layers that enforce them, so they require those too.
    pub fn layers(&self) -> Vec<(Layer, String)> {
        let Some(written) = &self.written else { return Vec::new() };
        let implied = [
            (Layer::Seccomp, "network_deny", &written.network_deny),
            (Layer::Seccomp, "path_deny", &written.path_deny),
            (Layer::Landlock, "path_deny", &written.path_deny),
        ];
        let implied =
            implied.into_iter().filter_map(|(layer, key, list)| Some((layer, rule(key, list.first()?))));
        let named = written.require.iter().map(|layer| (*layer, rule("require", layer)));
        let mut layers: Vec<_> = named.chain(implied).collect();
        layers.sort_by_key(|(layer, _)| *layer);
        layers.dedup_by_key(|(layer, _)| *layer);
        layers
    }
}

/// The words with which every refusal names an entry of the floor.
pub fn rule(key: &str, entry: impl Display) -> String {
    format!("`{key}` has \"{entry}\" in the administrator's floor, {PATH}")
}

pub fn refusal(message: String) -> Refusal {
    Finding::new(Code::FloorRefused, message).into()
}

fn denied(what: impl Display, rule: impl Display) -> Refusal {
    refusal(format!("{what} is denied, since {rule}"))
}

fn entries<T>(key: &str, list: &[String], parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
    list.iter().map(|entry| parse(entry).with_context(|| format!("the `{key}` entry {entry:?}"))).collect()
}
