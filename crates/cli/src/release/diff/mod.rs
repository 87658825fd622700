//! What an upgrade changes, as one value. Text and JSON are views of it.

pub mod definition;
mod files;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use mcp_verify_verifier::{Ecosystem, Envelope, Manifest};
use serde::{Serialize, Serializer};
use serde_json::json;

use definition::DefinitionChange;
use files::FileChange;

#[derive(Serialize)]
pub struct Diff<'a> {
    #[serde(serialize_with = "side")]
    old: &'a Manifest,
    #[serde(serialize_with = "side")]
    new: &'a Manifest,
    packages: Vec<PackageChange<'a>>,
    files: Vec<FileChange<'a>>,
    definitions: Vec<DefinitionChange<'a>>,
    install_scripts: Vec<ScriptChange<'a>>,
    /// The keys that the two manifests claim, if those differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    claimed_signers: Option<SignerChange<'a>>,
}

/// An npm install script that is new, or has another text.
#[derive(Serialize)]
struct ScriptChange<'a> {
    path: &'a str,
    name: &'a str,
    old: Option<&'a str>,
    new: &'a str,
}

#[derive(Serialize)]
struct SignerChange<'a> {
    old: BTreeSet<&'a str>,
    new: BTreeSet<&'a str>,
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
            old,
            new,
            packages: package_changes(old, new),
            files: files::changes(old, new),
            definitions: definition::changes(old.surface().unwrap_or(&NONE), new.surface().unwrap_or(&NONE)),
            install_scripts: script_changes(old, new),
            claimed_signers: None,
        }
    }

    /// Compares the keys that the manifests' envelopes claim too.
    pub fn signed(self, old: &'a Envelope, new: &'a Envelope) -> Self {
        let change =
            SignerChange { old: old.claimed_signers().collect(), new: new.claimed_signers().collect() };
        Self { claimed_signers: (change.old != change.new).then_some(change), ..self }
    }
}

/// Writes what a manifest says of the tool as a whole.
fn side<S: Serializer>(manifest: &Manifest, serializer: S) -> Result<S::Ok, S::Error> {
    let side = json!({
        "name": manifest.name(), "version": manifest.version(), "kind": manifest.kind(),
        "command": manifest.command(), "exclude": manifest.exclude(), "expires": manifest.expires(),
        "has_surface": manifest.surface().is_some(),
    });
    side.serialize(serializer)
}

fn script_changes<'a>(old: &'a Manifest, new: &'a Manifest) -> Vec<ScriptChange<'a>> {
    // The old manifest may not list its scripts, but an unchanged file cannot hold a new one.
    let changed = new.install_scripts().iter().filter(|(path, _)| old.entry(path) != new.entry(path));
    let all = changed.flat_map(|(path, scripts)| {
        scripts.iter().map(move |(name, text)| {
            let before = old.install_scripts().get(path).and_then(|scripts| scripts.get(name));
            ScriptChange { path, name, old: before.map(String::as_str), new: text }
        })
    });
    all.filter(|change| change.old != Some(change.new)).collect()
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
