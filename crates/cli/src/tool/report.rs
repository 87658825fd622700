//! The result of verifying tools, which can be printed as text or JSON, or logged.

use std::collections::BTreeSet;

use mcp_verify_log::{Event, Log};
use mcp_verify_verifier::{Code, Digest, Finding, Refusal, VerifiedTool};
use serde::Serialize;
use serde_json::{Value, json};

use crate::base::status::Status;
use crate::base::terminal::{self, Page, count};
use crate::config::Local;
use crate::config::ToolName;

/// This many findings fit on a screen. The JSON has every finding.
const SHOWN_FINDINGS: usize = 20;

pub const FLAT_CAVEAT: &str = "a flat manifest's name and version are unsigned; only a lock binds them";
pub const REMOTE_CAVEAT: &str = "its code is unverified and unconfined, and can change at any time";

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    pub tools: Vec<Verdict>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    /// The version is unknown if no signature was valid.
    pub version: Option<String>,
    pub ok: bool,
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    /// The origin of a remote server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<String>,
    /// Whether the code that runs is what was signed. It is false for a remote server, even one that is `ok`.
    verified: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip)]
    summary: String,
    #[serde(skip)]
    status: Status,
}

impl Report {
    pub fn new(tools: Vec<Verdict>) -> Self {
        Self { ok: tools.iter().all(|tool| tool.ok), tools }
    }

    /// Returns the worst status of any tool, where an error is worse than a refusal.
    pub fn status(&self) -> Status {
        self.tools.iter().map(|tool| tool.status).max_by_key(|status| status.0).unwrap_or(Status::PASSED)
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        self.tools.iter().for_each(|tool| tool.write(&mut page));
        page
    }
}

impl Verdict {
    pub fn passed(name: &str, tool: &VerifiedTool) -> Self {
        let signers: Vec<_> = tool.signers().map(|key| key.to_string()).collect();
        let files = count(tool.manifest().entries().len(), "file");
        Self {
            name: name.into(),
            version: Some(tool.manifest().version().into()),
            ok: true,
            findings: Vec::new(),
            digest: Some(tool.digest()),
            remote: None,
            verified: true,
            warnings: Vec::new(),
            summary: format!("({files}, signed by {})", signers.join(", ")),
            status: Status::PASSED,
        }
    }

    /// Names a shared tool by the digest in the lock, which means the same on every machine.
    pub fn of(self, local: &Local) -> Self {
        Self { digest: self.digest.map(|manifest| local.pinned_digest(manifest)), ..self }
    }

    pub fn refused(name: &str, refusal: &Refusal) -> Self {
        let differs = refusal.findings().iter().all(|finding| label(finding.code).is_some());
        Self {
            name: name.into(),
            version: refusal.signed_as().map(|(_, version)| version.into()),
            ok: false,
            findings: refusal.findings().to_vec(),
            digest: None,
            remote: None,
            verified: false,
            warnings: Vec::new(),
            summary: if differs { "differs from its signed manifest" } else { "cannot be trusted" }.into(),
            status: Status::REFUSED,
        }
    }

    pub fn remote(name: &str, origin: String, digest: Digest, admitted: &Result<(), Refusal>) -> Self {
        Self {
            name: name.into(),
            version: None,
            ok: admitted.is_ok(),
            findings: admitted.as_ref().map_or_else(|refusal| refusal.findings().to_vec(), |()| Vec::new()),
            digest: Some(digest),
            summary: format!("(remote, at {origin})"),
            remote: Some(origin),
            verified: false,
            warnings: vec![REMOTE_CAVEAT.into()],
            status: Status::passed_if(admitted.is_ok()),
        }
    }

    /// The verdict on a tool that could not be checked, for example because one of its keys is missing.
    pub fn unchecked(name: &str, cause: &anyhow::Error) -> Self {
        Self::failed(name, cause, Code::Unreadable, "could not be checked")
    }

    /// The verdict on a tool that `sync` could not install.
    pub fn not_installed(name: &str, cause: &anyhow::Error) -> Self {
        match cause.downcast_ref() {
            Some(refusal) => Self::refused(name, refusal),
            None => Self::failed(name, cause, Code::NotSynced, "could not be installed"),
        }
    }

    fn failed(name: &str, cause: &anyhow::Error, code: Code, summary: &str) -> Self {
        if let Some(mcp_verify_sandbox::Error::Refused(refusal)) = cause.downcast_ref() {
            return Self::refused(name, refusal);
        }
        let refusal = Finding::new(code, format!("{cause:#}")).into();
        Self { summary: summary.into(), status: Status::ERROR, ..Self::refused(name, &refusal) }
    }

    /// The members of its log line, with only as many findings as a line should hold.
    pub fn log_fields(&self) -> Value {
        let brief = |finding: &Finding| json!({"code": finding.code, "path": finding.path});
        // Alerts depend on the codes, so the first finding of each code is kept however long the list is.
        let mut codes = BTreeSet::new();
        let numbered = self.findings.iter().enumerate();
        let kept = numbered.filter(|(index, finding)| codes.insert(finding.code) || *index < SHOWN_FINDINGS);
        let findings: Vec<_> = kept.map(|(_, finding)| brief(finding)).collect();
        let mut fields =
            json!({"ok": self.ok, "version": self.version, "digest": self.digest, "findings": findings});
        if let Some(origin) = &self.remote {
            (fields["remote"], fields["code"]) = (origin.as_str().into(), "unverified".into());
        }
        fields
    }

