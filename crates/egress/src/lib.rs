//! Holds a sandboxed tool's connections to its network grants.
//!
//! The [`Relay`] runs in the launcher, and is the tool's only way to the network. A tool reaches it
//! through a `connect(2)` that the sandbox's broker hands over, or with seccomp waived as an HTTP proxy.
//!
//! ```text
//! tool ─ connect(2) ─ broker ─ Relay::connect     decides, and points the socket at the listener
//!                               └─ listener       accepts, and answers DNS
//!                                  └─ connection  checks the protocol and name, dials and relays
//!                                     └─ inject   for a credential's host, ends TLS and puts the real value in
//! ```

#![cfg(unix)]
#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux redirects connections"))]
#![forbid(unsafe_code)]

mod admission;
mod connection;
mod dial;
mod dns;
mod environment;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod http;
mod inject;
mod listener;
mod live;
mod open_streams;
#[cfg(target_os = "linux")]
mod redirect;
mod refusal;
mod resolver;
mod socks;
mod stream;
mod tls;
mod traffic;
mod upstream_proxy;

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, SocketAddr, SocketAddrV4, TcpListener, UdpSocket};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use mcp_verify_policy::network::{Asker, Destination, Host, Network, RefusedHost, Scheme};
use rustix::io::Errno;
use rustix::net;

pub use self::admission::Limits;
use self::admission::{Budget, PendingConnections};
pub use self::environment::{certificate_variables, proxy_variables};
pub use self::inject::Injector;
pub use self::refusal::Refusal;
pub use self::resolver::DNS_PORT;
use self::traffic::Meter;
pub use self::traffic::Traffic;

/// Holds one tool to its `network` grants. Dropping it closes every connection.
pub struct Relay {
    shared: Arc<Shared>,
    address: SocketAddrV4,
    stop: UnixStream,
    listener: Option<JoinHandle<()>>,
}

struct Shared {
    network: Mutex<Arc<Network>>,
    proxies: upstream_proxy::Proxies,
    injector: Option<Arc<Injector>>,
    observer: Box<dyn Fn(Refusal) + Send + Sync>,
    meter: Arc<Meter>,
    asker: Mutex<Option<Arc<dyn Asker>>>,
    budget: Mutex<Budget>,
    /// The limits on connections hold for the lookups that leave this machine too, counted apart.
    lookup_budget: Mutex<Budget>,
    lookups: dns::Tasks,
    resolver: resolver::Resolver,
    pending: Mutex<PendingConnections>,
    names: Mutex<dns::NameTable>,
    streams: open_streams::Streams,
}

impl Relay {
    /// Starts to serve `listener`, which is on 127.0.0.1, and tells `observer` of every refusal, and
    /// `on_traffic` of what is allowed.
    /// A `dns` socket means that both sockets are inside the tool's own network namespace. Any `proxies`
    /// are read in place of this process's proxy variables.
    pub fn start(
        network: Network,
        proxies: Option<&BTreeMap<String, String>>,
        limits: Limits,
        (listener, dns): (TcpListener, Option<UdpSocket>),
        injector: Option<Injector>,
        observer: impl Fn(Refusal) + Send + Sync + 'static,
        on_traffic: impl Fn(Traffic<'_>) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let SocketAddr::V4(address) = listener.local_addr()? else {
            return Err(Errno::AFNOSUPPORT.into());
        };
        net::listen(&listener, admission::MAX_CONNECTIONS as i32)?;
        listener.set_nonblocking(true)?;
        dns.iter().try_for_each(|socket| socket.set_nonblocking(true))?;
        let proxies = upstream_proxy::Proxies::new(|name| match proxies {
            Some(variables) => variables.get(name).cloned(),
            None => std::env::var(name).ok(),
        });
        let shared = Arc::new(Shared {
            injector: injector.map(Arc::new),
            meter: Meter::new(on_traffic),
            ..Shared::new(network, limits, proxies, observer)
        });
        let (stop, stopped) = UnixStream::pair()?;
        let listener = thread::Builder::new().name("egress".into()).spawn({
            let shared = shared.clone();
            move || listener::serve(&shared, &listener, dns.map(Arc::new).as_ref(), &stopped)
        })?;
        Ok(Self { shared, address, stop, listener: Some(listener) })
    }
}

impl Drop for Relay {
    /// A connection that is looking up a name or dialling cannot be woken, and ends when that call returns.
    fn drop(&mut self) {
        let _ = self.stop.shutdown(Shutdown::Both);
        self.shared.streams.close();
        if let Some(listener) = self.listener.take() {
            let _ = listener.join();
        }
    }
}

impl Shared {
    fn new(
        network: Network,
        limits: Limits,
        proxies: upstream_proxy::Proxies,
        observer: impl Fn(Refusal) + Send + Sync + 'static,
    ) -> Self {
        Self {
            network: Mutex::new(network.into()),
            proxies,
            injector: None,
            observer: Box::new(observer),
            meter: Meter::new(|_| {}),
            asker: Mutex::default(),
            budget: Mutex::new(Budget::new(limits)),
            lookup_budget: Mutex::new(Budget::new(limits)),
            lookups: dns::Tasks::default(),
            resolver: resolver::Resolver::default(),
            pending: Mutex::default(),
            names: Mutex::default(),
            streams: open_streams::Streams::default(),
        }
    }

    fn grants(&self) -> Arc<Network> {
        lock(&self.network).clone()
    }

    /// Tells the observer. The caller must hold no lock, because the observer may block.
    fn report(&self, refusal: Refusal) {
        (self.observer)(refusal);
    }

    /// Decides on one connection, and counts it.
    fn admit(&self, scheme: Option<Scheme>, host: &Host, port: u16) -> Result<Destination, Refusal> {
        let destination = (self.grants().destination(host, port))
            .filter(|destination| scheme.is_none_or(|scheme| destination.carries(scheme)))
            .ok_or_else(|| self.not_granted(scheme, host, port))?;
        lock(&self.budget).spend(std::time::Instant::now())?;
        Ok(destination)
    }

    fn not_granted(&self, scheme: Option<Scheme>, host: &Host, port: u16) -> Refusal {
        // Nobody is asked about a denied host, and no grant is suggested for it.
        if let Some(why) = self.grants().denial(host) {
            return Refusal::Connection(why);
        }
        let needs_private = resolver::looks_private(host) && !self.grants().lists_as_private(host);
        Refusal::Network(RefusedHost::not_granted(scheme, host, port, needs_private))
    }
}

/// Ignores poisoning, because a panic leaves no state here half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
