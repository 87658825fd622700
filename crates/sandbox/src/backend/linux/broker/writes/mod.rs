//! Makes every change in a `write` grant for the tool.
//!
//! The kernel gives the tool only reading there, because it can neither exempt a name that does not exist yet
//! nor follow a path to a new inode. A call on any other path goes on in the kernel, so a tool that rewrites
//! its arguments after they were read gains nothing.

mod checks;

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use self::checks::{Checks, Denial, require};
use super::credentials::as_tool;
use super::lock::GrantLock;
use super::place::{self, Entry, Place, fd_path, reopen};
use super::request::{self, Name, Request};
use super::sidecars::Sidecars;
use super::{Answer, Broker, Call};
use crate::autorun::{self, PathClass};
use crate::backend::linux::sys;
use crate::error::Context;
use crate::view::View;
use crate::{Error, Profile};

pub struct Writes {
    pub checks: Checks,
    pub sidecars: Sidecars,
    lock: GrantLock,
    /// Whether the broker's thread has a umask of its own, once that has been tried.
    has_own_umask: Option<bool>,
}

impl Writes {
    pub fn new(profile: &Profile, view: &View) -> Result<Self, Error> {
        let path = profile.state.with_file_name(".writes.lock");
        Ok(Self {
            checks: Checks::new(profile, view),
            sidecars: Sidecars::default(),
            lock: GrantLock::open(&path).context(format_args!("open {}", path.display()))?,
            has_own_umask: None,
        })
    }

    pub(super) fn answer(
        &mut self,
        broker: &Broker,
        call: &Call<'_>,
        request: &Request,
    ) -> io::Result<Answer> {
        let (name, source) = match *request {
            Request::Open(_, flags, _) if !request::changes(flags) => return Ok(Answer::Proceed),
            Request::Link(from, to) | Request::Rename(from, to, _) => (to, Some(from)),
            Request::Open(name, ..)
            | Request::MayWrite(name, _)
            | Request::MakeFolder(name, _)
            | Request::MakeNode(name, _)
            | Request::Symlink(name)
            | Request::Remove(name)
            | Request::RemoveFolder(name) => (name, None),
        };
        let source = source.map(|name| self.find(broker, call, name, request, None)).transpose()?;
        let place = self.find(broker, call, name, request, source.as_ref().and_then(Option::as_ref))?;
        let (place, source) = match (place, source) {
            (None, None | Some(None)) => return Ok(Answer::Proceed),
            (Some(place), Some(None)) => {
                let draft = draft_for(broker, call, request, &place).ok_or(Errno::XDEV)?;
                (place, Some(draft))
            }
            // To the tool, a grant is another file system than its own folders, so it copies between them.
            (None, Some(Some(_))) => return Err(Errno::XDEV.into()),
            (Some(place), source) => (place, source.flatten()),
        };
        if !self.lock.try_lock(source.iter().chain([&place]).map(|place| place.grant.as_path()))? {
            return Ok(Answer::Later);
        }
        let answer = self.perform(broker, call, request, &place, source.as_ref());
        self.lock.unlock()?;
        answer.map_err(|refusal| refusal.report(broker))
    }

    /// The place of a canonical path, if a `write` grant covers it.
    pub fn place(&self, broker: &Broker, path: PathBuf) -> Option<Place> {
        let grant = broker.view.write_grant(&path).or_else(|| self.sidecars.grant_of(&broker.view, &path))?;
        Some(Place { grant: grant.path.clone(), path })
    }

    fn find(
        &self,
        broker: &Broker,
        call: &Call<'_>,
        name: Name,
        request: &Request,
        source: Option<&Place>,
    ) -> io::Result<Option<Place>> {
        let Ok(named) = call.path(name.index) else { return Ok(None) };
        let Some(path) = place::locate(broker, call, name.folder, &named, name.flags) else {
            return Ok(None);
        };
        let is_new = |flags: OFlags| flags.contains(OFlags::CREATE) && path.symlink_metadata().is_err();
        let place = match (self.place(broker, path.clone()), request) {
            (None, Request::Open(_, flags, _)) => Sidecars::temporary_for(&broker.view, &path)
                .filter(|_| is_new(*flags))
                .map(|grant| Place { grant: grant.path.clone(), path }),
            (place, _) => place,
        };
        // The canonical path has lost a final `/` or `/.`, which the kernel gives a meaning.
        let bytes = named.as_os_str().as_bytes();
        let is_dot =
            matches!(bytes.rsplit(|byte| *byte == b'/').find(|part| !part.is_empty()), Some(b"." | b".."));
        match (&place, request) {
            (None, _) | (_, Request::MayWrite(..) | Request::MakeFolder(..) | Request::Open(..))
                if is_dot => {}
            (_, Request::Remove(_)) if is_dot => return Err(Errno::ISDIR.into()),
            _ if is_dot => return Err(Errno::INVAL.into()),
            (_, Request::MakeFolder(..)) => {}
            (Some(place), _)
                if bytes.ends_with(b"/") && !source.unwrap_or(place).path.symlink_metadata()?.is_dir() =>
            {
                return Err(Errno::NOTDIR.into());
            }
            _ => {}
        }
        Ok(place)
    }

