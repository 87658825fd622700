//! Opens the outer half of a granted connection.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use mcp_verify_policy::network::{Destination, RefusedHost, Scheme, is_metadata};

use crate::Refusal;
use crate::open_streams::Need;
use crate::refusal::Failure;
use crate::stream::{HANDSHAKE_TIMEOUT, Peer};
use crate::upstream_proxy::Proxy;
use crate::{Shared, http, socks};

/// How long an address may stay silent while there is another to try.
const PER_ADDRESS_TIMEOUT: Duration = Duration::from_secs(3);

/// Connects to the destination, directly or through the upstream proxy. The proxy is returned too
/// if it still has to be told the destination, as with plain HTTP.
pub(crate) fn dial<'a>(
    shared: &'a Shared,
    destination: &Destination,
    scheme: Scheme,
    is_revocable: bool,
) -> Result<(Peer, Option<&'a Proxy>), Failure> {
    let proxy = shared.proxies.choose(scheme, destination.host(), destination.port());
    let allowed = |address: &SocketAddr| shared.grants().allows_address(destination, address.ip());
    let need = |address| is_revocable.then(|| Need { destination: destination.clone(), scheme, address });
    // The grant may be taken away after the tool has connected: before the lookup, or while this dials.
    let check = |address| match need(address).is_none_or(|need| need.is_met_by(&shared.grants())) {
        true => Ok(()),
        false => {
            Err(Failure::Refused(shared.not_granted(Some(scheme), destination.host(), destination.port())))
        }
    };
    let register = |stream: TcpStream, address| {
        let server = shared.streams.register(stream, need(address))?;
        check(address).map(|()| server)
    };
    let refuse = |addresses: &[SocketAddr]| {
        let denial = addresses.iter().find_map(|address| shared.grants().denial(&address.ip().into()));
        let denied = |why| Failure::Refused(Refusal::Connection(format!("{destination}: {why}")));
        denial.map_or_else(|| not_public(destination, addresses), denied)
    };
    check(None)?;
    shared.meter.reached(destination.host());
    let Some(proxy) = proxy.map_err(io::Error::other)? else {
        let (addresses, refused): (Vec<_>, Vec<_>) =
            resolve(shared, destination)?.into_iter().partition(allowed);
        if addresses.is_empty() {
            return Err(refuse(&refused));
        }
        let stream = connect(&addresses)?;
        let address = stream.peer_addr()?.ip();
        return Ok((register(stream, Some(address))?, None));
    };
    // Proxies filter by name, so the proxy gets the name and picks the address. Often it alone can
    // resolve outside names; where we can too, none may be private.
    let found = resolve(shared, destination).unwrap_or_default();
    if !found.iter().all(allowed) {
        return Err(refuse(&found));
    }
    let stream = (proxy.url.socket_addrs(|| Some(socks::PORT)).and_then(|addresses| connect(&addresses)))
        .map_err(|cause| io::Error::other(format!("cannot reach the proxy: {cause}")))?;
    let mut server = register(stream, None)?;
    if proxy.url.scheme() != "http" {
        socks::open(&mut server, &proxy.url, destination)?;
        return Ok((server, None));
    }
    if scheme == Scheme::Http {
        return Ok((server, Some(proxy)));
    }
    let request =
        format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n{}\r\n", proxy.authorization);
    server.get_ref().send(request.as_bytes())?;
    match http::Response::read(&mut server)?.status {
        200..300 => Ok((server, None)),
        status => Err(io::Error::other(format!("the proxy answered {status}")).into()),
    }
}

/// Any page can name a host that leads to a metadata service, so no grant is suggested for one.
fn not_public(destination: &Destination, addresses: &[SocketAddr]) -> Failure {
    Failure::Refused(if addresses.iter().any(|address| is_metadata(address.ip())) {
        Refusal::Connection(format!("{destination} leads to a link-local or cloud metadata address"))
    } else {
        Refusal::Network(RefusedHost::private_address(destination.host(), destination.port()))
    })
}

fn resolve(shared: &Shared, destination: &Destination) -> io::Result<Vec<SocketAddr>> {
    let addresses = shared.resolver.addresses(destination.host())?;
    Ok(addresses.into_iter().map(|address| (address, destination.port()).into()).collect())
}

/// The first address that answers, or else the failure of the most preferred one.
fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut failure = None;
    for (index, address) in addresses.iter().enumerate() {
        let timeout = if index + 1 < addresses.len() { PER_ADDRESS_TIMEOUT } else { HANDSHAKE_TIMEOUT };
        match TcpStream::connect_timeout(address, timeout) {
            Ok(stream) => return Ok(stream),
            Err(cause) => failure = failure.or(Some(cause)),
        }
    }
    Err(failure.unwrap_or(ErrorKind::AddrNotAvailable.into()))
}

#[cfg(test)]
mod tests {
    use mcp_verify_policy::network::Network;

    use super::*;

    #[test]
    fn private_is_not_suggested_for_a_name_that_leads_to_a_metadata_service() {
        let network = Network::new(vec!["*".parse().unwrap()], Vec::new()).unwrap();
        let destination = network.destination(&"a.test".parse().unwrap(), 80).unwrap();
        let suggests = |address: &str| {
            matches!(
                not_public(&destination, &[address.parse().unwrap()]),
                Failure::Refused(Refusal::Network(_))
            )
        };
        assert_eq!(
            ["10.0.0.1:80", "169.254.169.254:80", "[fd00:ec2::254]:80"].map(suggests),
            [true, false, false]
        );
    }
}
