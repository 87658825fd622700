//! An audit as one value. Text, JSON and SARIF are views of it.

use std::cmp::Reverse;
use std::path::PathBuf;

use mcp_verify_policy::inspect::Severity;
use serde::Serialize;
use serde_json::{Value, json};

use super::Finding;

pub struct Report {
    pub subjects: Vec<Subject>,
    pub fail_on: Severity,
}

/// One thing that was audited.
#[derive(Serialize)]
pub struct Subject {
    pub kind: Kind,
    pub name: String,
    /// What it holds, in a few words.
    pub summary: String,
    /// Where a finding with no file of its own points.
    #[serde(skip)]
    pub file: PathBuf,
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Config,
    Tool,
    Path,
    HostConfig,
    ToolList,
}

impl Subject {
    pub fn new(kind: Kind, name: impl ToString, file: impl Into<PathBuf>) -> Self {
        Self { kind, name: name.to_string(), summary: String::new(), file: file.into(), findings: Vec::new() }
    }
}

impl Report {
    /// Sorts the findings. Unless `is_full`, it drops the routine ones of configured tools, because every
    /// honest server has some, the sandbox contains them, and the user cannot change them.
    pub fn new(mut subjects: Vec<Subject>, fail_on: Severity, is_full: bool) -> Self {
        for subject in &mut subjects {
            if subject.kind == Kind::Tool && !is_full {
                subject.findings.retain(|finding| !finding.is_routine || finding.waived.is_some());
            }
            subject.findings.sort_by_cached_key(|found| (Reverse(found.severity), found.code.clone()));
        }
        Self { subjects, fail_on }
    }

    pub fn is_ok(&self) -> bool {
        self.findings().all(|finding| finding.waived.is_some() || finding.severity < self.fail_on)
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.subjects.iter().flat_map(|subject| &subject.findings)
    }

    pub fn json(&self) -> Value {
        let (waived, findings): (Vec<_>, Vec<_>) = self.findings().partition(|found| found.waived.is_some());
        json!({"ok": self.is_ok(), "findings": findings, "waived": waived, "audited": self.subjects})
    }
}
