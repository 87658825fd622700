//! What the lock says of an install, so that another machine can install the same.

use std::collections::BTreeMap;
use std::ops::Not;

use mcp_verify_verifier::Digest;
use serde::{Deserialize, Serialize};

use super::origin::Origin;

/// The packages of a tree, by npm's place for each or by their Python names.
pub type Packages = BTreeMap<String, Resolved>;

/// One `[installs.NAME]` of the lock. It names no path, registry or credential of the machine that wrote it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Release {
    /// The source as `add` takes it, without a version.
    pub source: String,
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    pub command: Vec<String>,
    /// The system and processor on which it was reviewed.
    pub platform: String,
    /// The Python that its packages were chosen for, such as `python3.11`, or `bun`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// The digest of all the files of a folder or bundle. Other sources have one for each package.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Digest>,
    /// The build that its provenance names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// The flags for installing that were given.
    #[serde(skip_serializing_if = "toml::Table::is_empty")]
    pub options: toml::Table,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: Packages,
    /// The reviewed definitions, as canonical JSON by item.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definitions: Option<BTreeMap<String, String>>,
}

/// One package, as its installer chose it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resolved {
    pub name: String,
    pub version: String,
    /// The hash of the tarball or wheel that was installed, as its installer writes it. A package that was built
    /// here has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
    /// The digest of its files before any of its code ran. A package for another platform has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wheel: Option<String>,
    /// The hashes of this version's wheels for other platforms and Pythons.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_wheels: Vec<String>,
    /// The rest is what npm must know of a package before it has unpacked it.
    #[serde(skip_serializing_if = "Not::not")]
    pub optional: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub bundled: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub os: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cpu: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub libc: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub bin: BTreeMap<String, String>,
}

impl Release {
    pub fn this_platform() -> String {
        format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)
    }

    pub fn is_for_this_platform(&self) -> bool {
        self.platform == Self::this_platform()
    }

    /// The digest by which the lock pins a shared tool. It is the same on every machine.
    pub fn digest(&self) -> Digest {
        Digest::of(serde_json::to_vec(self).expect("its keys are strings"))
    }

    /// Lists all that it says apart from which files and definitions the tool has, as `KEY: VALUE`.
    pub fn terms(&self) -> Vec<String> {
        const CONTENT: &str = "source version commit command platform runtime files packages definitions";
        let mut table = toml::Table::try_from(self).unwrap_or_default();
        table.retain(|key, _| !CONTENT.split(' ').any(|content| content == key));
        let terms = table.iter().flat_map(|(key, value)| match value.as_table() {
            Some(inner) => inner.iter().map(|(name, value)| format!("{key}.{name}: {value}")).collect(),
            None => vec![format!("{key}: {value}")],
        });
        terms.chain(self.definitions.is_none().then(|| "definitions: none are pinned".into())).collect()
    }

    /// Takes over the packages of `pinned` if its own are the same ones, as installed on another machine.
    /// Returns whether they are.
    pub fn keep_packages_of(&mut self, pinned: &Self) -> bool {
        let is_same = |((place, own), (key, old)): ((&String, &Resolved), (&String, &Resolved))| {
            let has_hash = own.hash.as_ref().map(|hash| old.hashes().any(|allowed| allowed == hash));
            (place, &own.version) == (key, &old.version) && has_hash.unwrap_or(own.files == old.files)
        };
        let are_same = (&self.commit, self.packages.len()) == (&pinned.commit, pinned.packages.len())
            && !self.packages.is_empty()
            && self.packages.iter().zip(&pinned.packages).all(is_same);
        if are_same {
            self.packages.clone_from(&pinned.packages);
            (self.platform, self.runtime) = (pinned.platform.clone(), pinned.runtime.clone());
        }
        are_same
    }

    /// Whether it says which files to expect. A folder that is not shared has no need to.
    pub fn holds_files(&self) -> bool {
        self.files.is_some() || !self.packages.is_empty()
    }
}

impl Resolved {
    /// Lists the hashes of the artifacts that may be installed for it.
    pub fn hashes(&self) -> impl Iterator<Item = &String> {
        self.hash.iter().chain(&self.other_wheels)
    }
}
