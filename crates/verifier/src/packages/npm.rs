use serde::Deserialize;

use super::{Ecosystem, HashedTree, Package, split};
use crate::Error;

#[derive(Deserialize)]
struct PackageJson {
    name: String,
    version: String,
}

pub(super) fn scan(tree: &HashedTree<'_>) -> Result<Vec<Package>, Error> {
    let mut packages = Vec::new();
    for path in tree.paths() {
        if let (folder, "package.json") = split(path)
            && is_install_folder(folder)
            && let Ok(PackageJson { name, version }) = serde_json::from_slice(&tree.read(path)?)
        {
            let paths = vec![if folder.is_empty() { "." } else { folder }.into()];
            packages.push(Package { ecosystem: Ecosystem::Npm, name, version, paths });
        }
    }
    Ok(packages)
}

/// Whether npm installs a package into this folder. Packages also ship `package.json` files deeper down, as
/// fixtures or to set a module type.
fn is_install_folder(folder: &str) -> bool {
    let (above, parent) = split(split(folder).0);
    folder.is_empty()
        || parent == "node_modules"
        || parent.starts_with('@') && split(above).1 == "node_modules"
}
