//! Sums up the security log: violations by type and tool, and resource use over time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use mcp_verify_log::{Entry, Reader};
use serde::Serialize;

use crate::base::table;
use crate::base::terminal::{Page, count};

const HOUR: i64 = 3600;

#[derive(Clone, Copy, Default, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    Minute,
    Hour,
    #[default]
    Day,
}

#[derive(Default, Serialize)]
pub struct Report {
    lines: usize,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    by: Period,
    /// The violations by tool and type, the most frequent first.
    violations: Vec<Violations>,
    tools: Vec<Usage>,
    periods: Vec<Usage>,
}

#[derive(Serialize)]
struct Violations {
    tool: String,
    r#type: String,
    count: u64,
    per_hour: f64,
    first: Timestamp,
    last: Timestamp,
}

/// What one tool did, in one period or in all.
#[derive(Default, Serialize)]
struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<Timestamp>,
    tool: String,
    launches: u64,
    calls: u64,
    violations: u64,
    redactions: u64,
    wall_ms: u64,
    cpu_ms: u64,
    peak_memory_kb: u64,
}

impl Report {
    pub fn new(reader: &mut Reader, by: Period, is_wanted: impl Fn(&Entry) -> bool) -> Result<Self> {
        let mut report = Self { by, ..Self::default() };
        let (mut violations, mut uses) = (BTreeMap::new(), BTreeMap::<_, Usage>::new());
        for entry in reader {
            let entry = entry?;
            if !is_wanted(&entry) {
                continue;
            }
            let (time, tool) = (entry.time, &entry.tool);
            report.lines += 1;
            report.from = Some(report.from.map_or(time, |from| from.min(time)));
            report.to = report.to.max(Some(time));
            if let Some(kind) = entry.violation() {
                let (count, first, last) = violations.entry((tool.clone(), kind)).or_insert((0, time, time));
                (*count, *first, *last) = (*count + 1, time.min(*first), time.max(*last));
            }
            for start in [None, Some(by.start(time))].into_iter().filter(|_| !tool.is_empty()) {
                uses.entry((start, tool.clone())).or_default().add(&entry);
            }
        }
        // The span counts as an hour at least, so that a few lines in one second are not thousands an hour.
        let span = report.to.zip(report.from).map_or(0, |(to, from)| to.as_second() - from.as_second());
        let hours = span.max(HOUR) as f64 / HOUR as f64;
        for ((tool, r#type), (count, first, last)) in violations {
            let per_hour = (count as f64 / hours * 1e4).round() / 1e4;
            report.violations.push(Violations { tool, r#type, count, per_hour, first, last });
        }
        report.violations.sort_by_key(|violations| Reverse(violations.count));
        let uses = uses.into_iter().map(|((start, tool), used)| Usage { start, tool, ..used });
        (report.periods, report.tools) = uses.partition(|used| used.start.is_some());
        Ok(report)
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        let total = self.violations.iter().map(|violations| violations.count as usize).sum();
        let span = self.from.zip(self.to).map(|(from, to)| format!(", from {from:.0} to {to:.0}"));
        let (total, lines) = (count(total, "violation"), count(self.lines, "line"));
        page.line(format_args!("{total} in {lines}{}", span.unwrap_or_default()));
        let violations = self.violations.iter().map(|row| {
            let (rate, last) = (format!("{:.2}", row.per_hour), format!("{:.0}", row.last));
            [row.tool.clone(), row.r#type.clone(), row.count.to_string(), rate, last]
        });
        table::write(&mut page, 2, ["TOOL", "VIOLATION", "COUNT", "PER HOUR", "LAST"], violations);
        let header = [
            "PERIOD",
            "TOOL",
            "LAUNCHES",
            "CALLS",
            "VIOLATIONS",
            "REDACTIONS",
            "WALL s",
            "CPU s",
            "PEAK MiB",
        ];
        let totals = self.tools.iter().filter(|_| self.periods.len() > self.tools.len());
        table::write(&mut page, 2, header, self.periods.iter().chain(totals).map(|used| used.row(self.by)));
        page
    }
}

impl Period {
    fn start(self, time: Timestamp) -> Timestamp {
        let seconds = match self {
            Self::Minute => 60,
            Self::Hour => HOUR,
            Self::Day => 24 * HOUR,
        };
        Timestamp::from_second(time.as_second() - time.as_second().rem_euclid(seconds)).unwrap_or(time)
    }
}

impl Usage {
    fn add(&mut self, entry: &Entry) {
        let used = |key| entry.fields["usage"][key].as_u64().unwrap_or(0);
        self.violations += u64::from(entry.violation().is_some());
        match entry.event.as_str() {
            "launch" => self.launches += 1,
            "call" => self.calls += 1,
            "redaction" => self.redactions += 1,
            "exit" => {
                self.wall_ms = self.wall_ms.saturating_add(used("wall_ms"));
                self.cpu_ms = self.cpu_ms.saturating_add(used("cpu_ms"));
                self.peak_memory_kb = self.peak_memory_kb.max(used("peak_memory_kb"));
            }
            _ => {}
        }
    }

    fn row(&self, by: Period) -> [String; 9] {
        let pattern = if matches!(by, Period::Day) { "%F" } else { "%F %R" };
        let scaled = |figure: u64, unit: f64| format!("{:.1}", figure as f64 / unit);
        [
            self.start.map_or("all".into(), |start| start.strftime(pattern).to_string()),
            self.tool.clone(),
            self.launches.to_string(),
            self.calls.to_string(),
            self.violations.to_string(),
            self.redactions.to_string(),
            scaled(self.wall_ms, 1000.0),
            scaled(self.cpu_ms, 1000.0),
            scaled(self.peak_memory_kb, 1024.0),
        ]
    }
}
