//! The lines that a launch writes to the security log.

use std::sync::Once;

use mcp_verify_log::{Event, Log};
use mcp_verify_sandbox::{self as sandbox, Error, Exit};
use serde_json::{Value, json};

use super::Purpose;
use crate::base::log::record_or_warn;
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::Config;
use crate::tool::grants::Grant;

/// The log, as one tool's launches write it. Each line gets the tool's name and the launch's purpose.
#[derive(Clone)]
pub struct LaunchLog {
    log: Log,
    name: String,
    purpose: Purpose,
}

impl LaunchLog {
    pub fn new(config: &Config, name: &str, purpose: Purpose) -> Self {
        Self { log: config.log(), name: name.into(), purpose }
    }

    /// Logs a step of a launch, and refuses the launch if the line cannot be written.
    pub fn require(&self, event: Event, fields: Value) -> Result<(), Error> {
        static WARNING: Once = Once::new();
        let Err(cause) = self.log.record(event, &self.name, self.with_purpose(fields)) else { return Ok(()) };
        if self.purpose == Purpose::SigningTrial {
            WARNING.call_once(|| terminal::warn(format_args!("the security log cannot be written: {cause}")));
            return Ok(());
        }
        Err(Error::Unsafe(format!("launches are denied while the security log cannot be written: {cause}")))
    }

    /// Logs a past event, for which a failure only warns.
    pub fn record(&self, event: Event, fields: Value) {
        match self.purpose {
            Purpose::SigningTrial => _ = self.require(event, fields),
            _ => record_or_warn(&self.log, event, &self.name, self.with_purpose(fields)),
        }
    }

    /// Logs what the sandbox refused, with the grants that would allow it. A file's path is left out, since it
    /// may be the value of a call's argument.
    pub fn sandbox_event(&self, event: &sandbox::Event, text: &str, wanted: &[Grant]) {
        use sandbox::Event::*;
        let (action, reason) = match event {
            Limit(breach) => return self.record(Event::Limit, json!(breach)),
            Read(_) | Write(_) | ReadOnly(_) => ("file", "a path is not granted"),
            Protected(_) => ("file", "another program would run the file"),
            Link(_) => ("file", "a link could lead to a tool's own folders"),
            Replaced(_) | SetAside { .. } => ("file", text),
            UnixSocket(_) => ("socket", "a Unix socket is not granted"),
            Unsupported(_) => ("call", text),
            _ => ("network", text),
        };
        let mut fields = json!({"rule": "sandbox", "action": action, "reason": reason});
        if action != "file" && !wanted.is_empty() {
            fields["grants"] = json!(wanted);
        }
        self.record(Event::Denial, fields);
    }

    pub fn exited(&self, exit: &Exit) {
        if let Some(breach) = exit.breach {
            self.record(Event::Limit, json!(breach));
        }
        self.record(Event::Exit, json!({"status": exit.status, "usage": exit.usage}));
    }

    /// Logs the end of a session with a remote server, and returns the status for it.
    pub fn disconnected(&self, failure: Option<&str>) -> Status {
        let status = if failure.is_some() { Status::LAUNCH_ERROR } else { Status::PASSED };
        self.record(Event::Exit, json!({"status": status.0, "reason": failure}));
        status
    }

    fn with_purpose(&self, mut fields: Value) -> Value {
        fields["purpose"] = json!(match self.purpose {
            Purpose::Exec => "exec",
            Purpose::Serve => "serve",
            Purpose::Trial | Purpose::SigningTrial => "trial",
            Purpose::Install => "install",
            Purpose::Build => "build",
        });
        fields
    }
}
