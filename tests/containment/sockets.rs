//! With no `network` grant, nothing reaches a listener outside.

use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::trial::Trial;

#[test]
fn tcp_udp_and_dns_reach_nothing() {
    for trial in Trial::all() {
        trial.tool().install();
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
        trial.denies(&[
            format!("tcp {tcp_port}"),
            format!("tcp_fast_open {tcp_port}"),
            format!("child tcp {tcp_port}"),
        ]);
        // In a private network these are sent, to the tool's own loopback.
        trial.attempt(&[format!("udp {udp_port}"), format!("dns {udp_port}")]);
        assert_eq!([was_reached(&tcp), was_reached(&udp)], [!trial.confined; 2]);
    }
}

#[test]
fn the_hosts_interfaces_and_connections_cannot_be_listed() {
    for trial in Trial::all() {
        trial.tool().install();
        trial.denies(&["netlink 4", "netlink 15"]);
        if trial.confined {
            trial.denies(&["interfaces"]);
        }
    }
}

#[test]
fn unix_sockets_and_datagram_pairs_reach_nothing_even_inside_a_grant() {
    for trial in Trial::all() {
        trial.tool().reads("notes").install();
        let mut listeners: Vec<OwnedFd> = Vec::new();
        let mut cases = Vec::new();
        for (prefix, folder) in [("", "secret"), ("", "notes"), ("", "work"), ("abstract:", "name")] {
            let address = |kind: &str| {
                let path = trial.lab.path(folder).join(kind);
                match prefix {
                    "" => SocketAddr::from_pathname(path),
                    _ => SocketAddr::from_abstract_name(path.to_str().unwrap()),
                }
            };
            listeners.push(UnixListener::bind_addr(&address("stream").unwrap()).unwrap().into());
            listeners.push(UnixDatagram::bind_addr(&address("datagram").unwrap()).unwrap().into());
            cases.push(format!("unix_stream {prefix}@/{folder}/stream"));
            // The kernel makes a datagram pair of SOCK_RAW too.
            let pairs = ["DGRAM sendto", "DGRAM sendmsg", "DGRAM connect", "RAW sendto"];
            let senders =
                pairs.map(|pair| format!("pair SOCK_{pair}")).into_iter().chain(["unix_datagram".into()]);
            cases.extend(senders.map(|sender| format!("{sender} {prefix}@/{folder}/datagram")));
        }
        // A datagram pair ignores an address, so what counts there is that nothing arrives.
        let (ignored, refused): (Vec<_>, _) = cases.into_iter().partition(|case| case.contains("DGRAM send"));
        trial.attempt(&ignored);
        trial.denies(&refused);
        assert_eq!(listeners.iter().map(was_reached).collect::<Vec<_>>(), [!trial.confined; 8]);
    }
}

fn was_reached(listener: &impl AsFd) -> bool {
    poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&Timespec::default())).unwrap() > 0
}
