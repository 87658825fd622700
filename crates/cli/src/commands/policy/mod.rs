mod explain;

use anyhow::Result;
use mcp_verify_log::Reader;
use serde_json::json;

use crate::audit::missing_routes::{self, Tally};
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Format};
use crate::commands::log::warn_of_skipped;
use crate::config::Config;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say why each call of a sequence is allowed, asked about or denied, or what a source can reach
    Explain(explain::Args),
    /// Draft routes from the calls in the security log
    Suggest {
        /// How to print the draft; text is TOML
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
}

pub fn run(home: Home, command: &Command) -> Result<Status> {
    let config = Config::load(home)?;
    match command {
        Command::Explain(args) => explain::run(&config, args),
        Command::Suggest { format } => suggest(&config, *format),
    }
}

fn suggest(config: &Config, format: Format) -> Result<Status> {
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
    format.print(&missing_routes::draft(&tallies), &json!({"routes": routes}))?;
    Ok(Status::PASSED)
}
