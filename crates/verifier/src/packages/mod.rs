//! Finds the npm and Python packages in a tree.

mod npm;
mod python;

use crate::entry::check_label;
use crate::error::invalid;
use crate::manifest::Predicate;
use crate::package::{Ecosystem, Package, join, split};
use crate::tree::Listing;
use crate::{Content, Digest, Error, Manifest, files};

/// This limit is above the size of the `RECORD` of the largest wheels, which lists some 20,000 files.
const MAX_METADATA_MIB: u64 = 16;

/// Adds every package among a manifest's entries, in a fixed order. Malformed metadata is no package.
pub(crate) fn add(manifest: Manifest, listing: &Listing) -> Result<Manifest, Error> {
    let tree = HashedTree { listing, manifest: &manifest };
    let mut packages = npm::scan(&tree)?;
    packages.extend(python::scan(&tree)?);
    packages.retain(|package| {
        check_label("name", &package.name).and(check_label("version", &package.version)).is_ok()
    });
    packages.sort();
    Ok(Manifest(Predicate { packages, ..manifest.0 }))
}

/// Adds the install scripts of the packages that [`add`] found.
pub(crate) fn add_install_scripts(manifest: Manifest, listing: &Listing) -> Result<Manifest, Error> {
    let install_scripts = npm::install_scripts(&HashedTree { listing, manifest: &manifest })?;
    Ok(Manifest(Predicate { install_scripts, ..manifest.0 }))
}

/// A tree whose files have been hashed.
struct HashedTree<'a> {
    listing: &'a Listing,
    manifest: &'a Manifest,
}

impl<'a> HashedTree<'a> {
    fn paths(&self) -> impl Iterator<Item = &'a str> {
        self.manifest.entries().iter().map(|entry| entry.path.as_str())
    }

    /// Reads a file again, and fails unless it has the bytes that were hashed. The result is empty for a path
    /// that is absent, a link, or too large to be metadata.
    fn read(&self, path: &str) -> Result<Vec<u8>, Error> {
        match self.manifest.entry(path).map(|entry| &entry.content) {
            Some(Content::File { size, sha256, .. }) if *size <= MAX_METADATA_MIB << 20 => {
                let bytes = files::read(&self.listing.locate(path), MAX_METADATA_MIB)?;
                if Digest::of(&bytes) != *sha256 {
                    return Err(invalid!("{path} changed while it was read; stop what writes to the tree"));
                }
                Ok(files::without_bom(&bytes).into())
            }
            _ => Ok(Vec::new()),
        }
    }
}
