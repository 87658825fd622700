//! One connection of the tool, from its first byte to its last.

use std::io::{self, BufRead, Read};
use std::net::Shutdown;
use std::sync::Arc;

use mcp_verify_policy::network::{Destination, Host, Scheme};

use crate::Refusal;
use crate::admission::{Permit, Target};
use crate::dial::dial;
use crate::http::{self, Request};
use crate::refusal::Failure;
use crate::stream::{Peer, copy_stream, reset, run_both_ways};
use crate::{Shared, dns, lock, tls};

struct Connection<'a> {
    shared: &'a Arc<Shared>,
    client: Peer,
    /// The destination as far as it is known, for messages.
    label: String,
    /// Whether the client waits for an HTTP response, in which it can be told why it failed.
    awaits_response: bool,
    /// Whether it rests on a grant, and not on an answer for this connection alone.
    is_revocable: bool,
}

pub(crate) fn serve(shared: &Arc<Shared>, client: Peer, target: Target, permit: &Arc<Permit>) {
    let mut connection = Connection {
        shared,
        client,
        label: "a proxy request".into(),
        awaits_response: false,
        is_revocable: true,
    };
    let result = match target {
        Target::Proxy => connection.proxy(),
        Target::Direct(destination) => connection.check_and_relay(&destination),
        Target::NameServer => return drop(dns::serve_stream(shared, connection.client)),
        Target::Undecided(host, port) => connection.ask_and_relay(&host, port, permit.clone()),
    };
    if let Err(failure) = result {
        connection.fail(failure);
    }
}

impl Connection<'_> {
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
        self.check_and_relay(&destination)
    }

    fn ask_and_relay(&mut self, host: &Host, port: u16, permit: Arc<Permit>) -> Result<(), Failure> {
        self.shared.streams.set_asked(self.client.get_ref(), true);
        let destination = self.shared.ask(host, port, permit).map_err(Failure::Refused)?;
        // The person may have granted the host for good meanwhile.
        let granted = self.shared.grants().destination(host, port);
        self.is_revocable = granted.is_some();
        self.shared.streams.set_asked(self.client.get_ref(), granted.is_none());
        self.client.get_mut().restart_handshake();
        self.check_and_relay(&granted.unwrap_or(destination))
    }

    fn check_and_relay(&mut self, destination: &Destination) -> Result<(), Failure> {
        self.label = destination.to_string();
        let injector = self.shared.injector.as_ref().filter(|injector| injector.serves(destination));
        if destination.carries(Scheme::Tcp) && injector.is_none() {
            return self.relay(destination, Scheme::Tcp, &[]);
        }
        let scheme = match self.first_byte() {
            None => return Ok(()),
            Some(tls::HANDSHAKE_RECORD) => Scheme::Https,
            Some(b'A'..=b'Z') => Scheme::Http,
            Some(_) => Scheme::Tcp,
        };
        if injector.is_some() && scheme != Scheme::Https {
            return Err(io::Error::other("a credential's host is reached only over TLS").into());
        }
        if !destination.carries(scheme) {
            // A capital letter alone is too little to recommend an `http` grant on.
            let unsure = scheme == Scheme::Http && !self.client.buffer().windows(7).any(|w| w == b" HTTP/1");
            let scheme = if unsure { Scheme::Tcp } else { scheme };
            let refusal = self.shared.not_granted(Some(scheme), destination.host(), destination.port());
            return Err(Failure::Refused(refusal));
        }
        if scheme == Scheme::Http {
            self.awaits_response = true;
            let request = Request::read(&mut self.client)?;
            return self.forward(destination, &request);
        }
        let hello = tls::read_hello(&mut self.client)?;
        let name = hello.server_name.map(|name| name.parse()).transpose().map_err(io::Error::other)?;
        self.expect_name(destination, name.as_ref(), "TLS hello")?;
        let Some(injector) = injector else { return self.relay(destination, Scheme::Https, &hello.bytes) };
        // The injector holds a second descriptor for each socket, so this connection counts twice.
        let _permit = lock(&self.shared.pending).permit().map_err(Failure::Refused)?;
        let (server, _) = dial(self.shared, destination, Scheme::Https, self.is_revocable)?;
        Ok(injector.serve(self.shared, destination, hello.bytes, [&self.client, &server])?)
    }

    fn relay(&mut self, destination: &Destination, scheme: Scheme, opening: &[u8]) -> Result<(), Failure> {
        let (mut server, _) = dial(self.shared, destination, scheme, self.is_revocable)?;
        server.get_ref().send(opening)?;
        Ok(run_both_ways(&mut self.client, &mut server, copy_stream, copy_stream)?)
    }

    fn forward(&mut self, destination: &Destination, request: &Request) -> Result<(), Failure> {
        self.label = destination.to_string();
        if request.is_connect() {
            return Err(io::Error::other("CONNECT needs a tcp:// grant").into());
        }
        for host in request.target.iter().map(|(host, _)| host).chain(&request.host) {
            self.expect_name(destination, Some(host), "request")?;
        }
        let (mut server, proxy) = dial(self.shared, destination, Scheme::Http, self.is_revocable)?;
        Ok(http::exchange(request, destination, proxy, &mut self.client, &mut server)?)
    }

    /// Requires the name that the client asks for to be the granted one, since one address often serves many sites.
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

    /// Returns `None` for an unused connection. That is no failure, since clients open spare ones.
    fn first_byte(&mut self) -> Option<u8> {
        self.client.fill_buf().ok()?.first().copied()
    }

    fn fail(mut self, failure: Failure) {
        let (status, refusal) = match failure {
            Failure::Refused(refusal) => ("403 Forbidden", refusal),
            Failure::Broken(cause) => {
                ("502 Bad Gateway", Refusal::Connection(format!("{}: {cause}", self.label)))
            }
        };
        let reason = match &refusal {
            Refusal::Network(refused) => format!("{} needs {refused} in the tool's grants", refused.host),
            Refusal::Limit { key, limit } => format!("the limit {key} = {limit} is reached"),
            Refusal::Connection(reason) | Refusal::Credential(reason) => reason.clone(),
        };
        self.shared.report(refusal);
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
