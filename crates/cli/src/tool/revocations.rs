//! Gathers the revocations in force from the config, the floor, the registry and the store.

use anyhow::Result;
use mcp_verify_verifier::Revocations;
use mcp_verify_verifier::registry::Store;

use crate::config::{Config, Local};
use crate::store;

/// Returns both `[revoked]` and every revocation that was ever fetched, even if `[registry]` has gone since.
/// Where one of them is the digest of a key file or of an installed bundle, that key or install is revoked.
/// So is a tool whose publisher's key is revoked.
pub fn in_force(config: &Config) -> Result<Revocations> {
    let mut revoked = Store::new(config.home.registry()).revocations()?;
    revoked.merge(&config.written_revocations);
    revoked.merge(&config.floor()?.revoked);
    if !revoked.keys.is_empty() || !revoked.digests.is_empty() {
        for path in config.file.keys.values() {
            // A key that cannot be read verifies nothing, and is reported where it is needed.
            let _ = revoked.recognise_key(&config.home.resolve(path));
        }
        let manifests = store::manifests_of_bundles(&config.home, &revoked.digests);
        revoked.digests.extend(manifests);
        revoked.digests.extend(store::manifests_of_publishers(config, &revoked.keys));
        let releases = store::releases_of_pins(&config.home, &revoked.digests);
        revoked.digests.extend(releases);
        // A shared tool is revoked by the digest in the lock, since its manifest differs between machines.
        for placed in config.file.local_tools().filter_map(Local::placed) {
            if revoked.digests.contains(&placed.release) || revoked.digests.contains(&placed.listed_digest())
            {
                revoked.digests.insert(placed.digest);
            }
        }
    }
    Ok(revoked)
}
