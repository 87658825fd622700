use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

/// A name or an address in its one canonical spelling, so that equal hosts compare equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host(Kind);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Name(String),
    Address(IpAddr),
}

/// The text is neither a host name nor an IP address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the host is neither a name nor an IP address")]
pub struct InvalidHost;

impl Host {
    /// The name, in lower-case ASCII and with no final dot.
    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            Kind::Name(name) => Some(name),
            Kind::Address(_) => None,
        }
    }

    /// The address, if this is a literal one.
    pub fn address(&self) -> Option<IpAddr> {
        match self.0 {
            Kind::Name(_) => None,
            Kind::Address(address) => Some(address),
        }
    }

    /// Whether this is `localhost`, `127.0.0.1` or `[::1]`.
    pub fn is_localhost(&self) -> bool {
        self.name() == Some("localhost") || self.address().is_some_and(|own| LOCALHOST.contains(&own))
    }

    /// Whether this is a subdomain of `parent`, at any depth.
    pub fn is_below(&self, parent: &Self) -> bool {
        let labels = self.name().zip(parent.name()).and_then(|(name, parent)| name.strip_suffix(parent));
        labels.is_some_and(|labels| labels.ends_with('.'))
    }

    /// Splits `host` or `host:port`, with IPv6 in brackets.
    pub fn with_port(authority: &str) -> Option<(Self, Option<u16>)> {
        let (host, port) = split_port(authority)?;
        Some((host.parse().ok()?, port))
    }

    pub(super) fn localhost() -> Self {
        Self(Kind::Name("localhost".into()))
    }

    /// This host, and then the others whose grants cover it. A client may resolve `localhost` itself or leave that
    /// to the relay, and must fare the same.
    pub(super) fn aliases(&self) -> impl Iterator<Item = Self> {
        let others = match self.address() {
            _ if !self.is_localhost() => Vec::new(),
            Some(_) => vec![Self::localhost()],
            None => LOCALHOST.map(Self::from).into(),
        };
        std::iter::once(self.clone()).chain(others)
    }

    /// Whether the two are equal, or are both spellings of `localhost`.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self == other || self.is_localhost() && other.is_localhost()
    }

    /// Whether this is an IPv4 address that was read from an unusual `text`. Neither a reviewer nor every parser
    /// reads 010.0.0.1 as 8.0.0.1.
    pub(super) fn is_misspelt_by(&self, text: &str) -> bool {
        self.address().is_some() && !text.starts_with('[') && text != self.to_string()
    }
}

/// What `localhost` stands for. It is never looked up.
pub const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Splits off the port, if there is one. It returns `None` if what follows the host is not a port.
pub(super) fn split_port(authority: &str) -> Option<(&str, Option<u16>)> {
    match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => {
            let digits = port.bytes().all(|byte| byte.is_ascii_digit());
            Some((host, Some(port.parse().ok().filter(|port| digits && *port != 0)?)))
        }
        _ => Some((authority, None)),
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self(Kind::Address(address.to_canonical()))
    }
}

impl FromStr for Host {
    type Err = InvalidHost;

    fn from_str(text: &str) -> Result<Self, InvalidHost> {
        // RFC 1035 allows 253 bytes, and a character takes at most four before it is encoded.
        if text.len() > 4 * 253 || text.contains('%') {
            return Err(InvalidHost);
        }
        let name = match url::Host::parse(text).map_err(|_| InvalidHost)? {
            url::Host::Ipv4(address) => return Ok(IpAddr::from(address).into()),
            url::Host::Ipv6(address) => return Ok(IpAddr::from(address).into()),
            url::Host::Domain(name) => name,
        };
        let name = name.strip_suffix('.').unwrap_or(&name);
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let valid = name.len() <= 253 && name.split('.').all(is_label);
        valid.then(|| Self(Kind::Name(name.into()))).ok_or(InvalidHost)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Name(name) => f.write_str(name),
            Kind::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Kind::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}
