//! A private root that holds the view and nothing else.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags,
};

use super::sys;
use crate::error::Context;
use crate::limits::mebibytes;
use crate::process::setup::Failure;
use crate::process::{MAX_TERMINALS, Plan, SHARED_MEMORY, TERMINALS, TMP};
use crate::view::{Access, RESOLVER};
use crate::{Error, Layer};

/// The name of the tree, or of the one file, in the seal's tmpfs.
pub const SEAL_CONTENT: &str = "tool";

const LINKS: [(&str, &str); 5] = [
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

/// What to mount where.
type Mounts = Vec<(PathBuf, OwnedFd)>;

/// Builds the root and moves into it. Returns the file system behind `/dev/shm`.
///
/// Only the failure of a step that no tool can influence marks this layer as unavailable. A tool can
/// disturb its grants, and could otherwise force a launch without namespaces or a seal.
pub fn enter(plan: &Plan<'_>) -> Result<OwnedFd, Failure> {
    let unavailable = Failure::of::<io::Error>(Layer::Namespaces);
    let (root, proc, memory) = file_systems(plan).map_err(&unavailable)?;
    let mut mounts = shares(plan)?;
    mounts.push(("/proc".into(), proc));
    mounts.push((TERMINALS.into(), terminals().map_err(&unavailable)?));
    move_into(&root, &memory, plan, &mut mounts).map_err(&unavailable)?;

    // Every place is made before anything is mounted, so nothing is ever created in a share.
    mounts.sort_by(|left, right| left.0.cmp(&right.0));
    let umask = rustix::process::umask(Mode::from(0o022));
    lay_out(plan, &mounts).context("lay out the tool's root")?;
    rustix::process::umask(umask);
    for (path, source) in &mounts {
        // A granted entry can be removed while the tool starts, as those of `/tmp` often are. The broker
        // brings such a path up to date before the tool first looks at it.
        let view = &plan.view;
        let is_followed = view.has_broker && view.granted.contains_key(path) && !view.fixed.contains(path);
        let attached = attach(source.as_fd(), path);
        if !(is_gone(&attached) && is_followed && path != plan.tree) {
            attached.context(format_args!("mount {}", path.display()))?;
        }
    }
    sys::change_mount(root.as_fd(), libc::MOUNT_ATTR_RDONLY, 0, false)?;
    Ok(memory)
}

/// Makes the file systems for the root, `/proc` and the tool's files in memory.
fn file_systems(plan: &Plan<'_>) -> io::Result<(OwnedFd, OwnedFd, OwnedFd)> {
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let proc = new_mount("proc", &[])?;
    sys::change_mount(proc.as_fd(), libc::MOUNT_ATTR_RDONLY, 0, false)?;
    Ok((new_mount("tmpfs", &[("mode", "755".into())])?, proc, memory_files(plan)?))
}

fn shares(plan: &Plan<'_>) -> Result<Mounts, Error> {
    let mut mounts = Vec::new();
    for (path, access) in plan.view.shares.iter().cloned() {
        // A grant inside a sealed tree would put the files on disk back over their copies.
        let is_copied = plan.seal.is_some() || plan.copy.is_some();
        let sealed = is_copied && access == Access::Read && path.starts_with(plan.tree);
        if access == Access::List || sealed || path == Path::new(SHARED_MEMORY) {
            continue;
        }
        let source = open_exactly(&path);
        // What cannot be opened stays out of sight. A `write` grant may be yet to be made.
        if source.is_ok() || access >= Access::Write && path.symlink_metadata().is_ok() {
            let copy = source.and_then(|(source, _)| copy_of(source.as_fd(), "", access));
            if !(is_gone(&copy) && access == Access::Read) {
                mounts.push((path.clone(), copy.context(format_args!("share {}", path.display()))?));
            }
        }
    }
    if let Some(copy) = &plan.copy {
        let source = open_exactly(&copy.relocation(plan.tree).path(plan.tree));
        let mount = source.and_then(|(source, _)| copy_of(source.as_fd(), "", Access::Read));
        mounts.push((plan.tree.into(), mount.context("share the copy")?));
    }
    Ok(mounts)
}

/// Adds the files in memory and the seal to `mounts`, and leaves the old root for the new.
fn move_into(root: &OwnedFd, memory: &OwnedFd, plan: &Plan<'_>, mounts: &mut Mounts) -> io::Result<()> {
    // Only an attached mount can be copied. The old /proc is a place that goes with the old root.
    attach(memory.as_fd(), Path::new("/proc"))?;
    // Each is a folder of its own, since a Landlock rule holds wherever its folder is mounted.
    // `/tmp` cannot be listed, so that nobody takes it for the host's and empty.
    let tmp = plan.has_own_tmp.then_some((TMP, "tmp", 0o1333));
    for (path, folder, mode) in [(SHARED_MEMORY, "shm", 0o1777)].into_iter().chain(tmp) {
        rustix::fs::mkdirat(memory, folder, Mode::empty())?;
        rustix::fs::chmodat(memory, folder, Mode::from(mode), AtFlags::empty())?;
        mounts.push((path.into(), copy_of(memory.as_fd(), folder, Access::Write)?));
    }
    if let Some(seal) = plan.seal {
        attach(seal, Path::new("/proc"))?;
        mounts.push((plan.tree.into(), copy_of(seal, SEAL_CONTENT, Access::Read)?));
    }
    attach(root.as_fd(), Path::new("/proc"))?;
    rustix::process::fchdir(root)?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}

/// Opens a canonical path, and says whether it is a folder. A link that was planted on the way
/// since the path was resolved is an error.
pub fn open_exactly(path: &Path) -> io::Result<(OwnedFd, bool)> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let opened = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    let is_folder = is_folder(opened.as_fd())?;
    Ok((opened, is_folder))
}

