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
}

/// This machine's install of a release.
#[derive(Clone, Serialize, Deserialize)]
pub struct Placed {
    /// The digest in the lock.
    pub release: Digest,
    /// The digest of the manifest that this machine made and signed.
    pub digest: Digest,
    pub root: PathBuf,
    pub manifest: PathBuf,
    pub runtime: Option<PathBuf>,
    pub locale: BTreeMap<String, String>,
}
