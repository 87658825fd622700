//! An installed package, and which of a tree's packages a path belongs to.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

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

/// A path's folder, which is empty at the root, and its last part.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub(crate) fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.into() } else { format!("{folder}/{path}") }
}
