//! Which hosts a tool may reach.

mod grant;
mod host;
mod hosts;
mod ranges;
mod refused;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::sync::Arc;

use grant::Pattern;
pub use grant::{Grant, Scheme};
pub use host::{Host, InvalidHost, LOCALHOST};
pub use hosts::Hosts;
pub use ranges::{is_metadata, is_public};
pub use refused::{Asker, Cause, RefusedHost};

use crate::Escaped;

/// A tool's `network` and `private` entries. The default allows nothing.
#[derive(Clone, Debug, Default)]
pub struct Network {
    grants: Vec<Grant>,
    private: Vec<Pattern>,
    /// Hosts that no grant reaches, each with the rule that says so.
    denied: Arc<[(Hosts, String)]>,
}

/// A host and port that a grant covers. Only [`Network::destination`] makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    host: Host,
    port: u16,
    schemes: Vec<Scheme>,
}

/// An entry of `network` or `private` that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{key}` entry \"{}\": {reason}", Escaped(.entry))]
pub struct Error {
    key: &'static str,
    entry: String,
    reason: &'static str,
}

/// Why a URL is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UrlRefusal {
    /// It is no web URL, or parsers disagree about its host.
    #[error("the URL {0}")]
    Malformed(&'static str),
    /// This entry would allow it.
    #[error("the URL needs \"{0}\" in `network`")]
    Ungranted(Grant),
    /// No entry could allow it, for this reason.
    #[error("{0}")]
    Denied(String),
}

impl Network {
    /// `private` lists the granted names that may resolve to addresses that are not public.
    pub fn new(grants: Vec<Grant>, private: Vec<String>) -> Result<Self, Error> {
        let parse = |entry: &str| {
            if entry.contains([':', '/']) {
                return Err("write the name alone, with no scheme, port or range");
            }
            let names: Pattern = entry.parse()?;
            let granted = grants.iter().any(|grant| grant.hosts.overlaps(&names));
            granted.then_some(names).ok_or("`network` does not grant this name; add it there too")
        };
        let private = private
            .iter()
            .map(|entry| parse(entry).map_err(|reason| Error::new("private", entry, reason)))
            .collect::<Result<_, _>>()?;
        Ok(Self { grants, private, denied: Arc::default() })
    }

    /// These grants less some hosts, each of which comes with the words that name its rule.
    pub fn denying(self, denied: Arc<[(Hosts, String)]>) -> Self {
        Self { denied, ..self }
    }

    /// Why no grant can reach a host, if that is so.
    pub fn denial(&self, host: &Host) -> Option<String> {
        let (_, rule) = self.denied.iter().find(|(hosts, _)| hosts.denies(host))?;
        Some(format!("{host} is denied, since {rule}"))
    }

    /// Whether nothing is granted.
    pub fn is_empty(&self) -> bool {
        self.grants.is_empty()
    }

    /// These grants without `*`, for where a host has to have been chosen by name.
    pub fn named_only(mut self) -> Self {
        self.grants.retain(|grant| !grant.is_any_host());
        self
    }

    /// Whether `private` covers a name.
    pub fn lists_as_private(&self, host: &Host) -> bool {
        self.private.iter().any(|names| names.covers(host))
    }

    /// Whether an entry other than `*` grants a host on any port.
    pub fn names(&self, host: &Host) -> bool {
        let mut named = self.grants.iter().filter(|grant| !grant.is_any_host());
        named.any(|grant| host.aliases().any(|host| grant.hosts.covers(&host)))
    }

    /// Whether a host is granted on any port.
    pub fn allows_name(&self, host: &Host) -> bool {
        self.grants.iter().any(|grant| self.destination(host, grant.port).is_some())
    }

    /// Where a connection to this host and port goes, if it is granted.
    pub fn destination(&self, host: &Host, port: u16) -> Option<Destination> {
        if self.denial(host).is_some() {
            return None;
        }
        host.aliases().find_map(|host| {
            let schemes: Vec<_> = self.schemes_at(&host, port).collect();
            (!schemes.is_empty()).then_some(Destination { host, port, schemes })
        })
    }

    /// Whether a destination may be reached at an address that its name resolved to.
    pub fn allows_address(&self, destination: &Destination, address: IpAddr) -> bool {
        let Destination { host, port, .. } = destination;
        let literal = Host::from(address);
        if self.denial(&literal).is_some() {
            return false;
        }
        if self.schemes_at(&literal, *port).next().is_some() {
            return true;
        }
        if host.is_localhost() {
            return literal.is_localhost();
        }
        is_public(address) || self.lists_as_private(host)
    }

    /// Whether a URL leads to a granted host, whichever parser reads it.
    pub fn allows_url(&self, url: &str) -> Result<(), UrlRefusal> {
        use UrlRefusal::Malformed;
        if url.contains(|c: char| c.is_control() || c.is_whitespace() || c == '\\') {
            return Err(Malformed("holds a space, a backslash or a control character"));
        }
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (scheme, usual_port) = match scheme.to_ascii_lowercase().as_str() {
            "https" | "wss" => (Scheme::Https, 443),
            "http" | "ws" => (Scheme::Http, 80),
            _ => return Err(Malformed("does not start with https://, http://, wss:// or ws://")),
        };
        // Old parsers read past a `?` or `#` in search of an `@`.
        if rest.split('/').next().is_some_and(|start| start.contains('@')) {
            return Err(Malformed("holds a user name, a password or another `@` before its path"));
        }
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        // IDNA 2003 and 2008 map some letters to different hosts.
        if !authority.is_ascii() {
            return Err(Malformed("has a host that is not ASCII; use its xn-- form"));
        }
        let (host, port) = Host::with_port(authority).ok_or(Malformed("has no valid host and port"))?;
        if host.is_misspelt_by(host::split_port(authority).unwrap_or_default().0) {
            return Err(Malformed("spells an IPv4 address in an unusual way"));
        }
        if let Some(why) = self.denial(&host) {
            return Err(UrlRefusal::Denied(why));
        }
        let port = port.unwrap_or(usual_port);
        match self.destination(&host, port) {
            Some(destination) if destination.carries(scheme) => Ok(()),
            _ => Err(UrlRefusal::Ungranted(Grant::wanted(Some(scheme), &host, port))),
        }
    }

    fn schemes_at(&self, host: &Host, port: u16) -> impl Iterator<Item = Scheme> {
        self.grants.iter().filter_map(move |grant| grant.scheme_at(host, port))
    }
}

impl Destination {
    /// The host to connect to.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether the connection may carry this. A `tcp` grant carries anything.
    pub fn carries(&self, scheme: Scheme) -> bool {
        self.schemes.contains(&scheme) || self.schemes.contains(&Scheme::Tcp)
    }

    /// Whether a TLS server name or a `Host` header means this host. TLS gives none for an address.
    pub fn is_called(&self, claimed: Option<&Host>) -> bool {
        match claimed {
            Some(claimed) => claimed.is_same_as(&self.host),
            None => self.host.address().is_some() || self.host.is_localhost(),
        }
    }
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl Error {
    fn new(key: &'static str, entry: impl Into<String>, reason: &'static str) -> Self {
        Self { key, entry: entry.into(), reason }
    }
}
