use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::host::split_port;
use super::{Error, Host, ranges};

/// One entry of `network`: a host or its subdomains, one port, and what may be spoken there.
/// The entry `*` is every public host, with TLS on port 443 and plain HTTP on port 80.
///
/// ```
/// # use mcp_verify_policy::network::Grant;
/// assert_eq!("HTTPS://Example.com:443".parse::<Grant>().unwrap().to_string(), "example.com");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Grant {
    scheme: Scheme,
    pub(super) hosts: Pattern,
    pub(super) port: u16,
}

/// What a connection may carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheme {
    /// TLS that names the host.
    Https,
    /// Plain HTTP that names the host.
    Http,
    /// Anything.
    Tcp,
}

/// The hosts that an entry names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Pattern {
    Exactly(Host),
    Below(Host),
    /// Every name but `localhost`, and every public address.
    Any,
}

impl Grant {
    /// The entry that allows a connection. Without a scheme, the port suggests one.
    pub fn wanted(scheme: Option<Scheme>, host: &Host, port: u16) -> Self {
        let usual = [Scheme::Https, Scheme::Http].into_iter().find(|scheme| scheme.port() == Some(port));
        let host = if host.is_localhost() { Host::localhost() } else { host.clone() };
        let hosts = Pattern::Exactly(host);
        Self { scheme: scheme.or(usual).unwrap_or(Scheme::Tcp), hosts, port }
    }

    /// Whether this is `*`.
    pub fn is_any_host(&self) -> bool {
        self.hosts == Pattern::Any
    }

    /// What this entry lets a connection to a host and port carry, if it covers them.
    pub(super) fn scheme_at(&self, host: &Host, port: u16) -> Option<Scheme> {
        let scheme = match port {
            80 if self.is_any_host() => Scheme::Http,
            _ if port == self.port => self.scheme,
            _ => return None,
        };
        self.hosts.covers(host).then_some(scheme)
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        if text == "*" {
            return Ok(Self { scheme: Scheme::Https, hosts: Pattern::Any, port: 443 });
        }
        let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
        let scheme = match scheme.to_ascii_lowercase().as_str() {
            "https" => Scheme::Https,
            "http" => Scheme::Http,
            "tcp" => Scheme::Tcp,
            _ => return Err("the scheme must be https, http or tcp"),
        };
        let authority = rest.strip_suffix('/').unwrap_or(rest);
        if authority.contains(['/', '?', '#']) {
            return Err("a grant covers one whole host, so it takes no path or address range");
        }
        if authority.parse::<Ipv6Addr>().is_ok() {
            return Err("write an IPv6 address in brackets, as in [::1]:8443");
        }
        let (hosts, port) = split_port(authority).ok_or("the port must be a number from 1 to 65535")?;
        let port = port.or(scheme.port()).ok_or("tcp needs a port, as in tcp://db.example.com:5432")?;
        Ok(Self { scheme, hosts: hosts.parse()?, port })
    }
}

impl FromStr for Grant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // The error repeats the entry, which must not put a password in a log.
        if let Some((_, host)) = text.rsplit_once('@') {
            return Err(Error::new("network", format!("…@{host}"), "a grant takes no user name or password"));
        }
        Self::parse(text).map_err(|reason| Error::new("network", text, reason))
    }
}

try_from_string!(Grant);

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match self.scheme {
            Scheme::Https => "",
            Scheme::Http => "http://",
            Scheme::Tcp => "tcp://",
        };
        match &self.hosts {
            Pattern::Exactly(host) => write!(f, "{scheme}{host}")?,
            Pattern::Below(parent) => write!(f, "{scheme}*.{parent}")?,
            Pattern::Any => f.write_str("*")?,
        }
        if self.scheme.port() == Some(self.port) { Ok(()) } else { write!(f, ":{}", self.port) }
    }
}

impl Scheme {
    fn port(self) -> Option<u16> {
        match self {
            Self::Https => Some(443),
            Self::Http => Some(80),
            Self::Tcp => None,
        }
    }
}

impl Pattern {
    pub fn covers(&self, host: &Host) -> bool {
        match self {
            Self::Exactly(own) => host == own,
            Self::Below(parent) => host.is_below(parent),
            Self::Any => !host.is_localhost() && host.address().is_none_or(ranges::is_public),
        }
    }

    /// Whether the two have a host in common. A name counts as overlapping its own subdomains.
    pub fn overlaps(&self, other: &Self) -> bool {
        let reaches = |outer: &Self, inner: &Self| match inner {
            Self::Exactly(host) | Self::Below(host) => outer.covers(host),
            Self::Any => false,
        };
        self == other || reaches(self, other) || reaches(other, self)
    }
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parent = text.strip_prefix("*.");
        let host = parent.unwrap_or(text);
        if host.contains('*') {
            return Err(
                "`*` stands for the subdomains of a name, as in *.example.com, or alone in `network` for any public host",
            );
        }
        let parsed: Host = host.parse().map_err(|_| "expected a host, such as api.example.com")?;
        match parent {
            Some(_) if parsed.address().is_some() => Err("an address has no subdomains"),
            Some(_) => Ok(Self::Below(parsed)),
            None if parsed.is_misspelt_by(host) => {
                Err("write an IPv4 address as four decimal numbers with no leading zeros")
            }
            None => Ok(Self::Exactly(parsed)),
        }
    }
}
