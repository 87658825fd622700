use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Ecosystem, HashedTree, Package, split};
use crate::{Error, InstallScripts};

#[derive(Deserialize)]
struct PackageJson {
    name: String,
    version: String,
}

#[derive(Deserialize)]
struct WithScripts {
    scripts: Scripts,
}

#[derive(Deserialize)]
struct Scripts {
    preinstall: Option<String>,
    install: Option<String>,
    postinstall: Option<String>,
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

pub(super) fn install_scripts(tree: &HashedTree<'_>) -> Result<InstallScripts, Error> {
    let mut all = InstallScripts::new();
    for path in tree.paths() {
        if let (folder, "package.json") = split(path)
            && is_install_folder(folder)
            && let Ok(WithScripts { scripts }) = serde_json::from_slice(&tree.read(path)?)
        {
            let Scripts { preinstall, install, postinstall } = scripts;
            let named = [("preinstall", preinstall), ("install", install), ("postinstall", postinstall)];
            let own: BTreeMap<_, _> =
                named.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?))).collect();
            all.extend((!own.is_empty()).then(|| (path.to_owned(), own)));
        }
    }
    Ok(all)
}

/// Whether npm installs a package into this folder. Packages also ship `package.json` files deeper down, as
/// fixtures or to set a module type.
fn is_install_folder(folder: &str) -> bool {
    let (above, parent) = split(split(folder).0);
    folder.is_empty()
        || parent == "node_modules"
        || parent.starts_with('@') && split(above).1 == "node_modules"
}
