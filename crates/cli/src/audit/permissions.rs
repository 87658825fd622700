//! Files that an account other than the user's and root can write.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcp_verify_policy::inspect::Severity;
use mcp_verify_verifier::{Kind, Manifest};

use super::Finding;
use crate::base::terminal::count;
use crate::base::writers;
use crate::config::Config;
use crate::scan::Collector;
use crate::tool::protected;

/// Lists the existing files that decide what runs: the config, the lock, keys, manifests and this program.
pub fn trusted_files(config: &Config) -> impl Iterator<Item = PathBuf> {
    protected::trust_files(config).into_iter().chain([config.home.keys()]).filter(|path| path.exists())
}

/// Checks a path and the folders above it. The severity is high where no signature covers the path.
pub fn of(path: &Path, severity: Severity) -> Option<Finding> {
    Some(finding(severity, &writers::others(path), "")?.in_file(path))
}

/// Gives one finding for all that is in a tree, with its first path, since one `chmod -R` mends it.
pub fn within(root: &Path, manifest: &Manifest, collector: &Collector) -> Option<(String, Finding)> {
    let folders: BTreeSet<_> = manifest.entries().iter().flat_map(|entry| entry.path.folders()).collect();
    let folders = folders.into_iter().filter_map(|folder| {
        Some((folder.to_owned(), writers::of(&root.join(folder).symlink_metadata().ok()?)))
    });
    let seen = collector.seen();
    let files = seen.iter().map(|(path, seen)| (path.clone(), seen.writers.clone()));
    let mut writable = folders.chain(files).filter(|(_, writers)| !writers.is_empty());
    let (path, writers) = writable.next().filter(|_| manifest.kind() == Kind::Tree)?;
    let more = match writable.count() {
        0 => String::new(),
        more => format!(", and others can write {}", count(more, "more path")),
    };
    Some((path, finding(Severity::Medium, &writers, &more)?))
}

fn finding(severity: Severity, writers: &[String], more: &str) -> Option<Finding> {
    let message = format!("it can be written by {}{more}", writers.join("; "));
    (!writers.is_empty()).then(|| Finding::new("writable-by-others", severity, message, writers::FIX))
}
