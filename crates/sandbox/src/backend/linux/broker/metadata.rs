//! Changes a file's mode, owner, times, length or extended attributes for the tool, if it may write the file.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{AtFlags, Gid, Mode, OFlags, ResolveFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::credentials::as_tool;
use super::place::{self, fd_path};
use super::writes::Writes;
use super::{Answer, Broker, Call};
use crate::Event;
use crate::backend::linux::seccomp::calls::FCHMODAT2;
use crate::limits::{breach, mebibytes};
use crate::view::Access;

/// The kernel's limit on the value of an extended attribute.
const ATTRIBUTE_LIMIT: u64 = 65536;

/// The file that a call names: a descriptor, a path from there, and `AT_` flags.
type FileRef = (i32, PathBuf, i32);

enum Change {
    Mode(u32),
    Owner(u32, u32),
    Times(Timestamps),
    Length(u64),
    SetAttribute(OsString, Vec<u8>, XattrFlags),
    RemoveAttribute(OsString),
}

pub fn change(broker: &Broker, call: &Call<'_>, writes: Option<&mut Writes>) -> io::Result<Answer> {
    let (named_file, change) = decode(call)?;
    // The check and the change both go through this one descriptor, so nothing can be swapped between them.
    let file = match (&writes, broker.processes.has_namespaces) {
        (Some(writes), true) => match open_in_grant(broker, call, writes, &named_file)? {
            Some(file) => file,
            // Read-only mounts keep the kernel from changing anything but the tool's own files.
            None => return Ok(Answer::Proceed),
        },
        _ => open(call, &named_file)?,
    };
    let handle = fd_path(&file);
    let path = handle.read_link()?;
    match writes.and_then(|writes| Some((writes.place(broker, path.clone())?, writes))) {
        Some((place, writes)) => {
            let mode = match &change {
                Change::Mode(mode) => Some(*mode),
                Change::SetAttribute(name, list, _) if name == "system.posix_acl_access" => {
                    Some(owner_mode(list) | 0o077)
                }
                _ => None,
            };
            writes.checks.check_attributes(broker, &place, &file.metadata()?, mode)?;
        }
        None if broker.view.allows(&path, Access::Write) => {}
        None => {
            if path.is_absolute() {
                broker.events.report(Event::Write(path));
            }
            return Err(Errno::ACCESS.into());
        }
    }
    if let Change::Length(length) = change
        && broker.events.report_limit(breach!(broker.limits, file_size_mb, |limit| length > mebibytes(limit)))
    {
        return Err(Errno::FBIG.into());
    }
    as_tool(broker.account, || Ok(apply(&file, &handle, change)?)).map(|()| Answer::Done)
}

/// The owner's mode bits that an access control list sets. The kernel takes only a list that has a version
/// of four bytes and then the owner's entry, whose rights follow a tag of two bytes.
fn owner_mode(list: &[u8]) -> u32 {
    list.get(6).map_or(0, |rights| u32::from(rights & 7) << 6)
}

fn apply(file: &File, handle: &Path, change: Change) -> rustix::io::Result<()> {
    match change {
        Change::Mode(mode) => rustix::fs::chmod(handle, Mode::from_bits_truncate(mode)),
        Change::Owner(uid, gid) => {
            let given = |id: u32| (id != u32::MAX).then_some(id);
            let (uid, gid) = (given(uid).map(Uid::from_raw), given(gid).map(Gid::from_raw));
            rustix::fs::chownat(file, "", uid, gid, AtFlags::EMPTY_PATH)
        }
        Change::Times(times) => rustix::fs::utimensat(file, "", &times, AtFlags::EMPTY_PATH),
        Change::SetAttribute(name, value, flags) => rustix::fs::setxattr(handle, name, &value, flags),
        Change::RemoveAttribute(name) => rustix::fs::removexattr(handle, name),
        Change::Length(length) => {
            let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            rustix::fs::ftruncate(rustix::fs::open(handle, flags, Mode::empty())?, length)
        }
    }
}

