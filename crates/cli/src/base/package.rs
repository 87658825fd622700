//! Reads what a package says about itself.

use std::path::Path;

use anyhow::{Context, Result};
use mcp_verify_verifier::{Envelope, Manifest, files, json_size};
use serde_json::Value;

/// Fills in the name and version that were not given: from what the tree declares, or else with the
/// tree's own name and 0.0.0.
pub fn name_and_version(
    tree: &Path,
    name: Option<String>,
    version: Option<String>,
) -> Result<(String, String)> {
    let or_declared =
        |given: Option<String>, field| given.map_or_else(|| declared(tree, field), |it| Ok(Some(it)));
    let own_name = if tree.is_dir() { tree.file_name() } else { tree.file_stem() }.unwrap_or_default();
    Ok((
        or_declared(name, "name")?.unwrap_or_else(|| own_name.to_string_lossy().into_owned()),
        or_declared(version, "version")?.unwrap_or_else(|| "0.0.0".into()),
    ))
}

/// Reads the name or version that a tree gives itself, in an MCPB `manifest.json` or a `package.json`.
pub fn declared(tree: &Path, field: &str) -> Result<Option<String>> {
    let bundle = (tree.join("manifest.json"), &["manifest_version", "dxt_version"][..]);
    let sources = [bundle, (tree.join("package.json"), &[field])];
    for (path, marks) in sources.iter().filter(|(path, _)| path.is_file()) {
        let json = json(path)
            .with_context(|| format!("cannot tell the {field}; mend the file, or pass --{field}"))?;
        let is_marked = marks.iter().any(|mark| json.get(mark).is_some());
        if let Some(value) = json[field].as_str().filter(|_| is_marked) {
            return Ok(Some(value.to_owned()));
        }
    }
    Ok(None)
}

/// Reads a package's JSON file, such as `package.json`.
pub fn json(path: &Path) -> Result<Value> {
    json_up_to(path, 16)
}

pub fn json_up_to(path: &Path, limit_mib: u64) -> Result<Value> {
    let text = files::read_text(path, limit_mib)?;
    json_size::check(&text).with_context(|| path.display().to_string())?;
    serde_json::from_str(&text).with_context(|| format!("{} is not JSON", path.display()))
}

/// Reads what a manifest file claims, without checking any signature.
pub fn unverified_manifest(path: &Path) -> Result<(Envelope, Manifest)> {
    let envelope = Envelope::load(path)?;
    let manifest = envelope.unverified_manifest().with_context(|| path.display().to_string())?;
    Ok((envelope, manifest))
}

/// Makes a package name safe as part of a file name: `@scope/pkg` becomes `scope-pkg`.
pub fn file_stem(name: &str) -> String {
    name.trim_start_matches(['@', '.']).replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "-")
}
