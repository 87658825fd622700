use std::str::FromStr;

use super::grant::Pattern;
use super::{Grant, Host};

/// A host, `*.` and a name for its subdomains, or `*` for every public host. It has no scheme or port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosts(Pattern);

impl Hosts {
    /// Whether it names a host, read as a grant would be.
    pub fn covers(&self, host: &Host) -> bool {
        self.0.covers(host)
    }

    /// Whether it names a host, read as widely as a denial must be: `*.example.com` takes in `example.com`,
    /// and `localhost` takes in every address that leads to this machine's loopback.
    pub fn denies(&self, host: &Host) -> bool {
        let is_loopback = |host: &Host| {
            host.is_localhost() || host.address().is_some_and(|it| it.is_loopback() || it.is_unspecified())
        };
        self.covers(host)
            || match &self.0 {
                Pattern::Exactly(own) => own.is_localhost() && is_loopback(host),
                Pattern::Below(parent) => parent == host,
                Pattern::Any => false,
            }
    }

    /// Whether denying these hosts leaves nothing of a grant.
    pub fn denies_all_of(&self, grant: &Grant) -> bool {
        match (&self.0, &grant.hosts) {
            (_, Pattern::Exactly(host)) | (Pattern::Below(_), Pattern::Below(host)) => self.denies(host),
            (own, _) => *own == Pattern::Any,
        }
    }
}

impl FromStr for Hosts {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "*" { Ok(Self(Pattern::Any)) } else { text.parse().map(Self) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::{Network, UrlRefusal};

    fn network(grant: &str, denied: &str) -> Network {
        let granted = Network::new(vec![grant.parse().unwrap()], Vec::new()).unwrap();
        granted.denying([(denied.parse().unwrap(), "a rule".into())].into())
    }

    #[test]
    fn a_denied_host_is_neither_reached_nor_looked_up_nor_advised_under_any_grant() {
        for (grant, denied, host, is_reached) in [
            ("*", "*.paste.example", "a.b.paste.example", false),
            ("*", "*.paste.example", "PASTE.example.", false),
            ("*", "*.paste.example", "toothpaste.example", true),
            ("paste.example", "paste.example", "paste.example", false),
            ("*.paste.example", "paste.example", "www.paste.example", true),
            ("localhost", "[::1]", "127.0.0.1", false),
            ("127.0.0.2", "localhost", "127.0.0.2", false),
            ("0.0.0.0", "localhost", "0.0.0.0", false),
            ("localhost", "127.0.0.1", "localhost", false),
            ("localhost", "*", "localhost", true),
            ("localhost", "paste.example", "localhost", true),
            ("10.0.0.1", "localhost", "10.0.0.1", true),
            ("*", "*", "paste.example", false),
        ] {
            let (network, parsed) = (network(grant, denied), host.parse().unwrap());
            assert_eq!(network.destination(&parsed, 443).is_some(), is_reached, "{host}");
            assert_eq!(network.allows_name(&parsed), is_reached, "{host}");
            let refusal = network.allows_url(&format!("https://{host}/")).err();
            assert_eq!(matches!(refusal, Some(UrlRefusal::Denied(_))), !is_reached, "{host}");
        }
    }

    #[test]
    fn a_denied_address_is_not_reached_through_a_name() {
        let network = network("*", "8.8.8.8");
        let destination = network.destination(&"alias.example".parse().unwrap(), 443).unwrap();
        let allows = |address: &str| network.allows_address(&destination, address.parse().unwrap());
        assert_eq!(["8.8.8.8", "::ffff:8.8.8.8", "8.8.4.4"].map(allows), [false, false, true]);
    }

    #[test]
    fn a_grant_is_void_only_if_all_of_it_is_denied() {
        let is_void = |denied: &str, grant: &str| {
            denied.parse::<Hosts>().unwrap().denies_all_of(&grant.parse().unwrap())
        };
        assert!(is_void("*.a.example", "tcp://a.example:22") && is_void("*.a.example", "*.b.a.example"));
        assert!(!is_void("*.a.example", "*") && !is_void("a.example", "*.a.example") && is_void("*", "*"));
        assert!(!is_void("*.a.example", "b.example") && !is_void("*.a.example", "*.b.example"));
        assert!(!is_void("*", "localhost") && is_void("*", "*.a.example"));
    }

    #[test]
    fn a_parent_is_denied_with_its_subdomains_but_not_covered_by_them() {
        let hosts: Hosts = "*.a.example".parse().unwrap();
        let judge = |host: &str| host.parse().map(|host| (hosts.covers(&host), hosts.denies(&host))).unwrap();
        assert_eq!(
            ["x.a.example", "a.example", "b.example"].map(judge),
            [(true, true), (false, true), (false, false)]
        );
    }
}
