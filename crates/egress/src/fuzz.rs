//! The fuzz targets for DNS queries, TLS hellos and proxy settings. They open no socket.

use std::io::BufReader;
use std::net::Ipv4Addr;

use mcp_verify_policy::network::{Network, Scheme};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, Question, TYPE};

use crate::dns::reply;
use crate::http::fuzz::{request, request_seeds, response, response_seeds};
use crate::tls::read_hello;
use crate::upstream_proxy::Proxies;
use crate::{Limits, Shared, inject, lock};

/// A target's name, seeds, and a check that panics on a broken invariant and gives `None` for refused input.
pub type Target = (&'static str, fn() -> Vec<Vec<u8>>, fn(&[u8]) -> Option<()>);

/// This crate's targets, which `scripts/fuzz` runs.
pub const TARGETS: &[Target] = &[
    ("relay", dns_seeds, dns),
    ("relay", tls_seeds, tls),
    ("relay", || vec!["socks5h://a%40b:c@[::1]:8\n*.b.test:80, 10.0.0.0/8".into()], proxy),
    ("http", request_seeds, request),
    ("http", response_seeds, response),
    ("credentials", inject::fuzz::request_seeds, inject::fuzz::request),
    ("credentials", inject::fuzz::response_seeds, inject::fuzz::response),
];

#[test]
fn every_seed_is_accepted_and_keeps_the_invariants() {
    for (name, seeds, check) in TARGETS {
        assert!(seeds().iter().all(|seed| check(seed).is_some()), "{name}");
    }
}

fn dns_seeds() -> Vec<Vec<u8>> {
    let query = |(name, kind): (&str, TYPE)| {
        let mut query = Packet::new_query(7);
        query.questions.push(Question::new(Name::new_unchecked(name), kind.into(), CLASS::IN.into(), false));
        query.build_bytes_vec().unwrap()
    };
    let questions = [("a.Granted.test", TYPE::A), ("localhost", TYPE::A), ("other.test", TYPE::AAAA)];
    questions.map(query).into()
}

fn dns(input: &[u8]) -> Option<()> {
    let network = Network::new(vec!["*.granted.test".parse().unwrap()], Vec::new()).unwrap();
    // This limit keeps every lookup from leaving the process.
    let limits = Limits { network_requests: Some(0), network_per_minute: None };
    let shared = Shared::new(network, limits, Proxies::new(|_| None), |_| {});
    let bytes = reply(&shared, input, 512)?;
    assert!(bytes.len() <= 512);
    assert_eq!(reply(&shared, &bytes, 512), None, "a reply is answered, which could go on for ever");
    let answer = Packet::parse(&bytes).unwrap();
    assert_eq!(answer.id().to_be_bytes(), input[..2]);
    for record in &answer.answers {
        let RData::A(address) = &record.rdata else { panic!("an answer is no address") };
        let address = Ipv4Addr::from_bits(address.address);
        if address != Ipv4Addr::LOCALHOST {
            let host = lock(&shared.names).host_at(address.into()).unwrap();
            assert_eq!(record.name.to_string().parse(), Ok(host));
        }
    }
    Some(())
}

/// The smallest hello that names a server, in one record and in several.
fn tls_seeds() -> Vec<Vec<u8>> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let name = sized(&[&[0][..], &sized(b"a.Granted.test")].concat());
    let extensions = [&[0, 0][..], &sized(&name), &[0, 13, 0, 4, 0, 2, 4, 3]].concat();
    let body = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0xc0, 0x2b, 1, 0], &sized(&extensions)].concat();
    let hello = [&[1, 0][..], &sized(&body)].concat();
    let records = |size| hello.chunks(size).flat_map(|part| [vec![22, 3, 1], sized(part)].concat()).collect();
    vec![records(512), records(20)]
}

fn tls(input: &[u8]) -> Option<()> {
    let mut rest = input;
    let hello = read_hello(&mut rest).ok()?;
    assert_eq!([&hello.bytes, rest].concat(), input, "the server is not sent what the tool wrote");
    let slowly = read_hello(&mut BufReader::with_capacity(3, &*hello.bytes)).unwrap();
    assert_eq!(slowly.server_name, hello.server_name);
    Some(())
}

/// Takes `HTTPS_PROXY` and `NO_PROXY`. A password adds no header, and no error repeats the setting.
fn proxy(input: &[u8]) -> Option<()> {
    let (address, exempt) = str::from_utf8(input).ok()?.split_once('\n')?;
    let choose = |address: &str| {
        let proxies = Proxies::new(|name| Some(if name == "no_proxy" { exempt } else { address }.into()));
        let chosen = proxies.choose(Scheme::Https, &"a.test".parse().unwrap(), 443);
        chosen.map(|proxy| proxy.map(|proxy| proxy.authorization.clone())).map_err(String::from)
    };
    let header =
        choose(address).inspect_err(|why| assert_eq!(choose("ftp://a").as_ref(), Err(why))).ok()??;
    assert!(!header.strip_suffix("\r\n").unwrap_or(&header).contains(char::is_control));
    Some(())
}
