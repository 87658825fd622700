//! Bounded reads and atomic writes, for everything that trust rests on.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::Error;
use crate::error::invalid;

const DRAFT_PREFIX: &str = ".mcp-verify-";
const DRAFT_SUFFIX: &str = ".draft";

/// Opens a regular file for reading. A FIFO is refused, not waited for.
pub fn open_regular(path: &Path) -> io::Result<File> {
    Ok(open(None, path, true)?.0)
}

/// Reads a regular file of at most `limit_mib` MiB.
pub fn read(path: &Path, limit_mib: u64) -> Result<Vec<u8>, Error> {
    let (file, metadata) = open(None, path, true).map_err(Error::io(path))?;
    let limit = limit_mib << 20;
    let mut bytes = Vec::new();
    if metadata.len() <= limit {
        bytes.reserve(metadata.len() as usize + 1);
        file.take(limit + 1).read_to_end(&mut bytes).map_err(Error::io(path))?;
    }
    if metadata.len().max(bytes.len() as u64) > limit {
        return Err(invalid!("{} is larger than the limit of {limit_mib} MiB", path.display()));
    }
    Ok(bytes)
}

/// Like [`read`], for UTF-8 text. A byte order mark is dropped.
pub fn read_text(path: &Path, limit_mib: u64) -> Result<String, Error> {
    let mut text = String::from_utf8(read(path, limit_mib)?)
        .map_err(|_| invalid!("{} is not UTF-8 text; save it as UTF-8", path.display()))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// Replaces a file in one step, so a crash leaves the old content or the new. An existing file
/// keeps its mode, and a link to it stays a link.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    replace(path, bytes, 0o644)
}

/// Like [`write`], but a new file is for its owner alone.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    replace(path, bytes, 0o600)
}

fn replace(path: &Path, bytes: &[u8], new_mode: u32) -> Result<(), Error> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let replace = || {
        let draft = stage(&target, bytes, new_mode)?;
        draft.persist(&target)?;
        sync_folder(&target)
    };
    replace().map_err(Error::io(path))
}

/// Creates a file in one step with the given Unix mode, and fails if it exists.
pub fn create(path: &Path, bytes: &[u8], mode: u32) -> Result<(), Error> {
    let create = || {
        stage(path, bytes, mode)?.persist_noclobber(path)?;
        sync_folder(path)
    };
    create().map_err(Error::io(path))
}

/// Removes the drafts that killed writers left in a folder. Each write does this for its own folder.
pub fn remove_abandoned_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name.to_str().is_some_and(|name| name.starts_with(DRAFT_PREFIX) && name.ends_with(DRAFT_SUFFIX))
            && let Ok((draft, metadata)) = open(None, &entry.path(), false)
            // A writer locks its draft before the first byte, so an empty one may not be locked yet.
            && metadata.len() > 0
            && draft.try_lock().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Writes the content to a draft beside `target`. The draft is locked for as long as its writer lives.
fn stage(target: &Path, bytes: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let folder = folder_of(target);
    fs::create_dir_all(folder)?;
    remove_abandoned_drafts(folder);
    let existing = fs::metadata(target).ok().map(|metadata| metadata.permissions());
    // A draft of an existing file is private until it takes that file's mode.
    let mode = if existing.is_some() { 0o600 } else { mode };
    let fill = |mut draft: &File| {
        // On a file system without locks, no other writer can lock the draft to remove it either.
        let _ = draft.try_lock();
        draft.write_all(bytes)?;
        existing.clone().map_or(Ok(()), |permissions| draft.set_permissions(permissions))?;
        draft.sync_all()
    };
    let mut builder = tempfile::Builder::new();
    builder.prefix(DRAFT_PREFIX).suffix(DRAFT_SUFFIX);
    // Linux can fill a file before it has a name, so that a kill meanwhile leaves nothing. That takes
    // `/proc` and a file system with `O_TMPFILE`.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        if let Ok(unnamed) = rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)).map(File::from) {
            fill(&unnamed)?;
            let source = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&unnamed));
            let name = |path: &Path| {
                linkat(CWD, source.as_str(), CWD, path, AtFlags::SYMLINK_FOLLOW)?;
                unnamed.try_clone()
            };
            if let Ok(draft) = builder.make_in(folder, name) {
                return Ok(draft);
            }
        }
    }
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
    #[cfg(not(unix))]
    let _ = mode;
    let draft = builder.tempfile_in(folder)?;
    fill(draft.as_file())?;
    Ok(draft)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder_of(path))?.sync_all() } else { Ok(()) }
}

/// Opens for reading without ever waiting on a FIFO or a device. Only Unix can start from a `folder`.
pub(crate) fn open(
    folder: Option<&File>,
    path: &Path,
    follow_link: bool,
) -> io::Result<(File, fs::Metadata)> {
    #[cfg(unix)]
    let file = {
        use rustix::fs::{CWD, Mode, OFlags, openat};
        let mut flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        flags.set(OFlags::NOFOLLOW, !follow_link);
        let folder = folder.map_or(CWD, std::os::fd::AsFd::as_fd);
        File::from(rustix::io::retry_on_intr(|| openat(folder, path, flags, Mode::empty()))?)
    };
    #[cfg(not(unix))]
    let (file, _, _) = (File::open(path)?, folder, follow_link);
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((file, metadata))
}

pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
