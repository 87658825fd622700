//! Orders versions and matches them to ranges, by npm's rules or by PEP 440.

use std::fmt;

use pep440_rs::{Operator, VersionSpecifiers};
use semver::VersionReq;

use crate::hosts::Registry;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Npm(semver::Version),
    Pypi(pep440_rs::Version),
}

/// What a person or a package asks for.
#[derive(Clone)]
pub enum Range {
    Exact(Version),
    /// The alternatives of an npm range.
    Npm(Vec<VersionReq>),
    Pypi(VersionSpecifiers),
    /// An npm tag, such as `latest`. Text that is no range is one too, and then matches nothing.
    Tag(String),
}

impl Version {
    pub fn parse(registry: Registry, text: &str) -> Option<Self> {
        match registry {
            Registry::Npm => {
                let version = semver::Version::parse(text.trim().trim_start_matches(['=', 'v'])).ok()?;
                Some(Self::Npm(semver::Version { build: semver::BuildMetadata::EMPTY, ..version }))
            }
            Registry::Pypi => text.trim().parse().ok().map(Self::Pypi),
        }
    }

    pub fn is_prerelease(&self) -> bool {
        match self {
            Self::Npm(version) => !version.pre.is_empty(),
            Self::Pypi(version) => version.any_prerelease(),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Npm(version) => version.fmt(f),
            Self::Pypi(version) => version.fmt(f),
        }
    }
}

impl Range {
    pub fn parse(registry: Registry, text: &str) -> Self {
        let range = match registry {
            Registry::Npm => (Version::parse(registry, text).map(Self::Exact))
                .or_else(|| text.split("||").map(npm_alternative).collect::<Option<_>>().map(Self::Npm)),
            Registry::Pypi => text.trim().parse::<VersionSpecifiers>().ok().map(|all| {
                let exact =
                    all.iter().find(|it| matches!(it.operator(), Operator::Equal | Operator::ExactEqual));
                exact.map(|it| Self::Exact(Version::Pypi(it.version().clone()))).unwrap_or(Self::Pypi(all))
            }),
        };
        range.unwrap_or_else(|| Self::Tag(text.trim().into()))
    }

    /// Whether a version lies in it. A tag means nothing without its registry's list, so none lies in one.
    pub fn contains(&self, version: &Version) -> bool {
        match (self, version) {
            // By PEP 440, `==1.0` also takes `1.0+cpu`.
            (Self::Exact(Version::Pypi(exact)), Version::Pypi(version)) if !exact.is_local() => {
                *exact == version.clone().without_local()
            }
            (Self::Exact(exact), _) => exact == version,
            (Self::Npm(alternatives), Version::Npm(version)) => {
                alternatives.iter().any(|it| it.matches(version))
            }
            (Self::Pypi(specifiers), Version::Pypi(version)) => specifiers.contains(version),
            _ => false,
        }
    }
}

/// Respells part of an npm range for the `semver` crate, which wants commas, has no `A - B`, and takes a bare
/// version for a caret range.
fn npm_alternative(text: &str) -> Option<VersionReq> {
    let text = text.split_once(" - ").map_or_else(|| text.into(), |(low, high)| format!(">={low} <={high}"));
    let (mut comparators, mut operator) = (Vec::new(), String::new());
    for word in text.split_whitespace() {
        let version = word.trim_start_matches(['<', '>', '=', '^', '~']);
        operator += &word[..word.len() - version.len()];
        if !version.is_empty() {
            let written = std::mem::take(&mut operator).replace("~>", "~");
            if !["*", "x", "X"].contains(&version) {
                let written = if written.is_empty() { "=" } else { &written };
                comparators.push(format!("{written}{}", version.trim_start_matches('v')).parse().ok()?);
            }
        }
    }
    Some(VersionReq { comparators })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_hold_the_versions_that_their_installers_would_take() {
        use Registry::{Npm, Pypi};
        for (registry, range, inside, outside) in [
            (Npm, "1.2.3", "v1.2.3+build", "1.2.4"),
            (Npm, "1.2", "1.2.9", "1.3.0"),
            (Npm, "1.x", "1.9.0", "2.0.0"),
            (Npm, "^0.2.1 || >= 3 <4", "3.5.0", "0.3.0"),
            (Npm, "1.0.0 - 2.1", "2.1.7", "2.2.0"),
            (Npm, "~1.2.0-rc.1", "1.2.0-rc.2", "1.2.1-rc.1"),
            (Npm, "", "9.0.0", "9.0.0-rc.1"),
            (Npm, "*", "0.0.1", "1.0.0-0"),
            (Pypi, "==1.0", "1.0.0", "1.0.post1"),
            (Pypi, "==1.0", "1.0+cpu", "1.1+cpu"),
            (Pypi, "==1.0+cpu", "1+cpu", "1.0+gpu"),
            (Pypi, "==1.*", "1.4", "2"),
            (Pypi, ">=1, <2", "1.9", "2.0"),
        ] {
            let holds =
                |text| Range::parse(registry, range).contains(&Version::parse(registry, text).unwrap());
            assert!(holds(inside) && !holds(outside), "{range}");
        }
        assert!(Range::parse(Pypi, "").contains(&Version::parse(Pypi, "1").unwrap()));
        assert!(matches!(Range::parse(Npm, "latest"), Range::Tag(_)));
    }
}
