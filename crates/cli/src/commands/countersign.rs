use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use mcp_verify_verifier::Envelope;

use super::show;
use crate::base::status::Status;
use crate::base::terminal::Page;
use crate::release::review::review;
use crate::release::signer::KeyArgs;
use crate::tool::report::{Report, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// Your own copy of the folder or file
    path: PathBuf,
    /// The manifest to add a signature to
    #[arg(long, value_name = "M")]
    manifest: PathBuf,
    #[command(flatten)]
    key: KeyArgs,
}

pub fn run(args: &Args) -> Result<Status> {
    let signer = args.key.load()?;
    let root = args.path.canonicalize().with_context(|| format!("cannot read {}", args.path.display()))?;
    // Two signers at once must not lose one signature.
    let location =
        args.manifest.canonicalize().with_context(|| format!("cannot read {}", args.manifest.display()))?;
    let folder = File::open(location.with_file_name(""))?;
    folder.lock()?;

    let mut envelope = Envelope::load(&args.manifest)?;
    let manifest = envelope.unverified_manifest()?;
    if let Err(refusal) = manifest.compare(&root) {
        Report::new(vec![Verdict::refused(manifest.name(), &refusal)]).page().print_to_stderr();
        return Ok(Status::REFUSED);
    }
    signer.ensure_absent(&root)?;
    review(&manifest)?;
    signer.sign(&mut envelope)?;
    envelope.save(&args.manifest)?;

    let mut page = Page::default();
    page.line(format_args!("countersigned {} {}", manifest.name(), manifest.version()));
    page.field("digest", envelope.digest()).field("key", signer.public_key().fingerprint());
    show::describe(&manifest, &mut page);
    page.print()?;
    Ok(Status::PASSED)
}
