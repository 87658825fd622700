//! The fuzz target for a registry's attestations.

use std::sync::LazyLock;

use sigstore_verify::trust_root::SIGSTORE_PRODUCTION_TRUSTED_ROOT;

use super::sigstore_data;
use super::verify::{Artifact, Verifier};
use crate::hosts::Registry;

pub fn seeds() -> Vec<Vec<u8>> {
    let pypi = r#"{"version": 1, "attestation_bundles": [{"publisher": {}, "attestations": []}]}"#;
    vec![sigstore_data::npm_attestations().to_string().into(), pypi.into()]
}

/// However the answer is changed, it proves no other build than the one that was signed.
pub fn attestations(input: &[u8]) -> Option<()> {
    static VERIFIER: LazyLock<Verifier> =
        LazyLock::new(|| Verifier::new(SIGSTORE_PRODUCTION_TRUSTED_ROOT).unwrap());
    let answer = serde_json::from_slice(input).ok()?;
    let as_from = |registry| VERIFIER.builds(&Artifact { registry, ..super::tests::npm_artifact() }, &answer);
    for build in as_from(Registry::Npm).or_else(|_| as_from(Registry::Pypi)).ok()? {
        assert_eq!(build.origin.to_string(), super::tests::RELEASE);
    }
    Some(())
}
