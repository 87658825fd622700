//! Lists the releases in a tree that advisories could name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mcp_verify_verifier::{Ecosystem, Package};

use super::record::Name;
use crate::base::package;

/// One version of one package.
pub struct Release {
    pub(super) name: Name,
    pub(super) version: String,
    /// Where each copy of it lies in the tree.
    pub(super) paths: Vec<String>,
}

impl Release {
    pub fn ecosystem(&self) -> Ecosystem {
        self.name.ecosystem
    }
}

/// Lists what the `packages` of the tree at `root` say that they are, and what they were installed as. Records
/// use the registry's name and version, and npm does not hold a package's own `package.json` to those.
pub fn releases(root: &Path, packages: &[Package]) -> Vec<Release> {
    let mut found = BTreeMap::<_, BTreeSet<String>>::new();
    let mut add = |ecosystem, name: &str, version: &str, path: &str| {
        found.entry((Name::new(ecosystem, name), version.to_owned())).or_default().insert(path.into());
    };
    // A private project was never published, so a package of the same name is somebody else's.
    let is_private = package::json(&root.join("package.json")).is_ok_and(|own| own["private"] == true);
    for package in packages {
        let path = package.paths.first().map_or(".", String::as_str);
        if !(is_private && path == ".") {
            add(package.ecosystem, &package.name, &package.version, path);
        }
    }
    let lock = package::json(&root.join("node_modules/.package-lock.json")).unwrap_or_default();
    for (path, listed) in lock["packages"].as_object().into_iter().flatten() {
        // npm records a name only where it differs from the folder's, as it does for an alias.
        if let Some((_, folder)) = path.rsplit_once("node_modules/")
            && let Some(version) = listed["version"].as_str()
            && root.join(path).is_dir()
        {
            add(Ecosystem::Npm, listed["name"].as_str().unwrap_or(folder), version, path);
        }
    }
    let release = |((name, version), paths)| Release { name, version, paths: Vec::from_iter(paths) };
    found.into_iter().map(release).collect()
}
