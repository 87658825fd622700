use std::io;
use std::os::fd::OwnedFd;

use rustix::event::{EventfdFlags, eventfd};
use rustix::process::Pid;

use super::memory::Memory;
use super::written::Written;
use crate::backend::linux::procfs;

/// A tool's processes, their memory, and the files that they write.
pub struct ProcessTree {
    pub reaper: Pid,
    /// Whether they are in namespaces, below a first process of ours.
    pub has_namespaces: bool,
    /// Becomes readable when one of them forks, if the broker is told of every fork.
    pub forks: Option<OwnedFd>,
    pub memory: Memory,
    pub written: Written,
}

impl ProcessTree {
    pub fn new(
        reaper: Pid,
        has_namespaces: bool,
        broker_sees_forks: bool,
        memory: Memory,
    ) -> io::Result<Self> {
        let forks = broker_sees_forks.then(|| eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK));
        Ok(Self { reaper, has_namespaces, forks: forks.transpose()?, memory, written: Written::default() })
    }

    pub fn announce_fork(&self) {
        self.forks.iter().for_each(|forks| _ = rustix::io::write(forks, &1u64.to_ne_bytes()));
    }

    pub fn members(&self) -> Vec<Pid> {
        self.reaper_and_members().1
    }

    /// Returns our process that reaps the tool's orphans, and the tool's own processes.
    pub(super) fn reaper_and_members(&self) -> (Pid, Vec<Pid>) {
        let mut all = procfs::descendants(self.reaper);
        (if self.has_namespaces && !all.is_empty() { all.remove(0) } else { self.reaper }, all)
    }
}