fn decode(call: &Call<'_>) -> io::Result<(FileRef, Change)> {
    let by_descriptor = || io::Result::Ok((call.int(0), PathBuf::new(), AT_EMPTY_PATH));
    let by_path = |flags| call.path(0).map(|path| (AT_FDCWD, path, flags));
    let at = |flags| call.path(1).map(|path| (call.int(0), path, flags));
    let at_or_descriptor = |flags| if call.args[1] == 0 { by_descriptor() } else { at(flags) };
    let mode = |index: usize| Change::Mode(call.args[index] as u32);
    let owner = |index: usize| Change::Owner(call.args[index] as u32, call.args[index + 1] as u32);
    let removal = || call.path(1).map(|name| Change::RemoveAttribute(name.into()));
    Ok(match call.number {
        libc::SYS_fchmod => (by_descriptor()?, mode(1)),
        libc::SYS_fchmodat => (at(0)?, mode(2)),
        FCHMODAT2 => (at(call.int(3))?, mode(2)),
        libc::SYS_fchown => (by_descriptor()?, owner(1)),
        libc::SYS_fchownat => (at(call.int(4))?, owner(2)),
        libc::SYS_utimensat => (at_or_descriptor(call.int(3))?, times(call, 2, Some(1))?),
        libc::SYS_truncate => (by_path(0)?, Change::Length(call.args[1])),
        libc::SYS_setxattr => (by_path(0)?, attribute(call)?),
        libc::SYS_lsetxattr => (by_path(AT_SYMLINK_NOFOLLOW)?, attribute(call)?),
        libc::SYS_fsetxattr => (by_descriptor()?, attribute(call)?),
        libc::SYS_fremovexattr => (by_descriptor()?, removal()?),
        libc::SYS_removexattr => (by_path(0)?, removal()?),
        libc::SYS_lremovexattr => (by_path(AT_SYMLINK_NOFOLLOW)?, removal()?),
        #[cfg(target_arch = "x86_64")]
        old => match old {
            libc::SYS_chmod => (by_path(0)?, mode(1)),
            libc::SYS_chown => (by_path(0)?, owner(1)),
            libc::SYS_lchown => (by_path(AT_SYMLINK_NOFOLLOW)?, owner(1)),
            libc::SYS_utime => (by_path(0)?, times(call, 1, None)?),
            libc::SYS_utimes => (by_path(0)?, times(call, 1, Some(1000))?),
            libc::SYS_futimesat => (at_or_descriptor(0)?, times(call, 2, Some(1000))?),
            _ => return Err(Errno::NOSYS.into()),
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return Err(Errno::NOSYS.into()),
    })
}

fn attribute(call: &Call<'_>) -> io::Result<Change> {
    if call.args[3] > ATTRIBUTE_LIMIT {
        return Err(Errno::TOOBIG.into());
    }
    let value = call.read(2, call.args[3] as usize)?;
    Ok(Change::SetAttribute(call.path(1)?.into(), value, XattrFlags::from_bits_retain(call.args[4] as _)))
}

/// Reads two times. Each has seconds and, if `fraction` is given, a count of that many nanoseconds.
fn times(call: &Call<'_>, index: usize, fraction: Option<i64>) -> io::Result<Change> {
    let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
    let bytes = if call.args[index] == 0 { None } else { Some(call.read(index, 32)?) };
    let time = |which: usize| {
        let Some(bytes) = &bytes else { return Ok(now) };
        let word =
            |at: usize| bytes.as_chunks().0.get(at).map(|word| i64::from_ne_bytes(*word)).ok_or(Errno::FAULT);
        match fraction {
            Some(unit) => {
                Ok(Timespec { tv_sec: word(2 * which)?, tv_nsec: word(2 * which + 1)?.saturating_mul(unit) })
            }
            None => word(which).map(|tv_sec| Timespec { tv_sec, tv_nsec: 0 }),
        }
    };
    Ok(Change::Times(Timestamps { last_access: time(0)?, last_modification: time(1)? }))
}

/// Finds a file of a `write` grant on the host's own mounts, since the tool's are read-only.
fn open_in_grant(
    broker: &Broker,
    call: &Call<'_>,
    writes: &Writes,
    named_file: &FileRef,
) -> io::Result<Option<File>> {
    let (folder, named, flags) = named_file;
    let found =
        place::locate(broker, call, *folder, named, *flags).and_then(|path| writes.place(broker, path));
    let Some(place) = found else { return Ok(None) };
    let found = place.entry(broker).and_then(|entry| entry.found.ok_or(Errno::NOENT.into()));
    if !named.as_os_str().is_empty() {
        return found.map(|(file, _)| Some(file));
    }
    // A descriptor's file may have lost its name, or another may have taken it.
    let held = call.link_to(*folder).metadata()?;
    Ok(found.ok().filter(|(_, now)| (now.dev(), now.ino()) == (held.dev(), held.ino())).map(|(file, _)| file))
}

/// Finds a file as a caller without private mounts would, without opening its content.
fn open(call: &Call<'_>, &(folder, ref path, flags): &FileRef) -> io::Result<File> {
    let locate = OFlags::PATH | OFlags::CLOEXEC;
    let theirs = |fd| {
        call.confirm(rustix::fs::open(call.link_to(fd), locate, Mode::empty()).map_err(|_| Errno::BADF)?)
            .map(File::from)
    };
    // The C library spells some calls this way, and `self` would be the launcher here.
    if let Some(fd) = path.to_str().and_then(|path| path.strip_prefix("/proc/self/fd/")?.parse().ok()) {
        return theirs(fd);
    }
    let start = theirs(if path.is_absolute() { AT_FDCWD } else { folder })?;
    if path.as_os_str().is_empty() && flags & AT_EMPTY_PATH != 0 {
        return Ok(start);
    }
    let locate = if flags & AT_SYMLINK_NOFOLLOW == 0 { locate } else { locate | OFlags::NOFOLLOW };
    Ok(rustix::fs::openat2(start, path, locate, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?.into())
}
