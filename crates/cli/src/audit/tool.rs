//! Audits one configured tool: whether it verifies, and what its signature and its pins leave open.

use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use mcp_verify_policy::inspect::Severity;
use mcp_verify_sandbox::Preset;
use mcp_verify_verifier::{Digest, Manifest, Pin, Refusal};

use super::report::Kind;
use super::tree::{self, Tree};
use super::{Finding, Subject, behaviour, grants, secrets};
use crate::base::package::unverified_manifest;
use crate::base::terminal::count;
use crate::config::{self, Config, Local, Tool, ToolName};
use crate::scan::Collector;
use crate::tool::local::LocalTool;
use crate::tool::remote::RemoteTool;
use crate::tool::report::caveats;
use crate::tool::surface::{Definitions, Reviewed, Withheld};

/// How long before an expiry the audit warns. It leaves time to get a release out.
const EXPIRY_WARNING: SignedDuration = SignedDuration::from_hours(14 * 24);

struct Audit<'a> {
    config: &'a Config,
    name: &'a ToolName,
    tool: &'a Tool,
    subject: Subject,
    definitions: Definitions,
}

/// Audits a tool. Its definitions are returned too, so that they can be checked with the other tools'.
pub fn audit(config: &Config, (name, tool): (&ToolName, &Tool)) -> (Subject, Definitions) {
    let file = tool.local().map_or(config.home.config.clone(), |local| config.home.resolve(&local.manifest));
    let subject = Subject::new(Kind::Tool, name, file);
    let mut audit = Audit { config, name, tool, subject, definitions: Definitions::new() };
    let outcome = match &tool.kind {
        config::Kind::Remote(remote) => audit.remote(&RemoteTool::new(config, name, remote)),
        config::Kind::Local(local) => audit.local(local),
    };
    let Audit { mut subject, definitions, .. } = audit;
    if let Err(cause) = outcome {
        subject.summary = "could not be checked".into();
        subject.findings.push(tree::unreadable(&cause));
    }
    let settings =
        grants::findings(config, name.as_str(), tool).into_iter().chain(secrets::in_tool(config, tool));
    subject
        .findings
        .extend(settings.map(|found| Finding { file: Some(config.home.config.clone()), ..found }));
    subject.findings.extend(behaviour::findings(&config.home, name.as_str(), tool));
    for finding in &mut subject.findings {
        finding.tool = Some(name.to_string());
        // Whoever blocks hints in a tool needs all of them in order to write its exceptions.
        finding.is_routine &= !tool.local().is_some_and(|local| local.code.is_set());
    }
    (subject, definitions)
}

impl Audit<'_> {
    fn remote(&mut self, remote: &RemoteTool<'_>) -> Result<()> {
        self.subject.summary = format!("remote, {}", remote.origin());
        let refusal = remote.admit().err();
        let refused = refusal.iter().flat_map(|refusal| refusal.findings());
        self.subject.findings.extend(refused.map(|found| tree::refusal(&self.config.home.config, found)));
        let message = "its code runs elsewhere, unverified and unconfined";
        let fix = "Send it only what its operator may see, or run a local release of it.";
        self.add("remote-unverified", Severity::Low, message, fix);
        self.surface(None, remote.pin(), remote.digest())
    }

    fn local(&mut self, settings: &Local) -> Result<()> {
        let collector = Arc::new(Collector::new(settings.code.clone()));
        let local = LocalTool::new(self.config, (self.name, self.tool))?.inspected_by(collector.clone());
        let verified = match local.verify_for_launch() {
            Ok(verified) => verified,
            Err(refusal) => return self.refused(&local, &refusal),
        };
        let tree = Tree { root: &local.path, manifest: verified.manifest() };
        self.subject.summary = format!("{}, verified, {}", tree.manifest.version(), tree.summary());
        self.subject.summary.extend(self.config.origin(self.name).map(|origin| format!(", from {origin}")));
        self.subject.packages = tree.packages();
        let mut findings = tree.findings(&collector);
        if local.pin.is_some_and(|pin| pin.runtime.is_some()) {
            // The only link of low severity is a virtual environment's interpreter, which the pin covers.
            findings.retain(|found| found.code != "link-leaves-tree" || found.severity != Severity::Low);
        }
        self.subject.findings.extend(findings);
        for caveat in caveats(&verified, settings.flat) {
            self.add("partly-verified", Severity::Low, caveat, "Sign the whole tool with `mcp-verify sign`.");
        }
        self.manifest(verified.manifest(), local.pin, verified.digest())
    }

    /// A refused tool's files and claims are audited too. If either cannot be read, the refusal says so.
    fn refused(&mut self, local: &LocalTool<'_>, refusal: &Refusal) -> Result<()> {
        let version = refusal.signed_as().map(|(_, version)| format!("{version}, "));
        self.subject.summary = format!("{}refused", version.unwrap_or_default());
        let findings = &mut self.subject.findings;
        findings.extend(refusal.findings().iter().map(|found| tree::refusal(&local.path, found)));
        if let Ok((survey, found)) = tree::survey(&local.path) {
            findings.extend(found);
            self.subject.packages = Tree { root: &local.path, manifest: &survey.manifest }.packages();
        }
        let Ok((envelope, manifest)) = unverified_manifest(&local.manifest) else { return Ok(()) };
        self.manifest(&manifest, local.pin, envelope.digest())
    }

    fn manifest(&mut self, manifest: &Manifest, pin: Option<&Pin>, digest: Digest) -> Result<()> {
        let is_near = |expiry: &Timestamp| {
            (SignedDuration::ZERO..=EXPIRY_WARNING).contains(&expiry.duration_since(Timestamp::now()))
        };
        if let Some(expiry) = manifest.expires().filter(is_near) {
            let message = format!("its manifest expires at {expiry}, and it will not launch after that");
            let fix = "Move to a current release, or have this one signed again.";
            self.add("expires-soon", Severity::Medium, message, fix);
        }
        self.surface(manifest.surface(), pin, digest)
    }

    fn surface(&mut self, signed: Option<&Definitions>, pin: Option<&Pin>, digest: Digest) -> Result<()> {
        let fix = "Review and pin them with `mcp-verify approve NAME`.";
        let reviewed = Reviewed::new(signed, pin)?;
        self.definitions = reviewed.latest();
        if !reviewed.is_pinned() {
            // The other presets are for one-shot tools, which show no definitions.
            let is_server = self.tool.sandbox.preset == Preset::Server;
            let severity = if is_server { Severity::Medium } else { Severity::Low };
            let message = "its definitions can change from one launch to the next";
            self.add("surface-unpinned", severity, message, fix);
        }
        let stored = Withheld::new(&self.config.home, self.name.as_str(), digest).load();
        let withheld = reviewed.unreviewed(stored.definitions).len() + usize::from(stored.has_left_out);
        if withheld > 0 {
            let message =
                format!("the guard withheld {} that nobody reviewed", count(withheld, "definition"));
            self.add("surface-changed", Severity::Medium, message, fix);
        }
        Ok(())
    }

    fn add(&mut self, code: &str, severity: Severity, message: impl ToString, fix: &'static str) {
        self.subject.findings.push(Finding::new(code, severity, message, fix));
    }
}
