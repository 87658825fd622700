use anyhow::Result;

use crate::audit::doctor;
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::Format;
use crate::config::Config;

#[derive(clap::Args)]
pub struct Args {
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(home: Home, args: &Args) -> Result<Status> {
    let report = doctor::examine(&Config::load_or_empty(home)?);
    args.format.print(&doctor::page(&report), &report)?;
    Ok(Status::passed_if(report.ok))
}
