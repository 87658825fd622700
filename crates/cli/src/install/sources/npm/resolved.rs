//! Lists the packages that npm chose, and has it install the same ones again.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::{Content, Digest, Draft, files};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::{ARCHIVE, bin_entries};
use crate::base::{package, regex};
use crate::config::{Packages, Release, Resolved};
use crate::install::sources::locked;

const NAME: &str = r"(?:@[\w.~-]+/)?[\w~-][\w.~-]*";

/// Matches `PLACE NAME VERSION`. A lock may come from anyone, and npm would take a path or an address for each.
static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(r"^node_modules/{NAME}(?:/node_modules/{NAME})* {NAME} v?\d+\.\d+\.\d+[\w.+-]*$"))
});

/// Reads the packages of a tree from npm's own lock.
pub fn read(root: &Path, exclude: &[String]) -> Result<Packages> {
    let lock = package::json(&root.join("package-lock.json"))?;
    let resolved = |(place, listed): (&String, &Value)| {
        let text = |key: &str| listed[key].as_str().map(String::from);
        let list = |key: &str| {
            let items = listed[key].as_array().map_or(std::slice::from_ref(&listed[key]), Vec::as_slice);
            items.iter().filter_map(|item| item.as_str().map(Into::into)).collect()
        };
        let package = Resolved {
            name: text("name").unwrap_or(place.rsplit_once("node_modules/")?.1.into()),
            version: text("version").unwrap_or_default(),
            hash: text("integrity"),
            optional: listed["optional"] == true,
            bundled: listed["inBundle"] == true,
            os: list("os"),
            cpu: list("cpu"),
            libc: list("libc"),
            bin: bin_entries(listed),
            ..Resolved::default()
        };
        Some((place.clone(), package))
    };
    let listed = lock["packages"].as_object().into_iter().flatten();
    with_digests(root, exclude, listed.filter_map(resolved).collect())
}

/// Gives each package the digest of the files that are in its place now. Links and modes are left out, since npm
/// makes those from `bin` and the umask.
fn with_digests(root: &Path, exclude: &[String], mut packages: Packages) -> Result<Packages> {
    let mut draft = Draft::new("tree", "0");
    draft.exclude = exclude.into();
    let (manifest, mut contents) = (draft.scan(root)?, BTreeMap::<&str, String>::new());
    for entry in manifest.entries() {
        let (path, Content::File { sha256, .. }) = (entry.path.as_str(), &entry.content) else { continue };
        match entry.path.folders().rev().find(|folder| packages.contains_key(*folder)) {
            Some(place) => {
                *contents.entry(place).or_default() += &format!("{}\0{sha256}\0", &path[place.len()..])
            }
            None => ensure!(
                !path.starts_with("node_modules/") || path == "node_modules/.package-lock.json",
                "{path} belongs to none of the listed packages"
            ),
        }
    }
    for (place, package) in &mut packages {
        package.files = contents.get(place.as_str()).map(Digest::of);
    }
    Ok(packages)
}

/// Holds a tree to the lock, and returns its packages. One that the reviewer's machine left out is held by its hash
/// alone, so that must be a single strong one: npm accepts any of several.
pub(super) fn compare(root: &Path, exclude: &[String], release: &Release) -> Result<Packages> {
    let installed = with_digests(root, exclude, release.packages.clone())?;
    let is_strong = |hash: &String| hash.starts_with("sha512-") && !hash.contains(char::is_whitespace);
    locked::compare(release, &installed, |reviewed, _| {
        reviewed.files.is_none() && reviewed.hash.as_ref().is_some_and(is_strong)
    })?;
    Ok(installed)
}

/// Writes the two files from which `npm ci` installs a release. They name no registry, so npm asks the person's.
pub(super) fn write_lock(root: &Path, release: &Release, own: &str) -> Result<()> {
    let listed = locked_entries(release, own)?;
    files::write(&root.join("package.json"), format!("{:#}\n", listed[""]).as_bytes())?;
    let lock = json!({"name": "installed-tool", "lockfileVersion": 3, "requires": true, "packages": listed});
    Ok(files::write(&root.join("package-lock.json"), format!("{lock:#}\n").as_bytes())?)
}

/// Leaves in the tree's `package.json` only the packages that were asked for, as `npm install` does. The floor
/// takes each package there for a source, and [`write_lock`] has listed their dependencies too.
pub(super) fn list_only(root: &Path, asked: &[&str]) -> Result<()> {
    let file = root.join("package.json");
    let mut listing = package::json(&file)?;
    if let Some(listed) = listing.get_mut("dependencies").and_then(Value::as_object_mut) {
        listed.retain(|name, _| asked.contains(&name.as_str()));
    }
    Ok(files::write(&file, format!("{listing:#}\n").as_bytes())?)
}

/// Gives the entries of npm's lock by place. Each package is made a dependency of the one whose folder holds it,
/// which leaves npm nothing to choose, whatever its settings say about peers.
pub fn locked_entries(release: &Release, own: &str) -> Result<Map<String, Value>> {
    let top = json!({"name": "installed-tool", "private": true});
    let mut listed = Map::from_iter([(String::new(), top)]);
    let own_place = format!("node_modules/{own}");
    // A bundled package comes inside another's tarball.
    let is_wanted = |it: &Resolved| {
        !it.bundled
            && (it.files.is_some() || !it.optional || !it.libc.is_empty() || !release.is_for_this_platform())
    };
    for (place, package) in release.packages.iter().filter(|(_, package)| is_wanted(package)) {
        let Resolved { name, version, hash, optional, os, cpu, libc, bin, .. } = package;
        ensure!(
            PLAIN.is_match(&format!("{place} {name} {version}")) && (name == own || *place != own_place),
            "the lock's {place} is no package of a registry"
        );
        if package.files.is_none() && hash.is_none() {
            continue;
        }
        let (outer, folder) = place.rsplit_once("node_modules/").unwrap_or_default();
        let mut entry = json!({"name": name, "version": version, "optional": optional, "bin": bin});
        let mut wanted = if folder == name { version.clone() } else { format!("npm:{name}@{version}") };
        for (key, list) in [("os", os), ("cpu", cpu), ("libc", libc)].iter().filter(|it| !it.1.is_empty()) {
            entry[key] = json!(list);
        }
        if release.commit.is_some() && *place == own_place {
            wanted = format!("file:{ARCHIVE}");
            entry["resolved"] = json!(wanted);
        } else if let Some(hash) = hash {
            entry["integrity"] = json!(hash);
        }
        let holder = listed.get_mut(outer.trim_end_matches('/'));
        let holder = holder.with_context(|| format!("the lock lacks the package that holds {place}"))?;
        holder[if *optional { "optionalDependencies" } else { "dependencies" }][folder] = json!(wanted);
        listed.insert(place.clone(), entry);
    }
    Ok(listed)
}
