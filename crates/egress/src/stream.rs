//! The two sides of a connection, and the copying between them.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::net::sockopt;

use crate::traffic::Meter;

/// How long either side may take to say where a connection goes. After that nothing times out.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// One side of a connection. What a handshake read too much stays in the buffer for the relay.
pub type Peer = BufReader<Socket>;

pub struct Socket {
    pub stream: Arc<TcpStream>,
    /// Counts what is read, on the tool's side of a connection.
    pub meter: Option<Arc<Meter>>,
    deadline: Option<Instant>,
}

impl Socket {
    /// Begins the handshake, and with it the time that the handshake may take.
    pub fn peer(stream: Arc<TcpStream>) -> Peer {
        let deadline = Some(Instant::now() + HANDSHAKE_TIMEOUT);
        BufReader::with_capacity(64 << 10, Self { stream, meter: None, deadline })
    }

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
