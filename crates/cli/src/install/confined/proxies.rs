//! The proxy that an installer would use outside the sandbox.

use std::collections::BTreeMap;

use url::Url;

const HTTPS: &str = "HTTPS_PROXY";
const HTTP: &str = "HTTP_PROXY";
const EXEMPT: &str = "NO_PROXY";

/// Proxy variables by name. They can hold passwords, so this is not `Debug`.
#[derive(Clone, Default)]
pub struct Proxies {
    pub(super) variables: BTreeMap<String, String>,
}

impl Proxies {
    /// Reads the person's variables. Each list has the names to try for one scheme, in order.
    pub fn from_variables(for_https: &[&str], for_http: &[&str]) -> Self {
        let first_set = |names: &[&str]| {
            let spellings = names.iter().flat_map(|name| [name.to_lowercase(), (*name).into()]);
            spellings.flat_map(std::env::var).find(|value| !value.trim().is_empty())
        };
        let found = [(HTTPS, for_https), (HTTP, for_http), (EXEMPT, &[EXEMPT])]
            .into_iter()
            .filter_map(|(name, sources)| Some((name.into(), first_set(sources)?)));
        Self { variables: found.collect() }
    }

    /// Applies an installer's own settings, which outrank the variables.
    pub fn with(mut self, https: Option<&str>, http: Option<&str>, exempt: Option<&str>) -> Self {
        for (name, value) in [(HTTPS, https), (HTTP, http), (EXEMPT, exempt)] {
            self.variables.extend(value.filter(|it| !it.is_empty()).map(|it| (name.into(), it.into())));
        }
        self
    }

    /// The proxies to which the installer has to connect itself. The sandbox's relay, which otherwise does that
    /// for it, speaks only plain HTTP and SOCKS5 to a proxy.
    pub(super) fn unrelayed(&self) -> Vec<Url> {
        let parse = |value: &String| {
            let scheme = if value.contains("://") { "" } else { "http://" };
            Url::parse(&format!("{scheme}{}", value.trim())).ok()
        };
        let all: Vec<_> = [HTTPS, HTTP].iter().filter_map(|name| parse(self.variables.get(*name)?)).collect();
        let is_relayed = |url: &Url| ["http", "socks5", "socks5h"].contains(&url.scheme());
        if all.iter().all(is_relayed) { Vec::new() } else { all }
    }
}
