use std::fmt;

use serde::Serialize;

use super::{Grant, Host, Scheme};

/// A host that a tool was refused, with the config entries that would allow it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct RefusedHost {
    /// A name in lower-case ASCII, or an address.
    pub host: String,
    /// The port, if the tool got as far as naming one.
    pub port: Option<u16>,
    /// What the tool spoke, if it got as far as speaking.
    pub scheme: Option<Scheme>,
    /// Why it was refused.
    pub cause: Cause,
    /// The entry to add to `network`, if one is missing.
    pub network: Option<String>,
    /// The entry to add to `private`, if one is known to be missing.
    pub private: Option<String>,
}

/// Why a host was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// No grant covers this host, port and scheme.
    NotGranted,
    /// The name is granted, but it resolved to an address that is not public.
    PrivateAddress,
}

impl RefusedHost {
    /// A connection that no grant covers. `needs_private` says that the name is known not to be public.
    pub fn not_granted(scheme: Option<Scheme>, host: &Host, port: u16, needs_private: bool) -> Self {
        Self {
            host: host.to_string(),
            port: Some(port),
            scheme,
            cause: Cause::NotGranted,
            network: Some(Grant::wanted(scheme, host, port).to_string()),
            private: needs_private.then(|| host.to_string()),
        }
    }

    /// The lookup of an SRV name that no grant covers, where the name tells which entry its targets need.
    /// MongoDB requires them to share the cluster's parent domain.
    pub fn service(name: &Host) -> Option<Self> {
        let cluster = name.name()?.strip_prefix("_mongodb._tcp.")?;
        let parent = cluster.split_once('.').map(|(_, parent)| parent).filter(|parent| parent.contains('.'));
        let network = Some(format!("tcp://*.{}:27017", parent.unwrap_or(cluster)));
        let (host, cause) = (cluster.into(), Cause::NotGranted);
        Some(Self { host, port: None, scheme: Some(Scheme::Tcp), cause, network, private: None })
    }

    /// Whether this is a request that Chromium makes as it starts and goes on without: for the time, or for a
    /// spelling dictionary. Turning features off would override the options of the browser's driver.
    pub fn is_probe(&self) -> bool {
        [("clients2.google.com", Some(80)), ("redirector.gvt1.com", Some(443))]
            .contains(&(self.host.as_str(), self.port))
    }

    /// A connection to a granted name that `private` would have to list.
    pub fn private_address(host: &Host, port: u16) -> Self {
        Self { cause: Cause::PrivateAddress, network: None, ..Self::not_granted(None, host, port, true) }
    }
}

/// Shows the missing entries as the config spells them. A valid host holds nothing that needs escaping.
impl fmt::Display for RefusedHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = [("network", &self.network), ("private", &self.private)];
        let entries =
            entries.iter().filter_map(|(key, entry)| Some(format!("{key} = [\"{}\"]", entry.as_ref()?)));
        f.write_str(&entries.collect::<Vec<_>>().join(" and "))
    }
}

/// Decides on connections to public hosts that are not granted.
pub trait Asker: Send + Sync {
    /// Says at once whether anybody can be asked. If not, `connect` fails, where a later refusal could only reset
    /// the connection, which many clients retry.
    fn can_ask(&self, refused: &RefusedHost) -> bool;

    /// Runs on a thread of its own while the connection waits, and `true` lets that one connection through.
    fn ask(&self, refused: &RefusedHost) -> bool;
}
