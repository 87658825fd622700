//! Finds the file that a call names, as the tool would, and opens it by a path that holds no link.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::credentials::as_tool;
use super::{Broker, Call};
use crate::backend::linux::mounts::open_exactly;
use crate::paths;

/// Judging a path means looking at names beside it, which would seem absent if they passed the kernel's limit.
const MAX_PATH_LENGTH: usize = libc::PATH_MAX as usize - 64;

/// A canonical path, with the grant that covers it.
pub struct Place {
    pub path: PathBuf,
    pub grant: PathBuf,
}

/// The canonical path that the caller means. `None` leaves the call to the kernel, which lets it change
/// nothing in a grant. The result is only a claim: [`Place::entry`] fails if a link has appeared on it.
pub fn locate(broker: &Broker, call: &Call<'_>, folder: i32, named: &Path, flags: i32) -> Option<PathBuf> {
    let start = || call.link_to(folder).read_link().ok().filter(|start| start.is_absolute());
    let bytes = named.as_os_str().as_bytes();
    if bytes.is_empty() {
        return start().filter(|_| flags & libc::AT_EMPTY_PATH != 0);
    }
    let whole = if named.is_absolute() { named.to_owned() } else { start()?.join(named) };
    let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
    if passes_through_non_folder(&whole, follows) {
        return None;
    }
    let is_above_grant = |step: &Path| {
        broker.view.grants.iter().any(|grant| grant.path != step && grant.path.starts_with(step))
    };
    let read_link = |step: &Path| {
        let own = call.thread.to_string();
        match step.strip_prefix("/proc") {
            Ok(name) if name == Path::new("self") || name == Path::new("thread-self") => Some(own.into()),
            // The link to a removed file holds its old path with a remark, which is not a path.
            Ok(name) if name.starts_with(&own) => {
                step.read_link().ok().filter(|_| step.metadata().is_ok_and(|file| file.nlink() > 0))
            }
            Ok(_) => None,
            _ if is_above_grant(step) => None,
            _ if !broker.processes.has_namespaces || broker.view.is_brokered(step) => step.read_link().ok(),
            _ => Path::new(&format!("/proc/{own}/root")).join(step.strip_prefix("/").ok()?).read_link().ok(),
        }
    };
    let resolve = |path: &Path| paths::resolve_with(path, read_link).ok().map(|found| found.path);
    let last = bytes.rsplit(|byte| *byte == b'/').find(|part| !part.is_empty()).unwrap_or(b".");
    let path = match follows || last == b"." || last == b".." {
        true => resolve(&whole)?,
        false => resolve(whole.parent()?)?.join(OsStr::from_bytes(last)),
    };
    Some(broker.view.meaning(path))
}

/// Whether a path takes something for a folder that is none, as `missing/../a`, `file/.` and `file/` do. The
/// canonical path would lose that, and the kernel knows the right error.
fn passes_through_non_folder(path: &Path, follows: bool) -> bool {
    let parts: Vec<_> = path.as_os_str().as_bytes().split(|byte| *byte == b'/').collect();
    let last_folder = match parts.last() {
        Some([]) if follows => Some(parts.len() - 1),
        _ => parts.iter().rposition(|part| matches!(*part, b"." | b"..")),
    };
    // Links in these two folders lead elsewhere for the launcher.
    let last_folder = last_folder.filter(|_| !path.starts_with("/proc") && !path.starts_with("/dev"));
    last_folder.is_some_and(|last| {
        std::fs::metadata(OsStr::from_bytes(&parts[..=last].join(&b'/'))).is_err_and(|cause| {
            matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        })
    })
}

/// A name in an open folder.
pub struct Entry<'a> {
    pub folder: OwnedFd,
    pub name: &'a OsStr,
    /// What has that name now, opened without its content and without following a link.
    pub found: Option<(File, Metadata)>,
}

impl Place {
    pub fn entry(&self, broker: &Broker) -> io::Result<Entry<'_>> {
        if self.path.as_os_str().len() > MAX_PATH_LENGTH {
            return Err(Errno::NAMETOOLONG.into());
        }
        let (parent, name) = self.path.parent().zip(self.path.file_name()).ok_or(Errno::ACCESS)?;
        // The tool's account needs no right to the folders above its grant.
        let top = if parent.starts_with(&self.grant) { &self.grant } else { parent };
        let below = Path::new(".").join(parent.strip_prefix(top).map_err(io::Error::other)?);
        let top = open_exactly(top)?.0;
        as_tool(broker.account, || {
            let locate = OFlags::PATH | OFlags::CLOEXEC;
            let exactly = ResolveFlags::NO_SYMLINKS;
            let folder = rustix::fs::openat2(top, below, locate | OFlags::DIRECTORY, Mode::empty(), exactly)?;
            let found = match rustix::fs::openat(&folder, name, locate | OFlags::NOFOLLOW, Mode::empty()) {
                Err(Errno::NOENT) => None,
                opened => {
                    let file = File::from(opened?);
                    Some(file.metadata().map(|metadata| (file, metadata))?)
                }
            };
            Ok(Entry { folder, name, found })
        })
    }
}

impl Entry<'_> {
    pub fn existing(&self) -> io::Result<&(File, Metadata)> {
        self.found.as_ref().ok_or(Errno::NOENT.into())
    }
}

/// A path that leads to exactly the file that a descriptor holds.
pub fn fd_path(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Opens the content of a file that was only located. It never waits, since other calls wait for the broker.
pub fn reopen(file: &File, flags: OFlags) -> io::Result<OwnedFd> {
    let ours = (flags - OFlags::CREATE - OFlags::EXCL - OFlags::NOFOLLOW) | OFlags::CLOEXEC | OFlags::NOCTTY;
    let opened = rustix::fs::open(fd_path(file), ours | OFlags::NONBLOCK, Mode::empty())?;
    rustix::io::ioctl_fionbio(&opened, flags.contains(OFlags::NONBLOCK))?;
    Ok(opened)
}
