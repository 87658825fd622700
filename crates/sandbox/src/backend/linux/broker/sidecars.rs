//! The files that saving a granted file needs beside it: a database's journal, or a temporary file that is
//! then renamed over it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::place::Place;
use crate::view::{Grant, View};

/// What SQLite and DuckDB append to a database's name.
const JOURNALS: [&str; 4] = ["-journal", "-wal", "-shm", ".wal"];
/// How many temporary files a tool may have at once. Saving needs one.
const MAX_TEMPORARY_FILES: usize = 64;

/// The temporary files that this launch has made, each with its grant. The tool gets no other.
#[derive(Default)]
pub struct Sidecars(BTreeMap<PathBuf, PathBuf>);

impl Sidecars {
    /// The granted file that `path` accompanies.
    pub fn grant_of<'a>(&self, view: &'a View, path: &Path) -> Option<&'a Grant> {
        beside(view, path).find(|grant| {
            self.0.get(path) == Some(&grant.path) || journals(grant).any(|journal| journal == path)
        })
    }

    /// The granted file for which `path` could be a temporary file, to judge by its name.
    pub fn temporary_for<'a>(view: &'a View, path: &Path) -> Option<&'a Grant> {
        let name = path.file_name()?.to_str()?;
        beside(view, path).find(|grant| {
            grant.path.file_name().is_some_and(|granted| is_temporary(name, &granted.to_string_lossy()))
        })
    }

    /// Fails if the tool may not make another temporary file.
    pub fn require_room(&mut self) -> io::Result<()> {
        if self.temporary().len() < MAX_TEMPORARY_FILES { Ok(()) } else { Err(Errno::DQUOT.into()) }
    }

    /// Records a file that the tool has created.
    pub fn claim(&mut self, place: &Place) {
        self.0.insert(place.path.clone(), place.grant.clone());
    }

    /// The temporary files that exist.
    pub fn temporary(&mut self) -> Vec<PathBuf> {
        self.0.retain(|path, _| path.symlink_metadata().is_ok());
        self.0.keys().cloned().collect()
    }
}

/// The journals that a writable file may have.
pub fn journals(grant: &Grant) -> impl Iterator<Item = PathBuf> {
    let suffixes = JOURNALS.iter().filter(|_| grant.is_writable && !grant.is_folder);
    suffixes
        .map(|suffix| [grant.path.as_os_str(), suffix.as_ref()].join("".as_ref() as &std::ffi::OsStr).into())
}

fn beside<'a>(view: &'a View, path: &Path) -> impl Iterator<Item = &'a Grant> {
    let is_free = !view.hidden.iter().any(|hidden| path.starts_with(hidden));
    let files = view.grants.iter().filter(move |grant| is_free && grant.is_writable && !grant.is_folder);
    files.filter(|grant| grant.path.parent() == path.parent())
}

/// Whether a name is of the kind that editors and libraries give a file before they rename it to `granted`.
/// None of these has an extension that a program would load.
fn is_temporary(name: &str, granted: &str) -> bool {
    let name = name.trim_start_matches('.');
    let is_random =
        |part: &str| part.len() >= 6 && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let own_suffix = name.strip_prefix(granted.trim_start_matches('.'));
    name.ends_with(".tmp")
        || name.ends_with(".temp")
        || ["tmp", "sed"].iter().any(|prefix| name.strip_prefix(prefix).is_some_and(is_random))
        || own_suffix.is_some_and(|suffix| {
            let last = suffix.rsplit('.').next().unwrap_or(suffix);
            matches!(suffix, "~" | ".new" | ".part" | ".lock" | ".swp")
                || suffix.starts_with(".tmp") && !last.chars().all(|c| c.is_ascii_lowercase())
                || suffix.starts_with('.') && is_random(last) && last.chars().any(|c| !c.is_ascii_lowercase())
        })
}
