use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use mcp_verify_verifier::{PublicKey, SigningKey, files};

use crate::base::status::Status;
use crate::base::terminal::Page;

#[derive(clap::Args)]
pub struct Args {
    /// The key's name
    name: String,
    /// The folder to write to
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
}

pub fn run(args: &Args) -> Result<Status> {
    let plain = !args.name.is_empty() && !args.name.contains(std::path::is_separator);
    ensure!(plain, "a key's name is not a path; choose the folder with --out");
    let [private, public] =
        ["key", "pem"].map(|extension| args.out.join(format!("{}.{extension}", args.name)));
    let key = generate(&private, &public)?;
    Page::default()
        .line(format_args!("made the key {}", key.fingerprint()))
        .field("private", format_args!("{}  (keep it secret)", private.display()))
        .field("public", public.display())
        .print()?;
    Ok(Status::PASSED)
}

/// Writes both halves of a new key, or neither.
pub fn generate(private: &Path, public: &Path) -> Result<PublicKey> {
    if let Some(taken) = [private, public].iter().find(|path| path.symlink_metadata().is_ok()) {
        bail!("{} already exists, and a key is never overwritten; choose another name", taken.display());
    }
    let (private_pem, public_pem) = SigningKey::generate_pem()?;
    files::create(private, private_pem.as_bytes(), 0o600)?;
    files::create(public, public_pem.as_bytes(), 0o644)
        .inspect_err(|_| drop(std::fs::remove_file(private)))?;
    Ok(PublicKey::from_pem(public_pem.as_bytes())?)
}
