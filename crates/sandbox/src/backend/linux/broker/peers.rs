//! Makes the relay's sockets look like the ones that the tool asked for.
//!
//! On the host's network a real UDP socket could send anywhere, so the tool gets one end of a socket pair that
//! leads to the relay's name server. Nothing here is a check: whatever the tool does with such a socket, the
//! kernel lets it reach only its other end.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::BorrowedFd;

use mcp_verify_egress::{DNS_PORT, Relay};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::RecvFlags;

use super::{Answer, Call};

/// The broker does not see a socket close, so it remembers the latest. This is eight times what can be open.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Peers(RefCell<VecDeque<Socket>>);

#[derive(Clone, Copy)]
struct Socket {
    inode: u64,
    /// The address that the tool believes it is talking to.
    peer: SocketAddr,
    is_datagram: bool,
}

impl Peers {
    /// Connects a TCP socket to the relay, and notes where it was meant to go, since some clients check their peer.
    pub(super) fn connect(
        &self,
        relay: &Relay,
        socket: BorrowedFd<'_>,
        peer: SocketAddr,
    ) -> io::Result<Answer> {
        let inode = rustix::fs::fstat(socket)?.st_ino;
        let begun = relay.connect(socket, peer);
        if begun.as_ref().err().is_none_or(|cause| cause.raw_os_error() == Some(libc::EINPROGRESS)) {
            self.remember(Socket { inode, peer, is_datagram: false });
        }
        begun.map(|()| Answer::Done)
    }

    /// Returns `None` if the call is for another part of the broker.
    pub(super) fn answer(&self, relay: &Relay, call: &Call<'_>) -> Option<io::Result<Answer>> {
        let datagram = || self.find(call).filter(|socket| socket.is_datagram);
        let or_proceed = |answer: Option<_>| answer.unwrap_or(Ok(Answer::Proceed));
        Some(match call.number {
            libc::SYS_socket if [libc::AF_INET, libc::AF_INET6].contains(&call.int(0)) => {
                self.open(relay, call)
            }
            libc::SYS_connect => self.aim(datagram()?, call, 1).map(|()| Answer::Done),
            libc::SYS_bind => datagram().map(|_| match call.address(1)?.port() {
                0 => Ok(Answer::Done),
                _ => Err(Errno::ACCESS.into()),
            })?,
            libc::SYS_sendto => {
                or_proceed(datagram().map(|socket| self.aim(socket, call, 4).map(|()| Answer::Proceed)))
            }
            libc::SYS_getpeername => {
                or_proceed(self.find(call).map(|socket| give_address(call, 1, socket.peer)))
            }
            libc::SYS_getsockname => or_proceed(
                datagram()
                    .map(|socket| give_address(call, 1, (Ipv4Addr::LOCALHOST, socket.peer.port()).into())),
            ),
            libc::SYS_recvfrom | libc::SYS_recvmsg => or_proceed(datagram().map(|socket| {
                receive(call, socket.peer).unwrap_or_else(|| fill_in_sender(call, socket.peer))
            })),
            _ => return None,
        })
    }

    fn open(&self, relay: &Relay, call: &Call<'_>) -> io::Result<Answer> {
        let (socket, flags) = (relay.lookup_socket()?, OFlags::from_bits_truncate(call.int(1) as u32));
        rustix::io::ioctl_fionbio(&socket, flags.contains(OFlags::NONBLOCK))?;
        let (inode, peer) = (rustix::fs::fstat(&socket)?.st_ino, (Ipv4Addr::LOCALHOST, DNS_PORT).into());
        self.remember(Socket { inode, peer, is_datagram: true });
        call.give(&socket, flags)
    }

    /// Takes the address in argument `index` as the peer, if it is a name server's.
    fn aim(&self, socket: Socket, call: &Call<'_>, index: usize) -> io::Result<()> {
        let peer = call.address(index)?;
        // musl connects to loopback, and sends nothing, to learn whether the machine has IPv4.
        let is_probe = call.number == libc::SYS_connect && peer.ip().is_loopback();
        if peer.port() != DNS_PORT && !is_probe {
            return Err(Errno::NETUNREACH.into());
        }
        if peer != socket.peer {
            self.remember(Socket { peer, ..socket });
        }
        Ok(())
    }

    fn remember(&self, socket: Socket) {
        let mut sockets = self.0.borrow_mut();
        sockets.truncate(REMEMBERED - 1);
        sockets.push_front(socket);
    }

    fn find(&self, call: &Call<'_>) -> Option<Socket> {
        let link = call.link_to(call.int(0)).read_link().ok()?;
        let inode: u64 = link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()?;
        self.0.borrow().iter().find(|socket| socket.inode == inode).copied()
    }
}

/// Writes an address where argument `index` points, and its length where the next one does.
fn give_address(call: &Call<'_>, index: usize, address: SocketAddr) -> io::Result<Answer> {
    let length = write_address(call, address, call.args[index], call.args[index + 1])?;
    call.write(index + 1, &length.to_ne_bytes()).map(|()| Answer::Done)
}

/// Makes a `recvfrom` and names the sender, since resolvers drop a reply that is not from their name server.
/// Returns `None` if the call would have to wait, or if the broker may not take the socket.
fn receive(call: &Call<'_>, sender: SocketAddr) -> Option<io::Result<Answer>> {
    let socket = (call.number == libc::SYS_recvfrom).then(|| call.descriptor(call.int(0)).ok())??;
    let mut reply = vec![0; call.args[2].min(u16::MAX.into()) as usize];
    let flags = RecvFlags::from_bits_retain(call.int(3) as u32) | RecvFlags::DONTWAIT;
    let (copied, length) = rustix::net::recv(socket, &mut reply[..], flags).ok()?;
    let named = call.write(1, &reply[..copied]).and_then(|()| give_address(call, 4, sender));
    Some(named.map(|_| Answer::Value(length as i64)))
}

/// The kernel names no sender on a socket pair, and so leaves what is written here, though with a length of 0.
fn fill_in_sender(call: &Call<'_>, sender: SocketAddr) -> io::Result<Answer> {
    let (place, length) = match call.number {
        libc::SYS_recvfrom => (call.args[4], call.args[5]),
        // A `msghdr` starts with the address's place and its length.
        _ => (u64::from_ne_bytes(read_exactly(call, call.args[1])?), call.args[1].wrapping_add(8)),
    };
    if place != 0 {
        write_address(call, sender, place, length)?;
    }
    Ok(Answer::Proceed)
}

/// Writes as much of a `sockaddr` as the length at `room` allows, and returns its whole length.
fn write_address(call: &Call<'_>, address: SocketAddr, place: u64, room: u64) -> io::Result<u32> {
    let (family, rest) = match address {
        SocketAddr::V4(address) => (libc::AF_INET, [&address.ip().octets()[..], &[0; 8]].concat()),
        SocketAddr::V6(address) => (libc::AF_INET6, [&[0; 4], &address.ip().octets()[..], &[0; 4]].concat()),
    };
    let bytes = [&(family as u16).to_ne_bytes()[..], &address.port().to_be_bytes(), &rest].concat();
    let room = u32::from_ne_bytes(read_exactly(call, room)?) as usize;
    call.write_at(place, &bytes[..room.min(bytes.len())]).map(|()| bytes.len() as u32)
}

fn read_exactly<const N: usize>(call: &Call<'_>, place: u64) -> io::Result<[u8; N]> {
    Ok(call.read_at(place, N)?.try_into().map_err(|_| Errno::FAULT)?)
}
