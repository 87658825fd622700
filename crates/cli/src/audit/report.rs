//! An audit as one value. Text, JSON and SARIF are views of it.

use std::cmp::Reverse;
use std::path::PathBuf;

use mcp_verify_policy::inspect::Severity;
use serde::Serialize;
use serde_json::{Value, json};

use crate::advisories::{Coverage, Match, Release};

pub struct Report {
    pub subjects: Vec<Subject>,
    pub advisories: Option<AdvisoryCheck>,
    pub fail_on: Severity,
}

/// Whether packages were held to OSV records, and to which.
#[derive(Serialize)]
pub struct AdvisoryCheck {
    pub checked: bool,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(flatten)]
    pub coverage: Option<Coverage>,
}

impl AdvisoryCheck {
    pub fn unchecked(message: String) -> Self {
        Self { checked: false, message, source: None, coverage: None }
    }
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
    #[serde(skip)]
    pub packages: Packages,
}

/// The releases in a tree.
#[derive(Default)]
pub struct Packages {
    pub root: PathBuf,
    pub releases: Vec<Release>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Config,
    Tool,
    Path,
    HostConfig,
    ToolList,
    Advisories,
}

impl Subject {
    pub fn new(kind: Kind, name: impl ToString, file: impl Into<PathBuf>) -> Self {
        Self {
            kind,
            name: name.to_string(),
            summary: String::new(),
            file: file.into(),
            findings: Vec::new(),
            packages: Packages::default(),
        }
    }
}

impl Report {
    /// Sorts the findings. Unless `is_full`, it drops the routine ones of configured tools, because every
    /// honest server has some, the sandbox contains them, and the user cannot change them.
    pub fn new(
        mut subjects: Vec<Subject>,
        advisories: Option<AdvisoryCheck>,
        fail_on: Severity,
        is_full: bool,
    ) -> Self {
        for subject in &mut subjects {
            if subject.kind == Kind::Tool && !is_full {
                subject.findings.retain(|finding| !finding.is_routine || finding.waived.is_some());
            }
            subject.findings.sort_by_cached_key(|found| (Reverse(found.severity), found.code.clone()));
        }
        Self { subjects, advisories, fail_on }
    }

    pub fn is_ok(&self) -> bool {
        self.findings().all(|finding| finding.waived.is_some() || finding.severity < self.fail_on)
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.subjects.iter().flat_map(|subject| &subject.findings)
    }

    pub fn json(&self) -> Value {
        let (waived, findings): (Vec<_>, Vec<_>) = self.findings().partition(|found| found.waived.is_some());
        let mut report =
            json!({"ok": self.is_ok(), "findings": findings, "waived": waived, "audited": self.subjects});
        if let Some(advisories) = &self.advisories {
            report["advisories"] = json!(advisories);
        }
        report
    }
}

/// One thing that is wrong or worth a look. Its text can come from a tool.
#[derive(Default, Serialize)]
pub struct Finding {
    pub code: String,
    pub severity: Severity,
    pub message: String,
    /// The name of the configured tool, the host's server or the tool in a saved list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The file's path: relative to its tree if it is in one, and otherwise as it was found or given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// A definition's key, such as `tool:add`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    /// A JSON pointer into that definition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advisory: Option<Match>,
    /// Whether the finding only points at code to read, and is no verdict on it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hint: bool,
    /// Whether it is a low hint in an installed dependency, which the default report leaves out.
    #[serde(skip)]
    pub is_routine: bool,
    pub fix: &'static str,
    /// The reason of the waiver that covers it.
    #[serde(rename = "reason", skip_serializing_if = "Option::is_none")]
    pub waived: Option<String>,
    /// The file that SARIF points at, if that is not the subject's.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

impl Finding {
    pub fn new(code: impl ToString, severity: Severity, message: impl ToString, fix: &'static str) -> Self {
        Self { code: code.to_string(), severity, message: message.to_string(), fix, ..Self::default() }
    }

    pub fn of(self, tool: impl ToString) -> Self {
        Self { tool: Some(tool.to_string()), ..self }
    }

    /// Attaches the finding to a file that is in no tree.
    pub fn in_file(self, file: impl Into<PathBuf>) -> Self {
        let file = file.into();
        Self { path: Some(file.display().to_string()), file: Some(file), ..self }
    }
}
