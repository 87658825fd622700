//! `[revoked]`, which lists the keys, digests and versions to refuse.

use anyhow::{Context, Result};
use mcp_verify_verifier::{Digest, Revocations, RevokedVersions};
use serde::Deserialize;

use super::{Config, Remote};
use crate::base::terminal;

#[derive(Clone, Default, Deserialize)]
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
        for versions in &self.meant_versions()? {
            // The operator may know a tool by its own name rather than its package's.
            for (_, tool) in config.file.tools.iter().filter(|(name, _)| versions.names(name.as_str())) {
                let package = tool.local().and_then(|local| local.package.as_deref());
                revoked.versions.extend(package.map(|package| versions.renamed(package)));
                // A remote server has no version, so only `NAME@*` can mean it.
                revoked.digests.extend(tool.remote().filter(|_| versions.is_total()).map(Remote::digest));
            }
            revoked.versions.insert(versions.clone());
        }
        Ok(revoked)
    }

    /// Resolves the floor's table, in which no name that a config gives to a key or a tool means anything.
    pub(super) fn resolve_alone(&self) -> Result<Revocations> {
        let mut revoked = Revocations::default();
        for key in &self.keys {
            revoked.keys.insert(key.parse().context("[revoked] keys takes fingerprints")?);
        }
        revoked.digests.extend(&self.digests);
        revoked.versions.extend(self.meant_versions()?);
        Ok(revoked)
    }

    fn meant_versions(&self) -> Result<Vec<RevokedVersions>> {
        let mut meant = self.versions.clone();
        for versions in &self.versions {
            // A requirement that no version meets is widened. An error would stop every tool, and ignoring
            // the entry would accept the versions that it was meant to revoke.
            let wider = versions.widened()?;
            if !wider.is_empty() {
                let list = wider.iter().map(|it| format!("\"{it}\"")).collect::<Vec<_>>().join(", ");
                terminal::warn(format_args!(
                    "no version meets {versions} under [revoked], so it is read as {list}; write that, or the versions that you mean"
                ));
            }
            meant.extend(wider);
        }
        Ok(meant)
    }
}
