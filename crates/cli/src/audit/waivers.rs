use std::path::Path;

use mcp_verify_policy::inspect::Severity;
use mcp_verify_verifier::Code;

use super::{Finding, Subject};
use crate::config::{Config, Waiver};

/// Marks the waived findings, and reports each waiver that matches none although its code `is_checked`.
pub fn apply(config: &Config, subjects: &mut [Subject], is_checked: impl Fn(&str) -> bool) -> Vec<Finding> {
    let mut stale = Vec::new();
    for waiver in &config.file.audit.waive {
        let findings = subjects.iter_mut().flat_map(|subject| &mut subject.findings);
        let covered = findings.filter(|finding| covers(config, waiver, finding));
        let mut is_used = false;
        for finding in covered {
            (finding.waived, is_used) = (Some(waiver.reason.0.clone()), true);
        }
        if !is_used && is_checked(&waiver.code) {
            let scope = [&waiver.advisory, &waiver.tool, &waiver.package, &waiver.item, &waiver.path];
            let scope: String = scope.into_iter().flatten().map(|part| format!(", {part}")).collect();
            let message = format!("the waiver of {}{scope} matches no finding", waiver.code);
            let fix = "Delete it from [[audit.waive]], before it hides a new finding.";
            stale
                .push(Finding::new("waiver-stale", Severity::Low, message, fix).in_file(&config.home.config));
        }
    }
    stale
}

fn covers(config: &Config, waiver: &Waiver, finding: &Finding) -> bool {
    let is_below = |folder: &String| {
        let file = finding.file.as_ref().and_then(|file| std::path::absolute(file).ok());
        !folder.is_empty()
            && (finding.path.as_ref().is_some_and(|path| Path::new(path).starts_with(folder))
                || file.is_some_and(|file| file.starts_with(config.home.resolve(folder))))
    };
    let is_same = |wanted: &Option<String>, found: &Option<String>| wanted.is_none() || wanted == found;
    let fits = match &finding.advisory {
        Some(advisory) => advisory.fits(waiver),
        None => {
            waiver.advisory.is_none()
                && is_same(&waiver.package, &finding.package)
                && waiver.path.as_ref().is_none_or(is_below)
        }
    };
    waiver.code.eq_ignore_ascii_case(&finding.code)
        && finding.code != Code::FloorRefused.to_string()
        && is_same(&waiver.tool, &finding.tool)
        && is_same(&waiver.item, &finding.item)
        && fits
}
