use anyhow::Result;
use mcp_verify_log::Reader;
use serde_json::json;

use crate::audit::missing_routes::{self, Tally};
use crate::base::status::Status;
use crate::base::terminal::{self, Format};
use crate::commands::log::warn_of_skipped;
use crate::config::Config;

#[derive(clap::Args)]
pub struct Args {
    /// How to print the draft; text is TOML
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(config: &Config, args: &Args) -> Result<Status> {
    let mut reader = Reader::open(config.home.logs())?;
    let tallies = missing_routes::tally(&config.file.routes.engine(), &mut reader)?;
    warn_of_skipped(&reader);
    if tallies.is_empty() {
        terminal::note(
            "The log shows no call that lacks a route. \
             Set unlisted = \"observe\" under [routes], use `serve`, and try again.",
        );
    }
    let view = |(route, tally): (_, &Tally)| json!({"route": route, "suggested": tally.is_suggested(), "calls": tally});
    let routes = Vec::from_iter(tallies.iter().map(view));
    args.format.print(&missing_routes::draft(&tallies), &json!({"routes": routes}))?;
    Ok(Status::PASSED)
}
