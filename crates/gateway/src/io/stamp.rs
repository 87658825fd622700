//! Notices that files have changed, without reading them.

use std::fs::Metadata;
use std::path::PathBuf;
use std::time::SystemTime;

/// What tells one state of some files from the next: when each was last changed, its length and its inode.
#[derive(Clone, PartialEq, Eq)]
pub struct Stamp(Vec<Option<(SystemTime, u64, u64)>>);

impl Stamp {
    /// This must be taken before the files are read, so that a change in between shows at the next look.
    pub fn of(files: &[PathBuf]) -> Self {
        let state = |file: &PathBuf| {
            file.metadata().and_then(|found| Ok((found.modified()?, found.len(), inode(&found))))
        };
        Self(files.iter().map(|file| state(file).ok()).collect())
    }

    /// Becomes the stamp `now`, and returns whether that is a change.
    pub fn advance_to(&mut self, now: &Self) -> bool {
        let has_changed = self != now;
        if has_changed {
            self.clone_from(now);
        }
        has_changed
    }

    pub(super) fn has_any_file(&self) -> bool {
        self.0.iter().any(Option::is_some)
    }
}

/// A lock keeps its length when a digest changes, and Nix gives every file the same time.
fn inode(file: &Metadata) -> u64 {
    cfg_select! {
        unix => std::os::unix::fs::MetadataExt::ino(file),
        _ => { let _ = file; 0 }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs::{self, File};

    use super::*;

    #[test]
    fn a_file_that_is_replaced_by_one_of_the_same_time_and_length_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["old", "new"].map(|name| folder.path().join(name));
        for file in &files {
            File::create(file).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        let mut stamp = Stamp::of(&files[..1]);
        assert!(!stamp.advance_to(&Stamp::of(&files[..1])));
        fs::rename(&files[1], &files[0]).unwrap();
        assert!(stamp.advance_to(&Stamp::of(&files[..1])));
    }
}
