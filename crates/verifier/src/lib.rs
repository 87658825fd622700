//! Sign and verify the whole installed tree of an MCP tool.
//!
//! A publisher describes a tree with [`Draft`] and signs it into an [`Envelope`]. A host states
//! whom it trusts with [`Trust`], and gets a [`VerifiedTool`] or a [`Refusal`] that lists every
//! finding.
//!
//! ```
//! use mcp_verify_verifier::{Code, Draft, Envelope, SigningKey, Trust};
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! # let (tree, manifest) = (dir.path().join("tool"), dir.path().join("tool.manifest.json"));
//! # std::fs::create_dir(&tree)?;
//! std::fs::write(tree.join("server.js"), "// reviewed")?;
//! let key = SigningKey::from_pem(SigningKey::generate_pem()?.0.as_bytes())?;
//! let mut envelope = Envelope::new(&Draft::new("tool", "1.0.0").scan(&tree)?)?;
//! envelope.sign(&key)?;
//! envelope.save(&manifest)?;
//!
//! let trust = Trust::new([key.public_key().clone()]).name("tool");
//! assert_eq!(trust.verify(&tree, &manifest)?.manifest().version(), "1.0.0");
//!
//! std::fs::write(tree.join("server.js"), "// tampered")?;
//! let refusal = trust.verify(&tree, &manifest).unwrap_err();
//! assert_eq!(refusal.findings()[0].code, Code::FileModified);
//! # Ok(()) }
//! ```
#![forbid(unsafe_code)]

mod bounded;
mod digest;
mod draft;
mod entry;
mod envelope;
mod error;
pub mod files;
mod finding;
mod flat;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod json_size;
mod key;
mod links;
mod manifest;
mod normalized_version;
mod package;
mod packages;
pub mod registry;
mod revocation;
mod revoked_versions;
#[cfg(all(test, unix))]
mod tests;
mod tree;
mod trust;
mod version;

pub use digest::Digest;
pub use draft::{Draft, Survey};
pub use entry::{Content, Entry, Kind, TreePath};
pub use envelope::Envelope;
pub use error::Error;
pub use finding::{Code, Finding, Refusal};
pub use key::{Fingerprint, PublicKey, SigningKey};
pub use manifest::{InstallScripts, Manifest};
pub use package::{Ecosystem, Owners, Package};
pub use revocation::Revocations;
pub use revoked_versions::RevokedVersions;
pub use tree::Inspector;
pub use trust::{Mirror, Pin, Trust, VerifiedTool};
pub use version::Requirement;
