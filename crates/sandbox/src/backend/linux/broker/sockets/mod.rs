//! Answers `bind`, `listen` and `connect`, so that a tool's sockets reach each other and its grants, and
//! nothing else.
//!
//! The broker acts on its own copy of the socket and of the address. It never lets the kernel go on with a
//! `connect`, since by then another thread could have changed either.

mod loopback;
mod unix;

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use loopback::Loopback;
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use unix::Unix;

use super::credentials::as_tool;
use super::{Answer, Broker, Call};
use crate::{Event, Profile};

/// The most listeners that are remembered in [`Sockets::listening`].
const MAX_LISTENERS: usize = 4096;

const DATAGRAM: &str =
    "may not open a Unix datagram socket, which could send to any socket outside; use a stream socket";

pub struct Sockets {
    unix: Unix,
    loopback: Loopback,
    /// The inodes of the substitutes that began to listen when they were bound.
    listening: HashSet<u64>,
}

/// The socket that a call names.
struct Socket {
    fd: OwnedFd,
    is_unix: bool,
    /// Whether the broker made it, in place of one that it may not take.
    is_substitute: bool,
}

impl Sockets {
    pub fn new(profile: &Profile) -> io::Result<Self> {
        Ok(Self { unix: Unix::new(profile), loopback: Loopback::new()?, listening: HashSet::new() })
    }

    /// Returns `None` if the call is not about sockets.
    pub(super) fn answer(&mut self, broker: &Broker, call: &Call<'_>) -> Option<io::Result<Answer>> {
        Some(match call.number {
            libc::SYS_socket if call.int(0) == libc::AF_UNIX => Err(match broker.reports_probes {
                true => refuse(broker, DATAGRAM),
                // .NET opens one to learn whether the system has Unix sockets, and loggers go on without theirs.
                false => Errno::ACCESS.into(),
            }),
            libc::SYS_socketpair => unix::datagram_pair(broker, call),
            libc::SYS_bind => self.bind(broker, call),
            libc::SYS_listen => self.listen(broker, call),
            libc::SYS_connect => self.connect(broker, call),
            _ => return None,
        })
    }

    /// With namespaces the kernel binds, since every address that a tool can name there is its own.
    fn bind(&mut self, broker: &Broker, call: &Call<'_>) -> io::Result<Answer> {
        if broker.processes.has_namespaces {
            let is_unix = unix::Address::read(call).ok();
            is_unix.map_or(Ok(()), |address| unix::check_bind(broker, call, &address))?;
            return Ok(Answer::Proceed);
        }
        let socket = Socket::of(broker, call)?;
        match socket.is_unix {
            true => unix::bind(broker, call, &socket.fd)?,
            false => self.loopback.bind(broker, &socket.fd, call.address(1)?.port())?,
        }
        // A substitute is out of the broker's reach by the time that the tool would listen on it.
        if socket.is_substitute {
            self.start_listening(broker, &socket, libc::SOMAXCONN)?;
        }
        Ok(Answer::Done)
    }

    fn listen(&mut self, broker: &Broker, call: &Call<'_>) -> io::Result<Answer> {
        let inode = call.link_to(call.int(0)).metadata().map_err(|_| Errno::BADF)?.ino();
        if self.listening.contains(&inode) {
            return Ok(Answer::Done);
        }
        let socket = Socket::of(broker, call)?;
        if socket.is_unix && broker.processes.has_namespaces {
            // The kernel then tells those who connect that their peer is the tool, and not the launcher.
            return Ok(Answer::Proceed);
        }
        self.start_listening(broker, &socket, call.int(1)).map(|()| Answer::Done)
    }

    fn start_listening(&mut self, broker: &Broker, socket: &Socket, backlog: i32) -> io::Result<()> {
        match socket.is_unix {
            true => unix::listen(broker, &socket.fd, backlog)?,
            false => self.loopback.listen(broker, &socket.fd, backlog)?,
        }
        if socket.is_substitute {
            if self.listening.len() == MAX_LISTENERS {
                self.listening.clear();
            }
            self.listening.insert(rustix::fs::fstat(&socket.fd)?.st_ino);
        }
        Ok(())
    }