/// A new file system, not attached anywhere.
pub fn new_mount(kind: &str, options: &[(&str, String)]) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (option, value) in options {
        mount::fsconfig_set_string(&context, *option, value)?;
    }
    mount::fsconfig_create(&context)?;
    let mut flags = MountAttrFlags::MOUNT_ATTR_NOSUID;
    flags.set(MountAttrFlags::MOUNT_ATTR_NODEV, kind != "devpts");
    flags.set(MountAttrFlags::MOUNT_ATTR_NOEXEC, kind == "proc");
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

/// A set of pseudo-terminals that holds none of the host's.
fn terminals() -> io::Result<OwnedFd> {
    new_mount("devpts", &[("ptmxmode", "666".into()), ("max", MAX_TERMINALS.to_string())])
}

/// The sampler counts these files towards `memory_mb`. The size limits them between samples.
fn memory_files(plan: &Plan<'_>) -> io::Result<OwnedFd> {
    let quota = plan.profile.limits.memory_mb.map(mebibytes);
    // To tmpfs a size of 0 is no limit. Empty files cost memory too, so they are counted as a page each.
    let (size, files) =
        quota.map_or((0, 0), |bytes| (bytes.clamp(1, 1 << 60), (bytes >> 12).min(1 << 31) + 3));
    let options = [("mode", "755".into()), ("size", size.to_string()), ("nr_inodes", files.to_string())];
    new_mount("tmpfs", &options)
}

pub fn copy_of(source: BorrowedFd<'_>, below: &str, access: Access) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    let copy = mount::open_tree(source, below, flags)?;
    let read_only = if access == Access::Write { 0 } else { libc::MOUNT_ATTR_RDONLY };
    sys::change_mount(copy.as_fd(), libc::MOUNT_ATTR_NOSUID | read_only, 0, true)?;
    Ok(copy)
}

pub fn attach(source: BorrowedFd<'_>, path: &Path) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(source, "", open_exactly(path)?.0, "", flags)?)
}

/// Whether a mount failed because its source has been removed since it was opened.
pub fn is_gone<T>(mounted: &io::Result<T>) -> bool {
    mounted.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
}

fn lay_out(plan: &Plan<'_>, mounts: &[(PathBuf, OwnedFd)]) -> io::Result<()> {
    // Most places share a few parents, and asking the kernel about one again costs two calls.
    let mut made = BTreeSet::new();
    let mut make_parent = |path: &Path| {
        let parent = path.parent().unwrap_or(path);
        if made.insert(parent.as_os_str().to_owned()) { fs::create_dir_all(parent) } else { Ok(()) }
    };
    for (path, source) in mounts {
        make_parent(path)?;
        if is_folder(source.as_fd())? { fs::create_dir_all(path) } else { fs::write(path, "") }?;
    }
    for (path, access) in &plan.view.shares {
        if *access == Access::List { fs::create_dir_all(path) } else { make_parent(path) }?;
    }
    for (path, content) in RESOLVER {
        make_parent(path.as_ref())?;
        fs::write(path, content)?;
    }
    for path in plan.view.sockets.iter().filter(|path| path.symlink_metadata().is_err()) {
        make_parent(path)?;
        rustix::fs::mknodat(CWD, path, FileType::Socket, Mode::empty(), 0)?;
        rustix::fs::chmod(path, Mode::from(0o666))?;
    }
    let links = plan.view.links.iter().map(|(link, target)| (link.as_path(), target.as_path()));
    for (link, target) in links.chain(LINKS.map(|(link, target)| (link.as_ref(), target.as_ref()))) {
        make_parent(link)?;
        symlink(target, link).or_else(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => Ok(()),
            _ => Err(cause),
        })?;
    }
    Ok(())
}

fn is_folder(fd: BorrowedFd<'_>) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(fd)?.st_mode) == FileType::Directory)
}
