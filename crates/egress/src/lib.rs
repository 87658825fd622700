//! The only way out of a sandbox. It runs in the launcher.
//!
//! ```text
//! tool ─ connect(2) ─ broker ─ Relay::connect    decides, and points the socket at the listener
//!                               └─ listener     one thread; also answers DNS
//!                                  └─ session   checks what is spoken, dials, relays
//! ```

#![cfg(unix)]
#![forbid(unsafe_code)]

mod admission;
mod company;
mod dial;
mod dns;
mod environment;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod http;
mod listener;
mod refusal;
mod session;
mod stream;
mod tls;

use std::io;
use std::net::{IpAddr, Shutdown, SocketAddr, SocketAddrV4, TcpListener, UdpSocket};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use mcp_verify_policy::network::{Destination, Grant, Host, Network, Scheme};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, sockopt};

pub use self::admission::Limits;
use self::admission::{Arrivals, Budget, Target};
pub use self::environment::{certificate_variables, proxy_variables};
pub use self::refusal::Refusal;

/// Holds one tool to its `network` grants. Dropping it closes every connection.
pub struct Relay {
    shared: Arc<Shared>,
    address: SocketAddrV4,
    stop: UnixStream,
    listener: Option<JoinHandle<()>>,
}

struct Shared {
    network: Network,
    proxies: company::Proxies,
    observer: Box<dyn Fn(Refusal) + Send + Sync>,
    budget: Mutex<Budget>,
    arrivals: Mutex<Arrivals>,
    names: Mutex<dns::Names>,
    streams: stream::Streams,
}

impl Relay {
    /// `listener` is on 127.0.0.1. With `dns`, both are inside the tool's own network namespace.
    pub fn start(
        network: Network,
        limits: Limits,
        listener: TcpListener,
        dns: Option<UdpSocket>,
        observer: impl Fn(Refusal) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let SocketAddr::V4(address) = listener.local_addr()? else {
            return Err(Errno::AFNOSUPPORT.into());
        };
        net::listen(&listener, admission::MOST_CONNECTIONS as i32)?;
        listener.set_nonblocking(true)?;
        dns.iter().try_for_each(|socket| socket.set_nonblocking(true))?;
        let shared = Arc::new(Shared {
            network,
            proxies: company::Proxies::new(|name| std::env::var(name).ok()),
            observer: Box::new(observer),
            budget: Mutex::new(Budget::new(limits)),
            arrivals: Mutex::default(),
            names: Mutex::default(),
            streams: stream::Streams::default(),
        });
        let (stop, stopped) = UnixStream::pair()?;
        let listener = thread::Builder::new().name("egress".into()).spawn({
            let shared = shared.clone();
            move || listener::serve(&shared, &listener, dns.as_ref(), &stopped)
        })?;
        Ok(Self { shared, address, stop, listener: Some(listener) })
    }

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
        let patience = Timespec { tv_sec: 2, tv_nsec: 0 };
        if poll(&mut [PollFd::new(&socket, PollFlags::OUT)], Some(&patience))? == 0 {
            net::connect_unspec(socket)?;
            return Err(Errno::TIMEDOUT.into());
        }
        Ok(sockopt::socket_error(socket)??)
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
        // Held until the source is recorded, so that the listener cannot look for it too early.
        let mut arrivals = lock(&self.shared.arrivals);
        let refuse = |event| {
            self.shared.report(event);
            Errno::ACCESS
        };
        let seat = arrivals.seat().map_err(refuse)?;
        let target = self.target(wanted.ip().to_canonical(), wanted.port()).map_err(refuse)?;
        let begun = net::connect(socket, &listener);
        if matches!(begun, Ok(()) | Err(Errno::INPROGRESS)) {
            arrivals.expect(net::getsockname(socket)?.try_into()?, target, seat);
        }
        begun
    }

    fn target(&self, address: IpAddr, port: u16) -> Result<Target, Refusal> {
        if SocketAddr::new(address, port) == self.address.into() {
            return Ok(Target::Proxy);
        }
        let host = lock(&self.shared.names).behind(address).unwrap_or(address.into());
        self.shared.admit(None, &host, port).map(Target::Direct)
    }
}

impl Drop for Relay {
    /// A session that is looking up a name or dialling cannot be woken. It ends with that call.
    fn drop(&mut self) {
        let _ = self.stop.shutdown(Shutdown::Both);
        self.shared.streams.close();
        if let Some(listener) = self.listener.take() {
            let _ = listener.join();
        }
    }
}

impl Shared {
    fn report(&self, refusal: Refusal) {
        (self.observer)(refusal);
    }

    /// Decides on one connection, and counts it.
    fn admit(&self, scheme: Option<Scheme>, host: &Host, port: u16) -> Result<Destination, Refusal> {
        let destination = (self.network.destination(host, port))
            .filter(|destination| scheme.is_none_or(|scheme| destination.carries(scheme)))
            .ok_or_else(|| Refusal::Network(Grant::wanted(scheme, host, port).to_string()))?;
        lock(&self.budget).spend(std::time::Instant::now())?;
        Ok(destination)
    }
}

/// No state here is left half-changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
