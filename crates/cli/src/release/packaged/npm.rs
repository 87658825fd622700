//! Copies an npm package's folder as it will be once npm has packed and installed it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::{Envelope, TreePath, files};
use regex::bytes::Regex;
use serde_json::Value;

use super::{Contents, MANIFEST};
use crate::base::{package, terminal};
use crate::hosts::{Document, Syntax};

/// The scripts that `npm pack` or `npm publish` runs before it packs.
const PACK_SCRIPTS: [&str; 3] = ["prepublishOnly", "prepack", "prepare"];

pub(super) fn copy(folder: &Path, copy: &Path) -> Result<Contents> {
    let settings = package::json(&folder.join("package.json"))?;
    let declared = |field| {
        settings[field].as_str().map(str::to_owned).with_context(|| format!("package.json has no `{field}`"))
    };
    let (name, version) = (declared("name")?, declared("version")?);
    let packed = packed_with_manifest(folder)?;
    for path in &packed {
        // When it unpacks, npm renames a `.gitignore`, unless that would replace another file.
        let renamed =
            path.strip_suffix(".gitignore").filter(|above| above.is_empty() || above.ends_with('/'));
        let renamed = renamed.map(|above| format!("{above}.npmignore"));
        if renamed.as_ref().is_none_or(|renamed| !packed.contains(renamed)) {
            let target = copy.join(renamed.as_ref().unwrap_or(path));
            fs::create_dir_all(target.parent().unwrap_or(copy))?;
            fs::copy(folder.join(path), &target).with_context(|| format!("cannot read {path}"))?;
        }
    }
    let bundled = packed.iter().filter_map(|path| path.strip_suffix("/package.json"));
    for above in bundled.filter(|above| installed_folder(above) == Some(above)).chain([""]) {
        for program in programs(&package::json(&copy.join(above).join("package.json"))?, above, &packed) {
            if packed.contains(&program) {
                install_program(&copy.join(program))?;
            } else {
                ensure!(
                    !above.is_empty(),
                    "npm would not pack the program {program}; build the package first"
                );
            }
        }
    }
    let running = std::env::var("npm_lifecycle_event").ok();
    let position = PACK_SCRIPTS.iter().position(|script| running.as_deref() == Some(script));
    for script in &PACK_SCRIPTS[position.map_or(0, |position| position + 1)..] {
        if settings["scripts"][script].is_string() {
            terminal::warn(format_args!(
                "npm runs the script {script} after this, and a file that it changes breaks the signature; \
                 build first, and pack or publish with --ignore-scripts"
            ));
        }
    }
    let has_bundled = packed.iter().any(|path| path.starts_with("node_modules/"));
    let unsigned = Vec::from_iter(has_bundled.then(|| "**/node_modules/.bin".into()));
    Ok(Contents { name, version, manifest: MANIFEST.into(), unsigned })
}

/// Gives the folder of the innermost package that npm would install a path in, below a `node_modules` at the
/// start of that path.
pub fn installed_folder(path: &str) -> Option<&str> {
    let mut end = 0;
    while let Some(rest) = path.get(end..).and_then(|rest| rest.strip_prefix("node_modules/")) {
        let parts = rest.split('/').take(if rest.starts_with('@') { 2 } else { 1 });
        end += "node_modules/".len() + parts.map(|part| part.len() + 1).sum::<usize>();
    }
    Some(&path[..end.checked_sub(1)?])
}

/// Lists what npm will pack, after seeing to it that the manifest is among that.
fn packed_with_manifest(folder: &Path) -> Result<BTreeSet<String>> {
    let manifest = folder.join(MANIFEST);
    let list = || {
        let mut packed = packed(folder)?;
        if !packed.contains(MANIFEST) && add_to_files(&folder.join("package.json"))? {
            packed = self::packed(folder)?;
        }
        ensure!(
            packed.contains(MANIFEST),
            "npm would leave {MANIFEST} out of the package; list what you ship under `files` in package.json, \
             or take the rule that matches it out of .npmignore, or else .gitignore"
        );
        Ok(packed)
    };
    if let Ok(found) = manifest.symlink_metadata() {
        let is_replaceable = found.is_file() && (found.len() == 0 || Envelope::load(&manifest).is_ok());
        ensure!(is_replaceable, "{} exists and is no manifest; remove it", manifest.display());
        return list();
    }
    // npm lists only files that exist, so an empty one stands in until the manifest is written.
    files::create(&manifest, b"", 0o644)?;
    let packed = list();
    fs::remove_file(manifest)?;
    Ok(packed?.into_iter().filter(|path| path != MANIFEST).collect())
}

