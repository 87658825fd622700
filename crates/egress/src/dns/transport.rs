//! The ways by which queries arrive: UDP in a private network, a socket pair in place of UDP outside one, and TCP.

use std::io::{self, Read};
use std::net::UdpSocket;
use std::sync::Arc;
use std::thread;

use super::reply;
use crate::Shared;
use crate::stream::Peer;

/// This is RFC 1035's limit, which any one question fits.
const MAX_DATAGRAM: usize = 512;
/// Each task holds a thread and at most one of the launcher's descriptors.
const MAX_TASKS: usize = 256;

/// The threads that wait for a query or work on one.
#[derive(Default)]
pub struct Tasks(Arc<()>);

impl Tasks {
    fn spawn(&self, task: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let held = self.0.clone();
        if Arc::strong_count(&held) > MAX_TASKS + 1 {
            return Err(rustix::io::Errno::MFILE.into());
        }
        thread::Builder::new().spawn(move || (task(), drop(held))).map(drop)
    }
}

/// Takes one query, if one has come. When too many are open it is dropped, and the client asks again.
pub(crate) fn answer_datagram(shared: &Arc<Shared>, socket: &Arc<UdpSocket>) {
    let mut query = [0; MAX_DATAGRAM];
    let Ok((length, client)) = socket.recv_from(&mut query) else { return };
    let (own, socket) = (shared.clone(), socket.clone());
    let _ = shared.lookups.spawn(move || {
        if let Some(reply) = reply(&own, &query[..length], MAX_DATAGRAM) {
            let _ = socket.send_to(&reply, client);
        }
    });
}

/// Answers the queries on a TCP connection until it ends.
pub(crate) fn serve_stream(shared: &Shared, mut client: Peer) -> io::Result<()> {
    loop {
        let mut length = [0; 2];
        client.read_exact(&mut length)?;
        let mut query = vec![0; u16::from_be_bytes(length).into()];
        client.read_exact(&mut query)?;
        let reply = reply(shared, &query, u16::MAX.into()).ok_or(io::ErrorKind::InvalidData)?;
        client.get_ref().send(&[&(reply.len() as u16).to_be_bytes(), &*reply].concat())?;
    }
}

#[cfg(target_os = "linux")]
impl crate::Relay {
    /// A socket to give the tool in place of a UDP socket. Whatever address a message names, the kernel
    /// delivers it to the name server here.
    pub fn lookup_socket(&self) -> io::Result<std::os::fd::OwnedFd> {
        use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
        let (ours, theirs) =
            net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        let shared = self.shared.clone();
        self.shared.lookups.spawn(move || {
            let mut query = [0; MAX_DATAGRAM];
            let receive = |query: &mut [u8]| net::recv(&ours, query, RecvFlags::empty());
            while let Ok((length @ 1.., _)) = rustix::io::retry_on_intr(|| receive(&mut query)) {
                if let Some(reply) = reply(&shared, &query[..length], MAX_DATAGRAM) {
                    let _ = net::send(&ours, &reply, SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
                }
            }
        })?;
        Ok(theirs)
    }
}
