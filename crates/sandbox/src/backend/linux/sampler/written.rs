//! Finds a file that has reached `file_size_mb`. Node and Python ignore the kernel's signal for
//! that, so their write just fails, and nothing else would name the limit.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Few files are remembered, because each sample looks at all of them.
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
        let is_full = |file: std::fs::Metadata| file.is_file() && file.len() >= bytes;
        self.paths().iter().any(|path| path.symlink_metadata().is_ok_and(is_full))
    }

    fn paths(&self) -> MutexGuard<'_, VecDeque<PathBuf>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
