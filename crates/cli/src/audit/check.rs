//! The verdicts of `check`. Each comes with the same findings as a [`Subject`], for SARIF.

use std::path::Path;

use anyhow::Result;
use mcp_verify_policy::inspect::Severity;
use mcp_verify_verifier::{Trust, VerifiedTool};

use super::{Finding, Subject, report, tree};
use crate::config::{Config, Kind, Tool};
use crate::tool::local::LocalTool;
use crate::tool::remote::RemoteTool;
use crate::tool::report::{Verdict, caveats};

pub fn configured(config: &Config, names: &[String]) -> Result<Vec<(Verdict, Subject)>> {
    let check = |(name, tool): (_, &Tool)| {
        let verdict = match &tool.kind {
            Kind::Remote(settings) => {
                let remote = RemoteTool::new(config, name, settings);
                remote.verdict(&remote.admit())
            }
            Kind::Local(settings) => {
                match LocalTool::new(config, (name, tool)).map(|local| local.verify_for_launch()) {
                    Ok(Ok(verified)) => passed(name.as_str(), &verified, settings.flat).of(settings),
                    Ok(Err(refusal)) => Verdict::refused(name.as_str(), &refusal),
                    Err(cause) => Verdict::unchecked(name.as_str(), &cause),
                }
            }
        };
        // A refusal is already logged, by the code that made it.
        if verdict.ok {
            verdict.record_or_warn(&config.log());
        }
        // A remote tool has no files, so its findings point at the config.
        let [path, manifest] = tool
            .local()
            .map_or([&config.home.config; 2], |local| [&local.path, &local.manifest])
            .map(|path| config.home.resolve(path));
        with_subject(verdict, &path, &manifest)
    };
    Ok(config.select(names)?.into_iter().map(check).collect())
}

fn passed(name: &str, tool: &VerifiedTool, flat: bool) -> Verdict {
    let mut verdict = Verdict::passed(name, tool);
    verdict.warnings = caveats(tool, flat);
    verdict
}

/// Verifies a path that is no configured tool. A refusal is logged if there is a config.
pub fn path(
    trust: &Trust,
    path: &str,
    manifest: &Path,
    name: Option<&str>,
    flat: bool,
    config: Option<&Config>,
) -> (Verdict, Subject) {
    let verdict = match trust.verify(path.as_ref(), manifest) {
        Ok(tool) => passed(tool.manifest().name(), &tool, flat),
        Err(refusal) => {
            Verdict::refused(name.or(refusal.signed_as().map(|it| it.0)).unwrap_or(path), &refusal)
        }
    };
    if let Some(config) = config.filter(|_| !verdict.ok) {
        verdict.record_or_warn(&config.log());
    }
    with_subject(verdict, path.as_ref(), manifest)
}

fn with_subject(verdict: Verdict, root: &Path, manifest: &Path) -> (Verdict, Subject) {
    let (code, fix) = if verdict.remote.is_some() {
        let fix = "No signature covers a remote server. Only its URL and definitions can be pinned.";
        ("remote-unverified", fix)
    } else {
        ("partly-verified", "The tool passed, but its signature does not cover what the message names.")
    };
    let mut subject = Subject::new(report::Kind::Tool, &verdict.name, manifest);
    subject.findings.extend(verdict.findings.iter().map(|found| tree::refusal(root, found)));
    subject.findings.extend(verdict.warnings.iter().map(|it| Finding::new(code, Severity::Medium, it, fix)));
    (verdict, subject)
}
