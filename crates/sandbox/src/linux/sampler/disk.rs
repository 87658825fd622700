//! Measures a tool's scratch folder.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::Pid;

use crate::linux::procfs;

/// Whether a folder holds more than `limit` bytes, counting files that are deleted but still open.
/// A part that cannot be read could hold anything, so it counts as too much.
pub(super) fn exceeds(folder: &Path, members: &[Pid], limit: u64) -> bool {
    let mut seen = HashSet::new();
    let mut total = 0;
    let mut over = |file: &fs::Metadata| {
        total += if seen.insert(file.ino()) { (file.blocks() * 512).max(4096) } else { 0 };
        total > limit
    };
    for pid in members {
        let open =
            fs::read_dir(format!("/proc/{}/fd", procfs::live_thread(*pid))).into_iter().flatten().flatten();
        let inside =
            open.map(|fd| fd.path()).filter(|fd| fd.read_link().is_ok_and(|path| path.starts_with(folder)));
        if inside.flat_map(fs::metadata).any(|file| file.is_file() && over(&file)) {
            return true;
        }
    }
    let mut folders = vec![folder.to_owned()];
    while let Some(next) = folders.pop() {
        let entries = fs::read_dir(next).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
        let files = entries.iter().flatten().map(|entry| Ok((entry.path(), entry.metadata()?)));
        let listed = entries.as_ref().err().map(|cause| Err(io::Error::from(cause.kind())));
        for file in files.chain(listed) {
            match file {
                Ok((_, file)) if over(&file) => return true,
                Ok((path, file)) => folders.extend(file.is_dir().then_some(path)),
                Err(cause)
                    if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
                Err(_) => return true,
            }
        }
    }
    false
}
