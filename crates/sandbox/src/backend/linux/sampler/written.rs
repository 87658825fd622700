//! Finds a file that has reached `file_size_mb`. Node and Python ignore the kernel's signal for
//! that, so their write just fails, and nothing else would name the limit.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Each sample looks at all of them, so they are few.
const REMEMBERED: usize = 32;

/// The files that a tool has last opened for writing.
#[derive(Default)]
pub struct Written(Mutex<VecDeque<PathBuf>>);

impl Written {
    pub fn note(&self, path: PathBuf) {
        let mut paths = self.paths();
        paths.retain(|known| *known != path);
        paths.push_front(path);
        paths.truncate(REMEMBERED);
    }

    pub(super) fn has_reached(&self, bytes: u64) -> bool {
        let paths = self.paths();
        paths
            .iter()
            .flat_map(|path| path.symlink_metadata())
            .any(|file| file.is_file() && file.len() >= bytes)
    }

    fn paths(&self) -> MutexGuard<'_, VecDeque<PathBuf>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
