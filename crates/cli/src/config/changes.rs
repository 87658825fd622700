//! Logs what an edit of the config and the lock changed, whichever command made it.

use std::collections::BTreeSet;

use anyhow::Result;
use mcp_verify_log::{Event, Log};
use mcp_verify_verifier::Pin;
use serde_json::{Value, json};
use toml::Table;

use crate::base::home::Home;
use crate::base::log::record_or_warn;
use crate::config::lockfile::Lock;

/// The tools and pins that were trusted at one moment.
pub struct Snapshot {
    tools: Table,
    /// This is empty unless the lock is in force.
    lock: Lock,
}

impl Snapshot {
    /// Reads the tools of a config with this text, together with the lock that is on disk for it.
    pub fn read(home: &Home, text: &str) -> Result<Self> {
        let mut config: Table = text.parse()?;
        let is_locked = config.get("locked").and_then(toml::Value::as_bool) == Some(true);
        let lock = if is_locked { Lock::load(home, text)? } else { None };
        let tools = match config.remove("tools") {
            Some(toml::Value::Table(tools)) => tools,
            _ => Table::new(),
        };
        Ok(Self { tools, lock: lock.unwrap_or_default() })
    }

    /// Writes one `trust` line for each tool whose settings or pin differ from those in `before`.
    pub fn log_changes_since(&self, before: &Self, log: &Log) {
        let names: BTreeSet<_> = before.tools.keys().chain(self.tools.keys()).collect();
        for name in names {
            let (old, new) = (before.tools.get(name), self.tools.get(name));
            let (old_pin, pin) = (before.lock.tools.get(name.as_str()), self.lock.tools.get(name.as_str()));
            let change = match (old, new) {
                (None, _) => "added",
                (_, None) => "removed",
                _ if old_pin != pin => "pinned",
                _ if old != new => "configured",
                _ => continue,
            };
            let mut fields =
                json!({"change": change, "pin": pin.map(summary), "previous": old_pin.map(summary)});
            if let (Some(toml::Value::Table(old)), Some(toml::Value::Table(new))) = (old, new) {
                // Only the keys are logged, because a value can be a token.
                let keys = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
                fields["settings"] = json!(keys.collect::<BTreeSet<_>>());
            }
            record_or_warn(log, Event::Trust, name, fields);
        }
    }
}

fn summary(pin: &Pin) -> Value {
    json!({"version": pin.version, "digest": pin.digest, "runtime": pin.runtime})
}
