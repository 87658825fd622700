//! The gate's one standing thread.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use crate::Refusal;
use crate::admission::Target;
use crate::{Shared, dns, lock, session};

pub(crate) fn serve(
    shared: &Arc<Shared>,
    listener: &TcpListener,
    dns: Option<&UdpSocket>,
    stop: &UnixStream,
) {
    let mut waiting = vec![PollFd::new(stop, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
    waiting.extend(dns.map(|socket| PollFd::new(socket, PollFlags::IN)));
    loop {
        if poll(&mut waiting, None).is_ok() && !waiting[0].revents().is_empty() {
            return;
        }
        if let Err(cause) = accept(shared, listener, dns.is_some())
            && cause.kind() != ErrorKind::WouldBlock
        {
            shared.report(Refusal::Connection(format!("cannot accept a connection: {cause}")));
            // Out of descriptors, the listener stays ready and this loop would spin.
            thread::sleep(Duration::from_millis(50));
        }
        if let Some(socket) = dns {
            dns::answer_one(shared, socket);
        }
    }
}

fn accept(shared: &Arc<Shared>, listener: &TcpListener, private: bool) -> std::io::Result<()> {
    let (client, source) = listener.accept()?;
    let mut arrivals = lock(&shared.arrivals);
    let (target, seat) = match arrivals.claim(source) {
        Some(expected) => expected,
        // Any local user can reach the host's loopback, and must not borrow the tool's grants.
        None if !private => return Ok(()),
        None => match arrivals.seat() {
            Ok(seat) => (Target::Proxy, seat),
            Err(event) => {
                shared.report(event);
                return Ok(());
            }
        },
    };
    drop(arrivals);
    let (shared, client) = (shared.clone(), shared.streams.adopt(client)?);
    thread::Builder::new().spawn(move || {
        session::serve(&shared, client, target);
        drop(seat);
    })?;
    Ok(())
}
