//! Points a tool's own socket at the relay. Only Linux lets the launcher act on such a socket.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;

use mcp_verify_policy::network::Host;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, sockopt};

use crate::admission::Target;
use crate::{DNS_PORT, Refusal, Relay, lock};

impl Relay {
    /// Carries out the tool's `connect(2)` on a TCP socket, which only ever reaches the listener.
    /// Every error has an OS code.
    pub fn connect(&self, socket: BorrowedFd<'_>, address: SocketAddr) -> io::Result<()> {
        if sockopt::socket_protocol(socket)? != Some(net::ipproto::TCP) {
            return Err(Errno::ACCESS.into());
        }
        let flags = fcntl_getfl(socket)?;
        fcntl_setfl(socket, flags | OFlags::NONBLOCK)?;
        let begun = self.begin(socket, address);
        fcntl_setfl(socket, flags)?;
        if begun != Err(Errno::INPROGRESS) || flags.contains(OFlags::NONBLOCK) {
            return Ok(begun?);
        }
        // Over loopback the handshake is over already, unless the listener's queue is full.
        let timeout = Timespec { tv_sec: 2, tv_nsec: 0 };
        if poll(&mut [PollFd::new(&socket, PollFlags::OUT)], Some(&timeout))? == 0 {
            net::connect_unspec(socket)?;
            return Err(Errno::TIMEDOUT.into());
        }
        Ok(sockopt::socket_error(socket)??)
    }

    /// Whether the grants cover an address as the tool sees it. Nothing is counted or reported.
    pub fn allows(&self, address: SocketAddr) -> bool {
        self.shared.grants().destination(&self.host_at(address.ip()), address.port()).is_some()
    }

    fn host_at(&self, address: IpAddr) -> Host {
        lock(&self.shared.names).host_at(address.to_canonical()).unwrap_or(address.into())
    }

    fn begin(&self, socket: BorrowedFd<'_>, wanted: SocketAddr) -> Result<(), Errno> {
        let listener = if sockopt::socket_domain(socket)? == AddressFamily::INET6 {
            // This fails on a bound socket, and then so does the connection.
            let _ = sockopt::set_ipv6_v6only(socket, false);
            SocketAddr::from((self.address.ip().to_ipv6_mapped(), self.address.port()))
        } else {
            self.address.into()
        };
        // Some clients ask whether a connection is up by connecting again.
        if net::getpeername(socket).is_ok() {
            return net::connect(socket, &listener);
        }
        let refuse = |refusal| {
            self.shared.report(refusal);
            Errno::ACCESS
        };
        let permit = lock(&self.shared.pending).permit();
        let permit = permit.map_err(refuse)?;
        let target = self.target(wanted.ip(), wanted.port()).map_err(refuse)?;
        // The lock is held until the source is recorded, so that the listener cannot look for it too early.
        let mut pending = lock(&self.shared.pending);
        let begun = net::connect(socket, &listener);
        if matches!(begun, Ok(()) | Err(Errno::INPROGRESS)) {
            pending.expect(net::getsockname(socket)?.try_into()?, target, permit);
        }
        begun
    }

    fn target(&self, address: IpAddr, port: u16) -> Result<Target, Refusal> {
        let host = self.host_at(address);
        if port == DNS_PORT && self.shared.grants().destination(&host, port).is_none() {
            return Ok(Target::NameServer);
        }
        match self.shared.admit(None, &host, port) {
            Err(Refusal::Network(refused))
                if !refused.is_probe() && self.shared.may_ask_about(&host, &refused) =>
            {
                Ok(Target::Undecided(host, port))
            }
            decided => decided.map(Target::Direct),
        }
    }
}
