use std::cell::RefCell;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::Path;

use rayon::prelude::*;
use sha2::{Digest as _, Sha256};

use crate::{Digest, Error, Finding, files};

/// Reads a tool's files from the very bytes that are hashed. It is called from many threads.
pub trait Inspector: std::fmt::Debug + Send + Sync {
    /// How many of a file's first bytes to keep in memory for [`Self::inspect`].
    fn wanted(&self, path: &str) -> usize;

    /// Looks at one file, or at a link, which has no metadata and no bytes. A finding refuses the tool.
    fn inspect(&self, path: &str, metadata: Option<&Metadata>, bytes: &[u8]) -> Vec<Finding>;
}

thread_local! {
    /// The buffer is small enough to stay in the CPU's cache between the read and the hash.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; 128 << 10]);
}

/// A regular file. Its type, size and mode come from the descriptor that is hashed, so a swap
/// after the listing cannot make them disagree with the content.
pub(crate) struct OpenFile {
    file: File,
    pub metadata: Metadata,
}

impl OpenFile {
    /// Opens `path`, from `folder` if there is one.
    pub fn new(folder: Option<&File>, path: &Path) -> io::Result<Self> {
        let (file, metadata) = files::open(folder, path, false)?;
        Ok(Self { file, metadata })
    }

    /// Whether its owner may execute it, or `None` on systems that have no executable bit.
    pub fn executable(&self) -> Option<bool> {
        #[cfg(unix)]
        return Some(std::os::unix::fs::MetadataExt::mode(&self.metadata) & 0o100 != 0);
        #[cfg(not(unix))]
        None
    }

    /// Hashes the file, and writes the same bytes to `copy`. It also returns the first `keep` of them.
    pub fn hash(&mut self, mut copy: Option<&File>, keep: usize) -> io::Result<(Digest, Vec<u8>)> {
        let mut kept = Vec::with_capacity(self.metadata.len().min(keep as u64) as usize);
        let mut hasher = Sha256::new();
        let mut left = self.metadata.len();
        BUFFER.with_borrow_mut(|buffer| {
            loop {
                let read = match self.file.read(buffer) {
                    Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                    read => read?,
                };
                left = match left.checked_sub(read as u64) {
                    Some(left) if read > 0 || left == 0 => left,
                    _ => return Err(io::Error::other("it changed size while it was read")),
                };
                hasher.update(&buffer[..read]);
                kept.extend_from_slice(&buffer[..read.min(keep - kept.len())]);
                if let Some(copy) = &mut copy {
                    copy.write_all(&buffer[..read])?;
                }
                // A short read at the known size is the end, which saves a call for each file.
                if left == 0 && read < buffer.len() {
                    return Ok((Digest::finish(hasher), kept));
                }
            }
        })
    }
}

impl Digest {
    /// The digest of a regular file, read in constant memory.
    pub fn of_file(path: &Path) -> Result<Self, Error> {
        let hash = || OpenFile::new(None, &fs::canonicalize(path)?)?.hash(None, 0);
        Ok(hash().map_err(Error::io(path))?.0)
    }
}

pub(crate) fn link_target(path: &Path) -> io::Result<String> {
    let target = fs::read_link(path)?.into_os_string();
    target.into_string().map_err(|_| io::Error::other("the link's target is not UTF-8"))
}

/// Maps in order, in batches small enough that a run of large files is shared between cores.
pub(crate) fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync + Send) -> Vec<R> {
    items.par_iter().with_max_len(8).map(work).collect()
}
