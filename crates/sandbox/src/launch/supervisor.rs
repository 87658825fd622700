//! The launcher's thread that holds a tool to its limits.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

use super::reaper;
use crate::backend::Monitor;
use crate::limits::breach;
use crate::process;
use crate::{Breach, Exit, Limits, Usage};

const FIRST_SAMPLE: Duration = Duration::from_millis(20);

/// The launcher's end of the socket to the reaper. A byte is a signal, and closing it is a kill,
/// which is why the launcher's death is one.
pub struct Control {
    socket: UnixStream,
}

impl Control {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket }
    }

    pub fn signal(&self, signal: i32) {
        let _ = (&self.socket).write_all(&[signal as u8]);
    }

    pub fn kill(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

pub fn supervise(control: &Control, reaper: Pid, limits: &Limits, mut watch: Monitor) -> Exit {
    let started = Instant::now();
    let mut report = Vec::new();
    let mut pause = FIRST_SAMPLE;
    let stopped_for = loop {
        let left =
            limits.timeout_ms.map(|limit| Duration::from_millis(limit).saturating_sub(started.elapsed()));
        let pause_until_due = Timespec::try_from(left.map_or(pause, |left| left.min(pause))).ok();
        let sources = [control.socket.as_fd()].into_iter().chain(watch.wakers());
        let mut sources: Vec<_> = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        if poll(&mut sources, pause_until_due.as_ref()).is_ok() && !sources[0].revents().is_empty() {
            break None;
        }
        let timeout = breach!(limits, timeout_ms, |limit| started.elapsed().as_millis() >= u128::from(limit));
        match timeout.map_or_else(|| watch.sample(), |timeout| Err(Some(timeout))) {
            Ok(next) => pause = next,
            Err(breach) => {
                control.kill();
                break breach;
            }
        }
    };
    let _ = (&control.socket).read_to_end(&mut report);
    watch.finish();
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
