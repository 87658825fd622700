use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use mcp_verify_policy::inspect::Severity;

use crate::audit::sarif::{self, Format};
use crate::audit::{self, CONFIG_INVALID, Report, Targets, doctor};
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::Config;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Exit with 1 on a finding of this severity or above
    #[arg(long, value_name = "SEVERITY", default_value = "high", ignore_case = true, value_parser = severity())]
    fail_on: Severity,
    /// List every finding and the place of every hint, also those in a configured tool's packages
    #[arg(long)]
    full: bool,
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

fn severity() -> impl TypedValueParser<Value = Severity> {
    PossibleValuesParser::new(["low", "medium", "high"])
        .try_map(|name| serde_json::from_value::<Severity>(name.to_lowercase().into()))
}

pub fn run(home: Home, is_config_named: bool, args: &Args) -> Result<Status> {
    if is_config_named {
        Config::require_file(&home)?;
    }
    let (subjects, advisories) = audit::audit(home, &args.targets)?;
    let report = Report::new(subjects, advisories, args.fail_on, args.full);
    match args.format {
        Format::Text => report.page(args.full).print()?,
        Format::Json => terminal::print_json(&report.json())?,
        Format::Sarif => terminal::print_json(&sarif::of_audit(&report))?,
    }
    let is_partial = report.findings().any(|finding| finding.code == CONFIG_INVALID);
    Ok(if is_partial { Status::ERROR } else { Status::passed_if(report.is_ok()) })
}

pub fn doctor(home: Home, format: terminal::Format) -> Result<Status> {
    let report = doctor::examine(&Config::load_or_empty(home)?);
    format.print(&doctor::page(&report), &report)?;
    Ok(Status::passed_if(report.ok))
}
