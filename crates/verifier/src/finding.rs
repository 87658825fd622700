use std::fmt;

use serde::Serialize;

/// What kind of fault a finding is. The names are stable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// A file's bytes differ from what was signed.
    FileModified,
    /// A path is present and was not signed.
    FileAdded,
    /// A signed path is absent.
    FileMissing,
    /// A file's executable bit differs.
    ModeChanged,
    /// A link points elsewhere, or a link and a file were swapped.
    LinkChanged,
    /// The manifest is malformed or past a limit.
    ManifestInvalid,
    /// A signature does not hold.
    SignatureInvalid,
    /// No trusted key signed.
    SignerUntrusted,
    /// Too few trusted keys signed.
    ThresholdUnmet,
    /// A key, manifest, file or version is revoked.
    Revoked,
    /// The signed expiry has passed.
    Expired,
    /// The manifest is another package's.
    NameMismatch,
    /// The version is outside the requirement.
    VersionRefused,
    /// The lock pins another manifest, or none.
    LockMismatch,
    /// A shared config or its lock has changed since this machine took it over.
    NotSynced,
    /// A package that was downloaded is not the one in the lock.
    PackageDiffers,
    /// The runtime is not the one that the lock pins.
    RuntimeMismatch,
    /// A FIFO, socket or device is in the tree.
    SpecialFile,
    /// Something could not be read.
    Unreadable,
    /// An excluded path exists and no sealed copy would hide it.
    ExcludedPresent,
    /// A file holds what the operator blocks.
    PatternBlocked,
    /// The machine's administrator forbids the tool, or one of its grants.
    FloorRefused,
}

/// One reason to refuse a tool. Its text can come from the tool: escape it before showing it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The kind of fault.
    pub code: Code,
    /// The fault, for a person.
    pub message: String,
    /// The path within the tree, where the fault has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl Finding {
    /// A finding about the tool as a whole.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), path: None }
    }

    /// The same finding, about one path.
    pub fn at(self, path: impl Into<String>) -> Self {
        Self { path: Some(path.into()), ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(f, "{}: {path}: {}", self.code, self.message),
            None => write!(f, "{}: {}", self.code, self.message),
        }
    }
}

impl From<crate::Error> for Finding {
    fn from(error: crate::Error) -> Self {
        let code = match error {
            crate::Error::Io { .. } => Code::Unreadable,
            crate::Error::Invalid(_) => Code::ManifestInvalid,
        };
        Self::new(code, error.to_string())
    }
}

/// Every finding against a tool; never empty.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub(crate) signed_as: Option<(String, String)>,
    pub(crate) findings: Vec<Finding>,
}

impl Refusal {
    /// The same refusal, with one more finding at its end.
    pub fn and(mut self, finding: Finding) -> Self {
        self.findings.push(finding);
        self
    }

    /// Refuses for these findings, if there are any.
    pub fn of(findings: Vec<Finding>) -> Option<Self> {
        (!findings.is_empty()).then_some(Self { signed_as: None, findings })
    }

    /// Findings about trust come first, then those about files in path order.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The manifest's name and version, if its signature held so that they could be read.
    pub fn signed_as(&self) -> Option<(&str, &str)> {
        self.signed_as.as_ref().map(|(name, version)| (name.as_str(), version.as_str()))
    }
}

impl<F: Into<Finding>> From<F> for Refusal {
    fn from(finding: F) -> Self {
        Self { signed_as: None, findings: vec![finding.into()] }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings[0].fmt(f)?;
        match self.findings.len() - 1 {
            0 => Ok(()),
            more => write!(f, " (and {more} more)"),
        }
    }
}

impl std::error::Error for Refusal {}
