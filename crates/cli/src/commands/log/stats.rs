use anyhow::Result;
use mcp_verify_log::Reader;

use super::{Filter, warn_of_skipped};
use crate::audit::log_stats::{Period, Report};
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::Format;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// The periods, in UTC, that use over time is split into
    #[arg(long, value_enum, default_value_t)]
    by: Period,
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(home: &Home, args: &Args) -> Result<Status> {
    let mut reader = Reader::open(home.logs())?;
    let report = Report::new(&mut reader, args.by, |entry| args.filter.admits(entry))?;
    warn_of_skipped(&reader);
    args.format.print(&report.page(), &report)?;
    Ok(Status::PASSED)
}
