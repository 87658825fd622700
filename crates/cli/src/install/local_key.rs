//! The key that signs what this user has accepted.

use std::fs;

use anyhow::{Context, Result};
use mcp_verify_verifier::{SigningKey, files};
use zeroize::Zeroizing;

use crate::base::home::Home;
use crate::base::lock_folder;
use crate::release::keys;

/// Loads the key, and makes it on first use. Both halves appear in one step, as their folder is renamed.
pub fn load(home: &Home) -> Result<SigningKey> {
    let private = home.local_key().with_extension("key");
    let folder = private.parent().context("the local key has no folder")?;
    if !folder.try_exists()? {
        let _exclusive = lock_folder(&home.keys())?;
        // Another process may have been first, and then its key is the one.
        if !folder.try_exists()? {
            // The name is fixed, so that what a kill left is found and removed.
            let draft = folder.with_extension("draft");
            let _ = fs::remove_dir_all(&draft);
            keys::generate(&draft.join("local.key"), &draft.join("local.pem"))?;
            fs::rename(draft, folder)?;
        }
    }
    let load = || SigningKey::from_pem(&Zeroizing::new(files::read(&private, 1)?));
    load().context("cannot use the local signing key")
}
