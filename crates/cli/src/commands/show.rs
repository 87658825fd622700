use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::{package, terminal};
use crate::release::{named, sbom, summary};

#[derive(clap::Args)]
pub struct Args {
    /// The manifest, or the name of a configured tool
    manifest: PathBuf,
    /// List every file and link, and the whole of every definition
    #[arg(long)]
    full: bool,
    /// How to print the manifest
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// A bill of materials of its npm and Python packages
    Cyclonedx,
}

pub fn run(args: &Args, home: impl FnOnce() -> Result<Home>) -> Result<Status> {
    let (envelope, manifest) = package::unverified_manifest(&named::manifest(&args.manifest, home)?)?;
    match args.format {
        Format::Text => summary::page(&envelope, &manifest, args.full).print()?,
        Format::Json => {
            let mut view = json!(manifest);
            view["verified"] = json!(false);
            view["digest"] = json!(envelope.digest());
            view["claimed_signers"] = envelope.claimed_signers().collect();
            terminal::print_json(&view)?;
        }
        Format::Cyclonedx => {
            terminal::print_json(&sbom::cyclonedx(&manifest, envelope.digest()))?;
            terminal::note(summary::UNVERIFIED);
        }
    }
    Ok(Status::PASSED)
}
