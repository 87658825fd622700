//! The npm and Python packages in a tree, and which of them a path belongs to.

mod npm;
mod python;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::entry::check_label;
use crate::error::invalid;
use crate::manifest::Predicate;
use crate::tree::Listing;
use crate::{Content, Digest, Error, Manifest, files};

/// This limit is above the size of the `RECORD` of the largest wheels, which lists some 20,000 files.
const MAX_METADATA_MIB: u64 = 16;

/// Where a package comes from. The names are those of package URLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ecosystem {
    /// A `package.json` at the root or in `node_modules`.
    Npm,
    /// A `*.dist-info` or `*.egg-info` folder.
    Pypi,
}

/// One installed copy of a package, as its own metadata describes it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
#[display("{name} {version}")]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Package {
    /// Where it comes from.
    pub ecosystem: Ecosystem,
    /// Its name; a Python name is normalised as in PEP 503.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The folders and files that it owns. The first holds its metadata, and `.` is the root.
    pub paths: Vec<String>,
}

/// Finds the package that a path belongs to.
#[derive(Debug)]
pub struct Owners<'a>(HashMap<&'a str, &'a Package>);

impl<'a> Owners<'a> {
    /// Indexes the packages of one tree.
    pub fn new(packages: &'a [Package]) -> Self {
        let claims = |package: &'a Package| package.paths.iter().map(move |path| (path.as_str(), package));
        Self(packages.iter().flat_map(claims).collect())
    }

    /// The innermost package that owns `path`. What is loose in a `node_modules` belongs to none.
    pub fn of(&self, mut path: &str) -> Option<&'a Package> {
        loop {
            if let Some(package) = self.0.get(path) {
                return Some(package);
            }
            match split(path) {
                (_, "node_modules" | ".") => return None,
                ("", _) => path = ".",
                (folder, _) => path = folder,
            }
        }
    }
}

impl Package {
    /// Whether the two are copies of one release, wherever each is installed.
    pub fn is_same_release(&self, other: &Self) -> bool {
        (self.ecosystem, &self.name, &self.version) == (other.ecosystem, &other.name, &other.version)
    }

    /// Where `copy`, installed elsewhere, has this package's file `path`.
    pub fn path_in(&self, copy: &Self, path: &str) -> String {
        match path.strip_prefix(&join(self.base(), "")) {
            Some(relative) => join(copy.base(), relative),
            None => path.into(),
        }
    }

    /// The folder that its files are laid out from.
    fn base(&self) -> &str {
        match (self.ecosystem, self.paths.first().map_or(".", String::as_str)) {
            (_, ".") => "",
            (Ecosystem::Npm, folder) => folder,
            (Ecosystem::Pypi, dist_info) => split(dist_info).0,
        }
    }
}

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

/// A path's folder, which is empty at the root, and its last part.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.into() } else { format!("{folder}/{path}") }
}
