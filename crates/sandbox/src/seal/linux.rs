//! Writes the copy to a tmpfs that is mounted nowhere until the tool's own root takes it, read-only, or else to disk.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use mcp_verify_verifier::{Content, Entry, Kind, Manifest, VerifiedTool};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::process::Pid;

use crate::backend::linux::mounts::{self, SEAL_CONTENT};
use crate::backend::linux::namespaces;
use crate::process::copy::DiskCopy;
use crate::process::setup::{self, Item, Items};
use crate::{Profile, process};

pub struct Seal {
    folder: OwnedFd,
    kind: Kind,
    /// This is `None` for a copy in memory.
    disk: Option<DiskCopy>,
    _maker: Option<Maker>,
}

/// The process that made the tmpfs. Its exit takes half a millisecond, which a launch need not wait for.
struct Maker(Pid);

impl Drop for Maker {
    fn drop(&mut self) {
        process::reap(self.0);
    }
}

impl Seal {
    /// Makes an empty tmpfs. That takes a user namespace, which only a new process can enter.
    #[allow(unsafe_code)]
    pub fn in_memory(kind: Kind) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let fail = |cause: io::Error| setup::fail(&theirs, &cause.into());
        let make = || {
            let mount = mounts::new_mount("tmpfs", &[("mode", "755".into()), ("size", "0".into())]);
            mount.and_then(|mount| setup::send(&theirs, Item::Seal, mount.as_fd())).unwrap_or_else(fail);
        };
        // SAFETY: the child has one thread, takes no lock, and uses no inherited descriptor but `theirs`.
        let maker = unsafe {
            process::fork(|| {
                process::close_all_but(&[theirs.as_fd()])
                    .and_then(|()| namespaces::spawn(libc::CLONE_NEWUSER | libc::CLONE_NEWNS, make))
                    .map_or_else(fail, process::reap)
            })
        }?;
        drop(theirs);
        let (maker, mut items) = (Maker(maker), Items::default());
        let received = setup::receive(&ours, &mut items, Some(Item::Seal));
        received.map_err(|failure| io::Error::other(format!("no user namespace: {}", failure.message)))?;
        let folder = items[Item::Seal as usize].take().ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Self { folder, kind, disk: None, _maker: Some(maker) })
    }

    pub fn on_disk(profile: &Profile, kind: Kind) -> io::Result<Self> {
        let disk = DiskCopy::new(profile)?;
        Ok(Self { folder: disk.folder.try_clone()?.into(), kind, disk: Some(disk), _maker: None })
    }

    /// The finished copy on disk. One in memory is written out, for where it turns out that it cannot be mounted.
    pub fn into_disk(self, profile: &Profile, tool: &VerifiedTool) -> io::Result<DiskCopy> {
        if let Some(disk) = self.disk {
            return disk.finish(SEAL_CONTENT, profile, tool);
        }
        let other = Self::on_disk(profile, self.kind)?;
        other.lay_out(tool.manifest())?;
        for entry in tool.manifest().entries().iter().filter(|it| matches!(it.content, Content::File { .. }))
        {
            let path = self.path_of(entry.path.as_str());
            let mut source =
                File::from(rustix::fs::openat(&self.folder, path, OFlags::CLOEXEC, Mode::empty())?);
            let mut copy = other.create(entry)?;
            io::copy(&mut source, &mut copy)?;
            copy.set_modified(source.metadata()?.modified()?)?;
        }
        other.into_disk(profile, tool)
    }

    /// Makes the folders and links. A manifest has no entry below another, so no later path passes a link.
    pub fn lay_out(&self, manifest: &Manifest) -> io::Result<()> {
        if self.kind == Kind::File {
            return Ok(());
        }
        self.make_folder("")?;
        let mut previous = "";
        for entry in manifest.entries() {
            // In byte order a folder's entries come together, so only the first of them makes it.
            let path = entry.path.as_str();
            let shared =
                path.bytes().zip(previous.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
            let mut new_folders = entry.path.folders().filter(|folder| folder.len() >= shared);
            new_folders.try_for_each(|folder| self.make_folder(folder))?;
            previous = path;
            if let Content::Link(target) = &entry.content {
                rustix::fs::symlinkat(target, &self.folder, self.path_of(path))?;
            }
        }
        Ok(())
    }

    pub fn create(&self, entry: &Entry) -> io::Result<File> {
        let is_executable = matches!(entry.content, Content::File { executable: true, .. });
        let mode = Mode::from(if is_executable { 0o755 } else { 0o644 });
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&self.folder, self.path_of(entry.path.as_str()), flags, mode)?;
        rustix::fs::fchmod(&file, mode)?;
        Ok(file.into())
    }

    /// The tmpfs, if the copy is in memory.
    pub fn mount(&self) -> Option<BorrowedFd<'_>> {
        self.disk.is_none().then(|| self.folder.as_fd())
    }

    fn make_folder(&self, path: &str) -> io::Result<()> {
        let folder = self.path_of(path);
        rustix::fs::mkdirat(&self.folder, &folder, Mode::from(0o755))?;
        // Whatever the umask, a tool under another account must be able to read its own copy.
        Ok(rustix::fs::chmodat(&self.folder, &folder, Mode::from(0o755), AtFlags::empty())?)
    }

    fn path_of(&self, path: &str) -> String {
        if self.kind == Kind::Tree { [SEAL_CONTENT, "/", path].concat() } else { SEAL_CONTENT.into() }
    }
}
