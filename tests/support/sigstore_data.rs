//! Finds the real bundles that ship with the `sigstore-verify` crate. The CLI's unit tests use this file too.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let arguments = "metadata --frozen --format-version 1 --filter-platform host-tuple".split(' ');
    let output =
        Command::new(env!("CARGO")).args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "sigstore-verify");
    Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).with_file_name("test_data")
});

pub fn json(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(FOLDER.join(path)).unwrap()).unwrap()
}

/// The provenance of `sigstore@2.0.0`, in the form in which npm's registry serves it.
pub fn npm_attestations() -> Value {
    let bundle = json("bundles/sigstore.js@2.0.0-provenance.sigstore.json");
    serde_json::json!({"attestations": [
        {"predicateType": "https://github.com/npm/attestation/tree/main/specs/publish/v0.1", "bundle": {}},
        {"predicateType": "https://slsa.dev/provenance/v1", "bundle": bundle},
    ]})
}
