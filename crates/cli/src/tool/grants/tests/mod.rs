//! A grant is written here as its flag without the dashes, as in `read $/notes`, where `$` is the test's folder.

mod edit;
mod flags;
mod grant;
mod risk;

use super::*;
use crate::config::floor::fixture::Folder;

const KINDS: [Kind; 7] =
    [Kind::Read, Kind::Write, Kind::Socket, Kind::Network, Kind::Private, Kind::PassEnv, Kind::Credential];

fn try_grant(text: &str) -> Result<Grant> {
    let (flag, value) = text.split_once(' ').unwrap();
    Grant::new(KINDS.into_iter().find(|kind| kind.flag() == format!("--{flag}")).unwrap(), value)
}

fn grant(text: &str) -> Grant {
    try_grant(text).unwrap()
}

/// Reads grants with commas between them.
fn list(text: &str) -> Vec<Grant> {
    text.split_terminator(", ").map(grant).collect()
}

fn list_in(folder: &Folder, text: &str) -> Vec<Grant> {
    list(&folder.expand(text))
}
