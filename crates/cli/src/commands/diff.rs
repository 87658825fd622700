use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::base::home::Home;
use crate::base::package::unverified_manifest;
use crate::base::status::Status;
use crate::base::terminal::{self, Format};
use crate::release::diff::Diff;
use crate::release::named;
use crate::release::summary::UNVERIFIED;

#[derive(clap::Args)]
pub struct Args {
    /// The manifest that you have, or the name of a configured tool
    #[arg(value_name = "M1")]
    old: PathBuf,
    /// The manifest to move to
    #[arg(value_name = "M2")]
    new: PathBuf,
    /// List every change, however long that is
    #[arg(long)]
    full: bool,
    /// How to print the changes
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &Args, home: impl Fn() -> Result<Home>) -> Result<Status> {
    let (old_envelope, old) = unverified_manifest(&named::manifest(&args.old, &home)?)?;
    let (new_envelope, new) = unverified_manifest(&named::manifest(&args.new, &home)?)?;
    let diff = Diff::new(&old, &new).signed(&old_envelope, &new_envelope);
    match args.format {
        Format::Text => diff.page(args.full).line(UNVERIFIED).print()?,
        Format::Json => {
            let mut view = json!(diff);
            view["verified"] = json!(false);
            view["old"]["digest"] = json!(old_envelope.digest());
            view["new"]["digest"] = json!(new_envelope.digest());
            terminal::print_json(&view)?;
        }
    }
    Ok(Status::PASSED)
}
