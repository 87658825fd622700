//! Which hosts an installer may reach.

use anyhow::Result;
use mcp_verify_policy::network::{Grant, Host, Network, Scheme, is_metadata};
use url::Url;

/// Public registries, each with a host on which it keeps files.
const FILE_HOSTS: &[(&str, &str)] = &[
    ("pypi.org", "files.pythonhosted.org"),
    ("pypi.python.org", "pypi.org"),
    ("pypi.python.org", "files.pythonhosted.org"),
    ("test.pypi.org", "test-files.pythonhosted.org"),
    ("registry.yarnpkg.com", "registry.npmjs.org"),
    ("registry.npmmirror.com", "cdn.npmmirror.com"),
    ("npm.pkg.github.com", "pkg-npm.githubusercontent.com"),
];

const SOCKS_PORT: u16 = 1080;

/// The hosts that the person's settings or their registries have named. Any of them may have a private address,
/// since a company's resolver often sends a public registry's name to its mirror.
pub struct Hosts(Vec<(Grant, Host)>);

impl Hosts {
    /// The registries, and the hosts where they are known to keep files.
    pub fn of(registries: &[Url]) -> Self {
        let mut hosts = Self(Vec::new());
        for url in registries {
            hosts.add(url);
            let known = FILE_HOSTS.iter().filter(|(registry, _)| url.host_str() == Some(registry));
            known
                .flat_map(|(_, files)| format!("https://{files}").parse())
                .for_each(|url| _ = hosts.add(&url));
        }
        hosts
    }

    /// Adds the host of a web address, and says whether it is new.
    pub fn add(&mut self, url: &Url) -> bool {
        match url.scheme() {
            "https" => self.add_as(Scheme::Https, url),
            "http" => self.add_as(Scheme::Http, url),
            _ => false,
        }
    }

    pub fn add_proxy(&mut self, url: &Url) {
        self.add_as(Scheme::Tcp, url);
    }

    /// These hosts, and those that the person has `granted`, which must be public unless their address is granted.
    pub fn network(&self, granted: &[Grant]) -> Result<Network> {
        let grants = self.0.iter().map(|(grant, _)| grant).chain(granted).cloned().collect();
        let names =
            self.0.iter().filter(|(_, host)| !host.is_localhost()).filter_map(|(_, host)| host.name());
        Ok(Network::new(grants, names.map(Into::into).collect())?)
    }

    fn add_as(&mut self, scheme: Scheme, url: &Url) -> bool {
        let host = url.host_str().and_then(|host| host.parse::<Host>().ok());
        let Some(host) = host.filter(|host| !host.address().is_some_and(is_metadata)) else { return false };
        let entry =
            (Grant::wanted(Some(scheme), &host, url.port_or_known_default().unwrap_or(SOCKS_PORT)), host);
        let is_new = !self.0.contains(&entry);
        self.0.extend(is_new.then_some(entry));
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_opens_its_own_port_and_its_known_file_host_and_nothing_else() {
        let urls =
            ["https://pypi.org/simple/", "http://10.1.2.3:8081/npm/", "https://[fd00::1]/", "file:///a"];
        let hosts = Hosts::of(&urls.map(|url| url.parse().unwrap()));
        let network = hosts.network(&["more.example".parse().unwrap()]).unwrap();
        for (url, is_allowed) in [
            ("https://files.pythonhosted.org/a.whl", true),
            ("http://10.1.2.3:8081/a.tgz", true),
            ("https://[fd00::1]/a.tgz", true),
            ("https://more.example/a.tgz", true),
            ("http://10.1.2.3/a.tgz", false),
            ("http://pypi.org/simple/", false),
            ("https://registry.npmjs.org/a", false),
        ] {
            assert_eq!(network.allows_url(url).is_ok(), is_allowed, "{url}");
        }
        let is_private = |name: &str| network.lists_as_private(&name.parse().unwrap());
        assert_eq!(["files.pythonhosted.org", "more.example"].map(is_private), [true, false]);
    }
}
