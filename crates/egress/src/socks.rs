//! Opens a tunnel through a SOCKS5 proxy, by RFC 1928 and RFC 1929.

use std::io::{self, Read};
use std::net::IpAddr;

use mcp_verify_policy::network::Destination;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::stream::Peer;

pub const PORT: u16 = 1080;

const VERSION: u8 = 5;
const NO_PASSWORD: u8 = 0;
const PASSWORD: u8 = 2;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

/// Asks the proxy for a destination. It is given the name and picks the address, as an HTTP proxy does.
pub fn open(server: &mut Peer, proxy: &Url, destination: &Destination) -> io::Result<()> {
    let has_password = !proxy.username().is_empty();
    let greeting: &[u8] =
        if has_password { &[VERSION, 2, NO_PASSWORD, PASSWORD] } else { &[VERSION, 1, NO_PASSWORD] };
    match ask(server, greeting)? {
        [VERSION, NO_PASSWORD] => {}
        [VERSION, PASSWORD] if has_password => {
            let word = |text| with_length(&percent_decode_str(text).collect::<Vec<_>>());
            let login = [vec![1], word(proxy.username())?, word(proxy.password().unwrap_or_default())?];
            if !matches!(ask(server, &login.concat())?, [_, 0]) {
                return Err(io::Error::other("the proxy refused its password"));
            }
        }
        _ => return Err(io::Error::other("the proxy speaks no SOCKS5, or wants another kind of login")),
    }

    let place = match destination.host().address() {
        Some(IpAddr::V4(address)) => [&[IPV4][..], &address.octets()].concat(),
        Some(IpAddr::V6(address)) => [&[IPV6][..], &address.octets()].concat(),
        None => [vec![NAME], with_length(destination.host().to_string().as_bytes())?].concat(),
    };
    let request = [&[VERSION, CONNECT, 0][..], &place, &destination.port().to_be_bytes()].concat();
    // The answer ends with the proxy's own address, whose first byte is read here, and with its port.
    let rest = match ask(server, &request)? {
        [VERSION, 0, _, IPV4, _] => 3,
        [VERSION, 0, _, IPV6, _] => 15,
        [VERSION, 0, _, NAME, length] => usize::from(length),
        [_, code, ..] => return Err(io::Error::other(format!("the proxy answered with SOCKS code {code}"))),
    };
    server.read_exact(&mut vec![0; rest + 2])
}

fn ask<const N: usize>(server: &mut Peer, message: &[u8]) -> io::Result<[u8; N]> {
    server.get_ref().send(message)?;
    let mut answer = [0; N];
    server.read_exact(&mut answer).map(|()| answer)
}

fn with_length(word: &[u8]) -> io::Result<Vec<u8>> {
    let length = u8::try_from(word.len())
        .map_err(|_| io::Error::other("SOCKS takes no name or password of more than 255 bytes"))?;
    Ok([&[length][..], word].concat())
}
