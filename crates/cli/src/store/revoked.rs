//! Finds the installs that a revocation reaches through what they were made from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcp_verify_verifier::{Digest, Envelope, Revocations, files};

use super::{BUNDLE_DIGEST, MANIFEST, PIN, Record, folder_name, release_in};
use crate::base::children;
use crate::config::{Config, Local};

/// Adds the digest of each install whose bundle, publisher's key, pin on another machine or release is revoked.
/// Each step sees the digests that the earlier ones have added.
pub fn add_revoked_installs(config: &Config, revoked: &mut Revocations) {
    let (store, Revocations { keys, digests, .. }) = (config.home.store(), revoked);
    let manifest = |folder: &Path| Some(Envelope::load(&folder.join(MANIFEST)).ok()?.digest());
    for folder in installs_noting(&store, BUNDLE_DIGEST, digests) {
        digests.extend(manifest(&folder));
    }
    for name in config.file.tools.values().filter_map(|tool| folder_name(&config.home, tool)) {
        let folder = store.join(name);
        let signer = Record::load(&folder).ok().and_then(|record| record.recipe.options.signer);
        if signer.is_some_and(|signer| keys.contains(&signer.key.fingerprint())) {
            digests.extend(manifest(&folder));
        }
    }
    for folder in installs_noting(&store, PIN, digests) {
        digests.extend(release_in(&folder).ok().flatten().map(|release| release.digest()));
    }
    // A shared tool is revoked by the digest in the lock, since its manifest differs between machines.
    for placed in config.file.local_tools().filter_map(Local::placed) {
        if digests.contains(&placed.release) || digests.contains(&placed.listed_digest()) {
            digests.insert(placed.digest);
        }
    }
}

/// The folders of the installs in which `file` holds one of these digests.
fn installs_noting(store: &Path, file: &str, digests: &BTreeSet<Digest>) -> Vec<PathBuf> {
    let noted = |folder: &Path| files::read_text(&folder.join(file), 1).ok()?.parse::<Digest>().ok();
    children(store).filter(|folder| noted(folder).is_some_and(|digest| digests.contains(&digest))).collect()
}