    fn perform(
        &mut self,
        broker: &Broker,
        call: &Call<'_>,
        request: &Request,
        place: &Place,
        source: Option<&Place>,
    ) -> Result<Answer, Denial> {
        let entry = place.entry(broker)?;
        let Entry { folder, name, found } = &entry;
        let act = |action: &dyn Fn() -> rustix::io::Result<()>| as_tool(broker.account, || Ok(action()?));
        match (request, source) {
            (&Request::Open(_, flags, mode), _) => {
                return self.open(broker, call, place, &entry, flags, mode);
            }
            (&Request::MayWrite(_, mode), _) => {
                let (file, wanted) = (fd_path(&entry.existing()?.0), fs::Access::from_bits_retain(mode as _));
                act(&|| fs::accessat(CWD, &file, wanted, AtFlags::EACCESS))?;
            }
            (
                Request::MakeFolder(..) | Request::MakeNode(..) | Request::Symlink(_) | Request::Link(..),
                _,
            ) if found.is_some() => {
                return Err(Errno::EXIST.into());
            }
            (&Request::MakeFolder(_, mode), _) => {
                self.checks.check_kind(broker, place, FileType::Directory)?;
                require(!autorun::decides_repository(&place.path), place)?;
                let mode = self.creation_mode(call, mode)?;
                act(&|| fs::mkdirat(folder, *name, mode))?;
            }
            (&Request::MakeNode(_, mode), _) => {
                let kind =
                    FileType::from_raw_mode(if mode & libc::S_IFMT == 0 { libc::S_IFREG } else { mode });
                if !matches!(kind, FileType::RegularFile | FileType::Fifo | FileType::Socket) {
                    return Err(Errno::PERM.into());
                }
                self.checks.check_create(broker, place, &entry, kind)?;
                let mode = self.creation_mode(call, mode)?;
                act(&|| fs::mknodat(folder, *name, kind, mode, 0))?;
            }
            (Request::Symlink(_), _) => {
                self.checks.check_create(broker, place, &entry, FileType::Symlink)?;
                let target = call.path(0)?;
                self.checks.check_target(place, &target)?;
                act(&|| fs::symlinkat(&target, folder, *name))?;
            }
            (Request::Link(..), Some(source)) => {
                let from = source.entry(broker)?;
                let (file, metadata) = from.existing()?;
                self.checks.check_content(source, metadata)?;
                self.checks.check_create(broker, place, &entry, kind_of(metadata))?;
                if metadata.is_symlink() {
                    self.checks.check_links(source, place)?;
                }
                act(&|| fs::linkat(CWD, fd_path(file), folder, *name, AtFlags::SYMLINK_FOLLOW))?;
            }
            (&Request::Rename(.., flags), Some(source)) => {
                self.rename(broker, source, place, &entry, flags)?
            }
            (Request::Remove(_), _) => {
                match (kind_of(&entry.existing()?.1), self.checks.classify(place)) {
                    (FileType::Directory, _) => return Err(Errno::ISDIR.into()),
                    (_, PathClass::Checked(document)) => {
                        _ = self.checks.check_text(document, place, &entry, b"")?
                    }
                    (kind, _) => self.checks.check_remove(place, kind)?,
                }
                act(&|| fs::unlinkat(folder, *name, AtFlags::empty()))?;
            }
            (Request::RemoveFolder(_), _) => {
                require(!autorun::decides_repository(&place.path), place)?;
                act(&|| fs::unlinkat(folder, *name, AtFlags::REMOVEDIR))?;
            }
            (Request::Link(..) | Request::Rename(..), None) => return Err(Errno::XDEV.into()),
        }
        Ok(Answer::Done)
    }

    fn open(
        &mut self,
        broker: &Broker,
        call: &Call<'_>,
        place: &Place,
        entry: &Entry<'_>,
        flags: OFlags,
        mode: u32,
    ) -> Result<Answer, Denial> {
        let opened = match &entry.found {
            // A file with no name has no path to judge. Callers fall back to a named one.
            _ if flags.contains(OFlags::TMPFILE) => return Err(Errno::OPNOTSUPP.into()),
            Some(_) if flags.contains(OFlags::CREATE | OFlags::EXCL) => return Err(Errno::EXIST.into()),
            Some((file, metadata)) => {
                match kind_of(metadata) {
                    FileType::RegularFile | FileType::Fifo => self.checks.check_content(place, metadata)?,
                    FileType::Directory => return Err(Errno::ISDIR.into()),
                    FileType::Symlink => return Err(Errno::LOOP.into()),
                    _ => return Err(Errno::ACCESS.into()),
                }
                let waits = metadata.file_type().is_fifo() && !flags.contains(OFlags::NONBLOCK);
                match as_tool(broker.account, || reopen(file, flags)) {
                    Err(cause) if waits && cause.raw_os_error() == Some(libc::ENXIO) => {
                        return Ok(Answer::Later);
                    }
                    opened => opened?,
                }
            }
            None if !flags.contains(OFlags::CREATE) => return Err(Errno::NOENT.into()),
            None => {
                self.checks.check_create(broker, place, entry, FileType::RegularFile)?;
                let is_sidecar = !place.path.starts_with(&place.grant);
                if is_sidecar {
                    self.sidecars.require_room()?;
                }
                let (ours, mode) = (flags | OFlags::EXCL | OFlags::CLOEXEC, self.creation_mode(call, mode)?);
                match as_tool(broker.account, || Ok(fs::openat(&entry.folder, entry.name, ours, mode)?)) {
                    // Another program made the file meanwhile.
                    Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => return Ok(Answer::Later),
                    Ok(opened) if is_sidecar => {
                        self.sidecars.claim(place);
                        opened
                    }
                    opened => opened?,
                }
            }
        };
        Ok(call.give(&opened, flags)?)
    }

