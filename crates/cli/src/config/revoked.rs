use anyhow::{Context, Result};
use mcp_verify_verifier::registry::Store;
use mcp_verify_verifier::{Digest, Revocations, RevokedVersions};
use serde::Deserialize;

use super::Config;
use crate::base::terminal;
use crate::store;
use crate::tool::remote::Remote;

/// `[revoked]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Revoked {
    keys: Vec<String>,
    digests: Vec<Digest>,
    versions: Vec<RevokedVersions>,
}

impl Revoked {
    pub(super) fn resolve(&self, config: &Config) -> Result<Revocations> {
        let mut revoked = Revocations::default();
        for key in &self.keys {
            revoked.keys.insert(if config.file.keys.contains_key(key) {
                let fingerprint = config.key(key)?.fingerprint();
                terminal::warn(format_args!(
                    "[revoked] names the key {key}, whose file could be replaced; write \"{fingerprint}\" instead"
                ));
                fingerprint
            } else {
                key.parse().context("[revoked] keys takes fingerprints, or names from [keys]")?
            });
        }
        revoked.digests.extend(&self.digests);
        let mut meant = self.versions.clone();
        for versions in &self.versions {
            // An error here would stop every tool, and ignoring the entry would accept what was meant.
            let wider = versions.widened()?;
            if !wider.is_empty() {
                let list = wider.iter().map(|it| format!("\"{it}\"")).collect::<Vec<_>>().join(", ");
                terminal::warn(format_args!(
                    "no version meets {versions} under [revoked], so it is read as {list}; write that, or the versions that you mean"
                ));
            }
            meant.extend(wider);
        }
        for versions in &meant {
            // The operator may know a tool by its own name rather than its package's.
            for (name, tool) in config.file.tools.iter().filter(|(name, _)| versions.names(name.as_str())) {
                revoked.versions.extend(tool.package.as_deref().map(|package| versions.renamed(package)));
                // A remote server has no version, so only `NAME@*` can mean it.
                let remote = Remote::new(config, (name, tool)).filter(|_| versions.is_total());
                revoked.digests.extend(remote.map(|remote| remote.digest()));
            }
            revoked.versions.insert(versions.clone());
        }
        Ok(revoked)
    }
}

impl Config {
    /// `[revoked]`, and all that was ever fetched, even if `[registry]` has gone since. Where one of
    /// them is the digest of a key file or of an installed bundle, that key or install is revoked.
    pub fn revocations(&self) -> Result<Revocations> {
        let mut revoked = Store::new(self.home.registry()).revocations()?;
        revoked.merge(&self.revocations);
        if !revoked.keys.is_empty() || !revoked.digests.is_empty() {
            for path in self.file.keys.values() {
                // A key that cannot be read verifies nothing, and is reported where it is needed.
                let _ = revoked.recognise_key(&self.home.resolve(path));
            }
            let manifests = store::manifests_of_bundles(&self.home, &revoked.digests);
            revoked.digests.extend(manifests);
        }
        Ok(revoked)
    }
}
