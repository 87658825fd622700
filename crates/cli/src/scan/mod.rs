//! Text searches of a tool's files. `audit` reports the hints that they find, and a config can block a
//! launch on them. They show a reviewer where to look, and prove nothing.

mod blocklist;
mod files;
#[cfg(test)]
pub mod fuzz;
mod inspectors;
mod languages;

use std::fmt;

use mcp_verify_policy::inspect::Severity;
use serde::{Deserialize, Serialize};

pub use blocklist::Blocklist;
pub use inspectors::{Blocker, Collector};

/// A kind of hint. Its name is a finding's code, and a value of `block`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hint {
    InstallScript,
    PthFile,
    NativeModule,
    SuspiciousName,
    Eval,
    EncodedEval,
    FunctionConstructor,
    ChildProcess,
    RawSocket,
    Unscanned,
}

/// One hint in one file.
#[derive(Debug)]
pub struct Match {
    pub hint: Hint,
    pub severity: Severity,
    pub line: Option<usize>,
    /// The words that follow "it" in a message.
    pub what: String,
}

impl Match {
    fn new(hint: Hint, what: impl Into<String>) -> Self {
        Self { hint, severity: Severity::Low, line: None, what: what.into() }
    }

    /// Raises the severity of a hint that honest packages seldom give.
    fn rare(self, is_rare: bool) -> Self {
        Self { severity: if is_rare { Severity::Medium } else { Severity::Low }, ..self }
    }
}

impl Hint {
    pub fn fix(self) -> &'static str {
        match self {
            Self::InstallScript => "Read the script, and install with scripts turned off, as `add` does.",
            Self::PthFile => "Read the file: Python acts on it at every start, before any import.",
            Self::NativeModule => {
                "Check that the package is known to ship native code, which cannot be read here."
            }
            Self::SuspiciousName => "Find out why the package ships this file.",
            Self::Eval | Self::FunctionConstructor => "Check that no argument or download reaches it.",
            Self::EncodedEval => "Decode it without running it, and read it.",
            Self::ChildProcess => {
                "Check what it starts; `processes = 1` under the tool's sandbox forbids it."
            }
            Self::RawSocket => "Check where it connects; the sandbox allows only the `network` grants.",
            Self::Unscanned => "Search this file yourself.",
        }
    }
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
