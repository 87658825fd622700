use anyhow::Result;
use jiff::Timestamp;
use mcp_verify_verifier::Ecosystem;

use crate::advisories::{self, Origin, PUBLIC_DUMPS};
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Replace the local copy of the OSV records for npm and PyPI; no package's name is sent
    Refresh {
        /// A mirror of OSV's dumps, the URL of a zip, a zip or a folder; repeat it to join several
        #[arg(long, value_name = "URL|PATH", default_value = PUBLIC_DUMPS)]
        from: Vec<String>,
    },
}

pub fn run(home: &Home, Command::Refresh { from }: &Command) -> Result<Status> {
    // Clap would repeat a value that it cannot parse, and a URL can hold a password.
    let origins: Vec<Origin> = from.iter().map(|text| text.parse()).collect::<Result<_>>()?;
    let coverage = advisories::refresh(home, &origins)?;
    terminal::print(format_args!("advisories: {}", coverage.describe(Timestamp::now())))?;
    for name in coverage.lacks([Ecosystem::Npm, Ecosystem::Pypi]) {
        terminal::warn(format_args!(
            "there are no records for {name}, so its packages will fail `audit` and be refused by `add`"
        ));
    }
    Ok(Status::PASSED)
}
