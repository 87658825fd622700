//! Changes to a tool's grants while it runs.

use std::net::IpAddr;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use mcp_verify_policy::network::{Destination, Grant, Host, Network, RefusedHost, Scheme, is_public};

use crate::admission::Permit;
use crate::{Refusal, Relay, Shared, lock};

/// How long a connection waits for an answer, which a person may have to give.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

pub type Asker = Arc<dyn Fn(&RefusedHost) -> bool + Send + Sync>;

/// What an open connection needs the grants to go on allowing.
#[derive(Clone)]
pub struct Need {
    pub destination: Destination,
    pub scheme: Scheme,
    /// This is unknown behind a company proxy.
    pub address: Option<IpAddr>,
}

/// A connection to a public host that is not granted, which waits for the launcher's answer.
pub struct Question {
    asker: Asker,
    host: Host,
    port: u16,
}

impl Relay {
    /// Holds the tool to `network` from now on, and closes the open connections that it does not allow.
    pub fn replace_grants(&self, network: Network) {
        let mut current = lock(&self.shared.network);
        *current = Arc::new(network);
        self.shared.streams.close_unless(|need| need.is_met_by(&current));
    }

    /// Has `asker` decide on each connection to a public host that is not granted. It runs on a thread of its
    /// own while that connection waits, and `true` lets that one connection through.
    pub fn ask_with(&self, asker: impl Fn(&RefusedHost) -> bool + Send + Sync + 'static) {
        *lock(&self.shared.asker) = Some(Arc::new(asker));
    }
}

impl Need {
    pub fn is_met_by(&self, network: &Network) -> bool {
        network.destination(self.destination.host(), self.destination.port()).is_some_and(|granted| {
            granted.carries(self.scheme)
                && self.address.is_none_or(|address| network.allows_address(&granted, address))
        })
    }
}

impl Question {
    /// Returns `None` if there is nobody to ask, or if the host is known not to be public.
    pub(crate) fn new(shared: &Shared, host: Host, port: u16) -> Option<Self> {
        let asker = lock(&shared.asker).clone()?;
        let is_local = host.is_localhost()
            || host.address().is_some_and(|address| !is_public(address))
            || crate::resolver::looks_private(&host)
            || shared.grants().lists_as_private(&host);
        (!is_local).then_some(Self { asker, host, port })
    }

    /// Waits for the answer. The asker holds the connection's permit, which bounds the threads of a stuck one.
    pub(crate) fn ask(self, shared: &Shared, permit: Arc<Permit>) -> Result<Destination, Refusal> {
        let Self { asker, host, port } = self;
        let refused = RefusedHost::not_granted(None, &host, port, false);
        let ((send, answer), question) = (mpsc::channel(), refused.clone());
        let _ = thread::Builder::new().spawn(move || (send.send(asker(&question)), drop(permit)));
        let is_allowed = answer.recv_timeout(ANSWER_TIMEOUT) == Ok(true);
        let once =
            Network::new(vec![Grant::wanted(None, &host, port)], Vec::new()).ok().filter(|_| is_allowed);
        let destination =
            once.and_then(|once| once.destination(&host, port)).ok_or(Refusal::Network(refused))?;
        lock(&shared.budget).spend(Instant::now())?;
        Ok(destination)
    }
}
