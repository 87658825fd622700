//! Checks a package that npm has unpacked, before any install script runs.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use mcp_verify_verifier::{Code, Content, Finding};
use serde_json::Value;

use super::{Check, differences, files_of, other_packages, other_version, scan};
use crate::base::package;
use crate::release::packaged::MANIFEST;
use crate::release::packaged::npm::installed_folder;

const DEPENDENCY_KINDS: [&str; 3] = ["dependencies", "optionalDependencies", "peerDependencies"];

impl Check<'_> {
    /// Checks the package `name` in the project at `root`, which npm installed for `requirement`. If
    /// `is_locked`, the versions came from our lock, and the registry had no say in the dependencies.
    pub fn npm(&self, root: &Path, name: &str, requirement: &str, is_locked: bool) -> Result<Vec<String>> {
        let place = format!("node_modules/{name}");
        let folder = root.join(&place);
        let signed = self.open(&folder.join(MANIFEST), name)?;
        let lock = package::json(&root.join("package-lock.json"))?["packages"].take();
        let (listed, settings) = (&lock[&place], package::json(&folder.join("package.json"))?);

        // npm does not compare the version in an archive with the one that it asked the registry for.
        let precedence = |version: &str| {
            let version = semver::Version::parse(version.trim_start_matches(['=', 'v'])).ok()?;
            Some((version.major, version.minor, version.patch, version.pre))
        };
        let wanted = [requirement.rsplit('@').next(), lock[""]["dependencies"][name].as_str()];
        let exact = wanted.into_iter().flatten().filter(|version| precedence(version).is_some());
        let mut served =
            exact.chain([listed, &settings].map(|it| it["version"].as_str().unwrap_or_default()));
        let other = served.find(|version| precedence(version) != precedence(signed.version()));
        let mut findings = Vec::from_iter(other.map(|version| other_version(&signed, version)));
        if !is_locked {
            findings.extend(unsigned_dependencies(listed, &settings));
        }

        // npm takes what a package with bundled dependencies holds for installed, so its lock then proves nothing.
        let bundles = [listed, &settings].iter().any(|it| !bundled(it).is_empty());
        let is_downloaded = |path: &str| {
            let nested = installed_folder(path).filter(|nested| *nested != path);
            !bundles && nested.is_some_and(|nested| lock[format!("{place}/{nested}")].is_object())
        };
        // npm unpacks no link, so these are its own.
        let is_program_link = |path: &str, content: &Content| {
            matches!(content, Content::Link(_))
                && Path::new(path).parent().is_some_and(|above| above.ends_with("node_modules/.bin"))
        };
        let (expected, mut found) = (files_of(&signed), files_of(&scan(&folder, &[])?));
        found.retain(|path, content| {
            expected.contains_key(path) || !is_downloaded(path) && !is_program_link(path, content)
        });
        findings.extend(differences(&expected, &found));

        let is_signed = |other: &str| {
            let inside = other.strip_prefix(&place).and_then(|rest| rest.strip_prefix('/'));
            other == place || inside.is_some_and(|it| expected.contains_key(&format!("{it}/package.json")))
        };
        let places = lock.as_object().into_iter().flat_map(|packages| packages.keys());
        let others = other_packages(places.filter(|other| !other.is_empty() && !is_signed(other)).count());
        self.conclude(&signed, findings, &format!("{others}, what install scripts write, or Node"))
    }
}

/// npm installs the dependencies that the registry lists, which need not be those of the signed `package.json`.
fn unsigned_dependencies(listed: &Value, signed: &Value) -> Vec<Finding> {
    let range = |range: &Value| {
        range.as_str().map(|it| if it.trim().is_empty() { "*" } else { it.trim() }.to_owned())
    };
    let is_signed = |name: &str, wanted: &Value| {
        DEPENDENCY_KINDS.iter().any(|kind| range(&signed[kind][name]) == range(wanted))
            || bundled(signed).contains(name)
    };
    let all = DEPENDENCY_KINDS.iter().filter_map(|kind| listed[kind].as_object()).flatten();
    let unsigned = all.filter(|(name, wanted)| !is_signed(name, wanted));
    let finding = |(name, wanted)| {
        let message =
            format!("the registry lists the dependency {name} as {wanted}, and the signed file does not");
        Finding::new(Code::FileModified, message).at("package.json")
    };
    unsigned.map(finding).collect()
}

/// The names of the dependencies that a package bundles.
fn bundled(settings: &Value) -> BTreeSet<&str> {
    match settings.get("bundleDependencies").unwrap_or(&settings["bundledDependencies"]) {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        Value::Object(names) => names.keys().map(String::as_str).collect(),
        Value::Bool(true) => settings["dependencies"]
            .as_object()
            .into_iter()
            .flat_map(|it| it.keys())
            .map(String::as_str)
            .collect(),
        _ => BTreeSet::new(),
    }
}
