//! Advisories by package, and what the records that they came from cover.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use mcp_verify_verifier::Ecosystem;
use serde::{Deserialize, Serialize};

use super::files::Records;
use super::matching::{self, Match};
use super::record::{Advisory, Name, osv_name};
use super::releases::Release;
use crate::base::terminal::count;

pub struct Database {
    pub coverage: Coverage,
    pub(super) advisories: BTreeMap<Name, Vec<Advisory>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Coverage {
    /// When the local copy was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refreshed: Option<Timestamp>,
    pub ecosystems: BTreeMap<Ecosystem, Extent>,
}

/// The records of one ecosystem. One that names several ecosystems is not counted, because it is in the dump
/// of each, and would make PyPI's dump seem to cover npm.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Extent {
    records: usize,
    /// The latest `modified`. Unlike the time of the refresh, it shows when a mirror has stopped.
    newest: Option<Timestamp>,
}

impl Database {
    /// Reads a folder or a zip whole.
    pub fn read(path: &Path) -> Result<Self> {
        let mut records = Records::default();
        records.add_path(path)?;
        Ok(Self::new(records))
    }

    pub(super) fn new(records: Records) -> Self {
        let mut database = Self { coverage: Coverage::default(), advisories: BTreeMap::new() };
        for record in records.by_id.into_values() {
            if let Some(ecosystem) = record.ecosystem {
                let extent = database.coverage.ecosystems.entry(ecosystem).or_default();
                *extent = Extent { records: extent.records + 1, newest: extent.newest.max(record.modified) };
            }
            for (name, advisory) in record.advisories {
                database.advisories.entry(name).or_insert_with(|| Vec::with_capacity(1)).push(advisory);
            }
        }
        database
    }

    pub fn matches(&self, release: &Release) -> Vec<Match> {
        self.advisories.get(&release.name).map_or_else(Vec::new, |known| matching::matches(release, known))
    }
}

impl Coverage {
    /// Lists the ecosystems, among those wanted, that have no records.
    pub fn lacks(&self, wanted: impl IntoIterator<Item = Ecosystem>) -> Vec<&'static str> {
        let lacking = wanted.into_iter().filter(|it| !self.ecosystems.contains_key(it));
        BTreeSet::from_iter(lacking).into_iter().map(osv_name).collect()
    }

    /// The age in days of the newest record, in the ecosystem where that is oldest.
    pub fn age(&self, now: Timestamp) -> Option<usize> {
        self.ecosystems.values().filter_map(|extent| extent.newest).min().map(|time| days(time, now))
    }

    pub fn describe(&self, now: Timestamp) -> String {
        let counts = self
            .ecosystems
            .iter()
            .map(|(ecosystem, extent)| count(extent.records, &format!("{} record", osv_name(*ecosystem))));
        let ago = |days| if days == 0 { "today".into() } else { format!("{} ago", count(days, "day")) };
        let newest = self.age(now).map(|days| format!("last changed {}", ago(days)));
        let refreshed = self.refreshed.map(|time| format!("refreshed {}", ago(days(time, now))));
        Vec::from_iter(counts.chain(newest).chain(refreshed)).join(", ")
    }
}

fn days(then: Timestamp, now: Timestamp) -> usize {
    usize::try_from(now.duration_since(then).as_hours() / 24).unwrap_or(0)
}
