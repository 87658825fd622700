//! Checks a package that npm has unpacked, before any install script runs and again after those of other packages.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mcp_verify_verifier::{Code, Content, Finding, Refusal};
use serde_json::Value;

use super::{Check, Files, differences, files_of, other_packages, other_version, scan};
use crate::base::package;
use crate::release::packaged::MANIFEST;
use crate::release::packaged::npm::installed_folder;

const DEPENDENCY_KINDS: [&str; 3] = ["dependencies", "optionalDependencies", "peerDependencies"];

/// A signed package as it was before other packages' install scripts ran.
pub struct BeforeScripts {
    name: String,
    folder: PathBuf,
    files: Files,
    /// The folders of the dependencies that npm nested in it, which their own scripts may change.
    nested: BTreeSet<String>,
}

impl Check<'_> {
    /// Records the checked package before the scripts of the packages at the places `running` start. Gives `None`
    /// if a signed script is among them, since the publisher may then mean the files to change.
    pub fn before_scripts(&self, root: &Path, running: &[&str]) -> Result<Option<BeforeScripts>> {
        let (_, signed) = self.verify(&self.install.publishers_manifest(), self.tool.as_str(), None)?;
        let (place, expected) = (format!("node_modules/{}", signed.name()), files_of(&signed));
        // With every script allowed, npm also runs those of bundled packages.
        let has_scripts = !signed.install_scripts().is_empty()
            || expected.keys().any(|path| path.ends_with("/binding.gyp"));
        if running.contains(&&*place) || self.options.install_scripts && has_scripts {
            return Ok(None);
        }
        let folder = root.join(place);
        let files = files_of(&scan(&folder, &[])?);
        let unsigned = files.keys().filter(|path| !expected.contains_key(*path));
        let nested = unsigned.filter_map(|path| installed_folder(path.strip_suffix("/package.json")?));
        let nested = nested.map(Into::into).collect();
        Ok(Some(BeforeScripts { name: signed.name().into(), folder, files, nested }))
    }

    /// Refuses a package that another's install script has changed.
    pub fn after_scripts(&self, before: BeforeScripts) -> Result<()> {
        let BeforeScripts { name, folder, files, nested } = before;
        let own = |mut files: Files| {
            files.retain(|path, content| {
                !is_program_link(path, content)
                    && installed_folder(path).is_none_or(|it| !nested.contains(it))
            });
            files
        };
        let mut findings = differences(&own(files), &own(files_of(&scan(&folder, &[])?)));
        findings.iter_mut().for_each(|it| it.message.push_str(", after another package's install script"));
        Refusal::of(findings).map_or(Ok(()), |refusal| Err(self.refuse(&name, &refusal)))
    }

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

/// npm unpacks no link, so these are its own.
fn is_program_link(path: &str, content: &Content) -> bool {
    matches!(content, Content::Link(_))
        && Path::new(path).parent().is_some_and(|above| above.ends_with("node_modules/.bin"))
}

/// npm installs the dependencies that the registry lists, which need not be those of the signed `package.json`.
fn unsigned_dependencies(listed: &Value, signed: &Value) -> Vec<Finding> {
    let range = |range: &Value| {
        range.as_str().map(|it| if it.trim().is_empty() { "*" } else { it.trim() }.to_owned())
    };
    // npm would download a bundled dependency too, unless the registry also says that it is bundled.
    let is_signed = |name: &str, wanted: &Value| match bundled(signed).contains(name) {
        true => bundled(listed).contains(name),
        false => DEPENDENCY_KINDS.iter().any(|kind| range(&signed[kind][name]) == range(wanted)),
    };
    let all = DEPENDENCY_KINDS.iter().filter_map(|kind| listed[kind].as_object()).flatten();
    let unsigned = all.filter(|(name, wanted)| !is_signed(name, wanted));
    let finding = |(name, wanted)| {
        let message = format!(
            "the registry has npm download the dependency {name} as {wanted}, and the signed file does not"
        );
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_registry_cannot_turn_a_bundled_dependency_into_a_download() {
        let signed = json!({"dependencies": {"inner": "1.0.0"}, "bundledDependencies": true});
        let mut listed = json!({"dependencies": {"inner": "1.0.0"}});
        assert_eq!(unsigned_dependencies(&listed, &signed).len(), 1);
        listed["bundleDependencies"] = json!(["inner"]);
        assert!(unsigned_dependencies(&listed, &signed).is_empty());
    }
}
