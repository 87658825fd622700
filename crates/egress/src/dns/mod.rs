//! The tool's name server. Every name gets a stand-in address, so that a refusal comes at `connect`, where
//! the port is known. Only a granted name is ever looked up outside, so that no data can leave in another.

mod names;
mod transport;

use std::net::Ipv4Addr;
use std::time::Instant;

use mcp_verify_policy::network::{Host, RefusedHost, Scheme, is_public};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, OPCODE, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE};

use self::names::MAX_NAMES;
pub use self::names::{Kind, NameTable};
pub(crate) use self::transport::{Tasks, answer_datagram, serve_stream};
use crate::{Refusal, Shared, lock, resolver};

/// This is short, because the answer for a name can change when the name is granted.
const TTL_SECONDS: u32 = 30;

/// The reply to a query. One that is longer than `room` is marked as truncated, and the client then uses TCP.
pub(crate) fn reply(shared: &Shared, query: &[u8], room: usize) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok().filter(|packet| !packet.has_flags(PacketFlag::RESPONSE))?;
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    match (query.opcode(), query.questions.as_slice()) {
        (OPCODE::StandardQuery, [question]) => {
            reply.questions.push(question.clone());
            let record = |data| ResourceRecord::new(question.qname.clone(), CLASS::IN, TTL_SECONDS, data);
            match look_up(shared, question) {
                Ok(found) => reply.answers.extend(found.into_iter().map(record)),
                Err(code) => *reply.rcode_mut() = code,
            }
        }
        _ => *reply.rcode_mut() = RCODE::NotImplemented,
    }
    reply.build_bytes_vec_compressed().ok().filter(|bytes| bytes.len() <= room).or_else(|| {
        reply.answers.clear();
        reply.set_flags(PacketFlag::TRUNCATION);
        reply.build_bytes_vec_compressed().ok()
    })
}

fn look_up(shared: &Shared, question: &Question) -> Result<Vec<RData<'static>>, RCODE> {
    let host = question.qname.to_string().parse::<Host>().ok().filter(|host| host.name().is_some());
    let host = host.ok_or(RCODE::NameError)?;
    match question.qtype {
        QTYPE::TYPE(TYPE::A) => Ok(vec![RData::A(address(shared, &host)?.into())]),
        QTYPE::TYPE(TYPE::AAAA | TYPE::HTTPS) => Ok(Vec::new()),
        QTYPE::TYPE(TYPE::PTR) => Err(RCODE::NameError),
        QTYPE::TYPE(kind @ (TYPE::SRV | TYPE::TXT)) => records(shared, &host, kind),
        _ => Err(RCODE::Refused),
    }
}

fn address(shared: &Shared, host: &Host) -> Result<Ipv4Addr, RCODE> {
    let network = shared.grants();
    if host.is_localhost() || resolver::own_name() == Some(host) && !network.names(host) {
        return Ok(Ipv4Addr::LOCALHOST);
    }
    // For a name with no dot, the C library first tries it in this machine's domain.
    if !network.names(host) && resolver::without_own_domain(host).is_some_and(|short| network.names(&short)) {
        return Err(RCODE::NameError);
    }
    let kind = if network.allows_name(host) { kind_outside(shared, host)? } else { Kind::Public };
    let address = lock(&shared.names).assign(host, kind, &network);
    address.ok_or_else(|| {
        shared.report(Refusal::Connection(format!("{MAX_NAMES} names have been looked up already")));
        RCODE::ServerFailure
    })
}

/// Finds out whether a granted name is public, so that the tool's own check of that comes out as it would outside.
fn kind_outside(shared: &Shared, host: &Host) -> Result<Kind, RCODE> {
    // Behind a proxy, this machine may be unable to resolve any outside name.
    let is_direct = |(scheme, port)| matches!(shared.proxies.choose(scheme, host, port), Ok(None));
    if ![(Scheme::Https, 443), (Scheme::Http, 80)].into_iter().all(is_direct)
        || lock(&shared.lookup_budget).spend(Instant::now()).is_err()
    {
        return Ok(if shared.grants().lists_as_private(host) { Kind::Private } else { Kind::Public });
    }
    shared.meter.reached(host);
    match shared.resolver.addresses(host) {
        Ok(addresses) if addresses.iter().copied().all(is_public) => Ok(Kind::Public),
        Ok(_) => Ok(Kind::Private),
        Err(cause) => {
            shared.report(Refusal::Connection(format!("{host}: {cause}")));
            Err(RCODE::NameError)
        }
    }
}

/// The real SRV or TXT records of a granted name. `*` does not count, as it would show internal records.
fn records(shared: &Shared, host: &Host, kind: TYPE) -> Result<Vec<RData<'static>>, RCODE> {
    let refuse = |refusal| {
        shared.report(refusal);
        RCODE::Refused
    };
    if let Some(why) = shared.grants().denial(host) {
        return Err(refuse(Refusal::Connection(why)));
    }
    if !shared.grants().names(host) {
        return Err(RefusedHost::service(host).map(Refusal::Network).map_or(RCODE::Refused, refuse));
    }
    let spent = lock(&shared.lookup_budget).spend(Instant::now());
    spent.map_err(refuse)?;
    shared.meter.reached(host);
    resolver::records(host, kind)
}
