//! Changes what a running tool's private root shows at some paths.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{self, OpenTreeFlags, UnmountFlags};
use rustix::thread::move_into_link_name_space;

use super::Call;
use crate::backend::linux::mounts::is_gone;
use crate::backend::linux::{mounts, sys};
use crate::process;
use crate::view::{Access, Share};

/// Puts each share at its path, or removes what is there. The paths come outermost first.
#[allow(unsafe_code)]
pub fn apply(call: &Call<'_>, changes: &[(&Path, Option<&Share>)]) -> io::Result<()> {
    let namespace = |kind: &str| File::open(format!("/proc/{}/ns/{kind}", call.thread));
    let (users, mounts) = call.confirm((namespace("user")?, namespace("mnt")?))?;
    let (mut done, mut tell) = io::pipe()?;
    let apply = move || {
        if enter_and_apply(&users, &mounts, changes).is_ok() {
            let _ = tell.write_all(b"!");
        }
    };
    // Only a process with one thread can enter a user namespace.
    // SAFETY: the child only allocates and makes system calls.
    let helper = unsafe { process::fork(apply) }?;
    let result = done.read_exact(&mut [0]);
    process::reap(helper);
    result
}

fn enter_and_apply(users: &File, private: &File, changes: &[(&Path, Option<&Share>)]) -> io::Result<()> {
    // The right to copy mounts holds only in a mount namespace that the tool's user namespace owns.
    move_into_link_name_space(users.as_fd(), None)?;
    sys::unshare(libc::CLONE_NEWNS)?;
    let copy = |(path, share): &(&Path, Option<&Share>)| {
        let Some(Share::Whole { is_folder, .. }) = share else { return None };
        // What has gone again or cannot be opened stays out of sight.
        let source = mounts::open_exactly(path).ok().filter(|found| found.1 == *is_folder)?.0;
        Some(mounts::copy_of(source.as_fd(), "", Access::Read)).filter(|copy| !is_gone(copy))
    };
    let copies = changes.iter().map(|change| copy(change).transpose()).collect::<io::Result<Vec<_>>>()?;
    move_into_link_name_space(private.as_fd(), None)?;

    // This copy of the root has no mounts on it, so nothing done through it can reach a shared file.
    let root = mount::open_tree(CWD, "/", OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
    sys::change_mount(root.as_fd(), 0, libc::MOUNT_ATTR_RDONLY, false)?;
    rustix::process::fchdir(&root)?;
    rustix::process::umask(0o022.into());
    for (path, _) in changes.iter().rev() {
        while mount::unmount(*path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW).is_ok() {}
    }
    for ((path, share), copy) in changes.iter().zip(copies) {
        let place = path.strip_prefix("/").map_err(io::Error::other)?;
        match place.symlink_metadata() {
            Ok(found) if found.is_dir() => fs::remove_dir_all(place)?,
            Ok(_) => fs::remove_file(place)?,
            Err(_) if share.is_some() => fs::create_dir_all(place.parent().unwrap_or(place))?,
            Err(_) => {}
        }
        match (share, copy) {
            (Some(Share::Whole { is_folder, .. }), Some(copy)) => {
                if *is_folder { fs::create_dir(place) } else { fs::write(place, "") }?;
                match mounts::attach(copy.as_fd(), path) {
                    attached if !is_gone(&attached) => attached,
                    _ if *is_folder => fs::remove_dir(place),
                    _ => fs::remove_file(place),
                }?;
            }
            (Some(Share::Listed), _) => fs::create_dir(place)?,
            (Some(Share::Link(target)), _) => symlink(target, place)?,
            _ => {}
        }
    }
    Ok(())
}
