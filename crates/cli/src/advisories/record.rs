//! Parses one OSV record, and keeps what a finding needs.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use jiff::Timestamp;
use mcp_verify_policy::inspect::Severity;
use mcp_verify_verifier::{Ecosystem, json_size};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::cvss;
use super::range::{Kind, Range};
use super::version::Order;
use crate::base::python::normal_name;
use crate::hosts::parse_yaml;

pub const ECOSYSTEMS: [Ecosystem; 2] = [Ecosystem::Npm, Ecosystem::Pypi];

/// The schema asks for at most 120 characters, and some records hold a few more.
const SUMMARY_CHARS: usize = 160;

/// The weakness "embedded malicious code", by which GitHub marks malware.
const MALICIOUS_CODE: &str = "CWE-506";

/// A package, by the name under which its registry knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub ecosystem: Ecosystem,
    pub text: String,
}

pub struct Record {
    pub id: String,
    pub modified: Option<Timestamp>,
    /// Its ecosystem, if it names only one.
    pub ecosystem: Option<Ecosystem>,
    /// This is empty if the record was withdrawn.
    pub advisories: Vec<(Name, Advisory)>,
}

/// What a record says of one package. The local copy stores it in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advisory {
    pub id: String,
    pub aliases: Vec<String>,
    pub summary: String,
    pub is_malware: bool,
    pub severity: Option<Severity>,
    pub versions: Vec<String>,
    pub ranges: Vec<Range>,
}

#[derive(Deserialize)]
struct Osv {
    id: Option<String>,
    modified: Option<Timestamp>,
    withdrawn: Option<Timestamp>,
    summary: Option<String>,
    details: Option<String>,
    affected: Option<Vec<Affected>>,
    #[serde(default, deserialize_with = "list")]
    aliases: Vec<String>,
    #[serde(default, deserialize_with = "list")]
    severity: Vec<Score>,
    #[serde(default)]
    database_specific: Value,
}

#[derive(Deserialize)]
struct Affected {
    package: Option<Package>,
    #[serde(default, deserialize_with = "list")]
    severity: Vec<Score>,
    #[serde(default, deserialize_with = "list")]
    ranges: Vec<Range>,
    #[serde(default, deserialize_with = "list")]
    versions: Vec<String>,
}

#[derive(Deserialize)]
struct Package {
    ecosystem: String,
    name: String,
}

#[derive(Deserialize)]
struct Score {
    score: String,
}

/// The schema allows `null` in the place of a list.
fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

pub fn osv_name(ecosystem: Ecosystem) -> &'static str {
    if ecosystem == Ecosystem::Pypi { "PyPI" } else { "npm" }
}

impl Name {
    /// Normalises a Python name as PEP 503 does. For npm, letter case matters.
    pub fn new(ecosystem: Ecosystem, name: &str) -> Self {
        let text = match ecosystem {
            Ecosystem::Pypi => normal_name(name),
            _ => name.into(),
        };
        Self { ecosystem, text }
    }
}

impl Advisory {
    pub fn affects(&self, order: Order, version: &str) -> bool {
        self.versions.iter().any(|listed| order.names(listed, version))
            || self.ranges.iter().any(|range| range.contains(order, version))
    }

    pub fn ids(&self) -> impl Iterator<Item = &String> {
        [&self.id].into_iter().chain(&self.aliases)
    }
}

impl Record {
    /// Gives `None` for an object that is no record, such as a settings file in a database's repository.
    pub fn from_json(text: &str) -> Result<Option<Self>> {
        json_size::check(text)?;
        // Serde would read a list as the fields in their order.
        anyhow::ensure!(text.trim_start().starts_with('{'), "it is not a JSON object");
        Self::new(serde_json::from_str(text)?)
    }

    pub fn from_yaml(text: &str) -> Result<Option<Self>> {
        Self::new(serde_json::from_value(parse_yaml(text)?.to_value())?)
    }

    fn new(osv: Osv) -> Result<Option<Self>> {
        if osv.id.is_none() && osv.affected.is_none() {
            return Ok(None);
        }
        let (id, affected) = (osv.id.context("it has no `id`")?, osv.affected.unwrap_or_default());
        let known = |name: &str| ECOSYSTEMS.into_iter().find(|it| osv_name(*it).eq_ignore_ascii_case(name));
        let named: BTreeSet<_> =
            affected.iter().flat_map(|it| &it.package).map(|package| known(&package.ecosystem)).collect();
        let ecosystem = named.first().copied().flatten().filter(|_| named.len() == 1);

        let weaknesses = osv.database_specific["cwe_ids"].as_array();
        let is_malware = osv.aliases.iter().chain([&id]).any(|id| id.starts_with("MAL-"))
            || weaknesses.is_some_and(|ids| ids.iter().any(|id| id == MALICIOUS_CODE));
        let label = osv.database_specific["severity"].as_str().and_then(labelled);
        let text = osv.summary.filter(|text| !text.is_empty()).or(osv.details).unwrap_or_default();
        let summary = shortened(&text);
        let advisory = |mut affected: Affected| {
            let package = affected.package?;
            let name = Name::new(known(&package.ecosystem)?, &package.name);
            let scores = affected.severity.iter().chain(&osv.severity);
            affected.ranges.retain(|range| range.kind != Kind::Git);
            let advisory = Advisory {
                id: id.clone(),
                aliases: osv.aliases.clone(),
                summary: summary.clone(),
                is_malware,
                severity: scores.filter_map(|it| cvss::severity(&it.score)).chain(label).max(),
                versions: affected.versions,
                ranges: affected.ranges,
            };
            Some((name, advisory))
        };
        // Programs in Go write the first instant of the year 1 for a time that is not set. A record
        // that is to be withdrawn later still holds.
        let is_withdrawn = osv.withdrawn.is_some_and(|time| time.as_second() > 0 && time <= Timestamp::now());
        let advisories = affected.into_iter().filter(|_| !is_withdrawn).filter_map(advisory).collect();
        Ok(Some(Self { id, modified: osv.modified, ecosystem, advisories }))
    }
}

/// Reads the rating that GitHub gives a record.
fn labelled(label: &str) -> Option<Severity> {
    match label.to_ascii_lowercase().as_str() {
        "critical" | "high" => Some(Severity::High),
        "moderate" | "medium" => Some(Severity::Medium),
        "low" => Some(Severity::Low),
        _ => None,
    }
}

fn shortened(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace().take(SUMMARY_CHARS)).join(" ");
    match line.char_indices().nth(SUMMARY_CHARS) {
        Some((end, _)) => format!("{}...", line[..end].trim_end()),
        None => line,
    }
}
