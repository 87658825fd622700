//! The forms in which the two registries serve attestations.

use serde_json::{Value, json};
use sigstore_verify::types::Bundle;

use super::sigstore_data;
use crate::hosts::Registry;
use crate::install::provenance::formats::bundles;

fn conda_bundle() -> Value {
    sigstore_data::json("bundles/conda-attestation.sigstore.json")
}

/// A real bundle in the form of PEP 740, in groups of these sizes.
pub fn pypi_provenance(groups: &[usize]) -> Value {
    let bundle = conda_bundle();
    let (material, envelope) = (&bundle["verificationMaterial"], &bundle["dsseEnvelope"]);
    let attestation = json!({
        "version": 1,
        "verification_material": {
            "certificate": material["certificate"]["rawBytes"],
            "transparency_entries": material["tlogEntries"],
        },
        "envelope": {"statement": envelope["payload"], "signature": envelope["signatures"][0]["sig"]},
    });
    let groups = groups.iter().map(|size| json!({"attestations": vec![&attestation; *size]}));
    json!({"version": 1, "attestation_bundles": Vec::from_iter(groups)})
}

#[test]
fn a_pypi_attestation_becomes_the_bundle_that_it_was_made_from() {
    let expected = Bundle::from_json(&conda_bundle().to_string()).unwrap();
    assert_eq!(bundles(Registry::Pypi, &pypi_provenance(&[1])).unwrap(), [expected]);
}

#[test]
fn an_answer_is_refused_if_it_is_malformed_newer_or_has_over_16_attestations() {
    let npm = sigstore_data::npm_attestations();
    let of_npm = |place: usize, count| json!({"attestations": vec![&npm["attestations"][place]; count]});
    let edited = |pointer: &str, value: Value| {
        let mut answer = pypi_provenance(&[1]);
        *answer.pointer_mut(pointer).unwrap() = value;
        answer
    };
    let unreadable =
        json!({"attestations": [{"predicateType": "https://slsa.dev/provenance/v0.2", "bundle": {}}]});
    for (registry, answer, expected) in [
        (Registry::Npm, npm.clone(), Ok(1)),
        // The registry's own record of the upload is no provenance.
        (Registry::Npm, of_npm(0, 1), Ok(0)),
        (Registry::Npm, of_npm(1, 16), Ok(16)),
        (Registry::Npm, of_npm(1, 17), Err("more than 16")),
        (Registry::Npm, unreadable, Err("malformed")),
        (Registry::Npm, pypi_provenance(&[1]), Err("no list of attestations")),
        (Registry::Pypi, pypi_provenance(&[]), Ok(0)),
        (Registry::Pypi, pypi_provenance(&[8, 8]), Ok(16)),
        (Registry::Pypi, pypi_provenance(&[8, 9]), Err("more than 16")),
        (Registry::Pypi, edited("/version", json!(2)), Err("upgrade")),
        (Registry::Pypi, edited("/attestation_bundles/0/attestations/0/version", json!(2)), Err("upgrade")),
        (Registry::Pypi, edited("/attestation_bundles/0", json!({})), Err("no list of attestations")),
    ] {
        match (bundles(registry, &answer).map(|found| found.len()), expected) {
            (Err(cause), Err(part)) => assert!(cause.to_string().contains(part), "{part}: {cause}"),
            (found, _) => assert_eq!(found.ok(), expected.ok(), "{expected:?}"),
        }
    }
}
