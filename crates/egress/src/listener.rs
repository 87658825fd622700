//! The relay's only permanent thread, which accepts connections and answers DNS queries.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use crate::Refusal;
use crate::admission::Target;
use crate::{Shared, connection, dns, lock};

pub(crate) fn serve(
    shared: &Arc<Shared>,
    listener: &TcpListener,
    dns: Option<&Arc<UdpSocket>>,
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
            // When descriptors run out, the listener stays ready and this loop would spin.
            thread::sleep(Duration::from_millis(50));
        }
        if let Some(socket) = dns {
            dns::answer_datagram(shared, socket);
        }
    }
}

fn accept(shared: &Arc<Shared>, listener: &TcpListener, is_private_network: bool) -> std::io::Result<()> {
    let (client, source) = listener.accept()?;
    // On macOS and the BSDs, an accepted socket inherits the listener's non-blocking mode.
    client.set_nonblocking(false)?;
    let expected = lock(&shared.pending).claim(source);
    let admitted = match expected {
        Some(expected) => Ok(expected),
        // Any local user can reach the host's loopback, and must not borrow the tool's grants.
        None if !is_private_network => return Ok(()),
        None => lock(&shared.pending).permit().map(|permit| (Target::Proxy, permit)),
    };
    let Ok((target, permit)) = admitted.map_err(|refusal| shared.report(refusal)) else { return Ok(()) };
    let (shared, mut client) = (shared.clone(), shared.streams.register(client, None)?);
    client.get_mut().meter = Some(shared.meter.clone());
    thread::Builder::new().spawn(move || connection::serve(&shared, client, target, &Arc::new(permit)))?;
    Ok(())
}
