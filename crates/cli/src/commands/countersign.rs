use std::path::PathBuf;

use anyhow::Result;

use crate::base::status::Status;
use crate::base::terminal::Page;
use crate::release::signer::KeyArgs;
use crate::release::signing;
use crate::release::summary;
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
    let (manifest, outcome) = signing::countersign(&args.path, &args.manifest, &signer)?;
    let envelope = match outcome {
        Ok(envelope) => envelope,
        Err(refusal) => {
            Report::new(vec![Verdict::refused(manifest.name(), &refusal)]).page().print_to_stderr();
            return Ok(Status::REFUSED);
        }
    };
    let mut page = Page::default();
    page.line(format_args!("countersigned {} {}", manifest.name(), manifest.version()));
    page.field("digest", envelope.digest()).field("key", signer.public_key().fingerprint());
    summary::describe(&manifest, |_| false, &mut page);
    page.print()?;
    Ok(Status::PASSED)
}