    /// Logs it for a command that goes on whether or not the log can be written.
    pub fn record_or_warn(&self, log: &Log) {
        if let Err(cause) = log.record(Event::Verification, &self.name, self.log_fields()) {
            terminal::warn(format_args!(
                "the security log cannot be written, so launches will be denied: {cause}"
            ));
        }
    }

    /// Gives the reason for a refusal in one line for a host, which may show it to a model. Whoever adds a file
    /// chooses its name, and a manifest's signer its text, so only a short and plain path is named.
    pub fn brief(&self) -> String {
        let is_plain = |path: &&str| {
            path.len() <= 120
                && path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@._/-".contains(&byte))
        };
        let describe = |finding: &Finding| {
            let path = finding.path.as_deref().filter(|_| finding.code != Code::FileAdded).filter(is_plain);
            if finding.code == Code::FloorRefused {
                return format!("{} by {}", finding.code, crate::config::floor::PATH);
            }
            format!("{}{}", finding.code, path.map(|path| format!(" {path}")).unwrap_or_default())
        };
        let findings: Vec<_> = self.findings.iter().take(3).map(describe).collect();
        let advice = self.findings.first().map(|first| self.advice(first));
        format!("it {} ({}). {}\n", self.summary, findings.join(", "), advice.unwrap_or_default())
    }

    /// A verdict on a path has the name of its package, which is not one that a command would take.
    fn advice(&self, finding: &Finding) -> String {
        let is_tool_name = ToolName::try_from(self.name.clone()).is_ok();
        advice(finding.code).replace("NAME", if is_tool_name { &self.name } else { "NAME" })
    }

    pub fn write(&self, page: &mut Page) {
        let version = self.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        let outcome = if self.ok { "ok" } else { "refused" };
        page.line(format_args!("{outcome}: {}{version} {}", self.name, self.summary));
        for finding in self.findings.iter().take(SHOWN_FINDINGS) {
            match label(finding.code).zip(finding.path.as_ref()) {
                Some((label, path)) => page.field(label, format_args!("{path}  [{}]", finding.code)),
                None => page.line(format_args!("  {finding}")),
            };
        }
        if let Some(more @ 1..) = self.findings.len().checked_sub(SHOWN_FINDINGS) {
            page.line(format_args!("  and {more} more; `check --format json` lists them all"));
        }
        for warning in &self.warnings {
            page.line(format_args!("  warning: {warning}"));
        }
        if let Some(first) = self.findings.first().filter(|_| self.status != Status::ERROR) {
            page.line(self.advice(first));
        }
    }
}

/// Says what the signature of a verified tool does not cover.
pub fn caveats(tool: &VerifiedTool, flat: bool) -> Vec<String> {
    let mut caveats = Vec::from_iter(flat.then(|| FLAT_CAVEAT.into()));
    if let Err(present) = tool.require_no_excluded() {
        let paths: Vec<_> = present.findings().iter().filter_map(|finding| finding.path.as_deref()).collect();
        let first = paths[..paths.len().min(3)].join(", ");
        let total = count(paths.len(), "excluded path");
        caveats.push(format!("{total} not verified ({first}); only a sealed launch hides them"));
    }
    caveats
}

/// Names the change for a finding about one file. Other findings have no label.
fn label(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::FileModified => "modified",
        Code::FileAdded => "added",
        Code::FileMissing => "missing",
        Code::ModeChanged => "mode",
        Code::LinkChanged => "link",
        Code::SpecialFile => "special",
        _ => return None,
    })
}

/// Says what to do about a finding. The caller replaces `NAME` with the name of the tool.
pub fn advice(code: Code) -> &'static str {
    match code {
        Code::ManifestInvalid | Code::SignatureInvalid => "Get the manifest again from its publisher.",
        Code::SignerUntrusted => "Confirm the publisher's key by another channel before you trust it.",
        Code::ThresholdUnmet => "Have another trusted signer run `mcp-verify countersign`.",
        Code::Revoked | Code::Expired => "Move to a current release of the tool.",
        Code::NameMismatch => "If this is the tool that you meant, put its name in `package` or `--name`.",
        Code::VersionRefused => "Install a version that meets the requirement, or change the requirement.",
        Code::LockMismatch | Code::RuntimeMismatch => {
            "Review the change, then accept it with `mcp-verify lock`."
        }
        Code::NotSynced => {
            "`mcp-verify sync`, with the same --config, shows what has changed and takes it over."
        }
        Code::PackageDiffers => "Nothing was changed. Find out why before anyone runs `update` or `add`.",
        Code::Unreadable => "Check that the path exists and that you may read it.",
        Code::PatternBlocked => {
            "Review the file. If it is safe, add its path to `except` in the tool's `code` table."
        }
        Code::FloorRefused => "Only an administrator can change the floor; `mcp-verify doctor` shows it.",
        Code::ExcludedPresent => "Remove the excluded paths, or launch where the seal layer works.",
        _ => "Reinstall it, or review the change and sign it again. After `add`: mcp-verify update NAME",
    }
}