/// Asks npm which files it would pack. No script of the package runs, and npm does not get the key.
fn packed(folder: &Path) -> Result<BTreeSet<String>> {
    let mut npm = Command::new("npm");
    npm.args(["pack", "--dry-run", "--json", "--ignore-scripts", "--offline", "--no-update-notifier"]);
    // Before version 11, npm runs `prepare` despite `--ignore-scripts`.
    npm.arg("--script-shell=/usr/bin/true").current_dir(folder).stdin(Stdio::null());
    for (variable, _) in
        std::env::vars_os().filter(|(_, value)| value.to_string_lossy().contains("PRIVATE KEY"))
    {
        npm.env_remove(variable);
    }
    let output = npm.output().context("cannot start npm, which says what the package will hold")?;
    let warnings = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`npm pack --dry-run` failed: {}", warnings.trim());
    let report: Value =
        serde_json::from_slice(&output.stdout).context("`npm pack --json` printed no JSON")?;
    let first = report.get(0).or_else(|| report.as_object()?.values().next());
    let listed = first.and_then(|package| package["files"].as_array()).context("npm listed no files")?;
    let path = |file: &Value| {
        let path = TreePath::try_from(file["path"].as_str().unwrap_or_default().to_owned());
        Ok(path.context("npm would pack a file from outside the folder")?.to_string())
    };
    listed.iter().map(path).collect()
}

/// Adds the manifest to the `files` of a `package.json`, and keeps the rest of its text. Returns whether it did.
fn add_to_files(path: &Path) -> Result<bool> {
    let Document { root, mut text, .. } = Document::parse(Syntax::Json, files::read_text(path, 16)?)?;
    let Some((list, items)) = root.get("files").and_then(|list| Some((list, list.items()?))) else {
        return Ok(false);
    };
    match items {
        [.., last] if last.word().as_deref() == Some(MANIFEST) => return Ok(false),
        // It goes last, since a later pattern that starts with `!` would take it out again.
        [first, ..] => {
            let space = Some(&text[list.span.start + 1..first.span.start]).filter(|space| !space.is_empty());
            let item = format!(",{}\"{MANIFEST}\"", space.unwrap_or(" "));
            text.insert_str(items[items.len() - 1].span.end, &item);
        }
        [] => text.insert_str(list.span.start + 1, &format!("\"{MANIFEST}\"")),
    }
    files::write(path, text.as_bytes())?;
    terminal::note(format_args!("added {MANIFEST} to `files` in package.json, so that npm packs it"));
    Ok(true)
}

/// Lists the programs that the `package.json` in the folder `above` names, by their paths in the package.
fn programs(settings: &Value, above: &str, packed: &BTreeSet<String>) -> Vec<String> {
    let resolve = |path: &Value| {
        let parts = above.split('/').chain(path.as_str()?.split(['/', '\\']));
        Some(parts.filter(|part| !["", ".", ".."].contains(part)).collect::<Vec<_>>().join("/"))
    };
    match (&settings["bin"], resolve(&settings["directories"]["bin"])) {
        (Value::Object(programs), _) => programs.values().filter_map(resolve).collect(),
        (Value::Null, Some(folder)) => {
            let is_inside = |path: &&String| {
                path.strip_prefix(&folder).is_some_and(|rest| rest.starts_with('/') && !rest.contains("/."))
            };
            packed.iter().filter(is_inside).cloned().collect()
        }
        (program, _) => Vec::from_iter(resolve(program)),
    }
}

/// Does to a program what npm does when it installs it: makes it executable, and takes a carriage return out
/// of its `#!` line.
fn install_program(path: &Path) -> Result<()> {
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    let start = Regex::new(r"(?-u)\A(#![^\n]+)\r\n")?;
    Ok(fs::write(path, start.replace(&fs::read(path)?, &b"$1\n"[..]))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_belongs_to_the_innermost_installed_package() {
        for (path, folder) in [
            ("lib/node_modules/a/x.js", None),
            ("node_modules/a/x.js", Some("node_modules/a")),
            ("node_modules/@s/a/test/node_modules/b/x.js", Some("node_modules/@s/a")),
            ("node_modules/a/node_modules/@s/b/x.js", Some("node_modules/a/node_modules/@s/b")),
            ("node_modules/a/node_modules/b.js", Some("node_modules/a/node_modules/b.js")),
            ("node_modules/@s", Some("node_modules/@s")),
        ] {
            assert_eq!(installed_folder(path), folder, "{path}");
        }
    }
}
