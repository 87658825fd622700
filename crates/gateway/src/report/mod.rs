//! Reports what happens to the security log and to standard error.
//!
//! A [`Reporter`] only builds [`Record`]s. Whoever made it decides when they are written, so the session
//! can report without doing I/O.

pub mod stderr;

use std::fmt::Display;
use std::sync::Arc;

use mcp_verify_log::{Event, Log};
use mcp_verify_policy::Escaped;
use serde_json::{Value, json};

/// How many complaints about a server are reported before the host has sent it any request.
const FIRST_COMPLAINTS: u32 = 200;

/// One line for the security log or for standard error.
pub(crate) enum Record {
    Log(LogLine),
    /// The text is escaped, and ends in a newline.
    Warning(String),
}

pub(crate) struct LogLine {
    pub event: Event,
    pub server: String,
    pub fields: Value,
}

impl Record {
    /// Writes the record. A log that cannot be written only causes a warning, since the event is past.
    pub fn write(self, log: &Log) {
        match self {
            Self::Warning(text) => stderr::write(&text),
            Self::Log(line) => {
                let server = line.server.clone();
                line.write(log).unwrap_or_else(|why| stderr::write(&warning(&server, why)));
            }
        }
    }
}

impl LogLine {
    /// Appends the line to the log. The error is worded for the host and the person.
    pub fn write(self, log: &Log) -> Result<(), String> {
        log.record(self.event, &self.server, self.fields)
            .map_err(|cause| format!("calls are denied while the security log cannot be written: {cause}"))
    }
}

/// Builds the records about one server.
#[derive(Clone)]
pub(crate) struct Reporter {
    /// The server's name, which is empty for what concerns all servers.
    pub name: String,
    sink: Arc<dyn Fn(Record) + Send + Sync>,
    /// A server decides how often it misbehaves, and must not push older lines out of the log that way.
    complaints_left: u32,
}

impl Reporter {
    pub fn new(name: &str, sink: impl Fn(Record) + Send + Sync + 'static) -> Self {
        Self { name: name.into(), sink: Arc::new(sink), complaints_left: FIRST_COMPLAINTS }
    }

    pub fn line(&self, event: Event, fields: Value) -> LogLine {
        LogLine { event, server: self.name.clone(), fields }
    }

    pub fn log(&self, event: Event, fields: Value) {
        (self.sink)(Record::Log(self.line(event, fields)));
    }

    pub fn warn(&self, text: impl Display) {
        (self.sink)(Record::Warning(warning(&self.name, text)));
    }

    /// Logs a denial, warns of it, and returns its reason for whoever is refused.
    pub fn denial(&self, rule: &str, action: &str, reason: impl Into<String>) -> String {
        let reason = reason.into();
        self.log(Event::Denial, json!({"rule": rule, "action": action, "reason": reason}));
        self.warn(&reason);
        reason
    }

    /// Reports the denial of something that the server did by itself, unless it has had too many.
    pub fn complaint(&mut self, rule: &str, action: &str, reason: impl Into<String>) -> String {
        if self.may_complain() { self.denial(rule, action, reason) } else { reason.into() }
    }

    /// Allows one more complaint. Each request from the host does that, so a long connection is not silenced.
    pub fn allow_complaint(&mut self) {
        self.complaints_left = self.complaints_left.saturating_add(1);
    }

    /// Uses up one complaint, and returns whether there was one left.
    pub fn may_complain(&mut self) -> bool {
        self.complaints_left.checked_sub(1).map(|left| self.complaints_left = left).is_some()
    }
}

fn warning(server: &str, text: impl Display) -> String {
    let colon = if server.is_empty() { "" } else { ": " };
    format!("mcp-verify: {server}{colon}{:.2000}\n", Escaped(text))
}
