//! Reads and moves the files of a state folder from outside the sandbox.
//!
//! Its tool may be running, and may exchange any file or folder for a link at any moment. So no link
//! is followed, even on the way to a file that has just been listed.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
#[cfg(unix)]
use rustix::fs::{CWD, Mode, OFlags, openat, renameat};
use walkdir::WalkDir;

/// The regular files below a folder, as relative paths.
pub fn files_in(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    if folder.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        for entry in WalkDir::new(folder).follow_root_links(false) {
            let entry = entry?;
            if entry.file_type().is_file() {
                found.insert(entry.path().strip_prefix(folder)?.to_owned());
            }
        }
    }
    Ok(found)
}

/// Opens a file or folder by its path within `state`. A pipe does not make this wait.
#[cfg(unix)]
pub fn open(state: &Path, path: &Path) -> io::Result<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    path.iter()
        .try_fold(File::open(state)?, |folder, part| Ok(openat(folder, part, flags, Mode::empty())?.into()))
}

/// Moves what is at a path within `state` to `to`.
#[cfg(unix)]
pub fn move_out(state: &Path, path: &Path, to: &Path) -> io::Result<()> {
    let folder = open(state, &path.with_file_name(""))?;
    Ok(renameat(folder, path.file_name().unwrap_or_default(), CWD, to)?)
}

/// Links need no care here, since no tool runs on a system without a sandbox.
#[cfg(not(unix))]
pub fn open(state: &Path, path: &Path) -> io::Result<File> {
    File::open(state.join(path))
}

#[cfg(not(unix))]
pub fn move_out(state: &Path, path: &Path, to: &Path) -> io::Result<()> {
    std::fs::rename(state.join(path), to)
}

#[cfg(all(test, unix))]
mod tests {
    use super::{move_out, open};

    #[test]
    fn no_link_in_a_state_folder_is_followed() {
        let [state, outside] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let (state, key) = (state.path(), outside.path().join("key"));
        std::fs::write(&key, "secret").unwrap();
        std::os::unix::fs::symlink(outside.path(), state.join("folder")).unwrap();
        std::os::unix::fs::symlink(&key, state.join("file")).unwrap();
        assert!(open(outside.path(), "key".as_ref()).is_ok());
        assert!(open(state, "file".as_ref()).is_err() && open(state, "folder/key".as_ref()).is_err());
        assert!(move_out(state, "folder/key".as_ref(), &state.join("moved")).is_err() && key.exists());
    }
}
