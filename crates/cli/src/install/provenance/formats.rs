//! Turns a registry's answer into Sigstore bundles. Nothing in it is believed yet.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sigstore_verify::types::Bundle;

use crate::hosts::Registry;

/// The statements that say who built or published a file.
pub const PREDICATE_TYPES: &[&str] = &[
    "https://slsa.dev/provenance/v1",
    "https://slsa.dev/provenance/v0.2",
    "https://docs.pypi.org/attestations/publish/v1",
];

/// Registries serve one or two for a file, and each costs several signature checks.
const MAX_ATTESTATIONS: usize = 16;

pub fn bundles(registry: Registry, answer: &Value) -> Result<Vec<Bundle>> {
    let found = match registry {
        Registry::Npm => of_npm(answer)?,
        Registry::Pypi => of_pypi(answer)?,
    };
    let parse = |bundle: Value| Bundle::from_json(&bundle.to_string()).context("it is malformed");
    found.into_iter().map(parse).collect()
}

/// The registry's own record of the upload is left out. It is signed with the registry's key, and names no
/// build.
fn of_npm(answer: &Value) -> Result<Vec<Value>> {
    let is_provenance = |item: &&Value| PREDICATE_TYPES.iter().any(|known| item["predicateType"] == *known);
    Ok(list(answer, "attestations")?
        .iter()
        .filter(is_provenance)
        .map(|item| item["bundle"].clone())
        .collect())
}

/// Reads a provenance object of PEP 740. Its `publisher` is ignored, since nobody has signed that.
fn of_pypi(answer: &Value) -> Result<Vec<Value>> {
    let mut attestations = Vec::new();
    require_version_1(answer)?;
    for group in list(answer, "attestation_bundles")? {
        attestations.extend(list(group, "attestations")?);
    }
    ensure!(attestations.len() <= MAX_ATTESTATIONS, "it has more than {MAX_ATTESTATIONS} attestations");
    let as_bundle = |attestation: &Value| {
        require_version_1(attestation)?;
        let (material, envelope) = (&attestation["verification_material"], &attestation["envelope"]);
        Ok(json!({
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
            "verificationMaterial": {
                "certificate": {"rawBytes": material["certificate"]},
                "tlogEntries": material["transparency_entries"],
            },
            "dsseEnvelope": {
                "payloadType": "application/vnd.in-toto+json",
                "payload": envelope["statement"],
                "signatures": [{"sig": envelope["signature"]}],
            },
        }))
    };
    attestations.into_iter().map(as_bundle).collect()
}

fn require_version_1(object: &Value) -> Result<()> {
    ensure!(object["version"] == 1, "it is not of version 1, which this release reads; upgrade mcp-verify");
    Ok(())
}

fn list<'a>(object: &'a Value, key: &str) -> Result<&'a [Value]> {
    let items = object[key].as_array().with_context(|| format!("it has no list of {key}"))?;
    ensure!(items.len() <= MAX_ATTESTATIONS, "it has more than {MAX_ATTESTATIONS} {key}");
    Ok(items)
}
