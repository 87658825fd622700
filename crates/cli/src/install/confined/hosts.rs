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
    fn add(&mut self, url: &Url) -> bool {
        match url.scheme() {
            "https" => self.add_as(Scheme::Https, url),
            "http" => self.add_as(Scheme::Http, url),
            _ => false,
        }
    }

    /// Adds the host at which a registry says that it keeps a file, and says whether it is new. Only a registry
    /// on this machine may name a port of this machine.
    pub fn add_file_host(&mut self, url: &Url, registries: &[Url]) -> bool {
        (!is_on_this_machine(url) || registries.iter().any(is_on_this_machine)) && self.add(url)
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
        let Some(entry) = entry(scheme, url) else { return false };
        let is_new = !self.0.contains(&entry);
        self.0.extend(is_new.then_some(entry));
        is_new
    }
}

/// The grant with which the person lets an installer connect to a proxy itself.
pub fn proxy_grant(url: &Url) -> Option<Grant> {
    entry(Scheme::Tcp, url).map(|(grant, _)| grant)
}

fn entry(scheme: Scheme, url: &Url) -> Option<(Grant, Host)> {
    let host =
        url.host_str()?.parse::<Host>().ok().filter(|host| !host.address().is_some_and(is_metadata))?;
    Some((Grant::wanted(Some(scheme), &host, url.port_or_known_default().unwrap_or(SOCKS_PORT)), host))
}

fn is_on_this_machine(url: &Url) -> bool {
    url.host_str().and_then(|host| host.parse::<Host>().ok()).is_some_and(|host| {
        let address = host.address().map(|address| address.to_canonical());
        address.is_some_and(|address| address.is_loopback() || address.is_unspecified())
            || host.name().is_some_and(|name| name.rsplit('.').next() == Some("localhost"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_registry_on_this_machine_may_keep_its_files_here() {
        for (registry, file, is_added) in [
            ("https://registry.example/", "https://files.example/a", true),
            ("https://registry.example/", "http://localhost:2375/a", false),
            ("https://registry.example/", "http://127.0.0.2:2375/a", false),
            ("https://registry.example/", "http://[::ffff:127.0.0.1]:2375/a", false),
            ("http://localhost:4873/", "http://127.0.0.1:9000/a", true),
        ] {
            let registries = [registry.parse().unwrap()];
            let added = Hosts::of(&registries).add_file_host(&file.parse().unwrap(), &registries);
            assert_eq!(added, is_added, "{registry} {file}");
        }
    }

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
