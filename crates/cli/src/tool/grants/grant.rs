//! One grant, and the command that gives it.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use mcp_verify_policy::Escaped;
use mcp_verify_policy::credentials::Origin;
use mcp_verify_policy::network::{self, Host, Scheme};
use mcp_verify_sandbox::{Event, Profile, real_path};
use mcp_verify_verifier::Refusal;
use serde::{Deserialize, Serialize};

use super::risk::{self, Environment};
use crate::base::home::Home;
use crate::base::{path_text, terminal};
use crate::config::credential::is_variable;
use crate::config::floor::Floor;
use crate::config::{Config, Tool};
use crate::tool::profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Read,
    Write,
    Network,
    Private,
    Socket,
    PassEnv,
    /// Its value is `VAR=HOST`.
    Credential,
}

/// One entry of one of a tool's lists. It shows as its flag, such as `--network api.github.com`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    pub kind: Kind,
    pub value: String,
}

impl Kind {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Read => "--read",
            Self::Write => "--write",
            Self::Network => "--network",
            Self::Private => "--private",
            Self::Socket => "--socket",
            Self::PassEnv => "--pass-env",
            Self::Credential => "--credential",
        }
    }

    pub fn is_path(self) -> bool {
        matches!(self, Self::Read | Self::Write | Self::Socket)
    }
}

impl Grant {
    /// Makes a grant in its one spelling. A relative path starts in the working folder.
    pub fn new(kind: Kind, value: &str) -> Result<Self> {
        let value = match kind {
            Kind::Network => value.parse::<network::Grant>()?.to_string(),
            Kind::Private => value.to_ascii_lowercase(),
            Kind::PassEnv => {
                // The message quotes no value, which may be a token.
                let why = "--pass-env takes a variable's name; set its value in your host's config";
                ensure!(!value.is_empty() && !value.contains('='), why);
                value.into()
            }
            Kind::Credential => {
                let (variable, host) = (value.split_once('='))
                    .filter(|(variable, host)| is_variable(variable) && is_host(host))
                    .context("--credential takes VAR=HOST; set the variable's value in your host's config")?;
                Self::credential(variable, &host.parse().map_err(Error::msg)?).value
            }
            _ => return Self::path(kind, value.as_ref()),
        };
        Ok(Self { kind, value })
    }

    pub fn path(kind: Kind, path: &Path) -> Result<Self> {
        let path = match (path.strip_prefix("~"), dirs::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => std::path::absolute(path)?,
        };
        Ok(Self { kind, value: path_text(&path.components().collect::<PathBuf>())? })
    }

    pub fn credential(variable: &str, host: &Origin) -> Self {
        // A name without a dot keeps its port, or the flag would not be taken again.
        let port = if is_host(&host.to_string()) { "" } else { ":443" };
        Self { kind: Kind::Credential, value: format!("{variable}={host}{port}") }
    }

    /// The variable and the host, if this is a credential.
    pub fn as_credential(&self) -> Option<(&str, &str)> {
        let value = self.value.strip_suffix(":443").unwrap_or(&self.value);
        value.split_once('=').filter(|_| self.kind == Kind::Credential)
    }

    /// The `network` entry that this grant is or implies.
    pub fn host(&self) -> Option<&str> {
        let own = (self.kind == Kind::Network).then_some(&*self.value);
        own.or(self.as_credential().map(|(_, host)| host))
    }

    /// The grants that would allow what the sandbox refused, as far as a person can read and paste them.
    pub fn wanted_by(event: &Event) -> Vec<Self> {
        Self::wanted_in(&Environment::current(), event)
    }

