//! The memory that a tool really uses. Address space that it has only reserved costs nothing, and
//! runtimes reserve gigabytes of it for stacks and heaps.
#![allow(unsafe_code)]

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::process::Pid;

use super::disk::Disk;
use crate::backend::linux::{mounts, procfs};

/// What the kernel spends on a thread's stack and on a file in memory, which no process's size shows.
const THREAD_BYTES: u64 = 16 << 10;
const FILE_BYTES: u64 = 1 << 10;
/// A mapping is announced before it is made, so `/proc` may not show it for a moment.
const MAPPING_DELAY: Duration = Duration::from_secs(1);

pub struct Memory {
    /// The tmpfs behind the private `/dev/shm`.
    files: Option<OwnedFd>,
    /// The folder that stands in for that without namespaces, and what it last held.
    folder: PathBuf,
    in_folder: AtomicU64,
    mappings: Mutex<Mappings>,
}

/// One measurement of a tool's memory, in bytes. Mapped files, the sealed copy among them, are left out.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub total: u64,
    /// The part that is surely not counted twice: the largest process, and the files in memory.
    pub certain: u64,
}

/// A tool's anonymous shared mappings. A page of one stays allocated after every process has let go
/// of it, and then shows only in the machine's total of shared memory.
#[derive(Default)]
struct Mappings {
    /// The length and the time of each that may still exist.
    announced: Vec<(u64, Instant)>,
    /// The lowest that the machine's total has been since the first of them.
    baseline: u64,
}

/// The bytes of one process.
#[derive(Clone, Copy, Default)]
struct Size {
    private: u64,
    shared: u64,
}

impl Memory {
    pub fn new(files: Option<OwnedFd>, folder: PathBuf) -> Self {
        Self { files, folder, in_folder: 0.into(), mappings: Mutex::default() }
    }

