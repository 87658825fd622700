//! A manifest's packages as a CycloneDX 1.6 bill of materials.

use mcp_verify_verifier::{Digest, Ecosystem, Manifest, Package};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

const NOT_IN_A_PURL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// Builds the document. It has no time and no serial number, so one manifest always gives the same bytes.
pub fn cyclonedx(manifest: &Manifest, digest: Digest) -> Value {
    let mut packages: Vec<_> = manifest.packages().iter().collect();
    packages.sort();
    json!({
        "$schema": "http://cyclonedx.org/schema/bom-1.6.schema.json",
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": { "components": [
                { "type": "application", "name": "mcp-verify", "version": env!("CARGO_PKG_VERSION") },
            ] },
            "component": {
                "type": "application",
                "bom-ref": format!("urn:mcp-verify:manifest:sha256:{digest}"),
                "name": manifest.name(),
                "version": manifest.version(),
            },
            "properties": [{ "name": "mcp-verify:verified", "value": "false" }],
        },
        "components": Value::from_iter(packages.chunk_by(|a, b| a.is_same_release(b)).map(component)),
    })
}

/// Describes one release of a package, with each place where it is installed.
fn component(copies: &[&Package]) -> Value {
    let Package { ecosystem, name, version, .. } = copies[0];
    let scoped = name.split_once('/').filter(|_| *ecosystem == Ecosystem::Npm && name.starts_with('@'));
    let encode = |part: &str| utf8_percent_encode(part, NOT_IN_A_PURL).to_string();
    let path = scoped.map_or_else(|| encode(name), |(scope, name)| [encode(scope), encode(name)].join("/"));
    let purl = format!("pkg:{}/{path}@{}", json!(ecosystem).as_str().unwrap_or("generic"), encode(version));
    let places = copies.iter().filter_map(|copy| copy.paths.first()).map(|path| json!({ "location": path }));
    let mut component = json!({
        "type": "library",
        "bom-ref": purl,
        "name": scoped.map_or(name.as_str(), |(_, name)| name),
        "version": version,
        "purl": purl,
        "evidence": { "occurrences": Value::from_iter(places) },
    });
    if let Some((scope, _)) = scoped {
        component["group"] = scope.into();
    }
    component
}
