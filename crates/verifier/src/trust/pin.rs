use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::normalized_version::NormalizedVersion;
use crate::{Code, Digest, Finding, Requirement, VerifiedTool};

/// One tool's entry in a lock: the exact manifest that was accepted. A valid signature on any
/// other manifest, an older one included, is not enough.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Pin {
    /// The manifest's version.
    pub version: String,
    /// The manifest's digest.
    pub digest: Digest,
    /// The digest of the runtime's binary, where that is pinned too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Digest>,
    /// Definitions that were approved for this manifest, as canonical JSON by item.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub approved: BTreeMap<String, String>,
}

impl Pin {
    /// Pins a version and digest, and nothing more.
    pub fn new(version: impl Into<String>, digest: Digest) -> Self {
        Self { version: version.into(), digest, runtime: None, approved: BTreeMap::new() }
    }

    /// Pins the manifest that a tool was verified against.
    pub fn of(tool: &VerifiedTool) -> Self {
        Self::new(tool.manifest().version(), tool.digest())
    }

    /// Whether moving to `version` is known not to go backwards. Versions that are not semver are
    /// ordered by their leading numbers, and are unordered where those are equal.
    pub fn may_advance_to(&self, version: &str) -> bool {
        match Requirement::precedence(version, &self.version) {
            Some(order) => order != Ordering::Less,
            None => {
                version == self.version
                    || NormalizedVersion::of(version)
                        .has_greater_numbers(&NormalizedVersion::of(&self.version))
            }
        }
    }

    pub(crate) fn mismatch(&self, version: &str, digest: Digest) -> Option<Finding> {
        (self.digest != digest || self.version != version).then(|| {
            let pinned = format!("{} ({:.12})", self.version, self.digest);
            Finding::new(
                Code::LockMismatch,
                format!("the lock pins {pinned}, and this is {version} ({digest:.12})"),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_provably_later_version_advances() {
        for (pinned, next, advances) in [
            ("1.4.2", "1.4.2", true),
            ("1.4.2", "1.10.0", true),
            ("1.4.2", "1.4.2-rc.1", false),
            ("1.9", "1.10", true),
            ("1.10", "1.9.post1", false),
            ("1.0", "1.0.0rc1", false),
            ("1.0.post1", "1.0.post1", true),
            ("v1.9", "v1.9.1rc1", true),
            ("stable", "nightly", false),
        ] {
            assert_eq!(Pin::new(pinned, Digest::of("")).may_advance_to(next), advances, "{pinned} to {next}");
        }
    }
}
