//! Reads from the security log what a tool was refused.

use anyhow::Result;
use jiff::Timestamp;
use mcp_verify_log::{Event, Reader};
use serde::Deserialize;

use super::grant::Grant;
use crate::base::home::Home;

/// A grant that a tool lacked.
pub struct Refusal {
    pub grant: Grant,
    /// How many launches were refused it.
    pub count: usize,
    pub last: Timestamp,
    /// Whether it was lacking while the tool's definitions were listed.
    pub in_trial: bool,
}

/// Lists each grant that a `denial` line of this tool names, oldest first. Some may have been given since.
pub fn refusals(home: &Home, name: &str) -> Result<Vec<Refusal>> {
    let mut found: Vec<Refusal> = Vec::new();
    for entry in Reader::open(home.logs())? {
        let entry = entry?;
        match entry.kind().filter(|_| entry.tool == name) {
            // What came before is about another tool of this name.
            Some(Event::Trust) if entry.fields["change"] == "removed" => found.clear(),
            // A line that was cut to length may hold only the start of a path.
            Some(Event::Denial) if entry.fields["cut"] != true => {
                let logged = Vec::<Grant>::deserialize(&entry.fields["grants"]).unwrap_or_default();
                let (last, in_trial) = (entry.time, entry.fields["purpose"] == "trial");
                for grant in logged.iter().flat_map(|it| Grant::new(it.kind, &it.value)) {
                    match found.iter_mut().find(|it| it.grant == grant) {
                        Some(it) => {
                            (it.count, it.last, it.in_trial) = (it.count + 1, last, it.in_trial || in_trial)
                        }
                        None => found.push(Refusal { grant, count: 1, last, in_trial }),
                    }
                }
            }
            _ => {}
        }
    }
    Ok(found)
}
