//! Reads the security log. None of this loads the config, so it works when that is broken.

mod show;
mod verify;

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use mcp_verify_log::{Entry, Reader};

use crate::audit::log_stats::{Period, Report};
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Format};
use crate::base::when;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the log's lines, oldest first, verifying nothing
    Show(show::Args),
    /// Check that no line was edited, removed or reordered, and print the head
    Verify(verify::Args),
    /// Count violations by type and tool, and resource use over time
    Stats {
        #[command(flatten)]
        filter: Filter,
        /// The periods, in UTC, that use over time is split into
        #[arg(long, value_enum, default_value_t)]
        by: Period,
        /// How to print the report
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
}

pub fn run(home: &Home, command: &Command) -> Result<Status> {
    match command {
        Command::Show(args) => show::run(home, args),
        Command::Verify(args) => verify::run(home, args),
        Command::Stats { filter, by, format } => {
            let mut reader = Reader::open(home.logs())?;
            let report = Report::new(&mut reader, *by, |entry| filter.admits(entry))?;
            warn_of_skipped(&reader);
            format.print(&report.page(), &report)?;
            Ok(Status::PASSED)
        }
    }
}

#[derive(clap::Args)]
pub struct Filter {
    /// Only this tool; may be repeated
    #[arg(long, value_name = "NAME")]
    tool: Vec<String>,
    /// Only from this date (2027-06-01), time (2027-06-01T12:00:00Z) or long ago (30m, 12h, 7d)
    #[arg(long, value_name = "WHEN", value_parser = parse_past)]
    since: Option<Timestamp>,
}

impl Filter {
    fn admits(&self, entry: &Entry) -> bool {
        (self.tool.is_empty() || self.tool.contains(&entry.tool))
            && self.since.is_none_or(|since| entry.time >= since)
    }
}

/// Parses a time as [`when::parse`] does, except that a span counts back from now.
fn parse_past(text: &str) -> Result<Timestamp, String> {
    let Ok(span) = text.parse::<Span>() else { return when::parse(text) };
    let then = Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(span.abs());
    Ok(then.map_or(Timestamp::MIN, |then| then.timestamp()))
}

pub(super) fn warn_of_skipped(reader: &Reader) {
    if reader.skipped() > 0 {
        let lines = terminal::count(reader.skipped() as usize, "damaged line");
        terminal::warn(format_args!("skipped {lines}; run `mcp-verify log verify`"));
    }
    if let deferred @ 1.. = reader.deferred() {
        terminal::warn(format_args!("left out {}", describe_deferred(deferred)));
    }
}

fn describe_deferred(count: usize) -> String {
    let lines = terminal::count(count, "line");
    format!("{lines} in security.deferred, which the next writer to get the log's lock will add to the chain")
}
