//! The proxy that the launcher's own environment names. Its address and password stay out of
//! every message.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use mcp_verify_policy::network::{Host, Scheme};
use percent_encoding::percent_decode_str;
use url::Url;

pub struct Proxies {
    https: Option<Result<Proxy, String>>,
    http: Option<Result<Proxy, String>>,
    exempt: Vec<String>,
}

pub struct Proxy {
    pub url: Url,
    /// A whole `Proxy-Authorization` line, or nothing.
    pub authorization: String,
}

impl Proxies {
    pub fn new(variable: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
        let either = |name: &str| set(&name.to_lowercase()).or_else(|| set(name));
        let proxy = |name| {
            let unusable = || {
                format!("{name} must look like http://[user:password@]host:port, or the same with socks5://")
            };
            either(name).map(|value| Proxy::parse(value.trim()).ok_or_else(unusable))
        };
        let exempt = either("NO_PROXY").unwrap_or_default();
        let exempt = exempt.split([',', ' ']).filter(|entry| !entry.is_empty()).map(String::from).collect();
        Self { https: proxy("HTTPS_PROXY"), http: proxy("HTTP_PROXY"), exempt }
    }

    /// The proxy for a destination, if any. An unusable setting is an error, not a reason to go around the proxy.
    pub fn choose(&self, scheme: Scheme, host: &Host, port: u16) -> Result<Option<&Proxy>, &str> {
        let loopback = host.is_localhost() || host.address().is_some_and(|address| address.is_loopback());
        if loopback || self.exempt.iter().any(|entry| exempts(entry, host, port)) {
            return Ok(None);
        }
        let proxy = if scheme == Scheme::Http { &self.http } else { &self.https };
        proxy.as_ref().map(|proxy| proxy.as_ref().map_err(String::as_str)).transpose()
    }
}

impl Proxy {
    fn parse(value: &str) -> Option<Self> {
        let scheme = if value.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{value}")).ok();
        let url = url.filter(|url| ["http", "socks5", "socks5h"].contains(&url.scheme()))?;
        let account = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let token = BASE64_STANDARD.encode(percent_decode_str(&account).collect::<Vec<_>>());
        let authorization =
            if account == ":" { String::new() } else { format!("Proxy-Authorization: Basic {token}\r\n") };
        Some(Self { url, authorization })
    }
}

/// Whether an entry of `NO_PROXY` covers a host.
fn exempts(entry: &str, host: &Host, port: u16) -> bool {
    if let Ok(range) = entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
        return host.address().is_some_and(|address| range.contains(&address));
    }
    let Some((listed, listed_port)) = Host::with_port(entry.trim_start_matches(['*', '.'])) else {
        return entry == "*";
    };
    (host.is_below(&listed) || listed == *host) && listed_port.is_none_or(|listed| listed == port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_covers_names_their_subdomains_ports_and_ranges() {
        for (entry, host, exempt) in [
            ("*", "a.example", true),
            ("A.example", "a.example", true),
            (".a.example", "x.a.example", true),
            ("*.a.example:443", "x.a.example", true),
            ("10.0.0.0/8", "10.1.2.3", true),
            ("fd00::1", "[fd00::1]", true),
            ("a.example", "xa.example", false),
            ("a.example:80", "a.example", false),
            ("10.0.0.0/8", "11.0.0.1", false),
        ] {
            assert_eq!(exempts(entry, &host.parse().unwrap(), 443), exempt, "{entry} {host}");
        }
    }
}
