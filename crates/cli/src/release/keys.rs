//! Making a signing key.

use std::path::Path;

use anyhow::{Result, bail};
use mcp_verify_verifier::{PublicKey, SigningKey, files};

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
