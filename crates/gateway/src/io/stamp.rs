//! Notices that files have changed, without reading them.

use std::path::PathBuf;
use std::time::SystemTime;

/// What tells one state of some files from the next: when each was last changed, and its length.
#[derive(Clone, PartialEq, Eq)]
pub struct Stamp(Vec<Option<(SystemTime, u64)>>);

impl Stamp {
    /// This must be taken before the files are read, so that a change in between shows at the next look.
    pub fn of(files: &[PathBuf]) -> Self {
        let state = |file: &PathBuf| file.metadata().and_then(|found| Ok((found.modified()?, found.len())));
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
