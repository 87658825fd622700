//! `audit`, and the bill of materials.

mod advisories;
mod blocking;
mod code;
mod commands;
mod configs;
mod grants;
mod hosts;
mod integrity;
mod osv_scanner;
mod reports;
mod sbom;
mod schemas;
mod sizes;
mod tool_lists;

use crate::support::{Lab, Outcome};

const AUDIT: &str = "audit --format json";

/// The findings of one code in the audit of the whole lab.
#[track_caller]
fn coded(lab: &Lab, code: &str, fields: &[&str]) -> Vec<String> {
    let all = findings(&lab.run(AUDIT), &[&["code"], fields].concat());
    all.iter().filter_map(|found| Some(found.strip_prefix(code)?.trim_start().to_owned())).collect()
}

const NONE: [&str; 0] = [];

/// The findings of a JSON report, each as those of these fields that it has, sorted.
#[track_caller]
fn findings(outcome: &Outcome, fields: &[&str]) -> Vec<String> {
    let report = outcome.json();
    let describe = |finding: &serde_json::Value| {
        fields.iter().filter_map(|field| finding[field].as_str()).collect::<Vec<_>>().join(" ")
    };
    let mut found: Vec<_> = report["findings"].as_array().unwrap().iter().map(describe).collect();
    found.sort();
    found
}
