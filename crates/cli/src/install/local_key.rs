//! The key that signs what this user has accepted.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use mcp_verify_verifier::{PublicKey, SigningKey, files};
use zeroize::Zeroizing;

use crate::base::home::Home;
use crate::base::lock_folder;
use crate::release::keys;

pub fn public_file(home: &Home) -> PathBuf {
    home.keys().join("local/local.pem")
}

pub fn public(home: &Home) -> Option<PublicKey> {
    PublicKey::load(&public_file(home)).ok()
}

/// Loads the key, and makes it on first use. Both halves appear in one step, as their folder is renamed.
pub fn load(home: &Home) -> Result<SigningKey> {
    let (private, folder) = (public_file(home).with_extension("key"), home.keys().join("local"));
    if !folder.try_exists()? {
        let _exclusive = lock_folder(&home.keys())?;
        // Another process may have been first, and then its key is the one.
        if !folder.try_exists()? {
            // The name is fixed, so that what a kill left is found and removed.
            let draft = folder.with_extension("draft");
            let _ = fs::remove_dir_all(&draft);
            keys::generate(&draft.join("local.key"), &draft.join("local.pem"))?;
            fs::rename(draft, &folder)?;
        }
    }
    let load = || SigningKey::from_pem(&Zeroizing::new(files::read(&private, 1)?));
    load().context("cannot use the local signing key")
}
