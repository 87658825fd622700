//! Sockets that the relay can close from outside, and the copying between them.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use mcp_verify_policy::network::{Destination, Network, Scheme};
use rustix::net::sockopt;

use crate::lock;
use crate::traffic::Meter;

/// How long either side may take to say where a connection goes. After that nothing times out.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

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

/// One side of a connection. What a handshake read too much stays in the buffer for the relay.
pub type Peer = BufReader<Socket>;

pub struct Socket {
    pub stream: Arc<TcpStream>,
    /// Counts what is read, on the tool's side of a connection.
    pub meter: Option<Arc<Meter>>,
    deadline: Option<Instant>,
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
        Ok(BufReader::with_capacity(
            64 << 10,
            Socket { stream, meter: None, deadline: Some(Instant::now() + HANDSHAKE_TIMEOUT) },
        ))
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

impl Socket {
    pub fn restart_handshake(&mut self) {
        self.deadline = Some(Instant::now() + HANDSHAKE_TIMEOUT);
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        (&*self.stream).write_all(bytes)
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(deadline) = self.deadline {
                let left = deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
                self.stream.set_read_timeout(Some(left))?;
            }
            match (&*self.stream).read(buffer) {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Err(ErrorKind::TimedOut.into()),
                result => {
                    return result.inspect(|read| self.meter.iter().for_each(|meter| meter.sent(*read)));
                }
            }
        }
    }
}

/// Ends the handshake and runs both directions to their ends. Each reads one peer and writes the other.
pub fn run_both_ways(
    client: &mut Peer,
    server: &mut Peer,
    up: impl FnOnce(&mut Peer, &TcpStream) + Send,
    down: impl FnOnce(&mut Peer, &TcpStream),
) -> io::Result<()> {
    for socket in [client.get_mut(), server.get_mut()] {
        socket.deadline = None;
        socket.stream.set_read_timeout(None)?;
    }
    let (to_client, to_server) = (client.get_ref().stream.clone(), server.get_ref().stream.clone());
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || up(client, &to_server))?;
        down(server, &to_client);
        Ok(())
    })
}

/// Copies one direction, and passes on how it ended.
pub fn copy_stream(from: &mut Peer, mut to: &TcpStream) {
    loop {
        let length = match from.fill_buf() {
            Err(_) => return reset(to),
            Ok([]) => return drop(to.shutdown(Shutdown::Write)),
            // The other direction may still hold an answer, and will meet the same failure after it.
            Ok(bytes) if to.write_all(bytes).is_err() => return,
            Ok(bytes) => bytes.len(),
        };
        from.consume(length);
    }
}

/// Wakes the socket's reader and makes its closing an error, so that the peer does not take a broken
/// stream for a complete one.
pub fn reset(stream: &TcpStream) {
    let _ = sockopt::set_socket_linger(stream, Some(Duration::ZERO));
    let _ = stream.shutdown(Shutdown::Read);
}
