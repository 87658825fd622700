//! The log's files, and their locks.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

/// How long readers and alerts wait for a lock. A lock is usually held for microseconds.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    /// The file being written. A writer locks it for each line.
    pub fn current(&self) -> PathBuf {
        self.0.join("security.jsonl")
    }

    /// The folder of lines that wait for the lock. It exists only while there are some.
    pub fn deferred(&self) -> PathBuf {
        self.0.join("security.deferred")
    }

    /// The file that is about to become the current one, during a rotation.
    pub fn next(&self) -> PathBuf {
        self.0.join("security.next")
    }

    /// The file that is locked while files are made, renamed or pruned, and while a reader opens them.
    pub fn names_lock(&self) -> PathBuf {
        self.0.join("security.lock")
    }

    pub fn numbered(&self, number: u64) -> PathBuf {
        self.0.join(format!("security.{number:06}.jsonl"))
    }

    /// The numbers of the rotated files, oldest first.
    pub fn rotated(&self) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let path = entry?.path();
            let number = path.with_extension("").extension().and_then(|digits| digits.to_str()?.parse().ok());
            numbers.extend(number.filter(|number| self.numbered(*number) == path));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Creates a private file in this folder, and keeps it locked until it is dropped.
    pub fn create_locked(&self, path: &Path, timeout: Duration) -> io::Result<File> {
        create_private(&self.0)?;
        let file = open(path, appending().create(true))?;
        lock(&file, timeout)?;
        Ok(file)
    }
}

pub fn create_private(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

pub fn appending() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).append(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Opens only a regular file, because a link could lead to `/dev/null` and a FIFO would block.
pub fn open(path: &Path, options: &OpenOptions) -> io::Result<File> {
    match path.symlink_metadata() {
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file; move it away")),
        _ => options.open(path),
    }
}

pub fn read(path: &Path) -> io::Result<File> {
    open(path, OpenOptions::new().read(true))
}

pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn name_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
}

pub fn locked() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "another process keeps it locked; resume or end that process")
}

pub fn lock(file: &File, timeout: Duration) -> io::Result<()> {
    let mut since = None;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(cause)) => return Err(cause),
            Err(TryLockError::WouldBlock) => {}
        }
        match since.get_or_insert_with(Instant::now).elapsed() {
            waited if waited >= timeout => return Err(locked()),
            waited if waited < Duration::from_micros(50) => thread::yield_now(),
            waited => thread::sleep(waited.min(Duration::from_millis(1))),
        }
    }
}

/// Whether these describe one file, with the same owner and mode.
#[cfg(unix)]
pub fn is_same(a: &Metadata, b: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |file: &Metadata| (file.dev(), file.ino(), file.mode(), file.uid());
    identity(a) == identity(b)
}

/// With no file numbers to compare, a file that has changed at all counts as another.
#[cfg(not(unix))]
pub fn is_same(a: &Metadata, b: &Metadata) -> bool {
    let identity = |file: &Metadata| (file.len(), file.modified().ok(), file.permissions());
    identity(a) == identity(b)
}
