//! `NAME@VERSIONS`, in the spellings that package managers and advisories use.

use std::str::FromStr;

use crate::error::{invalid, serde_as_text};
use crate::{Ecosystem, Error, Package, Requirement};

/// The prefixes of `add`'s sources and of package URLs.
const PREFIXES: [(&str, Ecosystem); 4] = [
    ("npm:", Ecosystem::Npm),
    ("pkg:npm/", Ecosystem::Npm),
    ("pypi:", Ecosystem::Pypi),
    ("pkg:pypi/", Ecosystem::Pypi),
];

/// Words that a person writes for "whichever is installed", and that no package has as its version.
const TAGS: [&str; 4] = ["latest", "next", "all", "any"];

const WILDCARDS: [char; 2] = ['*', '?'];

/// Some versions of one package, written `name@requirement`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{name}@{versions}")]
pub struct RevokedVersions {
    name: String,
    pub(crate) versions: Requirement,
}

impl RevokedVersions {
    /// The package's name, as it was written.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is about this package. As on PyPI, letter case and `-`, `_` or `.` make no difference.
    /// A wildcard stands for any text.
    pub fn names(&self, package: &str) -> bool {
        let (pattern, package) = (normalise(&self.name).1, normalise(package).1);
        let Some((start, rest)) = pattern.split_once(WILDCARDS) else { return pattern == package };
        let (middle, end) = rest.rsplit_once(WILDCARDS).unwrap_or(("", rest));
        let inner = package.strip_prefix(start).and_then(|inner| inner.strip_suffix(end));
        middle.split(WILDCARDS).fold(inner, |inner, part| Some(inner?.split_once(part)?.1)).is_some()
    }

    pub(crate) fn has_wildcard(&self) -> bool {
        self.name.contains(WILDCARDS)
    }

    /// The same versions of another package.
    pub fn renamed(&self, name: &str) -> Self {
        Self { name: name.into(), versions: self.versions.clone() }
    }

    /// Whether it revokes every version.
    pub fn is_total(&self) -> bool {
        self.versions.is_any()
    }

    /// Fails if it is too vague to publish, which cannot be undone. Parsing skips this check, because an
    /// index or a host's store may already hold such an entry, and must still open.
    pub fn require_matchable(&self) -> Result<(), Error> {
        if self.has_wildcard() {
            return Err(invalid!("{self} has a wildcard in its name; list each package by itself"));
        }
        if self.is_tag() {
            return Err(invalid!("{self} names no version; write its number, or {}@* for all", self.name));
        }
        if self.versions.is_contradictory() {
            return Err(invalid!("no version meets every bound of {self}; list each range by itself"));
        }
        Ok(())
    }

    /// All that it can mean, if no version meets it as written: every version for a tag such as
    /// `latest`, and each bound by itself for bounds that exclude each other. Otherwise it is empty.
    pub fn widened(&self) -> Result<Vec<Self>, Error> {
        let written = self.versions.to_string();
        let ranges = match (self.is_tag(), self.versions.is_contradictory()) {
            (true, _) => vec!["*"],
            (_, true) => written.split(',').collect(),
            _ => Vec::new(),
        };
        ranges.iter().map(|range| Ok(Self { name: self.name.clone(), versions: range.parse()? })).collect()
    }

    fn is_tag(&self) -> bool {
        TAGS.iter().any(|tag| self.versions.to_string().eq_ignore_ascii_case(tag))
    }

    /// Whether it revokes a package that is installed in a tree. In doubt, it does.
    pub(crate) fn covers(&self, package: &Package) -> bool {
        self.names(&package.name)
            && normalise(&self.name).0.is_none_or(|ecosystem| ecosystem == package.ecosystem)
            && self.versions.covers_dependency(&package.version)
    }
}

/// The ecosystem that a name's prefix gives, and the name without that prefix, Python's extras or
/// the `@` of an npm scope, folded as in PEP 503.
pub(crate) fn normalise(name: &str) -> (Option<Ecosystem>, String) {
    let name = name.to_lowercase().replace("%40", "@").replace("%2f", "/");
    let prefixed =
        PREFIXES.iter().find_map(|(prefix, ecosystem)| Some((*ecosystem, name.strip_prefix(prefix)?)));
    let bare = prefixed.map_or(name.as_str(), |(_, rest)| rest).trim_start_matches('@');
    let bare = bare.split_once('[').map_or(bare, |(package, _extras)| package);
    let words: Vec<_> = bare.trim().split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    (prefixed.map(|(ecosystem, _)| ecosystem), words.join("-"))
}

impl FromStr for RevokedVersions {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        match text.rsplit_once('@').or_else(|| text.split_once("==")) {
            Some((name, versions)) if !name.is_empty() => {
                Ok(Self { name: name.trim_end().into(), versions: versions.parse()? })
            }
            _ => Err(invalid!("{text:?} names no versions; write NAME@=1.4.1, NAME@<2 or NAME@*")),
        }
    }
}

serde_as_text!(RevokedVersions);
