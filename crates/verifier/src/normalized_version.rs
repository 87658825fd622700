//! One version can be written many ways, and a revocation must catch them all.

use semver::{Prerelease, Version};

/// A version without its `v`, its build metadata or leading zeros.
pub(crate) struct NormalizedVersion<'a> {
    numbers: Vec<u64>,
    /// What follows the numbers, such as `-rc.1` or `.post1`.
    suffix: &'a str,
}

impl<'a> NormalizedVersion<'a> {
    pub fn of(version: &'a str) -> Self {
        let version = version.split('+').next().unwrap_or(version).trim();
        // PEP 440's default epoch may be written out.
        let version = version.strip_prefix("0!").unwrap_or(version);
        let mut normalized = Self { numbers: Vec::new(), suffix: version };
        let mut rest = Some(version.strip_prefix(['v', 'V']).unwrap_or(version));
        while let Some(text) = rest {
            let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit());
            let Ok(number) = text[..text.len() - suffix.len()].parse() else { break };
            normalized.numbers.push(number);
            (normalized.suffix, rest) = (suffix, suffix.strip_prefix('.'));
        }
        normalized
    }

    pub fn is_numbered(&self) -> bool {
        !self.numbers.is_empty()
    }

    /// Whether it is one or two numbers and nothing more, as `1.4` is.
    pub fn is_partial(&self) -> bool {
        matches!(self.numbers.len(), 1 | 2) && self.suffix.is_empty()
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        (0..other.numbers.len()).all(|place| self.number(place) == other.number(place))
    }

    /// Whether its leading numbers are greater, whatever follows them.
    pub fn has_greater_numbers(&self, other: &Self) -> bool {
        let places = 0..self.numbers.len().max(other.numbers.len());
        places.clone().map(|place| self.number(place)).gt(places.map(|place| other.number(place)))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.starts_with(other) && other.starts_with(self) && self.labels() == other.labels()
    }

    /// The semver versions that a version such as PEP 440's `2.9.0.post0` lies between.
    pub fn neighbours(&self) -> Option<[Version; 2]> {
        if !self.is_numbered() || self.suffix.starts_with('!') {
            return None;
        }
        let release = Version::new(self.number(0), self.number(1), self.number(2));
        let is_later = self.numbers.len() > 3 || self.labels().starts_with("post");
        let patch = release.patch.checked_add(is_later.into())?;
        Some([Version { patch, pre: Prerelease::new("0").ok()?, ..release.clone() }, release])
    }

    /// The suffix with PEP 440's synonyms made one, and without separators, leading zeros or a
    /// number that is 0.
    fn labels(&self) -> String {
        let suffix = self.suffix.to_lowercase();
        let runs = suffix.as_bytes().chunk_by(|left, right| {
            left.is_ascii_digit() == right.is_ascii_digit()
                && left.is_ascii_punctuation() == right.is_ascii_punctuation()
        });
        let mut labels = Vec::new();
        for run in runs.flat_map(str::from_utf8).filter(|run| !run.starts_with(['.', '-', '_'])) {
            if labels.is_empty() && run.starts_with(|c: char| c.is_ascii_digit()) {
                labels.push("post");
            }
            labels.push(match run {
                "alpha" => "a",
                "beta" => "b",
                "c" | "pre" | "preview" => "rc",
                "rev" | "r" => "post",
                other => other.trim_start_matches('0'),
            });
        }
        labels.concat()
    }

    pub fn semver(&self) -> Option<Version> {
        let pre = if self.suffix.is_empty() { "" } else { self.suffix.strip_prefix('-')? };
        let release = Version::new(self.number(0), self.number(1), self.number(2));
        let version = Version { pre: Prerelease::new(pre).ok()?, ..release };
        matches!(self.numbers.len(), 1..=3).then_some(version)
    }

    fn number(&self, place: usize) -> u64 {
        self.numbers.get(place).copied().unwrap_or(0)
    }
}