    /// Opens the folder that the tool knows as `/dev/shm`.
    pub fn open_folder(&self) -> io::Result<OwnedFd> {
        let Some(files) = &self.files else {
            return Ok(mounts::open_exactly(&self.folder)?.0);
        };
        Ok(rustix::fs::openat(files, "shm", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
    }

    /// Measures the stand-in for `/dev/shm`, which a tool can also write by its real path, unseen by the broker.
    pub(super) fn measure_folder(&self, members: &[Pid]) {
        if self.files.is_none() {
            self.in_folder.store(Disk::new(self.folder.clone()).measure(members, u64::MAX).0, Relaxed);
        }
    }

    /// Notes a shared mapping that is about to be made.
    pub fn announce_mapping(&self, length: u64, members: impl FnOnce() -> Vec<Pid>) {
        let mut mappings = self.mappings();
        // A list this long is mostly of mappings that are gone.
        if mappings.announced.len() % 1024 == 1023 {
            mappings.forget_unmapped(&members());
        }
        if mappings.announced.is_empty() {
            mappings.baseline = machine_shared().unwrap_or(0);
        }
        mappings.announced.push((length, Instant::now()));
    }

    /// Measures the processes. A total within `limit` may be too high: the exact figures are slow
    /// to read, and are read only when they matter.
    pub(super) fn read(&self, members: &[Pid], limit: u64) -> Reading {
        let files = self.in_files();
        let sizes: Vec<_> = members.iter().map(|pid| resident(*pid)).collect();
        let certain = files + sizes.iter().map(|size| size.private).max().unwrap_or(0);
        let total = |sizes: &[Size]| {
            let visible = sizes.iter().map(|size| size.shared).sum();
            files + sizes.iter().map(|size| size.private).sum::<u64>() + self.mappings().used(visible)
        };
        let estimate = total(&sizes);
        if estimate <= limit || certain > limit {
            return Reading { total: estimate, certain };
        }
        // The estimate counts a page twice where a fork has left it in two processes.
        self.mappings().forget_unmapped(members);
        let threads: Vec<_> = members.iter().map(|pid| procfs::live_thread(*pid)).collect();
        let distinct = (threads.iter().enumerate())
            .filter(|(index, one)| !threads[..*index].iter().any(|other| share_address_space(**one, *other)));
        let sizes: Vec<_> = distinct.map(|(_, thread)| proportional(*thread)).collect();
        Reading { total: total(&sizes), certain }
    }

    /// Whether `/dev/shm` has no room left, which the tool sees only as a full disk.
    pub(super) fn is_full(&self) -> bool {
        self.tmpfs_usage().is_some_and(|room| room.f_blocks > 0 && (room.f_bavail == 0 || room.f_ffree == 0))
    }

    fn in_files(&self) -> u64 {
        self.tmpfs_usage().map_or(self.in_folder.load(Relaxed), |room| {
            room.f_blocks.saturating_sub(room.f_bfree) * room.f_frsize
                + room.f_files.saturating_sub(room.f_ffree) * FILE_BYTES
        })
    }

    fn tmpfs_usage(&self) -> Option<rustix::fs::StatVfs> {
        rustix::fs::fstatvfs(self.files.as_ref()?).ok()
    }

    fn mappings(&self) -> MutexGuard<'_, Mappings> {
        self.mappings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Mappings {
    /// The mappings hold no more than their lengths, and no more than the machine's total has grown. Other
    /// programs can lower that total, so what the processes show counts in any case.
    fn used(&mut self, visible: u64) -> u64 {
        let lengths = self.announced.iter().fold(0, |sum: u64, (length, _)| sum.saturating_add(*length));
        if lengths <= visible {
            return lengths;
        }
        let Some(now) = machine_shared() else { return lengths.min(u64::MAX / 2) };
        self.baseline = self.baseline.min(now);
        (now - self.baseline).clamp(visible, lengths)
    }

    /// `/proc` tells how many shared objects are left but not their lengths, so the largest are kept.
    fn forget_unmapped(&mut self, members: &[Pid]) {
        if self.announced.is_empty() {
            return;
        }
        let mut objects = BTreeSet::new();
        for pid in members {
            let Ok(maps) = fs::read(format!("/proc/{}/maps", procfs::live_thread(*pid))) else { return };
            for line in String::from_utf8_lossy(&maps).lines() {
                if let [_, mode, _, _, inode, name, ..] =
                    line.split_ascii_whitespace().collect::<Vec<_>>()[..]
                    && mode.ends_with('s')
                    && (name == "/dev/zero" || name.starts_with("[anon") || name.starts_with("/anon"))
                {
                    objects.insert(inode.to_owned());
                }
            }
        }
        self.announced.sort_unstable_by_key(|(length, _)| Reverse(*length));
        let mut rank = 0;
        self.announced.retain(|(_, time)| {
            rank += 1;
            rank <= objects.len() || time.elapsed() < MAPPING_DELAY
        });
    }
}

/// A process's size with every page counted in full.
fn resident(pid: Pid) -> Size {
    let read = |thread: Pid| {
        let status = fs::read(format!("/proc/{thread}/status")).ok()?;
        let sum = |names: &[&str]| procfs::sum_in(&status, names);
        let pages = sum(&["RssAnon", "VmSwap", "VmPTE"])? << 10;
        let private = pages + sum(&["Threads"]).unwrap_or(1) * THREAD_BYTES;
        Some(Size { private, shared: sum(&["RssShmem"]).unwrap_or(0) << 10 })
    };
    read(pid).or_else(|| read(procfs::live_thread(pid))).unwrap_or_default()
}

/// A process's size with each page divided among the processes that have it.
fn proportional(thread: Pid) -> Size {
    let read = || {
        let pages = fs::read(format!("/proc/{thread}/smaps_rollup")).ok()?;
        let status = fs::read(format!("/proc/{thread}/status")).ok()?;
        let kibibytes = procfs::sum_in(&pages, &["Pss_Anon"])?
            + procfs::sum_in(&pages, &["SwapPss"]).unwrap_or(0)
            + procfs::sum_in(&status, &["VmPTE"])?;
        let private = (kibibytes << 10) + procfs::sum_in(&status, &["Threads"])? * THREAD_BYTES;
        Some(Size { private, shared: procfs::sum_in(&pages, &["Pss_Shmem"])? << 10 })
    };
    read().unwrap_or_else(|| resident(thread))
}

/// Whether two processes have the very same memory, as they do between `vfork` and `exec`. The
/// answer is no where the kernel will not say.
fn share_address_space(one: Pid, other: Pid) -> bool {
    const KCMP_VM: libc::c_int = 1;
    let [one, other] = [one, other].map(Pid::as_raw_pid);
    // SAFETY: with this kind of comparison the call takes plain numbers and touches no memory.
    unsafe { libc::syscall(libc::SYS_kcmp, one, other, KCMP_VM, 0usize, 0usize) == 0 }
}

/// The shared memory of the whole machine. Any page in swap could be part of it.
fn machine_shared() -> Option<u64> {
    let totals = fs::read("/proc/meminfo").ok()?;
    let total = |name| procfs::sum_in(&totals, &[name]);
    Some((total("Shmem")? + total("SwapTotal")?).saturating_sub(total("SwapFree")?) << 10)
}
