//! Forwards lines. Each receiver and alert has its own queue and thread, so none waits for another
//! and a record waits for none.

mod alert;
mod burst;
mod syslog;
mod transport;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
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

type Deliver = Box<dyn FnMut(&Entry, &Pending) + Send>;

pub struct Queue {
    name: String,
    /// The events to deliver, or `None` for all of them.
    events: Option<Vec<Event>>,
    /// This moves to the delivery thread, which starts when the first line is offered.
    deliver: Mutex<Option<Deliver>>,
    sender: OnceLock<SyncSender<(Vec<u8>, Pending)>>,
    progress: Arc<Progress>,
    overflowed: AtomicBool,
}

#[derive(Default)]
struct Progress {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    pending: usize,
    deadline: Option<Instant>,
}

/// A delivery that [`Queue::flush`] waits for. It is finished when this is dropped.
struct Pending(Arc<Progress>);

impl Queue {
    fn new(name: String, events: Option<Vec<Event>>, deliver: Deliver) -> Self {
        let (deliver, sender) = (Mutex::new(Some(deliver)), OnceLock::new());
        Self { name, events, deliver, sender, progress: Arc::default(), overflowed: AtomicBool::new(false) }
    }

    /// Queues a line without waiting. A line that does not fit is only in the local log.
    pub fn offer(&self, line: &[u8]) {
        let is_wanted = |events: &Vec<Event>| events.iter().any(|event| line::is_event(line, *event));
        if !self.events.as_ref().is_none_or(is_wanted) {
            return;
        }
        self.progress.state().deadline = Some(Instant::now() + LINGER);
        let sent =
            self.sender.get_or_init(|| self.start()).try_send((line.to_vec(), Pending::new(&self.progress)));
        if sent.is_err() && !self.overflowed.swap(true, Ordering::Relaxed) {
            self.warn_in_background("it is too slow, and is missing events");
        }
    }

    pub fn flush(&self) {
        let mut state = self.progress.state();
        let Some(deadline) = state.deadline.take() else { return };
        let left = deadline.saturating_duration_since(Instant::now());
        let waited = self.progress.changed.wait_timeout_while(state, left, |state| state.pending > 0);
        if waited.is_ok_and(|(_, wait)| wait.timed_out()) {
            let written = self.warn_in_background("it has not finished, and is no longer waited for");
            let _ = written.recv_timeout(LINGER);
        }
    }

    /// Warns from another thread, because a standard error that nobody reads would block the caller.
    /// The channel closes once the warning is written.
    fn warn_in_background(&self, what: &'static str) -> mpsc::Receiver<()> {
        let (name, (done, written)) = (self.name.clone(), mpsc::channel());
        let _ = thread::Builder::new().spawn(move || {
            warn(name, what);
            drop(done);
        });
        written
    }

    fn start(&self) -> SyncSender<(Vec<u8>, Pending)> {
        let (sender, lines) = mpsc::sync_channel::<(Vec<u8>, Pending)>(CAPACITY);
        if let Some(mut deliver) = self.deliver.lock().unwrap_or_else(PoisonError::into_inner).take() {
            let work = move || {
                for (line, pending) in lines {
                    Entry::parse(&line).inspect(|entry| deliver(entry, &pending));
                }
            };
            if let Err(cause) = thread::Builder::new().name("forward".into()).spawn(work) {
                warn(&self.name, cause);
            }
        }
        sender
    }
}

impl Progress {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pending {
    fn new(progress: &Arc<Progress>) -> Self {
        progress.state().pending += 1;
        Self(progress.clone())
    }
}

impl Clone for Pending {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.pending -= 1;
        if state.pending == 0 {
            drop(state);
            self.0.changed.notify_all();
        }
    }
}

fn warn(name: impl Display, what: impl Display) {
    let text = format!("mcp-verify: warning: {}: {}\n", Escaped(name), Escaped(what));
    let _ = io::stderr().write_all(text.as_bytes());
}
