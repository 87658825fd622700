use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver};

use rustix::net::{AddressFamily, SocketType};

use super::*;

fn bind() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

fn start() -> (Relay, Receiver<Refusal>) {
    let (report, refusals) = mpsc::channel();
    let observer = move |refusal| _ = report.send(refusal);
    (
        Relay::start(Network::default(), None, Limits::default(), (bind(), None), None, observer, |_| {})
            .unwrap(),
        refusals,
    )
}

fn connect(relay: &Relay, address: SocketAddr) -> io::Result<TcpStream> {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
    relay.connect(socket.as_fd(), address).map(|()| socket.into())
}

fn grants(servers: &[&TcpListener]) -> Network {
    let entry = |server: &&TcpListener| format!("tcp://{}", server.local_addr().unwrap()).parse().unwrap();
    Network::new(servers.iter().map(entry).collect(), Vec::new()).unwrap()
}

#[test]
fn replaced_grants_open_the_next_connection_and_close_only_those_that_they_drop() {
    let ((relay, refusals), kept, dropped) = (start(), bind(), bind());
    assert!(connect(&relay, kept.local_addr().unwrap()).is_err());
    assert!(matches!(refusals.try_recv(), Ok(Refusal::Network(_))));
    relay.replace_grants(grants(&[&kept, &dropped]));
    let [mut kept_ends, mut dropped_ends] = [&kept, &dropped].map(|server| {
        let mut client = connect(&relay, server.local_addr().unwrap()).unwrap();
        let mut server = server.accept().unwrap().0;
        client.write_all(b"!").and_then(|()| server.read_exact(&mut [0])).unwrap();
        (client, server)
    });
    relay.replace_grants(grants(&[&kept]));
    assert_eq!(dropped_ends.0.read(&mut [0]).unwrap_or(0), 0);
    assert_eq!(dropped_ends.1.read(&mut [0]).unwrap_or(0), 0);
    assert!(connect(&relay, dropped.local_addr().unwrap()).is_err());
    kept_ends.0.write_all(b"!").and_then(|()| kept_ends.1.read_exact(&mut [0])).unwrap();
}

#[test]
fn a_connection_that_was_held_open_reaches_nothing_once_its_grant_is_gone() {
    let ((relay, refusals), server) = (start(), bind());
    let address = server.local_addr().unwrap();
    relay.replace_grants(
        Network::new(vec![format!("http://{address}").parse().unwrap()], Vec::new()).unwrap(),
    );
    let mut client = connect(&relay, address).unwrap();
    relay.replace_grants(Network::default());
    client.write_all(format!("GET / HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes()).unwrap();
    assert!(matches!(refusals.recv(), Ok(Refusal::Network(_))));
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

#[test]
fn a_connection_to_an_unknown_public_name_waits_for_the_answer() {
    let ((relay, refusals), server) = (start(), bind());
    let port = server.local_addr().unwrap().port();
    let host: Host = "unknown.test".parse().unwrap();
    // The name leads to the test's own server, and is never looked up.
    relay.shared.resolver.pin(&host, server.local_addr().unwrap().ip());
    let stand_in = lock(&relay.shared.names).assign(&host, dns::Kind::Public, &Network::default()).unwrap();
    let ((ask, questions), (answer, answers)) = (mpsc::channel(), mpsc::channel());
    let answers = Mutex::new(answers);
    relay.ask_with(Person(move |refused: &RefusedHost| {
        ask.send(refused.clone()).is_ok() && lock(&answers).recv().unwrap()
    }));
    assert!(connect(&relay, server.local_addr().unwrap()).is_err(), "a private address is never asked about");
    refusals.try_recv().unwrap();

    let attempt = |meanwhile: &dyn Fn(), is_allowed| {
        let client = connect(&relay, (stand_in, port).into()).unwrap();
        assert_eq!(questions.recv().unwrap().network, Some(format!("tcp://unknown.test:{port}")));
        meanwhile();
        answer.send(is_allowed).unwrap();
        client
    };
    let not_granted = RefusedHost::not_granted(None, &host, port, false);
    // A yes alone does not open a private address.
    for (is_allowed, refused) in [(false, not_granted), (true, RefusedHost::private_address(&host, port))] {
        assert_eq!(attempt(&|| (), is_allowed).read(&mut [0]).unwrap_or(0), 0);
        assert_eq!(refusals.recv(), Ok(Refusal::Network(refused)));
    }
    let mut client = attempt(&|| relay.replace_grants(grants(&[&server])), true);
    let mut accepted = server.accept().unwrap().0;
    client.write_all(b"!").and_then(|()| accepted.read_exact(&mut [0])).unwrap();
    relay.replace_grants(Network::default());
    client.write_all(b"!").and_then(|()| accepted.read_exact(&mut [0])).unwrap();
}

/// Somebody who can always be asked, and answers as the function does.
struct Person<F>(F);

impl<F: Fn(&RefusedHost) -> bool + Send + Sync> Asker for Person<F> {
    fn can_ask(&self, _: &RefusedHost) -> bool {
        true
    }

    fn ask(&self, refused: &RefusedHost) -> bool {
        self.0(refused)
    }
}
