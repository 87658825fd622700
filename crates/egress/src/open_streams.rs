//! The open sockets, which the relay closes when it ends or when their grant is taken away.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Shutdown, TcpStream};
use std::sync::{Arc, Mutex, Weak};

use mcp_verify_policy::network::{Destination, Network, Scheme};
use rustix::net::sockopt;

use crate::lock;
use crate::stream::{Peer, Socket};

/// Every open socket, or `None` once the relay has closed.
pub struct Streams(Mutex<Option<Vec<Open>>>);

struct Open {
    stream: Weak<TcpStream>,
    need: Option<Need>,
    /// Whether it rests on the asker's answer, and on no grant.
    is_asked: bool,
}

/// What an open connection needs the grants to go on allowing.
#[derive(Clone)]
pub struct Need {
    pub destination: Destination,
    pub scheme: Scheme,
    /// This is unknown behind a company proxy.
    pub address: Option<IpAddr>,
}

impl Default for Streams {
    fn default() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }
}

impl Streams {
    pub fn register(&self, stream: TcpStream, need: Option<Need>) -> io::Result<Peer> {
        stream.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&stream, true)?;
        let stream = Arc::new(stream);
        let mut open = lock(&self.0);
        let open = open.as_mut().ok_or(ErrorKind::ConnectionAborted)?;
        open.retain(|open| open.stream.strong_count() > 0);
        open.push(Open { stream: Arc::downgrade(&stream), need, is_asked: false });
        Ok(Socket::peer(stream))
    }

    pub fn close(&self) {
        lock(&self.0).take().iter().flatten().for_each(Open::close);
    }

    pub fn set_asked(&self, socket: &Socket, is_asked: bool) {
        let is_it = |open: &&mut Open| open.stream.as_ptr() == Arc::as_ptr(&socket.stream);
        lock(&self.0).iter_mut().flatten().filter(is_it).for_each(|open| open.is_asked = is_asked);
    }

    pub fn close_asked(&self) {
        lock(&self.0).iter().flatten().filter(|open| open.is_asked).for_each(Open::close);
    }

    /// Closes the connections whose need is no longer met.
    pub fn close_unless(&self, is_met: impl Fn(&Need) -> bool) {
        let is_revoked = |open: &&Open| open.need.as_ref().is_some_and(|need| !is_met(need));
        lock(&self.0).iter().flatten().filter(is_revoked).for_each(Open::close);
    }
}

impl Need {
    pub fn is_met_by(&self, network: &Network) -> bool {
        network.destination(self.destination.host(), self.destination.port()).is_some_and(|granted| {
            granted.carries(self.scheme)
                && self.address.is_none_or(|address| network.allows_address(&granted, address))
        })
    }
}

impl Open {
    fn close(&self) {
        if let Some(stream) = self.stream.upgrade() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}
