//! Writes the copy to a tmpfs that is mounted nowhere until the tool's own root takes it, read-only, or else to disk.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use mcp_verify_verifier::{Content, Entry, Kind, Manifest, VerifiedTool};
use rustix::fs::{AtFlags, Mode, OFlags};

use super::TmpfsMaker;
use crate::Profile;
use crate::backend::linux::mounts::SEAL_CONTENT;
use crate::process::copy::DiskCopy;

/// The mode of folders and executable files, which anyone may read and run.
const SHARED: Mode = Mode::from_bits_retain(0o755);
/// The mode of other files.
const READABLE: Mode = Mode::from_bits_retain(0o644);

pub struct Seal {
    folder: OwnedFd,
    kind: Kind,
    /// This is `None` for a copy in memory.
    disk: Option<DiskCopy>,
    /// Whether the umask takes away rights that a tool under another account needs to read its own copy.
    is_masked: bool,
    _maker: Option<TmpfsMaker>,
}

impl Seal {
    pub fn in_memory(maker: TmpfsMaker, kind: Kind) -> io::Result<Self> {
        Self::new(maker.receive()?, kind, None, Some(maker))
    }

    pub fn on_disk(profile: &Profile, kind: Kind) -> io::Result<Self> {
        let disk = DiskCopy::new(profile)?;
        Self::new(disk.folder.try_clone()?.into(), kind, Some(disk), None)
    }

    /// Makes a tree's top folder, whose mode shows whether each later mode has to be set by a call of its own.
    fn new(
        folder: OwnedFd,
        kind: Kind,
        disk: Option<DiskCopy>,
        maker: Option<TmpfsMaker>,
    ) -> io::Result<Self> {
        let mut is_masked = true;
        if kind == Kind::Tree {
            rustix::fs::mkdirat(&folder, SEAL_CONTENT, SHARED)?;
            is_masked =
                Mode::from(rustix::fs::statat(&folder, SEAL_CONTENT, AtFlags::empty())?.st_mode) != SHARED;
            rustix::fs::chmodat(&folder, SEAL_CONTENT, SHARED, AtFlags::empty())?;
        }
        Ok(Self { folder, kind, disk, is_masked, _maker: maker })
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
        self.make_file(entry.path.as_str(), if is_executable { SHARED } else { READABLE })
    }

    /// Adds a folder of Node's compile cache to a tree in memory. It fails if the tree has such a folder itself.
    pub fn add_node_cache(&self, folder: &str, files: &[(&str, &[u8])]) -> io::Result<()> {
        let mut names = files.iter().map(|(name, _)| *name).chain([folder]);
        if self.disk.is_some() || names.any(|name| name.contains('/')) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let top = crate::command::NODE_CACHE;
        self.make_folder(top)?;
        self.make_folder(&format!("{top}/{folder}"))?;
        for (name, bytes) in files {
            self.make_file(&format!("{top}/{folder}/{name}"), READABLE)?.write_all(bytes)?;
        }
        Ok(())
    }

    /// The tmpfs, if the copy is in memory.
    pub fn mount(&self) -> Option<BorrowedFd<'_>> {
        self.disk.is_none().then(|| self.folder.as_fd())
    }

    fn make_file(&self, path: &str, mode: Mode) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&self.folder, self.path_of(path), flags, mode)?;
        if self.is_masked {
            rustix::fs::fchmod(&file, mode)?;
        }
        Ok(file.into())
    }

    fn make_folder(&self, path: &str) -> io::Result<()> {
        let folder = self.path_of(path);
        rustix::fs::mkdirat(&self.folder, &folder, SHARED)?;
        if self.is_masked {
            rustix::fs::chmodat(&self.folder, &folder, SHARED, AtFlags::empty())?;
        }
        Ok(())
    }

    fn path_of(&self, path: &str) -> String {
        if self.kind == Kind::Tree { [SEAL_CONTENT, "/", path].concat() } else { SEAL_CONTENT.into() }
    }
}
