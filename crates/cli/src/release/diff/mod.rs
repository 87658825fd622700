//! What an upgrade changes, as one value. Text and JSON are views of it.

pub mod definition;
mod files;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use mcp_verify_verifier::{Ecosystem, Kind, Manifest};
use serde::Serialize;

use definition::DefinitionChange;
use files::FileChange;

#[derive(Serialize)]
pub struct Diff<'a> {
    old: Side<'a>,
    new: Side<'a>,
    packages: Vec<PackageChange<'a>>,
    files: Vec<FileChange<'a>>,
    definitions: Vec<DefinitionChange<'a>>,
}

/// What a manifest says of the tool as a whole.
#[derive(Serialize)]
struct Side<'a> {
    name: &'a str,
    version: &'a str,
    kind: Kind,
    command: &'a [String],
    exclude: &'a [String],
    expires: Option<Timestamp>,
    has_surface: bool,
}

/// A tree can hold several versions of one package, so each side is a set.
#[derive(Serialize)]
struct PackageChange<'a> {
    ecosystem: Ecosystem,
    name: &'a str,
    old: BTreeSet<&'a str>,
    new: BTreeSet<&'a str>,
}

impl<'a> Diff<'a> {
    pub fn new(old: &'a Manifest, new: &'a Manifest) -> Self {
        static NONE: BTreeMap<String, serde_json::Value> = BTreeMap::new();
        Self {
            old: Side::of(old),
            new: Side::of(new),
            packages: package_changes(old, new),
            files: files::changes(old, new),
            definitions: definition::changes(old.surface().unwrap_or(&NONE), new.surface().unwrap_or(&NONE)),
        }
    }
}

impl<'a> Side<'a> {
    fn of(manifest: &'a Manifest) -> Self {
        Self {
            name: manifest.name(),
            version: manifest.version(),
            kind: manifest.kind(),
            command: manifest.command(),
            exclude: manifest.exclude(),
            expires: manifest.expires(),
            has_surface: manifest.surface().is_some(),
        }
    }
}

fn package_changes<'a>(old: &'a Manifest, new: &'a Manifest) -> Vec<PackageChange<'a>> {
    let mut versions: BTreeMap<_, [BTreeSet<&str>; 2]> = BTreeMap::new();
    for (side, manifest) in [old, new].into_iter().enumerate() {
        for package in manifest.packages() {
            versions.entry((package.ecosystem, &package.name)).or_default()[side].insert(&package.version);
        }
    }
    let changed = versions.into_iter().filter(|(_, [old, new])| old != new);
    changed.map(|((ecosystem, name), [old, new])| PackageChange { ecosystem, name, old, new }).collect()
}
