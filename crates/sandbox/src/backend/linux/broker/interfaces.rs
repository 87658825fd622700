//! Lists a loopback interface, and no other, to a tool that has no network of its own.
//!
//! The C library asks the kernel over a netlink socket, which would show the host's addresses, and Node throws
//! if that socket is refused. So the tool is given one end of a pair, and a thread answers at the other.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::{Answer, Call};

/// A socket lives for one listing, so an honest tool has about one open for each of its threads that asks.
const MAX_OPEN: usize = 32;
const HEADER_LENGTH: usize = 16;
const INDEX: [u8; 4] = 1u32.to_ne_bytes();

thread_local! {
    /// Each thread that answers for this broker holds a reference, which counts them.
    static THREADS: Arc<()> = Arc::default();
}

/// Returns `None` if the call is not about a netlink socket.
pub(super) fn answer(call: &Call<'_>) -> Option<io::Result<Answer>> {
    let is_netlink = |address: Vec<u8>| address == (libc::AF_NETLINK as u16).to_ne_bytes();
    match call.number {
        libc::SYS_socket if call.int(0) == libc::AF_NETLINK => Some(open(call)),
        libc::SYS_bind if call.read(1, 2).is_ok_and(is_netlink) => Some(Ok(Answer::Done)),
        _ => None,
    }
}

fn open(call: &Call<'_>) -> io::Result<Answer> {
    if THREADS.with(Arc::strong_count) > MAX_OPEN {
        return Err(Errno::NOBUFS.into());
    }
    // This kind of socket ignores the address that a message is sent to.
    let (ours, theirs) =
        rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    // A reader believes only the kernel, whose address is zeros. This one starts with as many, and is unique.
    let name = [&[0; 9][..], &rustix::fs::fstat(&ours)?.st_ino.to_ne_bytes()].concat();
    rustix::net::bind(&ours, &SocketAddrUnix::new_abstract_name(&name)?)?;
    let (mut ours, counted) = (UnixStream::from(ours), THREADS.with(Arc::clone));
    std::thread::Builder::new().name("interfaces".into()).spawn(move || {
        let (_counted, mut request) = (counted, [0; HEADER_LENGTH]);
        while matches!(ours.read(&mut request), Ok(HEADER_LENGTH)) && ours.write_all(&reply(&request)).is_ok()
        {
        }
    })?;
    call.give(&theirs, OFlags::CLOEXEC)
}

/// The messages of rtnetlink(7) that list links or addresses. Any other list is empty.
fn reply(request: &[u8; HEADER_LENGTH]) -> Vec<u8> {
    let message = |kind: u16, body: &[&[u8]]| {
        let (body, sequence) = (body.concat(), &request[8..12]);
        let (length, flags) = ((HEADER_LENGTH + body.len()) as u32, libc::NLM_F_MULTI as u16);
        [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), sequence, &[0; 4], &body]
            .concat()
    };
    let attribute =
        |kind: u16, value: &[u8; 4]| [&8u16.to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    let address = |last: u8| {
        let head = [libc::AF_INET as u8, 8, 0, libc::RT_SCOPE_HOST];
        message(libc::RTM_NEWADDR, &[&head, &INDEX, &attribute(libc::IFA_ADDRESS, &[127, 0, 0, last])])
    };
    let list = match u16::from_ne_bytes([request[4], request[5]]) {
        libc::RTM_GETLINK => {
            let flags = (libc::IFF_UP | libc::IFF_RUNNING | libc::IFF_LOOPBACK).to_ne_bytes();
            let (kind, name) = (libc::ARPHRD_LOOPBACK.to_ne_bytes(), attribute(libc::IFLA_IFNAME, b"lo\0\0"));
            message(libc::RTM_NEWLINK, &[&[0; 2], &kind, &INDEX, &flags, &[0; 4], &name])
        }
        // Where glibc sees only 127.0.0.1, it answers an `AI_ADDRCONFIG` lookup for IPv4 with nothing.
        libc::RTM_GETADDR => [address(1), address(2)].concat(),
        _ => Vec::new(),
    };
    [list, message(libc::NLMSG_DONE as u16, &[&[0; 4]])].concat()
}
