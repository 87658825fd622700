//! The addresses that stand for names, by which the relay knows what a `connect` means. No packet goes to one.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use mcp_verify_policy::network::{Host, Network};

/// The table is bounded, because a tool can look up any number of names. Its addresses
/// are never reused, since clients cache them.
pub const MAX_NAMES: usize = 16_384;

/// What a stand-in looks like to a tool that checks addresses before it connects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Public,
    Private,
}

/// The stand-ins handed out so far.
#[derive(Default)]
pub struct NameTable {
    hosts: HashMap<IpAddr, Host>,
    addresses: HashMap<(Host, Kind), Ipv4Addr>,
    next: u32,
}

impl NameTable {
    pub fn host_at(&self, address: IpAddr) -> Option<Host> {
        self.hosts.get(&address).cloned()
    }

    /// The stand-in for a name. An address that `network` grants in its own right is passed over.
    pub fn assign(&mut self, host: &Host, kind: Kind, network: &Network) -> Option<Ipv4Addr> {
        let key = (host.clone(), kind);
        while !self.addresses.contains_key(&key) && self.hosts.len() < MAX_NAMES {
            self.next += 1;
            let address = Ipv4Addr::from_bits(kind.base().to_bits() + self.next);
            if !network.names(&IpAddr::from(address).into()) {
                self.hosts.insert(address.into(), host.clone());
                self.addresses.insert(key.clone(), address);
            }
        }
        self.addresses.get(&key).copied()
    }
}

impl Kind {
    fn base(self) -> Ipv4Addr {
        match self {
            // Every range that is set aside counts as not public somewhere, so this is an ordinary one,
            // of the US military, where no tool has a service to reach.
            Self::Public => Ipv4Addr::new(215, 255, 0, 0),
            Self::Private => Ipv4Addr::new(10, 215, 0, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_keeps_its_names_and_takes_no_more() {
        let host = |number| format!("n{number}.example").parse::<Host>().unwrap();
        let mut names = NameTable::default();
        let mut assign = |number| names.assign(&host(number), Kind::Public, &Network::default());
        let given: Vec<_> = (0..MAX_NAMES).map(|number| assign(number).unwrap()).collect();
        assert_eq!(assign(MAX_NAMES), None);
        assert_eq!(assign(7), Some(given[7]));
        assert_eq!(names.host_at(given[7].into()), Some(host(7)));
    }

    #[test]
    fn a_granted_address_never_stands_for_a_name() {
        let network = Network::new(vec!["10.215.0.1".parse().unwrap()], Vec::new()).unwrap();
        let given = NameTable::default().assign(&"db".parse().unwrap(), Kind::Private, &network);
        assert_eq!(given, Some(Ipv4Addr::new(10, 215, 0, 2)));
    }
}
