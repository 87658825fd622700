use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_verify_verifier::{Digest, Envelope, Manifest};
use serde_json::json;

use crate::base::status::Status;
use crate::base::terminal::{self, Format};
use crate::release::diff::Diff;
use crate::release::summary::UNVERIFIED;

#[derive(clap::Args)]
pub struct Args {
    /// The manifest that you have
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

pub fn run(args: &Args) -> Result<Status> {
    let ((old, old_digest), (new, new_digest)) = (load(&args.old)?, load(&args.new)?);
    let diff = Diff::new(&old, &new);
    match args.format {
        Format::Text => diff.page(args.full).line(UNVERIFIED).print()?,
        Format::Json => {
            let mut view = json!(diff);
            view["verified"] = json!(false);
            view["old"]["digest"] = json!(old_digest);
            view["new"]["digest"] = json!(new_digest);
            terminal::print_json(&view)?;
        }
    }
    Ok(Status::PASSED)
}

fn load(path: &Path) -> Result<(Manifest, Digest)> {
    let envelope = Envelope::load(path)?;
    Ok((envelope.unverified_manifest().with_context(|| path.display().to_string())?, envelope.digest()))
}
