use std::path::PathBuf;

use anyhow::Result;

use crate::adopt;
use crate::base::home::Home;
use crate::base::status::Status;
use crate::hosts::Location;

#[derive(clap::Args)]
pub struct Args {
    /// A host's config [default: your own configs of every known host]
    #[arg(long, value_name = "FILE")]
    host_config: Vec<PathBuf>,
    /// Put a host's servers behind one `serve` entry, where routes between them are enforced
    #[arg(long, conflicts_with = "undo")]
    gateway: bool,
    /// Give entries back the commands that they had
    #[arg(long)]
    undo: bool,
    /// Name each path or host that a trial launch is refused
    #[arg(long, conflicts_with = "undo")]
    explain: bool,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
}

pub fn run(home: Home, args: &Args) -> Result<Status> {
    let mut locations: Vec<_> =
        args.host_config.iter().map(|path| Location::named(path)).collect::<Result<_>>()?;
    // A mistake in a file that was named is an error, and comes before any install.
    locations.iter().try_for_each(|location| location.open().map(drop))?;
    if args.undo {
        return adopt::undo(&home, locations, args.yes);
    }
    if locations.is_empty() {
        locations = adopt::own_configs();
    }
    let mut seen = std::collections::HashSet::new();
    locations.retain(|location| seen.insert(location.path.canonicalize().ok()));
    let options = adopt::Options { gateway: args.gateway, explain: args.explain, yes: args.yes };
    adopt::adopt(home, &locations, options)
}
