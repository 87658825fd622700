use std::path::PathBuf;

use mcp_verify_policy::inspect::Severity;
use serde::Serialize;

/// One thing that is wrong or worth a look. Its text can come from a tool.
#[derive(Serialize)]
pub struct Finding {
    pub code: String,
    pub severity: Severity,
    pub message: String,
    /// A configured tool, a host's server, or a tool in a saved list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// Within the tree for a file of a tree, and otherwise as it was found or given.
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
    /// It points at code to read, and is no verdict on it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hint: bool,
    /// It is low, and about what a package manager installed.
    #[serde(skip)]
    pub is_routine: bool,
    pub fix: &'static str,
    /// The reason of the waiver that covers it.
    #[serde(rename = "reason", skip_serializing_if = "Option::is_none")]
    pub waived: Option<String>,
    /// The file to open, where that is not its subject's.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

impl Finding {
    pub fn new(code: impl ToString, severity: Severity, message: impl ToString, fix: &'static str) -> Self {
        Self {
            code: code.to_string(),
            severity,
            message: message.to_string(),
            tool: None,
            path: None,
            line: None,
            item: None,
            field: None,
            package: None,
            hint: false,
            is_routine: false,
            fix,
            waived: None,
            file: None,
        }
    }

    pub fn of(self, tool: impl ToString) -> Self {
        Self { tool: Some(tool.to_string()), ..self }
    }

    /// About a file that is in no tree.
    pub fn in_file(self, file: impl Into<PathBuf>) -> Self {
        let file = file.into();
        Self { path: Some(file.display().to_string()), file: Some(file), ..self }
    }
}
