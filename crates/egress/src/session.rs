//! One connection of the tool, from its first byte to its last.

use std::io::{self, BufRead, Read};
use std::net::Shutdown;

use mcp_verify_policy::network::{Destination, Grant, Host, Scheme};

use crate::Refusal;
use crate::admission::Target;
use crate::dial::dial;
use crate::http::{self, Request};
use crate::stream::{Peer, duplex, pump, reset};
use crate::{Shared, tls};

pub enum Failure {
    Refused(Refusal),
    Broken(io::Error),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Broken(cause)
    }
}

struct Session<'a> {
    shared: &'a Shared,
    client: Peer,
    /// Where it is going, as far as is known.
    label: String,
    /// Whether the client waits for an HTTP response, in which it can be told why it failed.
    awaits_response: bool,
}

pub(crate) fn serve(shared: &Shared, client: Peer, target: Target) {
    let mut session = Session { shared, client, label: "a proxy request".into(), awaits_response: false };
    let result = match target {
        Target::Proxy => session.proxy(),
        Target::Direct(destination) => session.carry(&destination),
    };
    if let Err(failure) = result {
        session.fail(failure);
    }
}

impl Session<'_> {
    fn proxy(&mut self) -> Result<(), Failure> {
        if self.first_byte().is_none() {
            return Ok(());
        }
        self.awaits_response = true;
        let request = Request::read(&mut self.client)?;
        let (host, port) = request.target.as_ref().ok_or(io::Error::other("it names no host"))?;
        let scheme = (!request.is_connect()).then_some(Scheme::Http);
        let destination = self.shared.admit(scheme, host, *port).map_err(Failure::Refused)?;
        if !request.is_connect() {
            return self.forward(&destination, &request);
        }
        self.awaits_response = false;
        self.client.get_ref().send(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
        self.carry(&destination)
    }

    fn carry(&mut self, destination: &Destination) -> Result<(), Failure> {
        self.label = destination.to_string();
        if destination.carries(Scheme::Tcp) {
            return self.relay(destination, Scheme::Tcp, &[]);
        }
        let scheme = match self.first_byte() {
            None => return Ok(()),
            Some(tls::HANDSHAKE_RECORD) => Scheme::Https,
            Some(b'A'..=b'Z') => Scheme::Http,
            Some(_) => Scheme::Tcp,
        };
        if !destination.carries(scheme) {
            // A capital letter alone is too little to recommend an `http` grant on.
            let unsure = scheme == Scheme::Http && !self.client.buffer().windows(7).any(|w| w == b" HTTP/1");
            let scheme = if unsure { Scheme::Tcp } else { scheme };
            let wanted = Grant::wanted(Some(scheme), destination.host(), destination.port());
            return Err(Failure::Refused(Refusal::Network(wanted.to_string())));
        }
        if scheme == Scheme::Http {
            self.awaits_response = true;
            let request = Request::read(&mut self.client)?;
            return self.forward(destination, &request);
        }
        let hello = tls::read_hello(&mut self.client)?;
        let name = hello.server_name.map(|name| name.parse()).transpose().map_err(io::Error::other)?;
        self.expect_name(destination, name.as_ref(), "TLS hello")?;
        self.relay(destination, Scheme::Https, &hello.bytes)
    }

    fn relay(&mut self, destination: &Destination, scheme: Scheme, opening: &[u8]) -> Result<(), Failure> {
        let (mut server, _) = dial(self.shared, destination, scheme)?;
        server.get_ref().send(opening)?;
        Ok(duplex(&mut self.client, &mut server, pump, pump)?)
    }

    fn forward(&mut self, destination: &Destination, request: &Request) -> Result<(), Failure> {
        self.label = destination.to_string();
        if request.is_connect() {
            return Err(io::Error::other("CONNECT needs a tcp:// grant").into());
        }
        for host in request.target.iter().map(|(host, _)| host).chain(&request.host) {
            self.expect_name(destination, Some(host), "request")?;
        }
        let (mut server, proxy) = dial(self.shared, destination, Scheme::Http)?;
        Ok(http::exchange(request, destination, proxy, &mut self.client, &mut server)?)
    }

    /// One address often serves many sites, and the name picks among them.
    fn expect_name(
        &self,
        destination: &Destination,
        name: Option<&Host>,
        place: &str,
    ) -> Result<(), Failure> {
        if destination.is_called(name) {
            return Ok(());
        }
        let name = name.map_or("no host".into(), Host::to_string);
        Err(Failure::Refused(Refusal::Connection(format!("{}: the {place} names {name}", self.label))))
    }

    /// Clients open spare connections and drop them unused, which is no failure.
    fn first_byte(&mut self) -> Option<u8> {
        self.client.fill_buf().ok()?.first().copied()
    }

    fn fail(mut self, failure: Failure) {
        let (status, event) = match failure {
            Failure::Refused(event) => ("403 Forbidden", event),
            Failure::Broken(cause) => {
                ("502 Bad Gateway", Refusal::Connection(format!("{}: {cause}", self.label)))
            }
        };
        let reason = match &event {
            Refusal::Network(entry) => format!("`network` does not grant \"{entry}\""),
            Refusal::Private(name) => format!("{name} has a private address, and `private` does not list it"),
            Refusal::Limit { key, limit } => format!("the limit {key} = {limit} is reached"),
            Refusal::Connection(reason) => reason.clone(),
        };
        self.shared.report(event);
        let socket = self.client.get_ref();
        if !self.awaits_response {
            return reset(&socket.stream);
        }
        let _ = socket.send(&http::refusal(status, &reason));
        let _ = socket.stream.shutdown(Shutdown::Write);
        // Closing on an unread body would reset the connection before the answer is read.
        let _ = io::copy(&mut self.client.by_ref().take(1 << 20), &mut io::sink());
    }
}
