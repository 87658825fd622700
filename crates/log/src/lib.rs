//! The security log: hash-chained JSON lines that many processes append to.
//!
//! ```
//! # use mcp_verify_log::{self as log, Event, Log, Reader};
//! # let scratch = tempfile::tempdir()?;
//! # let folder = scratch.path();
//! let log = Log::open(folder, 64);
//! log.record(Event::Call, "files", serde_json::json!({"method": "tools/call", "action": "read_file"}))?;
//!
//! for entry in Reader::open(folder)? {
//!     assert_eq!(entry?.fields["action"], "read_file");
//! }
//! assert!(log::verify(folder, None)?.ok);
//! # std::io::Result::Ok(())
//! ```

#![forbid(unsafe_code)]

mod deferred;
mod entry;
mod event;
mod folder;
mod forward;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod head;
mod line;
mod reader;
mod rotation;
mod tail;
mod verify;
mod writer;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

pub use entry::Entry;
pub use event::Event;
pub use forward::{Alert, Syslog, Trigger};
pub use head::Head;
pub use reader::Reader;
pub use verify::{Fault, Finding, Verdict, verify};

use folder::Folder;
use forward::Queue;
use line::Body;
use writer::Writer;

/// A handle for appending to the log. Clones share one open file.
#[derive(Clone)]
pub struct Log(Arc<Shared>);

struct Shared {
    writer: Mutex<Writer>,
    queues: Vec<Queue>,
}

impl Log {
    /// The log in `folder`, kept within `max_mb` MiB (at least 1). Nothing is touched before the first record.
    pub fn open(folder: impl Into<PathBuf>, max_mb: u64) -> Self {
        Self::forwarding(folder, max_mb, [], [])
    }

    /// Like [`open`](Self::open), for a log that also forwards its lines. Failures to do so are
    /// reported on standard error, and never fail or delay a record.
    pub fn forwarding(
        folder: impl Into<PathBuf>,
        max_mb: u64,
        receivers: impl IntoIterator<Item = Syslog>,
        alerts: impl IntoIterator<Item = Alert>,
    ) -> Self {
        let folder = Folder(folder.into());
        let alerts = alerts.into_iter().map(|alert| alert.into_queue(folder.clone()));
        let queues = receivers.into_iter().map(Syslog::into_queue).chain(alerts).collect();
        let writer = Mutex::new(Writer::new(folder, max_mb.max(1).saturating_mul(1 << 20)));
        Self(Arc::new(Shared { writer, queues }))
    }

    /// Appends one line, with the members of `fields` in it. What would make the line too long is cut.
    /// If another process keeps the log locked, the line is saved beside it and joins the chain later.
    ///
    /// # Errors
    ///
    /// Fails when the line could not be saved. Each call tries afresh.
    pub fn record(&self, event: Event, tool: &str, fields: Value) -> io::Result<()> {
        let body = Body::new(event, tool, &fields);
        let mut writer = self.0.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let appended = writer.append(&body);
        self.0.forward(&mut writer);
        appended
    }

    /// Tries once more to chain any deferred lines, and waits for forwarding to finish, until a second
    /// after the last record at most. Dropping the last clone does the same.
    pub fn flush(&self) {
        self.0.flush();
    }
}

impl Shared {
    fn forward(&self, writer: &mut Writer) {
        for line in writer.to_forward.drain(..) {
            self.queues.iter().for_each(|queue| queue.offer(&line));
        }
    }

    fn flush(&self) {
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        writer.finish();
        self.forward(&mut writer);
        drop(writer);
        self.queues.iter().for_each(Queue::flush);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.flush();
    }
}