    fn rename(
        &mut self,
        broker: &Broker,
        source: &Place,
        place: &Place,
        to: &Entry<'_>,
        flags: RenameFlags,
    ) -> Result<(), Denial> {
        let from = source.entry(broker)?;
        let (file, metadata) = from.existing()?;
        let kind = kind_of(metadata);
        if !(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE).contains(flags) {
            return Err(Errno::INVAL.into());
        }
        self.checks.check_remove(source, kind)?;
        if let (PathClass::Checked(document), true) = (self.checks.classify(place), flags.is_empty()) {
            let text = as_tool(broker.account, || autorun::read_bytes(&fd_path(file)))?;
            let is_own = self.checks.check_text(document, place, to, &text)?;
            let copy = as_tool(broker.account, || replace_with_copy(&from, to, &text[..], metadata.mode()))?;
            if is_own {
                self.checks.note_own(&copy);
            }
            return Ok(());
        }
        self.checks.check_create(broker, place, to, kind)?;
        if broker.view.is_own(&source.path) {
            let copy =
                || replace_with_copy(&from, to, File::from(reopen(file, OFlags::RDONLY)?), metadata.mode());
            return if metadata.is_file() {
                Ok(as_tool(broker.account, copy).map(drop)?)
            } else {
                Err(Errno::XDEV.into())
            };
        }
        if flags.contains(RenameFlags::EXCHANGE) {
            let other = kind_of(&to.existing()?.1);
            self.checks.check_remove(place, other)?;
            self.checks.check_create(broker, source, &from, other)?;
            self.checks.check_links(place, source)?;
        }
        self.checks.check_links(source, place)?;
        let rename = || Ok(fs::renameat_with(&from.folder, from.name, &to.folder, to.name, flags)?);
        Ok(as_tool(broker.account, rename)?)
    }

    /// The mode to create a file with, so that the caller's umask applies.
    fn creation_mode(&mut self, call: &Call<'_>, mode: u32) -> io::Result<Mode> {
        let (mode, umask) = (Mode::from_bits_truncate(mode) - Mode::SUID, call.umask()?);
        // Containers forbid this. There the launcher's umask applies as well, and a default ACL lifts neither.
        if !*self.has_own_umask.get_or_insert_with(|| sys::unshare(libc::CLONE_FS).is_ok()) {
            return Ok(mode - umask);
        }
        rustix::process::umask(umask);
        Ok(mode)
    }
}

/// The file in the tool's own folders that it is renaming over a granted file of the person's home. A tool
/// drafts such a file beside the link in its `HOME`, and so expects the rename to work.
fn draft_for(broker: &Broker, call: &Call<'_>, request: &Request, place: &Place) -> Option<Place> {
    let &Request::Rename(from, _, flags) = request else { return None };
    let path = place::locate(broker, call, from.folder, &call.path(from.index).ok()?, from.flags)?;
    let is_linked = broker.view.home_links.iter().any(|(_, real)| *real == place.path);
    let grant = path.parent()?.to_owned();
    // The tool's `/dev/shm` is not among these, since for the launcher that path is the host's.
    let is_own = broker.view.own_folders().any(|own| grant.starts_with(own));
    (flags.is_empty() && is_linked && is_own).then_some(Place { path, grant })
}

fn kind_of(file: &Metadata) -> FileType {
    FileType::from_raw_mode(file.mode())
}

/// Renames by way of a new inode, because the tool may still hold the old one open and write to it later.
fn replace_with_copy(
    from: &Entry<'_>,
    to: &Entry<'_>,
    mut content: impl Read,
    mode: u32,
) -> io::Result<Metadata> {
    let folder = fd_path(&to.folder);
    let mut copy = tempfile::NamedTempFile::new_in(&folder)?;
    io::copy(&mut content, &mut copy)?;
    fs::fchmod(copy.as_file(), Mode::from_bits_truncate(mode & 0o775))?;
    let copy = copy.persist(folder.join(to.name))?;
    fs::unlinkat(&from.folder, from.name, AtFlags::empty())?;
    copy.metadata()
}
