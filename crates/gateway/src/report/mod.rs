use std::fmt::Display;
use std::io::{self, Write};

use mcp_verify_log::{Event, Log};
use mcp_verify_policy::Escaped;
use serde_json::{Value, json};

/// One server's voice in the security log and on standard error.
#[derive(Clone)]
pub(crate) struct Reporter {
    pub name: String,
    log: Log,
    /// A server decides how often it misbehaves, and must not be able to flush the log that way.
    complaints_left: u32,
}

impl Reporter {
    pub fn new(name: &str, log: Log) -> Self {
        Self { name: name.into(), log, complaints_left: 200 }
    }

    /// For what must not happen unless it is recorded.
    pub fn require(&self, event: Event, fields: Value) -> Result<(), String> {
        let recorded = self.log.record(event, &self.name, fields);
        recorded
            .map_err(|cause| format!("calls are denied while the security log cannot be written: {cause}"))
    }

    pub fn log(&self, event: Event, fields: Value) {
        if let Err(why) = self.require(event, fields) {
            self.warn(why);
        }
    }

    pub fn denial(&self, rule: &str, action: &str, reason: &impl Display) {
        self.log(Event::Denial, json!({"rule": rule, "action": action, "reason": reason.to_string()}));
        self.warn(reason);
    }

    /// A denial of something that the server did unasked.
    pub fn complaint(&mut self, rule: &str, action: &str, reason: &impl Display) {
        if self.may_complain() {
            self.denial(rule, action, reason);
        }
    }

    /// Each call from the host earns the server one more line.
    pub fn allow_complaint(&mut self) {
        self.complaints_left = self.complaints_left.saturating_add(1);
    }

    pub fn may_complain(&mut self) -> bool {
        self.complaints_left.checked_sub(1).map(|left| self.complaints_left = left).is_some()
    }

    pub fn warn(&self, text: impl Display) {
        let colon = if self.name.is_empty() { "" } else { ": " };
        let _ = io::stderr()
            .write_all(format!("mcp-verify: {}{colon}{:.2000}\n", self.name, Escaped(text)).as_bytes());
    }
}
