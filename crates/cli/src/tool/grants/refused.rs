//! The record of the grants that a tool has lacked, which `grant NAME` offers.
//!
//! It is apart from the security log, because a path may be the value of a call's argument, and the log is
//! forwarded to other machines.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use mcp_verify_verifier::files;
use serde::{Deserialize, Serialize};

use super::grant::Grant;
use crate::base::home::Home;

/// A tool decides what it is refused, so only the latest are kept.
const MAX_KEPT: usize = 100;

/// A grant that a tool lacked.
#[derive(Serialize, Deserialize)]
pub struct Refusal {
    pub grant: Grant,
    /// How many launches were refused it.
    pub count: usize,
    pub last: Timestamp,
    /// Whether it was lacking while the tool's definitions were listed.
    pub in_trial: bool,
}

/// Lists the grants that a tool has lacked, oldest first. Some may have been given since.
pub fn refusals(home: &Home, name: &str) -> Vec<Refusal> {
    // The record only saves typing, so one that cannot be read counts as empty.
    let text = files::read(&file(home, name), 1).unwrap_or_default();
    serde_json::from_slice(&text).unwrap_or_default()
}

pub fn record(home: &Home, name: &str, wanted: &[Grant], in_trial: bool) -> Result<()> {
    if wanted.is_empty() {
        return Ok(());
    }

    let mut all = refusals(home, name);
    for grant in wanted.iter().cloned() {
        let known = all.extract_if(.., |known| known.grant == grant).next();
        let (count, was_in_trial) = known.map_or((0, false), |known| (known.count, known.in_trial));
        all.push(Refusal {
            grant,
            count: count.saturating_add(1),
            last: Timestamp::now(),
            in_trial: in_trial || was_in_trial,
        });
    }
    let latest = serde_json::to_vec(&all[all.len().saturating_sub(MAX_KEPT)..])?;
    Ok(files::write_private(&file(home, name), &latest)?)
}

pub fn forget_refusals(home: &Home, name: &str) {
    let _ = fs::remove_file(file(home, name));
}

fn file(home: &Home, name: &str) -> PathBuf {
    home.refused().join(format!("{name}.json"))
}
