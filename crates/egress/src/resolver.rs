//! What this machine knows of names, and the lookups that the launcher makes for granted ones.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{fs, io};

use mcp_verify_policy::network::{Host, LOCALHOST, is_metadata, is_public};
use simple_dns::rdata::{OPT, RData};
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};

use crate::lock;

/// The port of a name server.
pub const DNS_PORT: u16 = 53;
/// Long enough for a connection to use the addresses that the lookup before it found.
const REUSE: Duration = Duration::from_secs(5);
/// How long each name server may take. Clients wait five seconds.
const QUERY_TIMEOUT: Duration = Duration::from_secs(2);
/// The public DNS has no names below these.
const LOCAL_DOMAINS: [&str; 9] =
    ["localhost", "localdomain", "local", "internal", "intranet", "lan", "corp", "home", "home.arpa"];
/// The first labels of the clouds' metadata services, for which `private` is never suggested.
const METADATA_NAMES: [&str; 2] = ["metadata", "instance-data"];

/// The system's resolver, with its latest answers.
#[derive(Default)]
pub struct Resolver(Mutex<HashMap<Host, (Vec<IpAddr>, Instant)>>);

impl Resolver {
    pub fn addresses(&self, host: &Host) -> io::Result<Vec<IpAddr>> {
        let name = match host.address() {
            Some(address) => return Ok(vec![address]),
            None if host.is_localhost() => return Ok(LOCALHOST.into()),
            None => host.to_string(),
        };
        let mut recent = lock(&self.0);
        recent.retain(|_, (_, found)| found.elapsed() < REUSE);
        if let Some((addresses, _)) = recent.get(host) {
            return Ok(addresses.clone());
        }
        drop(recent);
        let addresses: Vec<_> = (name, 0).to_socket_addrs()?.map(|address| address.ip()).collect();
        lock(&self.0).insert(host.clone(), (addresses.clone(), Instant::now()));
        Ok(addresses)
    }

    #[cfg(test)]
    pub fn pin(&self, host: &Host, address: IpAddr) {
        lock(&self.0).insert(host.clone(), (vec![address], Instant::now() + Duration::from_secs(3600)));
    }
}

/// Whether a name will need `private`, as far as that shows without asking a name server.
pub fn looks_private(host: &Host) -> bool {
    static HOSTS: LazyLock<String> = LazyLock::new(|| fs::read_to_string("/etc/hosts").unwrap_or_default());
    looks_private_with(&HOSTS, host)
}

fn looks_private_with(hosts_file: &str, host: &Host) -> bool {
    let Some(name) = host.name().filter(|_| !host.is_localhost()) else { return false };
    if METADATA_NAMES.iter().any(|first| name.split('.').next() == Some(first)) {
        return false;
    }
    let address_in = |line: &str| {
        let mut words = line.split('#').next()?.split_ascii_whitespace();
        words.next()?.parse::<IpAddr>().ok().filter(|_| words.any(|word| word.eq_ignore_ascii_case(name)))
    };
    let listed: Vec<_> = hosts_file.lines().filter_map(address_in).collect();
    if !listed.is_empty() {
        return !listed.into_iter().any(|address| is_public(address) || is_metadata(address));
    }
    let is_below = |domain: &&str| name.strip_suffix(domain).is_some_and(|labels| labels.ends_with('.'));
    !name.contains('.') || LOCAL_DOMAINS.iter().any(is_below)
}

/// This machine's name.
pub fn own_name() -> Option<&'static Host> {
    static NAME: LazyLock<Option<Host>> =
        LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/hostname").ok()?.trim().parse().ok());
    NAME.as_ref()
}

/// The first label of a name whose other labels are this machine's domain.
pub fn without_own_domain(host: &Host) -> Option<Host> {
    let (label, domain) = host.name()?.split_once('.')?;
    label
        .parse()
        .ok()
        .filter(|_| own_name().and_then(|own| Some(own.name()?.split_once('.')?.1)) == Some(domain))
}

/// Asks the system's name servers for records other than addresses. The query is written afresh, so that
/// only the name and the type come from the tool.
pub fn records(host: &Host, kind: TYPE) -> Result<Vec<RData<'static>>, RCODE> {
    let name = host.to_string();
    let mut query = Packet::new_query(RandomState::new().hash_one(&name) as u16);
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    query.questions.push(Question::new(Name::new_unchecked(&name), kind.into(), CLASS::IN.into(), false));
    let mut buffer = [0; 4096];
    *query.opt_mut() = Some(OPT { opt_codes: Vec::new(), udp_packet_size: buffer.len() as u16, version: 0 });
    let ask = |server: IpAddr| {
        let any =
            if server.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket
            .set_read_timeout(Some(QUERY_TIMEOUT))
            .and_then(|()| socket.connect((server, DNS_PORT)))
            .ok()?;
        socket.send(&query.build_bytes_vec().ok()?).ok()?;
        let length = socket.recv(&mut buffer).ok()?;
        let reply = Packet::parse(&buffer[..length]).ok()?;
        match reply.rcode() {
            _ if reply.id() != query.id() || reply.has_flags(PacketFlag::TRUNCATION) => None,
            RCODE::NoError => {
                let data = reply.answers.into_iter().map(|record| record.rdata.into_owned());
                Some(Ok(data.filter(|data| data.type_code() == kind).collect()))
            }
            RCODE::NameError => Some(Err(RCODE::NameError)),
            _ => None,
        }
    };
    let settings = fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let server_in = |line: &str| line.strip_prefix("nameserver")?.split_whitespace().next()?.parse().ok();
    settings.lines().filter_map(server_in).find_map(ask).unwrap_or(Err(RCODE::ServerFailure))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_is_suggested_for_a_local_name_but_never_for_a_metadata_service() {
        let file = "10.0.0.5 DB.example # note.example\n11.0.0.1 open.lan\n169.254.0.9 agent.example\n";
        let looks_private = |name: &str| looks_private_with(file, &name.parse().unwrap());
        for name in ["wiki", "wiki.internal", "db.example"] {
            assert!(looks_private(name), "{name}");
        }
        for name in
            ["note.example", "a.plan", "open.lan", "agent.example", "metadata.cloud.internal", "localhost"]
        {
            assert!(!looks_private(name), "{name}");
        }
    }
}