    pub(super) fn wanted_in(environment: &Environment, event: &Event) -> Vec<Self> {
        let grants = match event {
            Event::Read(path) => {
                // A tool that reads one file of a repository goes on to its settings and its other files.
                let is_modest = |folder: &&Path| environment.read_risk(folder).is_none();
                let repository =
                    || path.ancestors().find(|folder| folder.join(".git").exists()).filter(is_modest);
                vec![Self::path(
                    Kind::Read,
                    environment.settings_folder(path).or_else(repository).unwrap_or(path),
                )]
            }
            Event::Write(path) => {
                // Saving a file usually takes its folder too. Where that is too much, the tool can still make
                // the first part of the path that is missing.
                let existing = path.ancestors().find(|path| path.exists()).unwrap_or(path);
                // Git changes its own folder first, and the files beside that next.
                let repository =
                    existing.ancestors().find(|folder| folder.ends_with(".git")).and_then(Path::parent);
                let existing =
                    repository.filter(|folder| environment.write_risk(folder).is_none()).unwrap_or(existing);
                let first_new = path.ancestors().find(|it| it.parent() == Some(existing));
                vec![Self::path(
                    Kind::Write,
                    first_new.filter(|_| environment.write_risk(existing).is_some()).unwrap_or(existing),
                )]
            }
            Event::UnixSocket(path) => vec![Self::path(Kind::Socket, path)],
            Event::Network(refused) => {
                let entries = [(Kind::Network, &refused.network), (Kind::Private, &refused.private)];
                entries.iter().filter_map(|(kind, entry)| Some(Self::new(*kind, entry.as_ref()?))).collect()
            }
            _ => Vec::new(),
        };
        grants
            .into_iter()
            .flatten()
            .filter(|grant| Escaped(&grant.value).to_string() == grant.value)
            .collect()
    }

    /// Lists the grants of a configured tool, in the order of the config.
    pub fn all_of(home: &Home, tool: &Tool) -> Vec<Self> {
        let sandbox = &tool.sandbox;
        let network: Vec<_> = sandbox.network.iter().map(ToString::to_string).collect();
        let lists = [
            (Kind::Read, &sandbox.read),
            (Kind::Write, &sandbox.write),
            (Kind::Network, &network),
            (Kind::Private, &sandbox.private),
            (Kind::Socket, &sandbox.sockets),
            (Kind::PassEnv, &tool.pass_env),
        ];
        let credentials = tool.credentials.iter();
        lists
            .iter()
            .flat_map(|(kind, list)| list.iter().flat_map(|it| Self::written(home, *kind, it)))
            .chain(
                credentials.flat_map(|(name, it)| it.hosts.iter().map(|host| Self::credential(name, host))),
            )
            .collect()
    }

    /// Lists the values of a configured tool's grants of one kind.
    pub fn values_of(kind: Kind, home: &Home, tool: &Tool) -> Vec<String> {
        Self::all_of(home, tool).into_iter().filter(|it| it.kind == kind).map(|it| it.value).collect()
    }

    /// Reads an entry of the config, where a relative path starts beside that file.
    pub(super) fn written(home: &Home, kind: Kind, entry: &str) -> Result<Self> {
        if kind.is_path() { Self::path(kind, &home.resolve(entry)) } else { Self::new(kind, entry) }
    }

    /// Whether a configured tool already may do all that this grant allows.
    pub fn is_held(&self, home: &Home, tool: &Tool) -> bool {
        Self::all_of(home, tool).iter().any(|held| held.covers(self))
    }

