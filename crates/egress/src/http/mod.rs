//! Plain HTTP. A connection carries one request, so that no second one can name another host.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod head;

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};

use mcp_verify_policy::network::Destination;

use self::head::{Body, malformed};
pub use self::head::{Request, Response};
use super::stream::{Peer, copy_stream, reset, run_both_ways};
use super::upstream_proxy::Proxy;

/// Sends on a request whose head has been checked, and brings back the answer.
/// After an error the client has had no final response.
pub fn exchange(
    request: &Request,
    destination: &Destination,
    proxy: Option<&Proxy>,
    client: &mut Peer,
    server: &mut Peer,
) -> io::Result<()> {
    if proxy.is_some() && request.is_echoed() {
        return Err(io::Error::other("TRACE could reveal the proxy's password"));
    }
    server.get_ref().send(&request.to_bytes(destination, proxy))?;
    let upgraded = AtomicBool::new(false);
    let up = |client: &mut Peer, server: &TcpStream| {
        let sent = send_body(&request.body, client, server);
        if sent.is_ok() && client.fill_buf().is_ok() && upgraded.load(Ordering::SeqCst) {
            return copy_stream(client, server);
        }
        if sent.is_err() {
            let _ = server.shutdown(Shutdown::Write);
        }
        match io::copy(client, &mut io::sink()) {
            Ok(_) => drop(server.shutdown(Shutdown::Write)),
            Err(_) => reset(server),
        }
    };
    let mut answered = Ok(());
    let down = |server: &mut Peer, mut client: &TcpStream| {
        answered = (|| loop {
            let response = Response::read(server)?;
            match response.status {
                101 if request.websocket => upgraded.store(true, Ordering::SeqCst),
                101 => return Err(malformed("an upgrade that nobody asked for")),
                407 if proxy.is_some() => return Err(io::Error::other("the proxy answered 407")),
                _ => {}
            }
            client.write_all(&response.bytes)?;
            if response.status == 101 || response.status >= 200 {
                return Ok(());
            }
        })();
        match answered {
            Ok(()) => copy_stream(server, client),
            // Shutting both sockets down wakes the other direction, wherever it waits.
            Err(_) => {
                drop((client.shutdown(Shutdown::Read), server.get_ref().stream.shutdown(Shutdown::Both)))
            }
        }
    };
    run_both_ways(client, server, up, down)?;
    answered
}

/// The response with which the relay itself refuses a request.
pub fn refusal(status: &str, reason: &str) -> Vec<u8> {
    let body = format!("mcp-verify: {reason}\n");
    let headers = format!("Content-Type: text/plain\r\nContent-Length: {}\r\nConnection: close", body.len());
    format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").into_bytes()
}

fn send_body(body: &Body, client: &mut impl BufRead, mut server: impl Write) -> io::Result<()> {
    if let Body::Length(length) = body {
        return copy_exactly(*length, client, &mut server);
    }
    loop {
        let mut line = Vec::new();
        client.take(1024).read_until(b'\n', &mut line)?;
        let Ok(httparse::Status::Complete((_, length))) = httparse::parse_chunk_size(&line) else {
            return Err(malformed("invalid chunk size"));
        };
        if length == 0 {
            // Trailers are dropped: some servers merge them into the headers.
            head::read_head(client)?;
            return server.write_all(b"0\r\n\r\n");
        }
        server.write_all(format!("{length:x}\r\n").as_bytes())?;
        copy_exactly(length, client, &mut server)?;
        let mut end = [0; 2];
        client.read_exact(&mut end)?;
        if end != *b"\r\n" {
            return Err(malformed("a chunk is longer than it says"));
        }
        server.write_all(&end)?;
    }
}

fn copy_exactly(length: u64, from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let copied = io::copy(&mut from.take(length), to)?;
    if copied == length { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
}
