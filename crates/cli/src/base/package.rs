use std::path::Path;

use anyhow::{Context, Result};
use mcp_verify_verifier::{files, json_size};
use serde_json::Value;

/// The name or version that a tree gives itself, in an MCPB `manifest.json` or a `package.json`.
pub fn declared(tree: &Path, field: &str) -> Result<Option<String>> {
    for (file, marks) in
        [("manifest.json", &["manifest_version", "dxt_version"][..]), ("package.json", &[field])]
    {
        let path = tree.join(file);
        if !path.is_file() {
            continue;
        }
        let json = json(&path)
            .with_context(|| format!("cannot tell the {field}; mend the file, or pass --{field}"))?;
        if let Some(value) =
            json[field].as_str().filter(|_| marks.iter().any(|mark| json.get(mark).is_some()))
        {
            return Ok(Some(value.to_owned()));
        }
    }
    Ok(None)
}

pub fn json(path: &Path) -> Result<Value> {
    let text = files::read_text(path, 16)?;
    json_size::check(&text).with_context(|| path.display().to_string())?;
    serde_json::from_str(&text).with_context(|| format!("{} is not JSON", path.display()))
}

/// A package name as part of a file name: `scope-pkg` for `@scope/pkg`.
pub fn file_stem(name: &str) -> String {
    name.trim_start_matches(['@', '.']).replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "-")
}