    /// Whether this grant allows all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            _ if self == other => true,
            (Kind::Read | Kind::Write, Kind::Read) | (Kind::Write, Kind::Write) => {
                other.real_path().starts_with(self.real_path())
            }
            (Kind::Socket, Kind::Socket) => other.real_path() == self.real_path(),
            (Kind::Network, Kind::Network) => self.covers_host(&other.value) == Some(true),
            (Kind::Credential, Kind::Network) => self.host() == other.host(),
            (Kind::Private, Kind::Private) => {
                self.value.strip_prefix('*').is_some_and(|parent| other.value.ends_with(parent))
            }
            _ => false,
        }
    }

    fn covers_host(&self, entry: &str) -> Option<bool> {
        // A wildcard that covers one subdomain of a name covers them all.
        let entry = if self.value.contains('*') { entry.replace('*', "any") } else { entry.into() };
        let (scheme, usual_port, authority) = match entry.split_once("://") {
            Some(("http", rest)) => (Scheme::Http, 80, rest),
            Some((_, rest)) => (Scheme::Tcp, 0, rest),
            None => (Scheme::Https, 443, &*entry),
        };
        let (host, port) = Host::with_port(authority)?;
        let network = network::Network::new(vec![self.value.parse().ok()?], Vec::new()).ok()?;
        Some(network.destination(&host, port.unwrap_or(usual_port))?.carries(scheme))
    }

    /// Fails if a tool that is yet to be added, with its files in `tree`, could not be launched with this grant.
    pub fn check(&self, config: &Config, tree: &Path) -> Result<()> {
        self.check_floor(config.floor()?)?;
        self.check_added_to(profile::new(config, "", config.home.states(), config.home.scratch()), tree)
    }

    pub(super) fn check_added_to(&self, mut profile: Profile, tree: &Path) -> Result<()> {
        match self.kind {
            Kind::Read => profile.read.push(self.value.as_str().into()),
            Kind::Write => profile.write.push(self.value.as_str().into()),
            Kind::Socket => profile.sockets.push(self.value.as_str().into()),
            _ => return Ok(()),
        }
        Ok(profile.check_grants(tree, None)?)
    }

    /// Refuses a grant that the administrator's floor forbids, or leaves nothing of.
    pub fn check_floor(&self, floor: &Floor) -> Result<(), Refusal> {
        match self.kind {
            Kind::Read | Kind::Socket => floor.check_outside(self.value.as_ref()),
            Kind::Write => floor.check_apart(self.value.as_ref()),
            Kind::Network | Kind::Private | Kind::Credential => {
                let hosts = self.host().unwrap_or(&self.value).parse();
                hosts.iter().try_for_each(|hosts| floor.check_network_grant(hosts))
            }
            Kind::PassEnv => Ok(()),
        }
    }

    /// Returns a plain warning if this grant amounts to everything.
    pub fn warning(&self) -> Option<String> {
        self.warning_in(&Environment::current())
    }

    pub(super) fn warning_in(&self, environment: &Environment) -> Option<String> {
        let why = match self.kind {
            Kind::Read => environment.read_risk(&self.real_path()),
            Kind::Write => environment.write_risk(&self.real_path()),
            Kind::Socket => environment.socket_risk(self.value.as_ref()),
            Kind::Network => risk::host_risk(&self.value),
            Kind::Private | Kind::PassEnv | Kind::Credential => None,
        };
        why.map(|why| format!("{self} amounts to everything: it {why}"))
    }

    /// Where a granted path leads.
    fn real_path(&self) -> PathBuf {
        real_path(self.value.as_ref()).unwrap_or_else(|| self.value.clone().into())
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.value.starts_with('-') { '=' } else { ' ' };
        let value = terminal::command_line(std::slice::from_ref(&self.value));
        write!(f, "{}{separator}{}", self.kind.flag(), Escaped(value))
    }
}

/// A token has no dot or port, and must not be written down or repeated as a host.
fn is_host(text: &str) -> bool {
    text.contains(['.', ':']) || text.eq_ignore_ascii_case("localhost")
}

/// Returns the command that gives `grants` to a tool, quoted for a shell and escaped for a terminal.
pub fn command(home: &Home, name: &str, grants: &[Grant]) -> String {
    let flags: String = grants.iter().map(|grant| format!(" {grant}")).collect();
    format!("mcp-verify grant {name}{flags}{}", home.flags())
}

/// Drops each grant that another in the list covers, and keeps the order of the rest.
pub fn without_covered(grants: impl IntoIterator<Item = Grant>) -> Vec<Grant> {
    let mut kept: Vec<Grant> = Vec::new();
    for grant in grants {
        if !kept.iter().any(|other| other.covers(&grant)) {
            kept.retain(|other| !grant.covers(other));
            kept.push(grant);
        }
    }
    kept
}
