use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::adopt;
use crate::base::home::Home;
use crate::base::status::Status;
use crate::hosts::Location;
use crate::tool::grants::{Grant, Kind};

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
    /// One more grant for an entry, such as docs:network=api.example.com
    #[arg(long, value_name = "ENTRY:KIND=VALUE", value_parser = grant, conflicts_with = "undo")]
    grant: Vec<(String, Grant)>,
    /// Sign in to each remote server that demands it, without asking
    #[arg(long, conflicts_with = "undo")]
    login: bool,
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
    let options = adopt::Options {
        gateway: args.gateway,
        explain: args.explain,
        yes: args.yes,
        login: args.login,
        grants: args.grant.clone(),
    };
    adopt::adopt(home, &locations, options)
}

fn grant(text: &str) -> Result<(String, Grant)> {
    let split = [Kind::Read, Kind::Write, Kind::Network, Kind::Private, Kind::Socket]
        .into_iter()
        .filter_map(|kind| {
            Some((text.split_once(&format!(":{}=", kind.flag().trim_start_matches('-')))?, kind))
        })
        .min_by_key(|((entry, _), _)| entry.len());
    let ((entry, value), kind) = split.context("KIND is read, write, network, private or socket")?;
    Ok((entry.into(), Grant::new(kind, value)?))
}
