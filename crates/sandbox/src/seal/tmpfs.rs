//! The sealed copy: a tmpfs that is mounted nowhere until the tool's own root takes it, read-only.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use mcp_verify_verifier::{Content, Entry, Kind, Manifest};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::process::Pid;

use crate::backend::linux::mounts::{self, SEAL_CONTENT};
use crate::backend::linux::namespaces;
use crate::process::setup::{self, Item, Items};
use crate::{Layer, process};

pub struct Seal {
    mount: OwnedFd,
    kind: Kind,
    _maker: Maker,
}

/// The process that made the tmpfs. Its exit takes half a millisecond, which a launch need not wait for.
struct Maker(Pid);

impl Drop for Maker {
    fn drop(&mut self) {
        process::reap(self.0);
    }
}

impl Seal {
    /// Only a private root can show the copy at the tool's path.
    pub const NEEDS: &[Layer] = &[Layer::Namespaces];

    /// Makes an empty tmpfs. That takes a user namespace, which only a new process can enter.
    #[allow(unsafe_code)]
    pub fn new(kind: Kind) -> io::Result<Self> {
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
        let mount = items[Item::Seal as usize].take().ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Self { mount, kind, _maker: maker })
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
                rustix::fs::symlinkat(target, &self.mount, self.path_of(path))?;
            }
        }
        Ok(())
    }

    pub fn create(&self, entry: &Entry) -> io::Result<File> {
        let is_executable = matches!(entry.content, Content::File { executable: true, .. });
        let mode = Mode::from(if is_executable { 0o755 } else { 0o644 });
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&self.mount, self.path_of(entry.path.as_str()), flags, mode)?;
        rustix::fs::fchmod(&file, mode)?;
        Ok(file.into())
    }

    pub fn mount(&self) -> BorrowedFd<'_> {
        self.mount.as_fd()
    }

    fn make_folder(&self, path: &str) -> io::Result<()> {
        let folder = self.path_of(path);
        rustix::fs::mkdirat(&self.mount, &folder, Mode::from(0o755))?;
        // Whatever the umask, a tool under another account must be able to read its own copy.
        Ok(rustix::fs::chmodat(&self.mount, &folder, Mode::from(0o755), AtFlags::empty())?)
    }

    fn path_of(&self, path: &str) -> String {
        if self.kind == Kind::Tree { [SEAL_CONTENT, "/", path].concat() } else { SEAL_CONTENT.into() }
    }
}
