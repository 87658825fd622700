//! Gathers the revocations in force from the config, the floor, the registry and the store.

use anyhow::Result;
use mcp_verify_verifier::Revocations;
use mcp_verify_verifier::registry::Store;

use crate::config::Config;
use crate::store;

/// Returns both `[revoked]` and every revocation that was ever fetched, even if `[registry]` has gone since.
/// Where one of them is the digest of a key file or of an installed bundle, that key or install is revoked.
/// So is a tool whose publisher's key is revoked.
pub fn in_force(config: &Config) -> Result<Revocations> {
    let mut revoked = Store::new(config.home.registry()).revocations()?;
    revoked.merge(&config.written_revocations);
    revoked.merge(&config.floor()?.revoked);
    add_implied(config, &mut revoked);
    Ok(revoked)
}

/// Returns what is revoked `now` for a server that runs under the config `started`. Only that config may still
/// name its install and its keys.
pub fn in_force_since(started: &Config, now: &Config) -> Result<Revocations> {
    let mut revoked = in_force(now)?;
    add_implied(started, &mut revoked);
    Ok(revoked)
}

fn add_implied(config: &Config, revoked: &mut Revocations) {
    if !revoked.keys.is_empty() || !revoked.digests.is_empty() {
        for path in config.file.keys.values() {
            // A key that cannot be read verifies nothing, and is reported where it is needed.
            let _ = revoked.recognise_key(&config.home.resolve(path));
        }
        store::add_revoked_installs(config, revoked);
    }
}
