use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::invalid;
use crate::{Digest, Envelope, Error, Fingerprint, Refusal, Requirement, Revocations, Trust};

/// An index has a payload type of its own, so that no signed manifest passes for an index, or the reverse.
const PAYLOAD_TYPE: &str = "application/vnd.mcp-verify.index+json";
pub(super) const FORMAT: u32 = 1;
/// This limit leaves room for about 100,000 releases.
pub(super) const MAX_MIB: u64 = 16;

/// What a registry offers and what it has withdrawn.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Index {
    format: u32,
    /// The counter grows with every publication. Clocks play no part in the order.
    pub counter: u64,
    /// When a fetch stops accepting it.
    pub expires: Timestamp,
    /// Each package's releases, in the order of publication.
    pub packages: BTreeMap<String, Vec<Release>>,
    /// Everything that the registry has ever revoked.
    pub revoked: Revocations,
}

/// One published version.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Release {
    /// The manifest's version.
    pub version: String,
    /// The manifest's digest.
    pub digest: Digest,
}

/// An index whose signature held. It may still be stale.
#[derive(Debug)]
pub(super) struct VerifiedIndex {
    pub index: Index,
    pub digest: Digest,
    pub signers: BTreeSet<Fingerprint>,
}

impl VerifiedIndex {
    /// Opens the bytes of an `index.json`. The payload is parsed only after its signature holds.
    pub fn open(json: &[u8], signers: &Trust) -> Result<Self, Refusal> {
        let envelope = Envelope::parse_typed(json, PAYLOAD_TYPE)?;
        let signers = signers.quorum(envelope.message(), &envelope.signatures)?;
        Ok(Self { index: parse_versioned(envelope.payload())?, digest: envelope.digest(), signers })
    }
}

impl Index {
    /// The releases that meet a requirement, newest first: by precedence if all are semver, else
    /// by publication. With no requirement, that is all but the prereleases.
    pub(crate) fn candidates(&self, name: &str, requirement: Option<&Requirement>) -> Vec<&Release> {
        let semver = |release: &Release| semver::Version::parse(&release.version).ok();
        let admitted = |release: &&Release| match requirement {
            Some(requirement) => requirement.admits(&release.version),
            None => semver(release).is_none_or(|version| version.pre.is_empty()),
        };
        let mut releases: Vec<_> = self.packages.get(name).into_iter().flatten().filter(admitted).collect();
        if releases.iter().all(|release| semver(release).is_some()) {
            releases.sort_by_cached_key(|release| semver(release));
        }
        releases.reverse();
        releases
    }

    pub(super) fn empty() -> Self {
        let (packages, revoked) = Default::default();
        Self { format: FORMAT, counter: 0, expires: Timestamp::UNIX_EPOCH, packages, revoked }
    }

    pub(super) fn to_envelope(&self) -> Result<Envelope, Error> {
        let payload = serde_json::to_vec(self).map_err(|cause| invalid!("{cause}"))?;
        // Base64 adds a third, and a MiB is kept for the signatures.
        if payload.len() as u64 / 3 * 4 > (MAX_MIB - 1) << 20 {
            return Err(invalid!("the index would pass the limit of {MAX_MIB} MiB; start another registry"));
        }
        Ok(Envelope::wrap(PAYLOAD_TYPE, &payload))
    }
}

/// Reads `format` first, since a newer one is the better explanation of fields that do not fit.
pub(crate) fn parse_versioned<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let malformed = |cause| invalid!("it is malformed: {cause}");
    match serde_json::from_slice(json).map_err(malformed)? {
        Versioned { format: FORMAT } => serde_json::from_slice(json).map_err(malformed),
        Versioned { format } => Err(invalid!(
            "it has format {format}, and this release reads format {FORMAT}; upgrade mcp-verify"
        )),
    }
}
