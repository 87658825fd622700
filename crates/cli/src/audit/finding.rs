use std::path::PathBuf;

use mcp_verify_policy::inspect::Severity;
use serde::Serialize;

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
