//! Where this machine has installed a shared tool.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mcp_verify_verifier::Digest;
use serde::{Deserialize, Serialize};

/// What is known of a tool that has a `source` in place of a `path`, a `manifest` and `signers`.
#[derive(Default)]
pub struct Shared {
    pub source: String,
    /// Its newest install on this machine, or the one that the lock pins.
    pub placed: Option<Placed>,
    /// Whether that install is the release in the lock.
    pub is_pinned: bool,
    /// Whether the config names a runtime, which is then used in place of the install's.
    pub has_runtime: bool,
    /// Whether the config still has the paths and the signer of the machine that added it. The lock then pins the
    /// digest of that machine's manifest.
    pub is_from_elsewhere: bool,
}

impl Shared {
    /// Whether a digest in the lock stands for the release that has the digest `listed`.
    pub fn is_pin_of(&self, listed: Digest, pin: Digest) -> bool {
        self.is_from_elsewhere || listed == pin
    }
}

/// This machine's install of a release.
#[derive(Clone, Serialize, Deserialize)]
pub struct Placed {
    /// The digest in the lock.
    pub release: Digest,
    /// The digest of the lock's entry that it was installed from, if the lock pins it by another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed: Option<Digest>,
    /// The digest of the manifest that this machine made and signed.
    pub digest: Digest,
    pub root: PathBuf,
    pub manifest: PathBuf,
    pub runtime: Option<PathBuf>,
    pub locale: BTreeMap<String, String>,
}

impl Placed {
    /// The digest of the lock's entry that it was installed from.
    pub fn listed_digest(&self) -> Digest {
        self.listed.unwrap_or(self.release)
    }
}
