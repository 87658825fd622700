//! Shows the changed lines of source between two trees.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use mcp_verify_verifier::{Content, Digest, Entry, Kind, Manifest, files};
use similar::TextDiff;

use crate::base::create_private_folder;
use crate::base::terminal::Page;

/// Bundled servers are one file of some megabytes.
const MAX_MIB: u64 = 16;

/// Settings and data are not kept, since they may hold secrets.
const KEPT: &[&str] = &[".js", ".mjs", ".cjs", ".ts", ".py", ".pth", ".sh", ".rb", ".php", "package.json"];

/// Copies a tree's sources into `folder`, each under its digest.
pub(super) fn keep(root: &Path, manifest: &Manifest, folder: &Path) -> Result<()> {
    create_private_folder(folder)?;
    let is_source = |entry: &&Entry| KEPT.iter().any(|ending| entry.path.as_str().ends_with(ending));
    for entry in manifest.entries().iter().filter(is_source) {
        if let Some(text) = text(entry, &locate(root, manifest, entry)) {
            fs::write(folder.join(Digest::of(&text).to_string()), text)?;
        }
    }
    Ok(())
}

/// Lists every change. Only text that matches its manifest is shown, and any other change is named.
pub fn page(
    (old_root, old): (&Path, &Manifest),
    (new_root, new): (&Path, &Manifest),
    kept: Option<&Path>,
) -> Page {
    let mut page = Page::default();
    let entries = old.entries().iter().chain(new.entries());
    for path in entries.map(|entry| entry.path.as_str()).collect::<BTreeSet<_>>() {
        let (before, after) = (old.entry(path), new.entry(path));
        if before == after {
            continue;
        }
        let Some(after) = after else {
            page.line(format_args!("removed {path}"));
            continue;
        };
        let Some(is) = text(after, &locate(new_root, new, after)) else {
            let change = if before.is_some() { "changed" } else { "added" };
            page.line(format_args!("{change} {path} (no text to show)"));
            continue;
        };
        let was = before.and_then(|before| {
            text(before, &locate(old_root, old, before)).or_else(|| kept_text(kept?, before))
        });
        let caveat = if before.is_some() && was.is_none() { " (its earlier text is gone)" } else { "" };
        page.line(format_args!("--- {path}{caveat}")).line(format_args!("+++ {path}"));
        let was = was.unwrap_or_default();
        let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&was, &is);
        for line in diff.unified_diff().missing_newline_hint(false).to_string().lines() {
            page.line(line.replace('\t', "    "));
        }
    }
    page
}

fn kept_text(folder: &Path, entry: &Entry) -> Option<String> {
    let Content::File { sha256, .. } = &entry.content else { return None };
    text(entry, &folder.join(sha256.to_string()))
}

fn text(entry: &Entry, path: &Path) -> Option<String> {
    let Content::File { sha256, .. } = &entry.content else { return None };
    let bytes = files::read(path, MAX_MIB).ok().filter(|bytes| Digest::of(bytes) == *sha256)?;
    String::from_utf8(bytes).ok()
}

fn locate(root: &Path, manifest: &Manifest, entry: &Entry) -> PathBuf {
    if manifest.kind() == Kind::File { root.into() } else { root.join(entry.path.as_str()) }
}
