use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::invalid;
use crate::revoked_versions::normalise;
use crate::{
    Code, Content, Digest, Envelope, Error, Finding, Fingerprint, Kind, Manifest, PublicKey, RevokedVersions,
    files, key,
};

/// What must be refused although it is validly signed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Revocations {
    /// Keys whose signatures count for nothing.
    pub keys: BTreeSet<Fingerprint>,
    /// Digests of manifests or their files, of trees, or of single files in any tree.
    pub digests: BTreeSet<Digest>,
    /// Versions of tools, and of the packages in any tree.
    pub versions: BTreeSet<RevokedVersions>,
}

impl Revocations {
    /// Adds everything that `other` revokes.
    pub fn merge(&mut self, other: &Self) {
        self.keys.extend(&other.keys);
        self.digests.extend(&other.digests);
        self.versions.extend(other.versions.iter().cloned());
    }

    /// Everything that is revoked, in the forms that [`Self::add`] takes.
    pub fn items(&self) -> BTreeSet<String> {
        let (keys, digests) =
            (self.keys.iter().map(ToString::to_string), self.digests.iter().map(ToString::to_string));
        keys.chain(digests).chain(self.versions.iter().map(ToString::to_string)).collect()
    }

    /// Revokes a key fingerprint, a digest or `name@requirement`, told apart by their forms.
    pub fn add(&mut self, item: &str) -> Result<(), Error> {
        // A padded fingerprint ends in one `=`, and a requirement as pip writes it has two.
        if item.contains('@') || item.contains("==") {
            self.versions.insert(item.parse()?);
        } else if let Ok(digest) = item.parse() {
            self.digests.insert(digest);
        } else {
            self.keys.insert(item.parse().map_err(|_| {
                invalid!("{item:?} is not a key fingerprint, a SHA-256 digest or NAME@VERSIONS")
            })?);
        }
        Ok(())
    }

    /// Revokes the public key in this PEM file if it is already named in another way than by its
    /// fingerprint: by the SHA-256 of the file or of its DER, in hex or in base64.
    pub fn recognise_key(&mut self, path: &Path) -> Result<(), Error> {
        let pem = files::read(path, 1)?;
        let fingerprint = PublicKey::from_pem(&pem)?.fingerprint();
        let names = [fingerprint.0, Digest::of(&pem), Digest::of(key::only_key(&pem)?.contents())];
        if names.iter().any(|name| self.digests.contains(name) || self.keys.contains(&Fingerprint(*name))) {
            self.keys.insert(fingerprint);
        }
        Ok(())
    }

    /// The revoked packages and files that a tree holds, whoever signed it.
    pub fn in_tree(&self, manifest: &Manifest) -> Vec<Finding> {
        self.matches_in_tree(manifest).into_iter().map(|found| found.finding).collect()
    }

    /// Why this version is refused, if it is.
    pub(crate) fn of_version(&self, name: &str, version: &str) -> Option<String> {
        self.versions.iter().find_map(|revoked| why_revoked(revoked, name, version))
    }

    /// The revoked digest that is the `sha256sum` of this manifest's file, as it is saved now or as
    /// it was before a countersignature.
    // #[gamma::skip(cond.always_false, reason = "The early return only saves time.")]
    pub(crate) fn of_saved(&self, envelope: &Envelope) -> Option<Digest> {
        if self.digests.is_empty() {
            return None;
        }
        envelope.saved_digests().find(|digest| self.digests.contains(digest))
    }

    /// The digest of this file, if that is revoked.
    // #[gamma::skip(cond.always_false, reason = "The early return only saves time.")]
    pub(crate) fn of_file(&self, path: &Path) -> Option<Digest> {
        if self.digests.is_empty() {
            return None;
        }
        Digest::of_file(path).ok().filter(|digest| self.digests.contains(digest))
    }

    pub(crate) fn findings(&self, manifest: &Manifest, digest: Digest) -> Vec<Finding> {
        let mut findings: Vec<_> =
            self.matches(manifest, digest).into_iter().map(|found| found.finding).collect();
        // Several revocations can name one version, and the first is reason enough.
        findings.dedup_by(|later, earlier| later.path == earlier.path);
        findings
    }

    /// Each revoked digest and version that refuses this manifest.
    pub(crate) fn matches(&self, manifest: &Manifest, digest: Digest) -> Vec<Match> {
        let mut matches = Vec::new();
        if self.digests.contains(&digest) {
            matches.push(Match::new(digest, format!("the manifest {digest} is revoked")));
        }
        // The subject of a single file is that file's digest, which is matched with the entries.
        // #[gamma::skip(logical.and_remove_left, reason = "The first condition only saves time.")]
        if !self.digests.is_empty()
            && manifest.kind() == Kind::Tree
            && let Some(subject) = self.digests.get(&manifest.subject())
        {
            matches.push(Match::new(subject, format!("the tree {subject} is revoked")));
        }
        let mut own = Vec::new();
        for revoked in &self.versions {
            if let Some(why) = why_revoked(revoked, manifest.name(), manifest.version()) {
                matches.push(Match::new(revoked, format!("version {why}")));
                own.push(revoked.to_string());
            }
        }
        // The tool is usually one of its own packages, and is reported once.
        matches.extend(self.matches_in_tree(manifest).into_iter().filter(|found| !own.contains(&found.item)));
        matches
    }

    fn matches_in_tree(&self, manifest: &Manifest) -> Vec<Match> {
        let mut matches = Vec::new();
        // An index can revoke thousands of packages, so they are looked up by name.
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        let (patterns, plain): (Vec<_>, Vec<_>) = self.versions.iter().partition(|it| it.has_wildcard());
        for revoked in plain {
            by_name.entry(normalise(revoked.name()).1).or_default().push(revoked);
        }
        for package in manifest.packages().iter().filter(|_| !self.versions.is_empty()) {
            let named = by_name.get(&normalise(&package.name).1).into_iter().flatten().chain(&patterns);
            for revoked in named.filter(|revoked| revoked.covers(package)) {
                let mut found = Match::new(revoked, format!("the package {package} is revoked by {revoked}"));
                found.finding.path = package.paths.first().cloned();
                matches.push(found);
            }
        }
        for entry in manifest.entries() {
            if let Content::File { sha256, .. } = &entry.content
                && self.digests.contains(sha256)
            {
                let mut found = Match::new(sha256, format!("the file {sha256} is revoked"));
                found.finding.path = Some(entry.path.as_str().into());
                matches.push(found);
            }
        }
        matches
    }
}

/// One revocation, as text, and what it refuses.
pub(crate) struct Match {
    pub item: String,
    pub finding: Finding,
}

impl Match {
    fn new(item: impl ToString, message: String) -> Self {
        Self { item: item.to_string(), finding: Finding::new(Code::Revoked, message) }
    }
}

pub(crate) fn why_revoked(revoked: &RevokedVersions, name: &str, version: &str) -> Option<String> {
    match revoked.names(name).then(|| revoked.versions.covers(version))? {
        Some(false) => None,
        Some(true) => Some(format!("{version} is revoked by {revoked}")),
        None => Some(format!(
            "{version} counts as revoked, since it is not semver and cannot be compared with {revoked}; \
             sign the tool with a semver version, or revoke exact versions"
        )),
    }
}
