//! Versions compare as semver. Any other string, such as PEP 440's `1.0.post1`, matches only itself.

use std::cmp::Ordering;
use std::str::FromStr;

use semver::{Comparator, Op, Prerelease, Version, VersionReq};

use crate::Error;
use crate::error::{invalid, serde_as_text};
use crate::normalized_version::NormalizedVersion;

/// A set of versions: a semver range such as `^1.4`, or one bare version, which means exactly that.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub struct Requirement(String);

enum Parsed<'a> {
    Range(VersionReq),
    Exactly(&'a str),
}

impl Requirement {
    /// Whether a version is acceptable. As in Cargo and npm, a range admits a prerelease only if
    /// it names one of the same version.
    pub fn admits(&self, version: &str) -> bool {
        match parse(&self.0) {
            Ok(Parsed::Exactly(exact)) => {
                exact == version || Self::precedence(exact, version) == Some(Ordering::Equal)
            }
            Ok(Parsed::Range(range)) => Version::parse(version)
                .map_or(range.comparators.is_empty(), |version| range.matches(&version)),
            Err(_) => false,
        }
    }

    /// Whether a version lies in the set as a revocation reads it: by precedence, so that no
    /// prerelease slips past, and however either is spelt. `None` if the two cannot be compared.
    pub(crate) fn covers(&self, version: &str) -> Option<bool> {
        // As a range, `1.4.1, 1.4.2` would leave out the first, and `=1.4.1, =1.4.2` both.
        let listed: Vec<_> = self.0.split(',').map(str::trim).collect();
        if listed.len() > 1
            && listed.iter().all(|part| matches!(parse(part), Ok(Parsed::Exactly(_))))
            && listed.iter().any(|part| Self((*part).into()).covers(version) == Some(true))
        {
            return Some(true);
        }
        let version = NormalizedVersion::of(version);
        let range = match parse(&self.0).ok()? {
            Parsed::Range(range) => range,
            Parsed::Exactly(exact) => match NormalizedVersion::of(exact) {
                // `1.4` is one version to pip and all of 1.4.x to npm. The wider reading is the safe one.
                exact if exact.is_partial() => {
                    return Some(version.starts_with(&exact)).filter(|_| version.is_numbered());
                }
                exact => return Some(exact.is_same(&version)),
            },
        };
        if range.comparators.is_empty() {
            return Some(true);
        }
        let version = version.semver()?;
        Some(range.comparators.iter().all(|bound| within(bound, &version)))
    }

    /// Like [`Self::covers`], for a version that nobody can sign anew as semver. One that cannot be
    /// compared is covered unless its neighbours on both sides are not.
    pub(crate) fn covers_dependency(&self, version: &str) -> bool {
        self.covers(version).unwrap_or_else(|| {
            let neighbours = NormalizedVersion::of(version).neighbours();
            // A bound that is itself a prerelease can lie between the neighbours.
            // #[gamma::skip(iter, reason = "Both neighbours have the same major and minor.")]
            let is_near_prerelease = |bound: &Comparator| {
                !bound.pre.is_empty()
                    && neighbours
                        .iter()
                        .flatten()
                        .any(|near| near.major == bound.major && Some(near.minor) == bound.minor)
            };
            self.bounds().iter().any(is_near_prerelease)
                || neighbours
                    .is_none_or(|both| both.iter().any(|near| self.covers(&near.to_string()) != Some(false)))
        })
    }

    /// Whether it is `*`.
    pub(crate) fn is_any(&self) -> bool {
        matches!(parse(&self.0), Ok(Parsed::Range(range)) if range.comparators.is_empty())
    }

    /// Whether its bounds exclude each other, as in `<1, >2`. A range that is not empty holds one
    /// of its bounds, or the first version after one.
    pub(crate) fn is_contradictory(&self) -> bool {
        let near = |bound: &Comparator| {
            let (major, minor, patch) = (bound.major, bound.minor.unwrap_or(0), bound.patch.unwrap_or(0));
            let next = |number: u64| number.saturating_add(1);
            [
                format!("{major}.{minor}.{patch}"),
                format!("{major}.{minor}.{patch}-0"),
                format!("{major}.{minor}.{patch}-{}", bound.pre),
                format!("{major}.{minor}.{patch}-{}.0", bound.pre),
                format!("{major}.{minor}.{}-0", next(patch)),
                format!("{major}.{}.0-0", next(minor)),
                format!("{}.0.0-0", next(major)),
                "0.0.0-0".into(),
            ]
        };
        let bounds = self.bounds();
        bounds.len() > 1 && !bounds.iter().flat_map(near).any(|version| self.covers(&version) == Some(true))
    }

