//! TCP listeners that only the tool's own processes can reach.
//!
//! A private network gives that by itself. On the host's, a listener is moved to a loopback address of this
//! launch, so that it takes no port from another program, and it requires TCP signatures (RFC 2385) by a key
//! that only the broker knows. The kernel drops every segment that lacks one, and a signed connection is
//! accepted by no other listener.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, sockopt};

use super::super::credentials::as_tool;
use super::super::{Answer, Broker};
use super::{refuse, without_blocking};
use crate::backend::linux::sys;

pub struct Loopback {
    key: [u8; 32],
    /// The middle of this launch's addresses, `127.A.B.4` and `127.A.B.6`.
    subnet: [u8; 2],
    /// Where the tool last listened on each port.
    listeners: HashMap<u16, IpAddr>,
}

impl Loopback {
    pub fn new() -> io::Result<Self> {
        let (mut key, mut subnet) = ([0; 32], [0; 2]);
        let mut random = File::open("/dev/urandom")?;
        random.read_exact(&mut key).and_then(|()| random.read_exact(&mut subnet))?;
        // Systems use the low addresses for resolvers and host names.
        Ok(Self { key, subnet: [subnet[0] | 0x80, subnet[1]], listeners: HashMap::new() })
    }

    /// Binds without namespaces, to this launch's address whatever address was asked for.
    pub fn bind(&self, broker: &Broker, socket: &OwnedFd, port: u16) -> io::Result<()> {
        let address = spelled_for(socket, self.own_address(socket)?, port)?;
        as_tool(broker.account, || Ok(net::bind(socket, &address)?))
    }

    pub fn listen(&mut self, broker: &Broker, socket: &OwnedFd, backlog: i32) -> io::Result<()> {
        let bound = || io::Result::Ok(SocketAddr::try_from(net::getsockname(socket)?)?);
        if !broker.processes.has_namespaces {
            let own = self.own_address(socket)?;
            // This fails for a socket that a connection has bound elsewhere.
            if bound()?.ip().to_canonical() != own {
                self.bind(broker, socket, 0)?;
            }
            self.sign(broker, socket, Ipv4Addr::UNSPECIFIED.into(), 0)?;
        }
        net::listen(socket, backlog)?;
        let address = bound()?;
        self.listeners.insert(address.port(), address.ip().to_canonical());
        Ok(())
    }

    /// Returns `None` unless `wanted` is a loopback address with a port on which the tool has listened.
    pub fn connect(
        &self,
        broker: &Broker,
        socket: &OwnedFd,
        wanted: SocketAddr,
    ) -> Option<io::Result<Answer>> {
        let ip = wanted.ip().to_canonical();
        let listener =
            *self.listeners.get(&wanted.port()).filter(|_| ip.is_loopback() || ip.is_unspecified())?;
        Some(without_blocking(socket, Errno::INPROGRESS, || {
            let mut address = wanted;
            if !broker.processes.has_namespaces {
                // The kernel does not answer a signed segment for a closed port.
                if !is_listening(listener, wanted.port())? {
                    return Err(Errno::CONNREFUSED.into());
                }
                address = spelled_for(socket, listener, wanted.port())?;
                self.sign(broker, socket, listener, 32)?;
            }
            // Over loopback the handshake is over at once, and a second call gives its outcome.
            match net::connect(socket, &address) {
                Err(Errno::INPROGRESS | Errno::ALREADY) => {}
                outcome => return Ok(outcome?),
            }
            let outcome = net::connect(socket, &address);
            Ok(outcome.map_err(|cause| if cause == Errno::ALREADY { Errno::INPROGRESS } else { cause })?)
        }))
    }

    /// Each family has its own, since programs listen on the same port with both.
    fn own_address(&self, socket: &OwnedFd) -> io::Result<IpAddr> {
        let family = if sockopt::socket_domain(socket)? == AddressFamily::INET6 { 6 } else { 4 };
        Ok([127, self.subnet[0], self.subnet[1], family].into())
    }

    /// Requires a signature on every segment to or from the peers that share `prefix` bits with `peer`.
    fn sign(&self, broker: &Broker, socket: &OwnedFd, peer: IpAddr, prefix: u8) -> io::Result<()> {
        let peer = spelled_for(socket, peer, 0)?.ip();
        sys::set_tcp_key(socket.as_fd(), peer, prefix, &self.key).map_err(|cause| {
            let what = format!(
                "may not listen on a TCP port: that needs user namespaces or the kernel's TCP signatures \
                 ({cause}); `mcp-verify doctor` says how to enable namespaces"
            );
            refuse(broker, what)
        })
    }
}

/// Whether the host has a listener at one of this launch's addresses.
fn is_listening(ip: IpAddr, port: u16) -> io::Result<bool> {
    let IpAddr::V4(ip) = ip else { return Ok(false) };
    let table = if ip.octets()[3] == 6 { "/proc/net/tcp6" } else { "/proc/net/tcp" };
    let wanted = format!("{:08X}:{port:04X} ", u32::from_ne_bytes(ip.octets()));
    // Listeners, whose state is 0A, come first.
    let rows = BufReader::new(File::open(table)?).lines().skip(1).map_while(Result::ok);
    Ok(rows.take_while(|row| row.split_whitespace().nth(3) == Some("0A")).any(|row| row.contains(&wanted)))
}

/// An IPv4 address in the form that a socket takes, which for an IPv6 socket is a mapped address.
fn spelled_for(socket: &OwnedFd, ip: IpAddr, port: u16) -> io::Result<SocketAddr> {
    let (IpAddr::V4(four), AddressFamily::INET6) = (ip, sockopt::socket_domain(socket)?) else {
        return Ok((ip, port).into());
    };
    // This fails on a bound socket, which has been through here already.
    let _ = sockopt::set_ipv6_v6only(socket, false);
    Ok((four.to_ipv6_mapped(), port).into())
}
