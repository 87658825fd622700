mod explain;
mod suggest;

use anyhow::Result;

use crate::base::home::Home;
use crate::base::status::Status;
use crate::config::Config;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say why each call of a sequence is allowed, asked about or denied, or what a source can reach
    Explain(explain::Args),
    /// Draft routes from the calls in the security log
    Suggest(suggest::Args),
}

pub fn run(home: Home, command: &Command) -> Result<Status> {
    let config = Config::load(home)?;
    match command {
        Command::Explain(args) => explain::run(&config, args),
        Command::Suggest(args) => suggest::run(&config, args),
    }
}
