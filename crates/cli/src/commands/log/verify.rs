use anyhow::Result;
use mcp_verify_log::{self as log, Fault, Head, Verdict};

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{Format, Page, count};

/// The most findings shown as text, which is what fits a screen.
const SHOWN_FINDINGS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A head from an earlier run, which the log must still hold
    #[arg(long)]
    head: Option<Head>,
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(home: &Home, args: &Args) -> Result<Status> {
    let verdict = log::verify(&home.logs(), args.head)?;
    args.format.print(&page(&verdict, home, args.head), &verdict)?;
    Ok(Status::passed_if(verdict.ok))
}

fn page(verdict: &Verdict, home: &Home, earlier: Option<Head>) -> Page {
    let mut page = Page::default();
    let is_damaged = verdict.findings.iter().any(|finding| finding.code != Fault::HeadPruned);
    let outcome = match (verdict.ok, is_damaged) {
        (true, _) => "ok: an unbroken chain",
        (false, false) => "unproven: an unbroken chain",
        (false, true) => "broken: a chain",
    };
    let lines = count(verdict.lines as usize, "line");
    page.line(format_args!("{outcome} of {lines} in {}", home.logs().display()));
    for finding in verdict.findings.iter().take(SHOWN_FINDINGS) {
        let file = finding.path.file_name().unwrap_or_default().display();
        let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
        page.line(format_args!("  {file}{line}: {}  [{}]", finding.message, finding.code));
    }
    if verdict.findings.len() > SHOWN_FINDINGS {
        page.line("  and more; `--format json` lists up to a hundred");
    }
    if verdict.pruned > 0 {
        page.field("pruned", format_args!("entries 1 to {}", verdict.pruned));
    }
    if verdict.torn {
        page.field("torn", "the last line is unfinished; the next writer will note that");
    }
    if verdict.deferred > 0 {
        page.field("deferred", super::describe_deferred(verdict.deferred));
    }
    page.fields("head", verdict.head);
    if is_damaged {
        page.line("Keep a copy of the folder as evidence, and compare it with what syslog received.");
    } else if verdict.ok && earlier.is_some() {
        page.line("The given head is in the chain, so nothing up to it has changed.");
    } else if verdict.ok {
        page.line(
            "Keep the head somewhere else: only `--head` exposes a log that was cut short or rewritten.",
        );
    }
    page
}
