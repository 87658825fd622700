//! The home folder, the terminal and other plumbing that knows nothing of tools.

pub mod home;
pub mod http;
pub mod log;
pub mod own_program;
pub mod package;
pub mod public_key;
pub mod python;
pub mod status;
pub mod table;
pub mod terminal;
pub mod text_file;
pub mod unzip;
pub mod when;
pub mod writers;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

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

/// Makes a folder if need be, and locks it against other processes until the result is dropped.
pub fn lock_folder(folder: &Path) -> Result<File> {
    let file = fs::create_dir_all(folder).and_then(|()| File::open(folder));
    let locked = file.and_then(|file| file.lock().map(|()| file));
    locked.with_context(|| format!("cannot lock {}", folder.display()))
}

/// Makes a folder, and any that are missing above it, that only this account can enter.
pub fn create_private_folder(folder: &Path) -> std::io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Gives a path as text for a config, which can hold only UTF-8.
pub fn path_text(path: &Path) -> Result<String> {
    path.to_str().map(Into::into).with_context(|| format!("the path {} is not UTF-8", path.display()))
}

/// The number of the line that holds this offset, counted from 1.
pub fn line_of(text: impl AsRef<[u8]>, offset: usize) -> usize {
    text.as_ref().iter().take(offset).filter(|byte| **byte == b'\n').count() + 1
}
