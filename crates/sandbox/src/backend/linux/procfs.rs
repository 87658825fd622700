//! What `/proc` says of a tool's processes.

use std::fs;

use rustix::process::Pid;

pub struct Stat {
    pub parent: i32,
    pub group: i32,
    /// Its own time, in clock ticks.
    pub ticks: u64,
    /// The time of the children that it has reaped.
    pub reaped_ticks: u64,
}

/// Every process below `root`, parents first. Zombies are included, since each holds a process id.
pub fn descendants(root: Pid) -> Vec<Pid> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
            let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            found.extend(list.split_ascii_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)));
        }
        next += 1;
    }
    found.split_off(1)
}

pub fn stat(pid: Pid) -> Option<Stat> {
    stat_in(&fs::read(format!("/proc/{pid}/stat")).ok()?)
}

/// Like [`stat`], for a file that has been read.
pub fn stat_in(bytes: &[u8]) -> Option<Stat> {
    // The name comes first, in brackets, and the process chooses its bytes.
    let text = str::from_utf8(bytes.rsplit(|byte| *byte == b')').next()?).ok()?;
    let fields: Vec<_> = text.split_ascii_whitespace().collect();
    let ticks = |first: usize| {
        fields.get(first..first + 2)?.iter().map(|field| field.parse::<u64>().ok()).sum::<Option<u64>>()
    };
    let id = |index: usize| fields.get(index)?.parse().ok();
    Some(Stat { parent: id(1)?, group: id(2)?, ticks: ticks(11)?, reaped_ticks: ticks(13)? })
}

/// The sum of some `Name: number` lines of a file such as `status`; `None` if none is there.
pub fn sum(pid: Pid, file: &str, names: &[&str]) -> Option<u64> {
    sum_in(&fs::read(format!("/proc/{pid}/{file}")).ok()?, names)
}

/// Like [`sum`], for a file that has been read.
pub fn sum_in(content: &[u8], names: &[&str]) -> Option<u64> {
    let text = String::from_utf8_lossy(content);
    let values =
        text.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| names.contains(name));
    values
        .filter_map(|(_, value)| value.split_ascii_whitespace().next()?.parse().ok())
        .reduce(|a: u64, b| a + b)
}

/// A thread that still has the process's memory and descriptors: the first may have exited.
pub fn live_thread(pid: Pid) -> Pid {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut threads = threads.filter_map(|thread| Pid::from_raw(thread.file_name().to_str()?.parse().ok()?));
    threads.find(|thread| sum(*thread, "status", &["VmPTE"]).is_some()).unwrap_or(pid)
}
