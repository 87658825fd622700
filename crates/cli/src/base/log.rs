//! Logging for events that cannot be refused any more.

use mcp_verify_log::{Event, Log};
use serde_json::Value;

use super::terminal;

/// Logs a past event. Failure only warns, since nothing is left to refuse.
pub fn record_or_warn(log: &Log, event: Event, tool: &str, fields: Value) {
    if let Err(cause) = log.record(event, tool, fields) {
        terminal::warn(format_args!("the security log cannot be written: {cause}"));
    }
}