    fn bounds(&self) -> Vec<Comparator> {
        match parse(&self.0) {
            Ok(Parsed::Range(range)) => range.comparators,
            _ => Vec::new(),
        }
    }

    /// The order of two versions, if both are semver.
    pub fn precedence(left: &str, right: &str) -> Option<Ordering> {
        Some(Version::parse(left).ok()?.cmp_precedence(&Version::parse(right).ok()?))
    }
}

fn parse(text: &str) -> Result<Parsed<'_>, Error> {
    let bare = text.trim_start_matches('=').trim_start();
    let wildcard = bare.split('.').any(|part| matches!(part, "*" | "x" | "X"));
    if !bare.is_empty() && !wildcard && !bare.contains(['^', '~', '<', '>', '=', ',', '|', ' ', '*']) {
        return Ok(Parsed::Exactly(bare));
    }
    VersionReq::parse(text).map(Parsed::Range).map_err(|cause| {
        invalid!("{text:?} is not a version requirement ({cause}); write 1.4.2, ^1.4 or \">=1.2, <2\"")
    })
}

fn within(bound: &Comparator, version: &Version) -> bool {
    // A bound that leaves parts out stands for every version that begins with the rest.
    let order = match (bound.minor, bound.patch) {
        (None, _) => version.major.cmp(&bound.major),
        (Some(minor), None) => (version.major, version.minor).cmp(&(bound.major, minor)),
        (Some(minor), Some(patch)) => (version.major, version.minor, version.patch, &version.pre).cmp(&(
            bound.major,
            minor,
            patch,
            &bound.pre,
        )),
    };
    // #[gamma::skip(match_arm, reason = "The last arm gives the same answer for `>=`.")]
    match bound.op {
        Op::Exact | Op::Wildcard => order.is_eq(),
        Op::Greater => order.is_gt(),
        Op::GreaterEq => order.is_ge(),
        Op::Less => order.is_lt(),
        Op::LessEq => order.is_le(),
        _ => order.is_ge() && bound.matches(&Version { pre: Prerelease::EMPTY, ..version.clone() }),
    }
}

impl FromStr for Requirement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text.trim()).map(|_| Self(text.trim().into()))
    }
}

