//! Holds the packages of the audited trees to OSV records.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use mcp_verify_policy::inspect::Severity;

use super::report::{AdvisoryCheck, Finding, Kind, Packages, Subject};
use crate::advisories::{Database, INCOMPLETE, LocalCopy, Match};
use crate::base::home::Home;
use crate::config::KNOWN_MALWARE;

/// The codes of the findings that need records.
pub const CODES: &[&str] = &[KNOWN_MALWARE, "known-vulnerability", INCOMPLETE];

/// Adds the findings to the subjects. `named` takes the place of the local copy, and is an error if it cannot
/// be read, like any other file that is named.
pub fn check(home: &Home, named: Option<&Path>, subjects: &mut Vec<Subject>) -> Result<AdvisoryCheck> {
    let source = named.map_or_else(|| LocalCopy::file(home), Into::into);
    let releases = subjects.iter().flat_map(|subject| &subject.packages.releases);
    let loaded = match named {
        Some(path) => Ok(Some(Database::read(path)?)),
        None => LocalCopy::open(home).and_then(|copy| copy.map(|copy| copy.select(releases)).transpose()),
    };
    let unchecked = |why: String| {
        AdvisoryCheck::unchecked(format!("Known malware and vulnerabilities were not checked: {why}."))
    };
    let database = match loaded {
        Ok(Some(database)) => database,
        Ok(None) => {
            return Ok(unchecked(format!("run `mcp-verify advisories refresh{}` first", home.flags())));
        }
        Err(cause) => {
            let mut subject = Subject::new(Kind::Advisories, source.display(), &source);
            let fix = "Refresh it. Until then no package is checked, and none can be installed.";
            subject.summary = "not used".into();
            subject.findings.push(Finding::new(
                "advisories-unreadable",
                Severity::High,
                format!("{cause:#}"),
                fix,
            ));
            subjects.push(subject);
            return Ok(unchecked("the local copy of the advisories cannot be used".into()));
        }
    };
    for subject in subjects {
        let Packages { root, releases } = &subject.packages;
        let lacking = database.coverage.lacks(releases.iter().map(|release| release.ecosystem()));
        let incomplete = lacking.into_iter().map(|name| {
            let message =
                format!("its {name} packages were not checked, since there are no records for {name}");
            Finding::new(INCOMPLETE, Severity::High, message, "Use records that cover both npm and PyPI.")
        });
        let matches = releases.iter().flat_map(|release| database.matches(release));
        let tool = (subject.kind == Kind::Tool).then(|| subject.name.clone());
        let findings = incomplete.chain(matches.map(|found| finding(root, found)));
        subject.findings.extend(findings.map(|found| Finding { tool: tool.clone(), ..found }));
    }
    let message = format!("Packages were checked against {}.", database.coverage.describe(Timestamp::now()));
    Ok(AdvisoryCheck {
        checked: true,
        message,
        source: Some(source.display().to_string()),
        coverage: Some(database.coverage),
    })
}

fn finding(root: &Path, found: Match) -> Finding {
    let fix = match found.is_malware {
        true => "Remove the tool, and change every secret that it could read.",
        false => "Update the tool, or waive the advisory if the tool does not use the flawed code.",
    };
    let path = found.paths.first().cloned().unwrap_or_default();
    // Code-scanning services show a result at a file, and not at a folder.
    let metadata = ["package.json", "METADATA", "PKG-INFO"].map(|name| root.join(&path).join(name));
    Finding {
        file: metadata.into_iter().find(|file| file.exists()),
        path: Some(path),
        package: Some(found.package.clone()),
        advisory: Some(found.clone()),
        ..Finding::new(found.code(), found.severity(), &found, fix)
    }
}
