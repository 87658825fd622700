use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use mcp_verify_policy::network::RefusedHost;
use serde::Serialize;

use crate::Breach;

/// Something that a running tool was refused. Its text comes from the tool: escape it before showing it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// It opened a path that no `read` grant covers.
    Read(PathBuf),
    /// It tried to change a path that no `write` grant covers.
    Write(PathBuf),
    /// It tried to change its own files, its runtime or something else that no grant can make writable.
    ReadOnly(PathBuf),
    /// It tried to connect to this Unix socket outside the sandbox, which no `sockets` grant names.
    UnixSocket(PathBuf),
    /// It tried something that no grant allows. The text says what, why, and what to do instead.
    Unsupported(String),
    /// It wanted a host that its grants do not allow.
    Network(RefusedHost),
    /// A granted connection was refused or failed, for this reason.
    Connection(String),
    /// One of its credentials could not be used. The text says what it did, and what to change.
    Credential(String),
    /// It tried to make or change this file in a `write` grant, which another program would run unasked.
    Protected(PathBuf),
    /// It tried to put a link at this path in a `write` grant, which could lead to a tool's own folders.
    Link(PathBuf),
    /// This granted path was replaced from outside and the new one cannot be shared, so the tool is stopped.
    Replaced(PathBuf),
    /// What it had saved in its state was in the way of a grant or a signed file, or would have been loaded as code.
    SetAside {
        /// Where it was.
        from: PathBuf,
        /// Where it is kept now.
        to: PathBuf,
    },
    /// It ran into a limit, and goes on running.
    Limit(Breach),
}

#[cfg(unix)]
impl From<mcp_verify_egress::Refusal> for Event {
    fn from(refusal: mcp_verify_egress::Refusal) -> Self {
        use mcp_verify_egress::Refusal;
        match refusal {
            Refusal::Network(refused) => Self::Network(refused),
            Refusal::Connection(reason) => Self::Connection(reason),
            Refusal::Credential(reason) => Self::Credential(reason),
            Refusal::Limit { key, limit } => Self::Limit(Breach { key, limit }),
        }
    }
}

/// Something that a running tool did within its grants. Its text comes from the tool: escape it before showing it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// It connected to this host, or had its name looked up outside.
    Reached(String),
    /// It started a program with this file name. A program that it could have written itself has none.
    Started(Option<String>),
    /// It sent this many bytes to its hosts within a minute. Only each doubling of its record is reported.
    Sent(u64),
}

#[cfg(unix)]
impl From<mcp_verify_egress::Traffic<'_>> for Activity {
    fn from(traffic: mcp_verify_egress::Traffic<'_>) -> Self {
        match traffic {
            mcp_verify_egress::Traffic::Reached(host) => Self::Reached(host.to_string()),
            mcp_verify_egress::Traffic::Sent(bytes) => Self::Sent(bytes),
        }
    }
}

/// Passes on each distinct event once, and only so many, so that a tool cannot flood a log.
#[derive(Clone)]
pub(crate) struct Events {
    seen: Arc<Mutex<HashSet<Event>>>,
    observer: Arc<dyn Fn(&Event) + Send + Sync>,
    /// Is told of the events that `observer` is not.
    pub rest: Arc<dyn Fn(&Event) + Send + Sync>,
    pub on_activity: Arc<dyn Fn(Activity) + Send + Sync>,
}

impl Events {
    const MAX_EVENTS: usize = 200;

    pub fn new(observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        let (rest, on_activity) = (Arc::new(|_: &Event| {}), Arc::new(drop));
        Self { seen: Arc::default(), observer: Arc::new(observer), rest, on_activity }
    }

    /// Reports a breach, if there is one, and returns whether there was.
    pub fn report_limit(&self, breach: Option<Breach>) -> bool {
        breach.inspect(|breach| self.report(Event::Limit(*breach))).is_some()
    }

    pub fn report(&self, event: Event) {
        let wanted = |seen: &HashSet<_>| {
            seen.len() < Self::MAX_EVENTS || matches!(event, Event::Limit(_) | Event::Replaced(_))
        };
        let is_new = self.seen.lock().is_ok_and(|mut seen| wanted(&seen) && seen.insert(event.clone()));
        if is_new { (self.observer)(&event) } else { (self.rest)(&event) }
    }
}
