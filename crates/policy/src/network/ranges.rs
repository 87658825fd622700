//! Which addresses belong to the public internet, after IANA's special-purpose registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

const SPECIAL_V4: [Ipv4Net; 15] = [
    v4([0, 0, 0, 0], 8),       // this network; Linux takes 0.0.0.0 for loopback
    v4([10, 0, 0, 0], 8),      // private
    v4([100, 64, 0, 0], 10),   // CGNAT
    v4([127, 0, 0, 0], 8),     // loopback
    v4([169, 254, 0, 0], 16),  // link-local
    v4([172, 16, 0, 0], 12),   // private
    v4([192, 0, 0, 0], 24),    // protocol assignments
    v4([192, 0, 2, 0], 24),    // documentation
    v4([192, 88, 99, 0], 24),  // 6to4 relays
    v4([192, 168, 0, 0], 16),  // private
    v4([198, 18, 0, 0], 15),   // benchmarking
    v4([198, 51, 100, 0], 24), // documentation
    v4([203, 0, 113, 0], 24),  // documentation
    v4([224, 0, 0, 0], 4),     // multicast
    v4([240, 0, 0, 0], 4),     // reserved, and broadcast
];

/// Where clouds serve a machine's credentials. One of these lies in a public range.
const METADATA_V4: [Ipv4Net; 3] = [
    v4([169, 254, 0, 0], 16),     // most clouds
    v4([168, 63, 129, 16], 32),   // Azure's host agent
    v4([100, 100, 100, 200], 32), // Alibaba
];
const METADATA_V6: [Ipv6Net; 2] = [
    v6(0xfe80, 0, 10),     // link-local
    v6(0xfd00, 0xec2, 32), // AWS
];

/// The loopback, unique local, link-local and multicast addresses all lie outside this range.
const GLOBAL_UNICAST: Ipv6Net = v6(0x2000, 0, 3);
const SPECIAL_V6: [Ipv6Net; 3] = [
    v6(0x2001, 0, 23),     // protocol assignments, Teredo among them
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x3fff, 0, 20),     // documentation
];
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);
const SIX_TO_FOUR: Ipv6Net = v6(0x2002, 0, 16);

/// Whether an address belongs to the public internet.
pub fn is_public(address: IpAddr) -> bool {
    match innermost(address) {
        IpAddr::V4(address) => !SPECIAL_V4.iter().chain(&METADATA_V4).any(|range| range.contains(&address)),
        IpAddr::V6(address) => {
            GLOBAL_UNICAST.contains(&address) && !SPECIAL_V6.iter().any(|range| range.contains(&address))
        }
    }
}

/// Whether an address is link-local, or may be a cloud's metadata service.
pub fn is_metadata(address: IpAddr) -> bool {
    match innermost(address) {
        IpAddr::V4(address) => METADATA_V4.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) => METADATA_V6.iter().any(|range| range.contains(&address)),
    }
}

/// The IPv4 address inside a mapped, NAT64 or 6to4 address, or else the address itself.
fn innermost(address: IpAddr) -> IpAddr {
    let embedded = |bits: u128| Ipv4Addr::from_bits(bits as u32).into();
    match address {
        IpAddr::V6(address) if NAT64.contains(&address) => embedded(address.to_bits()),
        IpAddr::V6(address) if SIX_TO_FOUR.contains(&address) => embedded(address.to_bits() >> 80),
        _ => address.to_canonical(),
    }
}

const fn v4(octets: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix)
}

const fn v6(first: u16, second: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix)
}
