use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use serde::Deserialize;

use super::host::split_port;
use super::{Error, Host};

/// One entry of `network`: a host or its subdomains, one port, and what may be spoken there.
///
/// ```
/// # use mcp_verify_policy::network::Grant;
/// assert_eq!("HTTPS://Example.com:443".parse::<Grant>().unwrap().to_string(), "example.com");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Grant {
    pub(super) scheme: Scheme,
    pub(super) hosts: Pattern,
    pub(super) port: u16,
}

/// What a connection may carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// TLS that names the host.
    Https,
    /// Plain HTTP that names the host.
    Http,
    /// Anything.
    Tcp,
}

/// A host, or every name below one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pattern {
    host: Host,
    subdomains: bool,
}

impl Grant {
    /// The entry that allows a connection. Without a scheme, the port suggests one.
    pub fn wanted(scheme: Option<Scheme>, host: &Host, port: u16) -> Self {
        let usual = [Scheme::Https, Scheme::Http].into_iter().find(|scheme| scheme.port() == Some(port));
        let host = if host.is_localhost() { Host::localhost() } else { host.clone() };
        let hosts = Pattern { host, subdomains: false };
        Self { scheme: scheme.or(usual).unwrap_or(Scheme::Tcp), hosts, port }
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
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
        write!(f, "{scheme}{}{}", if self.hosts.subdomains { "*." } else { "" }, self.hosts.host)?;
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
        if self.subdomains { host.is_below(&self.host) } else { *host == self.host }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self == other || self.covers(&other.host) || other.covers(&self.host)
    }
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parent = text.strip_prefix("*.");
        let host = parent.unwrap_or(text);
        if host.contains('*') {
            return Err("`*` stands only for the subdomains of a name, as in *.example.com");
        }
        let parsed: Host = host.parse().map_err(|_| "expected a host, such as api.example.com")?;
        match parsed.address() {
            Some(_) if parent.is_some() => Err("an address has no subdomains"),
            // A reviewer would not read 010.0.0.1 as 8.0.0.1.
            Some(_) if !host.starts_with('[') && parsed.to_string() != host => {
                Err("write an IPv4 address as four decimal numbers with no leading zeros")
            }
            _ => Ok(Self { host: parsed, subdomains: parent.is_some() }),
        }
    }
}
