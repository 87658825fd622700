//! The signed payload: an in-toto Statement v1 around our predicate.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use crate::entry::{MAX_ENTRIES, check_label};
use crate::error::{excerpt, invalid};
use crate::tree::Exclusions;
use crate::{Content, Digest, Entry, Error, Finding, Kind, Package, Refusal, bounded};

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:mcp-verify:manifest:v1";

/// A well-formed description of a tool. Holding one says nothing of who signed it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Manifest(pub(crate) Predicate);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Predicate {
    pub name: String,
    pub version: String,
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    pub exclude: Vec<String>,
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub surface: Option<BTreeMap<String, Value>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Package>,
    #[serde(deserialize_with = "bounded_entries")]
    pub entries: Vec<Entry>,
    /// These are stored as an annotation of the subject, which a verifier that does not know it passes over.
    #[serde(skip)]
    pub install_scripts: InstallScripts,
}

/// The text of npm's install scripts, by the path of their `package.json` and then by name.
pub type InstallScripts = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Serialize, Deserialize)]
struct Statement<P> {
    #[serde(rename = "_type")]
    statement_type: String,
    subject: [Subject; 1],
    #[serde(rename = "predicateType")]
    predicate_type: String,
    predicate: P,
}

#[derive(Serialize, Deserialize)]
struct Subject {
    name: String,
    digest: SubjectDigest,
    #[serde(default, skip_serializing_if = "Annotations::is_empty")]
    annotations: Annotations,
}

#[derive(Default, Serialize, Deserialize)]
struct Annotations {
    #[serde(default, rename = "installScripts")]
    install_scripts: InstallScripts,
}

impl Annotations {
    fn is_empty(&self) -> bool {
        self.install_scripts.is_empty()
    }
}

#[derive(Serialize, Deserialize)]
struct SubjectDigest {
    sha256: Digest,
}

impl Manifest {
    /// The package name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The version, semver or not.
    pub fn version(&self) -> &str {
        &self.0.version
    }

    /// A folder or one file.
    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// When it stops being valid.
    pub fn expires(&self) -> Option<Timestamp> {
        self.0.expires
    }

    /// Globs for the paths that are left unsigned.
    pub fn exclude(&self) -> &[String] {
        &self.0.exclude
    }

    /// The launch command; empty if none was signed.
    pub fn command(&self) -> &[String] {
        &self.0.command
    }

    /// The definitions that a model will read, by item, where they were captured.
    pub fn surface(&self) -> Option<&BTreeMap<String, Value>> {
        self.0.surface.as_ref()
    }

    /// The same manifest with these definitions.
    pub fn with_surface(mut self, surface: BTreeMap<String, Value>) -> Self {
        self.0.surface = Some(surface);
        self
    }

    /// The npm and Python packages in the tree. [`crate::Owners`] tells which one holds a path.
    pub fn packages(&self) -> &[Package] {
        &self.0.packages
    }

    /// The install scripts of its npm packages, if [`crate::Draft::lists_install_scripts`] was set.
    pub fn install_scripts(&self) -> &InstallScripts {
        &self.0.install_scripts
    }

    /// Every file and link, in byte order of path.
    pub fn entries(&self) -> &[Entry] {
        &self.0.entries
    }

    /// The entry at exactly this path.
    pub fn entry(&self, path: &str) -> Option<&Entry> {
        let found = self.entries().binary_search_by(|entry| entry.path.as_str().cmp(path));
        found.ok().map(|index| &self.entries()[index])
    }

    /// The sum of the files' sizes.
    pub fn size(&self) -> u64 {
        self.entries().iter().map(Entry::size).fold(0, u64::saturating_add)
    }

    /// The in-toto subject's digest: the file's own, or one over every entry of a tree.
    pub(crate) fn subject(&self) -> Digest {
        if let (Kind::File, [Entry { content: Content::File { sha256, .. }, .. }]) =
            (self.kind(), self.entries())
        {
            return *sha256;
        }
        let mut hasher = Sha256::new();
        for entry in self.entries() {
            let (kind, value): (&[u8], &[u8]) = match &entry.content {
                Content::File { sha256, executable: true, .. } => (b"exec", &sha256.hex()),
                Content::File { sha256, .. } => (b"file", &sha256.hex()),
                Content::Link(target) => (b"link", target.as_bytes()),
            };
            for field in [kind, entry.path.as_str().as_bytes(), value] {
                hasher.update(field);
                hasher.update([0]);
            }
        }
        Digest::finish(hasher)
    }

    pub(crate) fn refused(&self, findings: Vec<Finding>) -> Refusal {
        Refusal { signed_as: Some((self.0.name.clone(), self.0.version.clone())), findings }
    }

