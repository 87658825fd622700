//! Renders the report as text. Unless the full report is asked for, it folds what would not fit a screen.

use mcp_verify_policy::inspect::Severity;

use super::report::Kind;
use super::{Finding, Report, Subject};
use crate::base::terminal::{Page, count};

/// The most findings shown for one code in one subject.
const SHOWN_FINDINGS: usize = 5;
/// The most lines of hints, which is half a screen. Past it, each tree's hints take one line.
const HINT_LINES: usize = 12;
/// What is left of 100 columns beside a hint's code.
const LIST_COLUMNS: usize = 64;

impl Report {
    pub fn page(&self, full: bool) -> Page {
        let mut page = Page::default();
        let is_folded = |finding: &&Finding| {
            !full && finding.hint && finding.severity == Severity::Low && finding.waived.is_none()
        };
        let parts: Vec<(Vec<_>, Vec<_>)> =
            self.subjects.iter().map(|subject| subject.findings.iter().partition(is_folded)).collect();
        let is_crowded = parts.iter().map(|(hints, _)| by_code(hints).count()).sum::<usize>() > HINT_LINES;
        for (subject, (hints, findings)) in self.subjects.iter().zip(&parts) {
            let verdict = if subject.findings.is_empty() { ": no findings" } else { "" };
            page.line(format_args!("{} ({}){verdict}", subject.name, subject.summary));
            for group in by_code(findings) {
                write_group(&mut page, subject, group, if full { usize::MAX } else { SHOWN_FINDINGS });
            }
            write_hints(&mut page, hints, is_crowded);
        }
        if self.subjects.is_empty() {
            page.line("There is nothing to audit: no tool is configured, and no host config was found.");
        }
        if self.findings().any(|finding| finding.hint) {
            let more = if full { "" } else { " --full gives each place." };
            page.line(format_args!("Code findings are hints for review; the sandbox is the control.{more}"));
        }
        page.lines(self.advisories.iter().map(|advisories| &advisories.message));
        page.line(self.totals());
        page
    }

    fn totals(&self) -> String {
        let counts = [Severity::High, Severity::Medium, Severity::Low].map(|severity| {
            let open = self.findings().filter(|found| found.severity == severity && found.waived.is_none());
            format!("{} {severity}", open.count())
        });
        let waived = match self.findings().filter(|finding| finding.waived.is_some()).count() {
            0 => String::new(),
            waived => format!(", {waived} waived"),
        };
        let outcome = if self.is_ok() { "passed" } else { "failed" };
        format!("{outcome}: {}{waived} (--fail-on {})", counts.join(", "), self.fail_on)
    }
}

fn by_code<'a>(findings: &'a [&'a Finding]) -> impl Iterator<Item = &'a [&'a Finding]> {
    findings
        .chunk_by(|a, b| (&a.code, a.severity, a.fix, &a.waived) == (&b.code, b.severity, b.fix, &b.waived))
}

fn write_group(page: &mut Page, subject: &Subject, group: &[&Finding], shown: usize) {
    let first = group[0];
    let label = if first.waived.is_some() { "waived".into() } else { first.severity.to_string() };
    for finding in group.iter().take(shown) {
        let place = place(subject, finding).map(|place| place + ": ").unwrap_or_default();
        page.line(format_args!("  {label:<7} {}  {place}{}", finding.code, finding.message));
    }
    if group.len() > shown {
        page.line(format_args!("{:10}and {} more; --full lists them", "", group.len() - shown));
    }
    match &first.waived {
        Some(reason) => page.line(format_args!("{:10}Reason: {reason}", "")),
        None => page.line(format_args!("{:10}{}", "", first.fix)),
    };
}

/// Says where a finding is, without repeating its subject's heading.
fn place(subject: &Subject, finding: &Finding) -> Option<String> {
    if let Some(item) = &finding.item {
        return Some(finding.field.as_ref().map_or(item.clone(), |field| format!("{item} {field}")));
    }
    match (subject.kind, &finding.path) {
        (Kind::Tool | Kind::Path | Kind::Config, Some(path)) if *path != subject.name => {
            Some(finding.line.map_or(path.clone(), |line| format!("{path}:{line}")))
        }
        (Kind::Tool, _) => None,
        _ => finding.tool.clone(),
    }
}

fn write_hints(page: &mut Page, hints: &[&Finding], is_crowded: bool) {
    if !is_crowded {
        for group in by_code(hints) {
            let names = group.iter().filter_map(|hint| hint.package.as_deref().or(hint.path.as_deref()));
            let names = list(names.collect());
            page.line(format_args!("  hint    {:<21} {names}", group[0].code));
        }
    } else if !hints.is_empty() {
        let codes = list(by_code(hints).map(|group| group[0].code.as_str()).collect());
        page.line(format_args!("  hint    {}: {codes}", count(hints.len(), "place")));
    }
}

/// Lists as many of the names as fit, and at least one.
fn list(mut names: Vec<&str>) -> String {
    names.dedup();
    let mut used = 0;
    let fitting = names.iter().take_while(|name| {
        used += name.chars().count() + 2;
        used <= LIST_COLUMNS
    });
    let shown = fitting.count().max(1).min(names.len());
    match names.len() - shown {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..shown].join(", ")),
    }
}
