//! Makes the empty tmpfs of a seal. That takes a user namespace, which only a new process can enter.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::process::Pid;

use crate::backend::linux::{mounts, namespaces};
use crate::process;
use crate::process::setup::{self, Item, Items};

/// The process that makes a tmpfs. It works while the caller reads the manifest, and is reaped only when this
/// is dropped, so that a launch waits for neither its start nor its exit.
pub struct TmpfsMaker {
    process: Pid,
    socket: UnixStream,
}

impl TmpfsMaker {
    #[allow(unsafe_code)]
    pub fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let fail = |cause: io::Error| setup::fail(&theirs, &cause.into());
        let make = || {
            let mount = mounts::new_mount("tmpfs", &[("mode", "755".into()), ("size", "0".into())]);
            mount.and_then(|mount| setup::send(&theirs, Item::Seal, mount.as_fd())).unwrap_or_else(fail);
        };
        // SAFETY: the child has one thread, takes no lock, and uses no inherited descriptor but `theirs`.
        let process = unsafe {
            process::fork(|| {
                process::close_all_but(&[theirs.as_fd()])
                    .and_then(|()| namespaces::spawn(libc::CLONE_NEWUSER | libc::CLONE_NEWNS, make))
                    .map_or_else(fail, process::reap)
            })
        }?;
        Ok(Self { process, socket })
    }

    /// Waits for the tmpfs, which is mounted nowhere.
    pub fn receive(&self) -> io::Result<OwnedFd> {
        let mut items = Items::default();
        let received = setup::receive(&self.socket, &mut items, Some(Item::Seal));
        received.map_err(|failure| io::Error::other(format!("no user namespace: {}", failure.message)))?;
        items[Item::Seal as usize].take().ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}

impl Drop for TmpfsMaker {
    fn drop(&mut self) {
        process::reap(self.process);
    }
}
