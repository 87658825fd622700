//! A resolver that forwards no query, so that no data can leave in one. A granted name gets a synthetic
//! address, by which the relay later knows what the tool means to connect to.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};

use mcp_verify_policy::network::{Host, RefusedHost};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, OPCODE, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE};

use crate::Refusal;
use crate::{Shared, lock};

/// The first synthetic address. It is in 198.18.0.0/15, which is set aside for benchmarks and never routed.
const FIRST_ADDRESS: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
/// The table is bounded, because a `*.` grant covers any number of names. Its addresses
/// are never reused, since clients cache them.
const MAX_NAMES: usize = 16_384;

/// The synthetic addresses handed out so far.
#[derive(Default)]
pub struct NameTable {
    hosts: Vec<Host>,
    addresses: HashMap<Host, Ipv4Addr>,
}

impl NameTable {
    pub fn host_at(&self, address: IpAddr) -> Option<Host> {
        let IpAddr::V4(address) = address else { return None };
        self.hosts.get(address.to_bits().checked_sub(FIRST_ADDRESS)? as usize).cloned()
    }

    fn assign(&mut self, host: &Host) -> Option<Ipv4Addr> {
        if !self.addresses.contains_key(host) && self.hosts.len() < MAX_NAMES {
            self.addresses.insert(host.clone(), Ipv4Addr::from_bits(FIRST_ADDRESS + self.hosts.len() as u32));
            self.hosts.push(host.clone());
        }
        self.addresses.get(host).copied()
    }
}

pub(crate) fn answer_one(shared: &Shared, socket: &UdpSocket) {
    // This is RFC 1035's limit, which any one question fits.
    let mut query = [0; 512];
    if let Ok((length, client)) = socket.recv_from(&mut query)
        && let Some(reply) = reply(shared, &query[..length])
    {
        let _ = socket.send_to(&reply, client);
    }
}

pub(crate) fn reply(shared: &Shared, query: &[u8]) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok().filter(|packet| !packet.has_flags(PacketFlag::RESPONSE))?;
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    match (query.opcode(), query.questions.as_slice()) {
        (OPCODE::StandardQuery, [question]) => {
            reply.questions.push(question.clone());
            match look_up(shared, question) {
                Ok(address) => reply.answers.extend(address.map(|address| {
                    ResourceRecord::new(question.qname.clone(), CLASS::IN, 3600, RData::A(address.into()))
                })),
                Err(code) => *reply.rcode_mut() = code,
            }
        }
        _ => *reply.rcode_mut() = RCODE::NotImplemented,
    }
    reply.build_bytes_vec_compressed().ok()
}

fn look_up(shared: &Shared, question: &Question) -> Result<Option<Ipv4Addr>, RCODE> {
    let host: Host = question.qname.to_string().parse().map_err(|_| RCODE::NameError)?;
    if !host.is_localhost() && !shared.grants().allows_name(&host) {
        // A reverse lookup is not reported, because no grant would allow it.
        if question.qtype != QTYPE::TYPE(TYPE::PTR) {
            shared.report(Refusal::Network(RefusedHost::not_granted(None, &host, 443, false)));
        }
        return Err(RCODE::NameError);
    }
    if question.qtype != QTYPE::TYPE(TYPE::A) {
        return Ok(None);
    }
    if host.is_localhost() {
        return Ok(Some(Ipv4Addr::LOCALHOST));
    }
    let address = lock(&shared.names).assign(&host);
    if address.is_none() {
        shared.report(Refusal::Connection(format!("{MAX_NAMES} names have been looked up already")));
    }
    address.map(Some).ok_or(RCODE::ServerFailure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_keeps_its_names_and_takes_no_more() {
        let host = |number| format!("n{number}.example").parse::<Host>().unwrap();
        let mut names = NameTable::default();
        let given: Vec<_> = (0..MAX_NAMES).map(|number| names.assign(&host(number)).unwrap()).collect();
        assert_eq!(names.assign(&host(MAX_NAMES)), None);
        assert_eq!(names.assign(&host(7)), Some(given[7]));
        assert_eq!(names.host_at(given[7].into()), Some(host(7)));
        assert_eq!(names.host_at(Ipv4Addr::from_bits(FIRST_ADDRESS + MAX_NAMES as u32).into()), None);
    }
}
