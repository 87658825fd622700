//! What lets Node start an installed package without compiling its modules or searching for them again.
//!
//! The cache lies beside the tool's manifest and has a manifest of its own, which the local key signs and whose
//! version is the tool's digest. It differs with the machine, the install's path and the runtime, so as a part of
//! the tree it would give one release many digests. Its file is a line of JSON, and then the files that it lists.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;
use mcp_verify_sandbox::Sandbox;
use mcp_verify_verifier::{
    Code, Content, Digest, Draft, Envelope, Finding, Manifest, PublicKey, Refusal, SigningKey, Trust,
    VerifiedTool, files,
};
use serde::Deserialize;

use crate::base::home::Home;
use crate::config::Local;

/// `compile.mjs` keeps 16 MiB of entries, and this leaves room for their list.
pub const MAX_MIB: u64 = 17;
const FILE: &str = "compile-cache";
const MANIFEST: &str = "compile-cache.manifest.json";
/// The file of a cache for Node that says where the program's imports lead, if it has any.
const PRELOAD: &str = "imports.cjs";
/// No registry allows a space in a package's name.
const SIGNED_NAME: &str = "compile cache";

pub struct CompileCache {
    node: NodeFolder,
    bytes: Vec<u8>,
    /// Where the first file begins.
    start: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    node: NodeFolder,
}

/// A folder of Node's own cache, and the name and size of each file in it.
#[derive(Deserialize)]
struct NodeFolder {
    folder: String,
    files: Vec<(String, u32)>,
}

impl CompileCache {
    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let start = bytes.iter().position(|byte| *byte == b'\n')? + 1;
        let Header { node } = serde_json::from_slice(&bytes[..start]).ok()?;
        let listed: u64 = node.files.iter().map(|(_, size)| u64::from(*size)).sum();
        (listed == (bytes.len() - start) as u64).then_some(Self { node, bytes, start })
    }

    /// Stores it beside the manifest of `tool`, and signs it for that tool alone.
    pub fn save(&self, beside: &Path, tool: &Manifest, key: &SigningKey) -> Result<()> {
        let file = beside.with_file_name(FILE);
        files::write(&file, &self.bytes)?;
        let manifest = Draft::new(SIGNED_NAME, Envelope::new(tool)?.digest().to_string()).scan(&file)?;
        anyhow::ensure!(self.is_signed_by(&manifest), "{} has changed", file.display());
        let mut envelope = Envelope::new(&manifest)?;
        envelope.sign(key)?;
        Ok(envelope.save(&beside.with_file_name(MANIFEST))?)
    }

    /// Reads and hashes a tool's cache, and refuses one that differs from what was signed. A cache that is
    /// missing, or that was not signed for this tool, is not used.
    pub fn verified(home: &Home, settings: &Local, tool: &VerifiedTool) -> Result<Option<Self>, Refusal> {
        let file = home.resolve(&settings.manifest).with_file_name(FILE);
        let Some(manifest) = file.exists().then(|| signed_for(home, settings, tool)).flatten() else {
            return Ok(None);
        };
        let cache = files::read(&file, MAX_MIB).ok().and_then(Self::parse);
        cache.filter(|cache| cache.is_signed_by(&manifest)).map(Some).ok_or_else(|| {
            let why = format!("the compile cache {} is not what was signed", file.display());
            Finding::new(Code::FileModified, why).into()
        })
    }

    /// Has a launch use it. `tool` must have been verified into the sandbox.
    pub fn apply(self, sandbox: Sandbox, tool: &VerifiedTool) -> Sandbox {
        let NodeFolder { folder, files } = &self.node;
        let mut rest = &self.bytes[self.start..];
        let split =
            files.iter().filter_map(|(name, size)| Some((name.as_str(), rest.split_off(..*size as usize)?)));
        let preload = files.iter().any(|(name, _)| name == PRELOAD).then_some(PRELOAD);
        sandbox.with_node_cache(tool, folder, &split.collect::<Vec<_>>(), preload)
    }

    fn is_signed_by(&self, manifest: &Manifest) -> bool {
        let signed = manifest.entries().first().map(|entry| &entry.content);
        matches!(signed, Some(Content::File { sha256, .. }) if *sha256 == Digest::of(&self.bytes))
    }
}

/// The cache's manifest, if it is for this tool and comes from a local key that is enough to vouch for the tool.
/// No other signer counts, since no review or scan reads a cache.
fn signed_for(home: &Home, settings: &Local, tool: &VerifiedTool) -> Option<Manifest> {
    if settings.flat || settings.threshold != NonZeroUsize::MIN {
        return None;
    }
    let keys = home.local_keys().into_iter().flat_map(|file| PublicKey::load(&file));
    let trust = Trust::new(keys.filter(|key| tool.signers().any(|signer| signer == key.fingerprint())));
    let envelope = Envelope::load(&home.resolve(&settings.manifest).with_file_name(MANIFEST)).ok()?;
    let manifest = trust.name(SIGNED_NAME).verify_manifest(&envelope).ok()?;
    (manifest.version() == tool.digest().to_string()).then_some(manifest)
}
