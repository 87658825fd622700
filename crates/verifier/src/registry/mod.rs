//! A registry that is only static files: a signed `index.json`, and `manifests/DIGEST.json`.
//!
//! A publisher extends one through a [`Publication`]. A host reads one with a [`Client`],
//! and remembers in a [`Store`] what it must never forget.

mod client;
mod index;
mod publication;
mod store;

use std::fs::{self, File};
use std::path::Path;

pub use client::{Client, Resolution};
#[cfg(any(test, fuzzing))]
pub(crate) use index::parse_versioned;
pub use index::{Index, Release};
pub use publication::{Publication, Withdrawal};
pub use store::{LockedStore, Store};

use crate::{Digest, Error, Finding, Refusal};

const INDEX_FILE: &str = "index.json";
const MANIFESTS: &str = "manifests";

/// Why a registry gave no answer. The store is as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The index is forged, replayed or expired.
    #[error("the registry's index: {0}")]
    Index(Refusal),
    /// A manifest is not the one that the index names.
    #[error("{0}")]
    Swapped(Finding),
    /// A download or the file system failed.
    #[error(transparent)]
    Error(#[from] Error),
}

/// A manifest is named by its digest, so that no package name reaches a path and a CDN may cache it for good.
fn manifest_file(digest: Digest) -> String {
    format!("{MANIFESTS}/{digest}.json")
}

/// Waits for the folder's other writers, and keeps them out until the file is dropped.
fn lock(folder: &Path) -> Result<File, Error> {
    let path = folder.join(".lock");
    let lock = || {
        fs::create_dir_all(folder)?;
        let file = File::options().create(true).append(true).read(true).open(&path)?;
        file.lock().map(|()| file)
    };
    lock().map_err(Error::io(&path))
}

/// Only a path that is known to be absent counts as absent.
fn is_present(path: &Path) -> Result<bool, Error> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true).map_err(Error::io(path)),
    }
}
