//! Forwards lines. Each receiver and alert has its own queue and thread, so none waits for another
//! and a record waits for none.

mod alert;
mod burst;
mod syslog;
mod transport;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use mcp_verify_policy::Escaped;

pub use alert::{Alert, Trigger};
pub use syslog::Syslog;

use crate::{Entry, Event, line};

/// How many lines a queue holds, which is about 1 MB of usual lines.
const CAPACITY: usize = 4096;

/// How long after its last record a process waits for forwarding.
const LINGER: Duration = Duration::from_secs(1);

/// A delivery that [`Queue::flush`] waits for. Nothing is sent on it: it is finished when this is dropped.
type Pending = Sender<()>;

type Lines = SyncSender<(Vec<u8>, Pending)>;

pub struct Queue {
    name: String,
    /// The events to deliver, or `None` for all of them.
    events: Option<Vec<Event>>,
    /// The delivery thread starts when the first line is offered.
    lines: LazyLock<Lines, Box<dyn FnOnce() -> Lines + Send>>,
    unflushed: Mutex<Option<Unflushed>>,
    overflowed: AtomicBool,
}

/// The lines that were offered since the last flush. Each holds a clone of `pending`.
struct Unflushed {
    pending: Pending,
    finished: Receiver<()>,
    last_offer: Instant,
}

impl Queue {
    fn new(
        name: String,
        events: Option<Vec<Event>>,
        mut deliver: impl FnMut(&Entry, &Pending) + Send + 'static,
    ) -> Self {
        let receiver = name.clone();
        let start: Box<dyn FnOnce() -> Lines + Send> = Box::new(move || {
            let (sender, lines): (Lines, _) = mpsc::sync_channel(CAPACITY);
            let work = move || {
                for (line, pending) in lines {
                    Entry::parse(&line).inspect(|entry| deliver(entry, &pending));
                }
            };
            if let Err(cause) = thread::Builder::new().name("forward".into()).spawn(work) {
                warn(receiver, cause);
            }
            sender
        });
        Self { name, events, lines: LazyLock::new(start), unflushed: None.into(), overflowed: false.into() }
    }

    /// Queues a line without waiting. A line that does not fit is only in the local log.
    pub fn offer(&self, line: &[u8]) {
        let is_wanted = |events: &Vec<Event>| events.iter().any(|event| line::is_event(line, *event));
        if !self.events.as_ref().is_none_or(is_wanted) {
            return;
        }
        let mut unflushed = self.unflushed.lock().unwrap_or_else(PoisonError::into_inner);
        let (pending, finished) = unflushed.take().map_or_else(mpsc::channel, |it| (it.pending, it.finished));
        let sent = self.lines.try_send((line.to_vec(), pending.clone()));
        *unflushed = Some(Unflushed { pending, finished, last_offer: Instant::now() });
        if sent.is_err() && !self.overflowed.swap(true, Ordering::Relaxed) {
            self.warn_in_background("it is too slow, and is missing events");
        }
    }

    pub fn flush(&self) {
        let unflushed = self.unflushed.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(Unflushed { pending, finished, last_offer }) = unflushed else { return };
        drop(pending);
        let left = LINGER.saturating_sub(last_offer.elapsed());
        if finished.recv_timeout(left) == Err(RecvTimeoutError::Timeout) {
            let written = self.warn_in_background("it has not finished, and is no longer waited for");
            let _ = written.recv_timeout(LINGER);
        }
    }

    /// Warns from another thread, because a standard error that nobody reads would block the caller.
    /// The channel closes once the warning is written.
    fn warn_in_background(&self, what: &'static str) -> Receiver<()> {
        let (name, (done, written)) = (self.name.clone(), mpsc::channel());
        let _ = thread::Builder::new().spawn(move || {
            warn(name, what);
            drop(done);
        });
        written
    }
}

fn warn(name: impl Display, what: impl Display) {
    let text = format!("mcp-verify: warning: {}: {}\n", Escaped(name), Escaped(what));
    let _ = io::stderr().write_all(text.as_bytes());
}