    fn connect(&self, broker: &Broker, call: &Call<'_>) -> io::Result<Answer> {
        let Socket { fd: socket, is_unix, .. } = Socket::of(broker, call)?;
        if is_unix {
            return self.unix.connect(broker, call, &socket);
        }
        // In a private network, whatever a datagram socket is connected to lies inside it.
        if broker.processes.has_namespaces && sockopt::socket_type(&socket)? == SocketType::DGRAM {
            match call.read(1, 2)?[..] {
                [0, 0] => net::connect_unspec(&socket)?,
                _ => net::connect(&socket, &call.address(1)?)?,
            }
            return Ok(Answer::Done);
        }
        let (address, relay) = (call.address(1)?, broker.relay.as_ref().ok_or(Errno::ACCESS)?);
        match self.loopback.connect(broker, &socket, address) {
            // The tool's own listener on that port has closed, so a grant for the host's applies again.
            Some(Err(cause)) if cause.kind() == io::ErrorKind::ConnectionRefused && relay.allows(address) => {
            }
            Some(answer) => return answer,
            None => {}
        }
        broker.peers.connect(relay, socket.as_fd(), address)
    }
}

impl Socket {
    /// Takes a copy of the socket in the call's first argument.
    fn of(broker: &Broker, call: &Call<'_>) -> io::Result<Self> {
        let (fd, is_substitute) = match call.descriptor(call.int(0)) {
            // Docker's default profile forbids taking a descriptor, but not giving one.
            Err(cause)
                if cause.kind() == io::ErrorKind::PermissionDenied && !broker.processes.has_namespaces =>
            {
                (substitute(broker, call)?, true)
            }
            taken => (taken?, false),
        };
        Ok(Self { is_unix: sockopt::socket_domain(&fd)? == AddressFamily::UNIX, fd, is_substitute })
    }
}

/// Gives the caller a new socket in place of its own, and of the same kind.
fn substitute(broker: &Broker, call: &Call<'_>) -> io::Result<OwnedFd> {
    let mut protocol = [0; 32];
    let length = rustix::fs::getxattr(call.link_to(call.int(0)), "system.sockprotoname", &mut protocol[..]);
    let (family, kind) = match &protocol[..length.map_err(|_| Errno::NOTSOCK)?] {
        b"TCP\0" => (AddressFamily::INET, SocketType::STREAM),
        b"TCPv6\0" => (AddressFamily::INET6, SocketType::STREAM),
        b"UNIX-STREAM\0" => (AddressFamily::UNIX, SocketType::STREAM),
        b"UNIX\0" => (AddressFamily::UNIX, SocketType::SEQPACKET),
        _ => return Err(Errno::ACCESS.into()),
    };
    let socket = as_tool(broker.account, || Ok(net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?))?;
    call.replace_descriptor(call.int(0), socket.as_fd()).map(|()| socket)
}

/// Runs `connect` so that it cannot block the broker. If it fails with `busy` where the tool itself would
/// have waited, the call is tried again.
fn without_blocking(
    socket: &OwnedFd,
    busy: Errno,
    connect: impl FnOnce() -> io::Result<()>,
) -> io::Result<Answer> {
    let flags = fcntl_getfl(socket)?;
    fcntl_setfl(socket, flags | OFlags::NONBLOCK)?;
    let result = connect();
    fcntl_setfl(socket, flags)?;
    match result {
        Err(cause) if Errno::from_io_error(&cause) == Some(busy) && !flags.contains(OFlags::NONBLOCK) => {
            Ok(Answer::Later)
        }
        result => result.map(|()| Answer::Done),
    }
}

/// Reports something that no grant allows, and returns the error for the tool.
fn refuse(broker: &Broker, what: impl Into<String>) -> io::Error {
    broker.events.report(Event::Unsupported(what.into()));
    Errno::ACCESS.into()
}
