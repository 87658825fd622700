//! Tells a host why there is no server behind its connection, which it would otherwise show as closed.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use crate::protocol::{Incoming, Message, Method, Reader, Reply, code};

/// How long the host may take to send a request. Hosts send their first as soon as they have started us.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

/// Answers the host's first request with an error that gives the reason. A host takes a failed
/// `server/discover` for a legacy server's and tries `initialize`, so that is answered too.
pub fn refuse(input: impl Read + Send + 'static, mut output: impl Write, why: &str) {
    let (sender, requests) = mpsc::sync_channel(0);
    std::thread::spawn(move || {
        Reader::new(input).try_for_each(|incoming| match incoming {
            Incoming::Message(Message::Request(id, call)) => sender.send((id, call.method)).map_err(drop),
            _ => Ok(()),
        })
    });
    for (id, method) in std::iter::from_fn(|| requests.recv_timeout(REQUEST_TIMEOUT).ok()).take(3) {
        // After any other code for the probe, Codex reports only that both requests failed, with no reason.
        let code = if method == Method::Discover { code::METHOD } else { code::REFUSED };
        let written = Message::Response(id, Reply::error(code, why)).write_line(&mut output);
        if written.is_err() || method != Method::Discover {
            return;
        }
    }
}
