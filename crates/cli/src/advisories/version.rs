//! The order of versions in each ecosystem.

use mcp_verify_verifier::Ecosystem;

/// A version that can be compared with others of its [`Order`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// What `introduced: "0"` stands for. It comes before every version, `0.0.0-alpha` included.
    Lowest,
    Semver(semver::Version),
    Pep440(pep440_rs::Version),
}

#[derive(Clone, Copy)]
pub enum Order {
    Semver,
    Pep440,
}

impl Order {
    pub fn of(ecosystem: Ecosystem) -> Self {
        if ecosystem == Ecosystem::Pypi { Self::Pep440 } else { Self::Semver }
    }

    /// Parses a version that follows the standard.
    pub fn parse(self, text: &str) -> Option<Version> {
        match self {
            Self::Pep440 => text.parse().ok().map(Version::Pep440),
            Self::Semver => {
                // Build metadata plays no part in precedence.
                let text = text.trim().trim_start_matches(['v', '=']).split('+').next()?;
                text.parse().ok().map(Version::Semver)
            }
        }
    }

    /// Places a version in the order. Real records hold some that break the standard, such as `1.2` for npm
    /// and `0.2.0-n653` for PyPI, and those are placed by the numbers that they start with.
    pub fn place(self, text: &str) -> Option<Version> {
        self.parse(text).or_else(|| {
            let text = text.trim().trim_start_matches('v');
            let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
            let numbers: Vec<u64> = text[..end].split('.').map_while(|part| part.parse().ok()).collect();
            let (major, at) = (*numbers.first()?, |index| numbers.get(index).copied().unwrap_or(0));
            Some(match self {
                Self::Pep440 => Version::Pep440(pep440_rs::Version::new(&numbers)),
                Self::Semver => Version::Semver(semver::Version {
                    pre: text[end..].trim_start_matches('-').parse().unwrap_or_default(),
                    ..semver::Version::new(major, at(1), at(2))
                }),
            })
        })
    }

    /// Whether an entry of a `versions` list names the installed version. As with PEP 440's `==`, `1.0` names
    /// `1.0.0` and `1.0+cpu` too.
    pub fn names(self, listed: &str, installed: &str) -> bool {
        match (self.parse(listed), self.parse(installed)) {
            (Some(Version::Pep440(listed)), Some(Version::Pep440(installed))) if !listed.is_local() => {
                listed == installed.without_local()
            }
            (Some(listed), Some(installed)) => listed == installed,
            _ => listed == installed,
        }
    }
}
