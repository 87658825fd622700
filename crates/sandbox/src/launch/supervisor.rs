//! The launcher's thread that holds a tool to its limits.

use std::io::Read;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

use super::reaper;
use crate::backend::Monitor;
use crate::limits::breach;
use crate::process;
use crate::{Breach, Exit, Handle, Limits, Usage};

const FIRST_SAMPLE: Duration = Duration::from_millis(20);

/// Samples the tool until it ends, and kills it if it passes a limit.
pub fn supervise(handle: &Handle, reaper: Pid, limits: &Limits, mut monitor: Monitor) -> Exit {
    let started = Instant::now();
    let mut report = Vec::new();
    let mut pause = FIRST_SAMPLE;
    let stopped_for = loop {
        let left =
            limits.timeout_ms.map(|limit| Duration::from_millis(limit).saturating_sub(started.elapsed()));
        let pause_until_due = Timespec::try_from(left.map_or(pause, |left| left.min(pause))).ok();
        let sources = [handle.control.as_fd()].into_iter().chain(monitor.sampler.wakers());
        let mut sources: Vec<_> = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        if poll(&mut sources, pause_until_due.as_ref()).is_ok() && !sources[0].revents().is_empty() {
            break None;
        }
        let timeout = breach!(limits, timeout_ms, |limit| started.elapsed().as_millis() >= u128::from(limit));
        match timeout.map_or_else(|| monitor.sampler.sample(), Err) {
            Ok(next) => pause = next,
            Err(breach) => {
                handle.kill();
                break Some(breach);
            }
        }
    };
    let _ = (&*handle.control).read_to_end(&mut report);
    monitor.sampler.finish();
    drop(monitor);
    process::reap(reaper);
    let (status, usage): reaper::Report =
        serde_json::from_slice(&report).unwrap_or((Exit::KILLED.status, Usage::default()));
    let usage = Usage { wall_ms: started.elapsed().as_millis() as u64, ..usage };
    let breach = stopped_for.or_else(|| enforced_by_kernel(limits, status, &usage));
    Exit { status, breach, usage }
}

/// The limit that a fatal signal points to.
fn enforced_by_kernel(limits: &Limits, status: u8, usage: &Usage) -> Option<Breach> {
    match i32::from(status) - 128 {
        libc::SIGXCPU => breach!(limits, cpu_seconds, |_| true),
        libc::SIGKILL => breach!(limits, cpu_seconds, |limit| usage.cpu_ms / 1000 >= limit),
        libc::SIGXFSZ => breach!(limits, file_size_mb, |_| true),
        _ => None,
    }
}
