//! Changes to a tool's grants while it runs.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use mcp_verify_policy::network::{Asker, Destination, Grant, Host, Network, RefusedHost, is_public};

use crate::admission::Permit;
use crate::{Refusal, Relay, Shared, lock, resolver};

/// How long a connection waits for an answer, which a person may have to give.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

impl Relay {
    /// Holds the tool to `network` from now on, and closes the open connections that it does not allow.
    pub fn replace_grants(&self, network: Network) {
        let mut current = lock(&self.shared.network);
        *current = Arc::new(network);
        self.shared.streams.close_unless(|need| need.is_met_by(&current));
    }

    /// Closes the connections that rest on the asker's answer, and on no grant.
    pub fn close_ungranted(&self) {
        self.shared.streams.close_asked();
    }

    /// Has `asker` decide on each connection to a public host that is not granted.
    pub fn ask_with(&self, asker: impl Asker + 'static) {
        *lock(&self.shared.asker) = Some(Arc::new(asker));
    }
}

impl Shared {
    /// Whether there is somebody to ask about a host that is not granted, and the host may be public.
    pub(crate) fn may_ask_about(&self, host: &Host, refused: &RefusedHost) -> bool {
        let asker = lock(&self.asker).clone();
        asker.is_some_and(|asker| asker.can_ask(refused))
            && !host.is_localhost()
            && host.address().is_none_or(is_public)
            && !resolver::looks_private(host)
            && !self.grants().lists_as_private(host)
    }

    /// Waits for the answer. The asker holds the connection's permit, which bounds the threads of a stuck one.
    pub(crate) fn ask(&self, host: &Host, port: u16, permit: Arc<Permit>) -> Result<Destination, Refusal> {
        let refused = RefusedHost::not_granted(None, host, port, false);
        let ((send, answer), question, asker) = (mpsc::channel(), refused.clone(), lock(&self.asker).clone());
        let ask = move || (send.send(asker.is_some_and(|asker| asker.ask(&question))), drop(permit));
        let is_allowed =
            thread::Builder::new().spawn(ask).is_ok() && answer.recv_timeout(ANSWER_TIMEOUT) == Ok(true);
        let once =
            Network::new(vec![Grant::wanted(None, host, port)], Vec::new()).ok().filter(|_| is_allowed);
        let destination =
            once.and_then(|once| once.destination(host, port)).ok_or(Refusal::Network(refused))?;
        lock(&self.budget).spend(Instant::now())?;
        Ok(destination)
    }
}