serde_as_text!(Requirement);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requirements_admit_as_cargo_does_and_cover_by_precedence() {
        for (requirement, version, admits, covers) in [
            ("1.4.2", "1.4.2", true, true),
            ("1.4.2", "1.4.3", false, false),
            ("=1.4.2", "1.4.2+build", true, true),
            ("=1.4.2", "1.4.2-rc.1", false, false),
            ("^1.4", "1.9.0", true, true),
            ("^1.4", "1.3.9", false, false),
            ("^1.4", "2.0.0", false, false),
            ("^1.4", "1.5.0-rc.1", false, true),
            ("^1.4.0", "1.4.0-rc.1", false, false),
            ("~1.4.1", "1.4.3-rc.1", false, true),
            ("<1.5.0", "1.5.0-rc.1", false, true),
            ("<1.5.0", "1.5.0", false, false),
            ("<=1.5", "1.5.9", true, true),
            (">1", "1.9.0", false, false),
            (">1", "2.0.0", true, true),
            (">=1.2, <2", "1.2.0", true, true),
            (">=1.2, <2", "2.0.0", false, false),
            ("1.x", "1.7.0", true, true),
            ("<=1.5", "1.4.0", true, true),
            (">1.0.0-rc.1", "1.0.0-rc.1", false, false),
            ("=1.4.0-rc.1, <2", "1.4.0-rc.1", true, true),
            ("1.0.post1", "1.0.post1", true, true),
            ("==1.0", "1.0", true, true),
            ("1.0", "1.0.0", false, true),
            ("*", "1.0.post1", true, true),
        ] {
            let parsed: Requirement = requirement.parse().unwrap();
            assert_eq!(
                (parsed.admits(version), parsed.covers(version)),
                (admits, Some(covers)),
                "{requirement} {version}"
            );
        }
    }

    #[test]
    fn a_revocation_sees_through_spelling_or_says_that_it_cannot() {
        for (revoked, version, covers) in [
            ("=1.4.1", "v1.4.1", Some(true)),
            ("V1.4.1", "1.4.1", Some(true)),
            ("1.4.1+a", "1.4.1+b_c", Some(true)),
            ("1.4.0", "1.4", Some(true)),
            ("1.4.0", "1.04.0.0", Some(true)),
            ("1.4.0", "1.4.1", Some(false)),
            ("1.4.0-rc.1", "1.4RC1", Some(true)),
            ("1.0.post1", "1.0.post1+local", Some(true)),
            ("1.0.post1", "1.0.post2", Some(false)),
            ("1.0.0-alpha.1", "1.0a01", Some(true)),
            ("1.0c1", "0!1.0rc1", Some(true)),
            ("1.0-1", "1.0.rev1", Some(true)),
            ("1.0.post", "1.0.post0", Some(true)),
            ("1.0", "1.0.post0", Some(true)),
            ("1.0.0", "1.0.post0", Some(false)),
            ("=1.4.1, =1.4.2", "1.4.1", Some(true)),
            ("=1.4.1, =1.4.2", "1.4.3", Some(false)),
            ("=1.4.1, <1", "1.4.1", Some(false)),
            ("== 1.0.post1", "1.0.post1", Some(true)),
            ("nightly", "Nightly", Some(true)),
            ("=1.4", "1.4.7-rc.1", Some(true)),
            ("=1.4", "1.40.0", Some(false)),
            ("=1.0", "1", Some(true)),
            ("=1.4", "nightly", None),
            ("<2", "v1.4", Some(true)),
            ("<2", "v2.0.0+build", Some(false)),
            ("<2", "1.0.post1", None),
            ("<2", "1.2.3.4", None),
            (">0", "99999999999999999999.0.0", None),
            (">=0", "nightly", None),
        ] {
            assert_eq!(
                revoked.parse::<Requirement>().unwrap().covers(version),
                covers,
                "{revoked} {version}"
            );
        }
    }

    #[test]
    fn a_dependency_that_is_not_semver_is_placed_between_its_neighbours() {
        for (revoked, version, covers) in [
            ("<2.9", "2.9.0.post0", false),
            ("<3", "2.9.0.post0", true),
            (">2.9.0", "2.9.0.post0", true),
            ("<2.9.0", "2.9.0rc1", true),
            (">=3", "2.9.0rc1", false),
            (">2.9.0-b.1, <2.9.0-rc.2", "2.9.0rc1", true),
            (">2.9.0-b.1, <2.9.0", "2.9.0rc1", true),
            ("<2.1.0-rc.1", "2.9.0rc1", false),
            ("<1.9.0-rc.1", "2.9.0rc1", false),
            ("<4.8", "4.8.0.76", false),
            ("<2", "1!3.0", true),
        ] {
            assert_eq!(
                revoked.parse::<Requirement>().unwrap().covers_dependency(version),
                covers,
                "{revoked} {version}"
            );
        }
    }

    #[test]
    fn only_bounds_that_exclude_each_other_are_contradictory() {
        for (range, expected) in [
            ("*", false),
            ("<0", false),
            ("<1, >2", true),
            (">1.2, <1.2.5", true),
            (">1.2.3, <1.2.5", false),
            ("=1.0.0, =2.0.0", false),
            (">1.0.0-a, <1.0.0-b", false),
        ] {
            assert_eq!(range.parse::<Requirement>().unwrap().is_contradictory(), expected, "{range}");
        }
    }

    #[test]
    fn a_malformed_range_is_an_error_and_not_a_literal() {
        for text in ["", ">=", "^one", ">=1 <2", "1 || 2"] {
            assert!(text.parse::<Requirement>().is_err(), "{text}");
        }
    }
}
