//! The state folder, which is a tool's `HOME` and persists between launches.
//!
//! The tool can put anything there, even while the launcher works in it. So the launcher reaches each
//! folder through the one above, and follows no link.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{self, AtFlags, CWD, Dir, FlockOperation, Gid, Mode, OFlags, Uid};
use rustix::io::{Errno, Result};

use super::folders;
use crate::error::Context;
use crate::event::Events;
use crate::{Error, Event, Profile};

/// Holds what was in the way of a link, so that nothing a tool has saved is lost.
const SET_ASIDE: &str = ".set-aside";
/// The longest name that file systems take.
const MAX_NAME: usize = 255;

pub struct State<'a> {
    /// The canonical path.
    pub path: PathBuf,
    pub profile: &'a Profile,
    events: &'a Events,
}

impl<'a> State<'a> {
    pub fn new(profile: &'a Profile, events: &'a Events) -> std::result::Result<Self, Error> {
        Ok(Self { path: folders::state(profile)?, profile, events })
    }

    /// Names the folder in an error.
    pub fn explain<T>(&self, result: Result<T>) -> std::result::Result<T, Error> {
        result.context(format_args!("prepare the state folder {}", self.path.display()))
    }

    /// Keeps other launches from changing the folder until the result is dropped. The tool can take this lock
    /// too, so the wait ends after two seconds.
    pub fn lock(&self) -> Result<OwnedFd> {
        let folder = self.open("".as_ref())?;
        for _ in 0..200 {
            if fs::flock(&folder, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK) {
                break;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(folder)
    }

    /// Opens an existing folder. Every path here is relative to the state folder.
    pub fn open(&self, folder: &Path) -> Result<OwnedFd> {
        folder.iter().try_fold(enter(CWD, self.path.as_os_str())?, enter)
    }

    /// Opens a folder, and makes it first if need be.
    pub fn make(&self, folder: &Path) -> Result<OwnedFd> {
        let (Some(parent), Some(name)) = (folder.parent(), folder.file_name()) else {
            return self.open(folder);
        };
        let parent = self.make(parent)?;
        match enter(&parent, name) {
            Err(Errno::NOENT) => {}
            Err(Errno::LOOP | Errno::NOTDIR) if name == SET_ASIDE => {
                fs::unlinkat(&parent, name, AtFlags::empty())?
            }
            Err(Errno::LOOP | Errno::NOTDIR) => self.set_aside(folder)?,
            opened => return opened,
        }
        unless_raced(fs::mkdirat(&parent, name, Mode::RWXU))?;
        let made = enter(&parent, name)?;
        if let Some((uid, gid)) = self.profile.account {
            fs::fchown(&made, Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)))?;
        }
        Ok(made)
    }

    pub fn names(&self, folder: &Path) -> Result<Vec<OsString>> {
        let names = Dir::new(self.open(folder)?)?.map(|entry| Ok(entry?.file_name().to_bytes().to_owned()));
        let names = names.collect::<Result<Vec<_>>>()?.into_iter().map(OsString::from_vec);
        Ok(names.filter(|name| name != "." && name != "..").collect())
    }

    pub fn has(&self, path: &Path) -> bool {
        self.at(path, |folder, name| fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)).is_ok()
    }

    pub fn target(&self, link: &Path) -> Option<PathBuf> {
        let target = self.at(link, |folder, name| fs::readlinkat(folder, name, Vec::new()));
        Some(OsString::from_vec(target.ok()?.into_bytes()).into())
    }

    /// Makes a link, and sets aside whatever has its place.
    pub fn link(&self, link: &Path, target: &Path) -> Result<()> {
        if self.target(link).as_deref() == Some(target) {
            return Ok(());
        }
        self.make(link.parent().unwrap_or(link))?;
        // An empty folder is nothing to keep.
        self.remove(link, AtFlags::REMOVEDIR).or_else(|_| self.set_aside(link))?;
        unless_raced(self.at(link, |folder, name| fs::symlinkat(target, folder, name)))
    }

    pub fn remove(&self, path: &Path, flags: AtFlags) -> Result<()> {
        match self.at(path, |folder, name| fs::unlinkat(folder, name, flags)) {
            Err(Errno::NOENT) => Ok(()),
            removed => removed,
        }
    }

    /// Moves something out of the way, and says where it went.
    pub fn set_aside(&self, path: &Path) -> Result<()> {
        let (aside, whole) = (self.make(SET_ASIDE.as_ref())?, flatten(path).into_vec());
        let numbered = |number: u64| {
            let ending = if number == 0 { String::new() } else { format!("~{number}") };
            OsString::from_vec(
                [&whole[..whole.len().min(MAX_NAME - ending.len())], ending.as_bytes()].concat(),
            )
        };
        let is_free = |name: &OsString| fs::statat(&aside, name, AtFlags::SYMLINK_NOFOLLOW).is_err();
        let name = (0..u64::MAX).map(numbered).find(is_free).ok_or(Errno::NOSPC)?;
        unless_raced(self.at(path, |folder, old| fs::renameat(folder, old, &aside, &name)).map(|()| {
            let to = self.path.join(SET_ASIDE).join(&name);
            self.events.report(Event::SetAside { from: self.path.join(path), to });
        }))
    }

    /// Moves back what was first set aside from a place, which must be free.
    pub fn put_back(&self, path: &Path) -> Result<()> {
        let put = |folder: &OwnedFd, name: &OsStr| {
            fs::renameat(self.open(SET_ASIDE.as_ref())?, flatten(path), folder, name)
        };
        unless_raced(self.at(path, put))
    }

    fn at<T>(&self, path: &Path, action: impl FnOnce(&OwnedFd, &OsStr) -> Result<T>) -> Result<T> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        action(&self.open(folder)?, name)
    }
}

/// A relative path as one name.
pub fn flatten(path: &Path) -> OsString {
    let escape = |byte: &u8| match byte {
        b'/' | b'%' => format!("%{byte:02X}").into_bytes(),
        _ => vec![*byte],
    };
    OsString::from_vec(path.as_os_str().as_bytes().iter().flat_map(escape).collect())
}

fn enter(folder: impl std::os::fd::AsFd, name: &OsStr) -> Result<OwnedFd> {
    fs::openat(folder, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

/// Another launch of the same tool may have made the same change a moment ago.
fn unless_raced(result: Result<()>) -> Result<()> {
    result.or_else(|cause| if matches!(cause, Errno::EXIST | Errno::NOENT) { Ok(()) } else { Err(cause) })
}
