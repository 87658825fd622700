//! The home folder, the terminal and other plumbing that knows nothing of tools.

pub mod home;
pub mod http;
pub mod log;
pub mod package;
pub mod status;
pub mod table;
pub mod terminal;
pub mod text_file;
pub mod when;
pub mod writers;

use std::path::{Path, PathBuf};

/// Compiles a pattern that is written in the source.
pub fn regex(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("the pattern is valid")
}

/// Resolves the links in a path. A path that does not exist is returned as it is.
pub fn canonical(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().into())
}

/// Whether a path, which need not exist, lies in a folder or leads through it, however either is spelt.
pub fn is_within(path: &Path, folder: &Path) -> bool {
    let folder = canonical(folder);
    path.ancestors().flat_map(Path::canonicalize).any(|real| real.starts_with(&folder))
}

/// Lists the paths in a folder. One that cannot be read has none.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