    pub(crate) fn to_payload(&self) -> Result<Vec<u8>, Error> {
        let subject = Subject {
            name: self.0.name.clone(),
            digest: SubjectDigest { sha256: self.subject() },
            annotations: Annotations { install_scripts: self.0.install_scripts.clone() },
        };
        let statement = Statement {
            statement_type: STATEMENT_TYPE.into(),
            subject: [subject],
            predicate_type: PREDICATE_TYPE.into(),
            predicate: &self.0,
        };
        serde_json::to_vec(&statement).map_err(|cause| invalid!("cannot write the manifest: {cause}"))
    }

    pub(crate) fn from_payload(payload: &[u8]) -> Result<Self, Error> {
        let payload =
            str::from_utf8(payload).map_err(|cause| invalid!("the signed payload is malformed: {cause}"))?;
        crate::json_size::check_outside(payload, Some("entries"))?;
        let statement: Statement<Predicate> = serde_json::from_str(payload).or_else(|cause| {
            // Another type of statement is the better explanation of fields that do not fit.
            if let Ok(other) = serde_json::from_str::<Statement<de::IgnoredAny>>(payload) {
                other.check_type()?;
            }
            Err(invalid!("the signed payload is malformed: {cause}"))
        })?;
        statement.check_type()?;
        let [subject] = statement.subject;
        let install_scripts = subject.annotations.install_scripts;
        let manifest = Self::new(Predicate { install_scripts, ..statement.predicate })?;
        if subject.name != manifest.name() || subject.digest.sha256 != manifest.subject() {
            return Err(invalid!("the statement's subject does not match its name and entries"));
        }
        Ok(manifest)
    }

    pub(crate) fn new(predicate: Predicate) -> Result<Self, Error> {
        check_label("name", &predicate.name)?;
        check_label("version", &predicate.version)?;
        Exclusions::new(&predicate.exclude)?;
        if predicate.command.iter().any(|word| word.contains('\0')) {
            return Err(invalid!("the launch command holds a NUL character"));
        }
        let manifest = Self(predicate);
        manifest.check_entries()?;
        Ok(manifest)
    }

    fn check_entries(&self) -> Result<(), Error> {
        let one_file = matches!(self.entries(), [Entry { path, content: Content::File { .. } }]
            if path.folders().next().is_none());
        if self.kind() == Kind::File && !(one_file && self.exclude().is_empty()) {
            return Err(invalid!("a manifest for one file holds exactly that file, and no exclusions"));
        }
        for (earlier, later) in self.entries().iter().zip(self.entries().iter().skip(1)) {
            if earlier.path >= later.path {
                let fault = if earlier.path == later.path { "a duplicate entry" } else { "out of order" };
                return Err(invalid!("{:?} is {fault}", later.path.as_str()));
            }
        }
        // An entry below a link would let that link steer reads and writes out of the tree.
        // In byte order, all that begins with a path comes straight after it, so one pass finds them.
        let mut prefixes: Vec<&str> = Vec::new();
        for path in self.entries().iter().map(|entry| entry.path.as_str()) {
            while prefixes.pop_if(|prefix| !path.starts_with(*prefix)).is_some() {}
            if let Some(above) = prefixes.last().filter(|prefix| path[prefix.len()..].starts_with('/')) {
                return Err(invalid!("{path:?} lies below the entry {above:?}"));
            }
            prefixes.push(path);
        }
        Ok(())
    }
}

impl Predicate {
    pub fn bare(name: String, version: String, kind: Kind, entries: Vec<Entry>) -> Self {
        let (expires, exclude, command, surface, packages, install_scripts) = Default::default();
        Self { name, version, kind, expires, exclude, command, surface, packages, entries, install_scripts }
    }
}

impl<P> Statement<P> {
    fn check_type(&self) -> Result<(), Error> {
        match (self.statement_type.as_str(), self.predicate_type.as_str()) {
            (STATEMENT_TYPE, PREDICATE_TYPE) => Ok(()),
            (STATEMENT_TYPE, newer) if newer.starts_with("urn:mcp-verify:manifest:") => {
                Err(invalid!("the manifest has the newer format {}; upgrade mcp-verify", excerpt(newer)))
            }
            (statement, predicate) => {
                let (statement, predicate) = (excerpt(statement), excerpt(predicate));
                Err(invalid!("this is a {statement} of type {predicate}, not an mcp-verify manifest"))
            }
        }
    }
}

fn bounded_entries<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Entry>, D::Error> {
    bounded::list(list, MAX_ENTRIES, "500,000 entries")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// `-` sorts before `/` and `a` after it, so other names come between a path and those below it.
        #[test]
        fn entries_are_refused_exactly_when_one_lies_below_another(
            paths in prop::collection::btree_set("[a-]{1,2}(/[a-]{1,2}){0,2}", 1..8),
        ) {
            let nested = paths.iter().any(|above| paths.iter().any(|path| path.starts_with(&format!("{above}/"))));
            let link = |path: String| Entry { path: path.try_into().unwrap(), content: Content::Link("a".into()) };
            let entries = paths.into_iter().map(link).collect();
            let manifest = Manifest::new(Predicate::bare("a".into(), "1".into(), Kind::Tree, entries));
            prop_assert_eq!(manifest.is_err(), nested);
        }
    }
}
