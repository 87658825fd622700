//! Passes the launcher's signals on to its tools.
#![cfg_attr(not(unix), allow(dead_code, unused_variables, reason = "only Unix has signals"))]

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use mcp_verify_sandbox::Handle;

/// How long a tool may take to obey SIGTERM or SIGHUP. The official clients allow the same.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// The running tools by name, with a condition variable that is notified when one of them ends.
#[derive(Clone, Default)]
pub struct Signals(Arc<(Mutex<BTreeMap<String, Handle>>, Condvar)>);

/// When the launcher exits after a signal.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// It exits with its one tool, and passes on that status.
    WithTool,
    /// It exits at the signal, since it serves many tools and the end of a tool does not end it.
    BySignal,
}

impl Signals {
    pub fn catch(end: End) -> Result<Self> {
        let tools = Self::default();
        #[cfg(unix)]
        {
            use signal_hook::consts::*;
            let mut caught =
                signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2])?;
            let tools = tools.clone();
            let is_fatal = move |signal| {
                matches!((signal, end), (SIGTERM | SIGHUP, _) | (SIGINT | SIGQUIT, End::BySignal))
            };
            std::thread::spawn(move || {
                caught.forever().for_each(|signal| tools.pass(signal, is_fatal(signal), end))
            });
        }
        Ok(tools)
    }

    pub fn forward_to(&self, name: &str, tool: Handle) {
        self.tools().insert(name.into(), tool);
    }

    pub fn forget(&self, name: &str) {
        self.tools().remove(name);
        self.0.1.notify_all();
    }

    /// Forwards a signal. If it is fatal, or no tool is running, this also ends the tools and the launcher.
    fn pass(&self, signal: i32, is_fatal: bool, end: End) {
        let had_tools = self.tools().values().inspect(|tool| tool.signal(signal)).count() > 0;
        if had_tools && !is_fatal {
            return;
        }
        self.wait_for_tools().values().for_each(Handle::kill);
        drop(self.wait_for_tools());
        // The main thread exits with the tool's status, unless a host that does not read has blocked it.
        if had_tools && end == End::WithTool {
            std::thread::sleep(SHUTDOWN_TIMEOUT);
        }
        std::process::exit(128 + signal);
    }

    fn wait_for_tools(&self) -> MutexGuard<'_, BTreeMap<String, Handle>> {
        self.0
            .1
            .wait_timeout_while(self.tools(), SHUTDOWN_TIMEOUT, |tools| !tools.is_empty())
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    fn tools(&self) -> MutexGuard<'_, BTreeMap<String, Handle>> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
