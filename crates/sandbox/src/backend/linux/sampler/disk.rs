//! Measures a tool's scratch folder.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::Pid;

use crate::backend::linux::procfs;

pub(super) struct Disk {
    folder: PathBuf,
    /// What the rest of the file system held when the whole folder was last seen.
    elsewhere: u64,
}

impl Disk {
    pub fn new(folder: PathBuf) -> Self {
        Self { elsewhere: file_system_usage(&folder).unwrap_or(0), folder }
    }

    /// Whether the folder holds more than `limit` bytes, counting files that are deleted but still
    /// open. If a part cannot be read, all that the file system has grown since is taken to be in it.
    pub fn exceeds(&mut self, members: &[Pid], limit: u64) -> bool {
        let used = file_system_usage(&self.folder);
        let (seen, is_whole) = self.measure(members, limit);
        if is_whole {
            self.elsewhere = used.map_or(0, |used| used.saturating_sub(seen));
        }
        seen > limit || !is_whole && used.is_none_or(|used| used.saturating_sub(self.elsewhere) > limit)
    }

    /// The bytes that can be seen, counted until they pass `limit`, and whether every part could be read.
    pub fn measure(&self, members: &[Pid], limit: u64) -> (u64, bool) {
        let mut counted = HashSet::new();
        let mut bytes = |file: &fs::Metadata| match counted.insert(file.ino()) {
            true => (file.blocks() * 512).max(4096),
            false => 0,
        };
        let descriptors =
            members.iter().flat_map(|pid| fs::read_dir(format!("/proc/{}/fd", procfs::live_thread(*pid))));
        let open = (descriptors.flatten().flatten().map(|fd| fd.path()))
            .filter(|fd| fd.read_link().is_ok_and(|path| path.starts_with(&self.folder)));
        let mut total: u64 =
            open.flat_map(fs::metadata).filter(fs::Metadata::is_file).map(|file| bytes(&file)).sum();

        let is_gone =
            |cause: io::Error| matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
        let (mut folders, mut is_whole) = (vec![self.folder.clone()], true);
        while let Some(next) = folders.pop() {
            let entries = fs::read_dir(next).map_err(|cause| is_whole &= is_gone(cause));
            for entry in entries.into_iter().flatten() {
                match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                    Ok((file, entry)) => {
                        total += bytes(&file);
                        folders.extend(file.is_dir().then(|| entry.path()));
                    }
                    Err(cause) => is_whole &= is_gone(cause),
                }
                if total > limit {
                    return (total, false);
                }
            }
        }
        (total, is_whole)
    }
}

/// The bytes in use on the file system that holds a folder.
fn file_system_usage(folder: &Path) -> Option<u64> {
    let room = rustix::fs::statvfs(folder).ok().filter(|room| room.f_blocks > 0)?;
    Some(room.f_blocks.saturating_sub(room.f_bfree) * room.f_frsize)
}
