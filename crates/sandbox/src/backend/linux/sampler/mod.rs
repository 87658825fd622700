//! Samples the limits that no rlimit can enforce, because they span processes or count only what is used.

mod cpu_timer;
mod disk;
mod memory;
mod process_tree;
mod written;

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cpu_timer::CpuTimer;
use disk::Disk;
pub use memory::Memory;
pub use process_tree::ProcessTree;
use rustix::process::{Pid, Signal, kill_process};

use super::{procfs, sys};
use crate::event::Events;
use crate::limits::{breach, mebibytes};
use crate::{Breach, Limits};

/// The pause between samples while a tool is running.
const BUSY_PAUSE: Duration = Duration::from_millis(20);
/// The shortest pause, for a tool that is close to `memory_mb`.
const MIN_PAUSE: Duration = Duration::from_millis(4);
/// About as fast as one core can touch new memory, in bytes a millisecond.
const FILL_RATE: u64 = 4 << 20;
/// The longest pause while a tool is idle, if nothing would announce that it runs again.
const IDLE_PAUSE: Duration = Duration::from_millis(100);
/// The longest pause otherwise. A CPU timer misses a process that runs only between scheduler ticks.
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// CPU seconds that a throttled tool may use at once, so that a short call is not slowed.
const BURST_SECONDS: f64 = 0.05;
/// CPU seconds past its share that only a tool which undoes its pauses can get.
const MAX_OVERRUN_SECONDS: f64 = 3.0;

pub struct Sampler {
    processes: Arc<ProcessTree>,
    limits: Limits,
    disk: Disk,
    events: Events,
    /// Each process's CPU time at the last sample.
    clocks: HashMap<Pid, Duration>,
    /// Two totals of CPU time. The first misses processes that lived between samples, and the
    /// second those that nobody waited for.
    seen: Duration,
    reaped: Duration,
    credit: f64,
    paused: bool,
    /// Since when every sample has found the tool above `memory_mb`.
    over_since: Option<Instant>,
    sampled: Instant,
    next_disk_check: Instant,
    /// Whether the last sample found nothing changed and nothing left to do.
    idle: bool,
    wake_timer: Option<CpuTimer>,
}

impl Sampler {
    pub fn new(processes: Arc<ProcessTree>, limits: Limits, scratch: PathBuf, events: Events) -> Self {
        Self {
            processes,
            limits,
            disk: Disk::new(scratch),
            events,
            clocks: HashMap::new(),
            seen: Duration::ZERO,
            reaped: Duration::ZERO,
            credit: BURST_SECONDS,
            paused: false,
            over_since: None,
            sampled: Instant::now(),
            next_disk_check: Instant::now(),
            idle: false,
            wake_timer: None,
        }
    }

    /// Returns when to sample again, or the limit for which the tool must be stopped.
    pub fn sample(&mut self) -> Result<Duration, Breach> {
        self.processes.forks.iter().for_each(|forks| _ = rustix::io::read(forks, &mut [0; 8]));
        self.wake_timer = None;
        if self.idle && self.clocks.iter().all(|(pid, last)| sys::cpu_time(*pid) == Some(*last)) {
            return Ok(self.idle_pause());
        }
        let (reaper, members) = self.processes.reaper_and_members();
        let before = self.seen.max(self.reaped);
        let (clocks, disk_is_due) = (self.clocks.clone(), self.next_disk_check <= Instant::now());
        self.read_clocks(reaper, &members);
        let used = self.seen.max(self.reaped);

        self.notice_full_file();
        let disk_breach = self.check_disk(&members);
        let pause = self.check_memory(&members)?;
        let breach = breach!(self.limits, cpu_seconds, |limit| used.as_secs() >= limit)
            .or(breach!(self.limits, processes, |limit| members.len() as u64 > limit))
            .or(disk_breach)
            .or_else(|| self.throttle(used - before, &members));
        self.sampled = Instant::now();
        // Only if no clock has moved is the list whole: a child may be born just after it was read.
        let still = !clocks.is_empty() && clocks == self.clocks;
        self.idle = still && disk_is_due && !self.paused && self.over_since.is_none();
        // `throttle` needs a whole pause to tell that a tool runs while it should not.
        breach.map_or(Ok(if self.paused { BUSY_PAUSE } else { pause }), Err)
    }

    /// What becomes readable if a sample is wanted before the pause is over.
    pub fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        let wakers = self.wake_timer.as_ref().zip(self.processes.forks.as_ref());
        wakers.into_iter().flat_map(|(wake_timer, forks)| [wake_timer.as_fd(), forks.as_fd()]).collect()
    }

    /// Each pause is as long as the tool has been idle, so a fork that was under way is soon seen.
    fn idle_pause(&mut self) -> Duration {
        if self.processes.forks.is_some() {
            self.wake_timer = CpuTimer::set(&self.clocks.keys().copied().collect::<Vec<_>>()).ok();
        }
        self.sampled
            .elapsed()
            .clamp(BUSY_PAUSE, if self.wake_timer.is_some() { MAX_PAUSE } else { IDLE_PAUSE })
    }

    /// Reports a full `/dev/shm` or file, for a tool that ended on it before a sample saw that.
    pub fn finish(&self) {
        self.events.report_limit(breach!(self.limits, memory_mb, |_| self.processes.memory.is_full()));
        self.notice_full_file();
    }

    /// Reports `file_size_mb` once a file that the tool writes can grow no more.
    fn notice_full_file(&self) {
        let is_reached = |limit| self.processes.written.has_reached(mebibytes(limit));
        self.events.report_limit(breach!(self.limits, file_size_mb, is_reached));
    }

    /// Returns when to look again, which is sooner where the tool has little room left.
    fn check_memory(&mut self, members: &[Pid]) -> Result<Duration, Breach> {
        let Some(limit) = self.limits.memory_mb.map(mebibytes) else { return Ok(BUSY_PAUSE) };
        let reading = self.processes.memory.read(members, limit);
        // Processes are read one after another, so a sum can count twice what a fork has just shared.
        let has_lasted = self.over_since.is_some_and(|since| since.elapsed() >= BUSY_PAUSE);
        self.over_since = (reading.total > limit).then(|| self.over_since.unwrap_or_else(Instant::now));
        let is_over = reading.certain > limit || reading.total > limit && has_lasted;
        let pause = Duration::from_millis(limit.saturating_sub(reading.total) / FILL_RATE)
            .clamp(MIN_PAUSE, BUSY_PAUSE);
        breach!(self.limits, memory_mb, |_| is_over).map_or(Ok(pause), Err)
    }

    fn read_clocks(&mut self, reaper: Pid, members: &[Pid]) {
        let clocks: HashMap<_, _> =
            members.iter().filter_map(|pid| Some((*pid, sys::cpu_time(*pid)?))).collect();
        for (pid, time) in &clocks {
            self.seen += time.saturating_sub(self.clocks.get(pid).copied().unwrap_or_default());
        }
        self.clocks = clocks;
        if self.limits.cpu_percent.or(self.limits.cpu_seconds).is_some() {
            let orphans = procfs::stat(reaper).map_or(0, |stat| stat.reaped_ticks);
            let living = members.iter().filter_map(|pid| procfs::stat(*pid));
            let ticks = orphans + living.map(|stat| stat.ticks + stat.reaped_ticks).sum::<u64>();
            let milliseconds = ticks * 1000 / rustix::param::clock_ticks_per_second();
            self.reaped = self.reaped.max(Duration::from_millis(milliseconds));
        }
    }

    fn check_disk(&mut self, members: &[Pid]) -> Option<Breach> {
        let started = Instant::now();
        if started < self.next_disk_check {
            return None;
        }
        let breach = breach!(self.limits, scratch_mb, |limit| self.disk.exceeds(members, mebibytes(limit)));
        self.processes.memory.measure_folder(members);
        // A slow walk is repeated less often, so that measuring takes a tenth of a core at most.
        let took = started.elapsed();
        self.next_disk_check = if took > BUSY_PAUSE / 10 { started + took * 10 } else { started };
        breach
    }

    /// Pauses the tool while it has used more than its share of the time that has passed.
    fn throttle(&mut self, used: Duration, members: &[Pid]) -> Option<Breach> {
        let share = self.limits.cpu_percent? as f64 / 100.0;
        self.credit = (self.credit + self.sampled.elapsed().as_secs_f64() * share - used.as_secs_f64())
            .min(BURST_SECONDS);
        let ignores_pauses = self.paused && used > BUSY_PAUSE / 4 && self.credit < -MAX_OVERRUN_SECONDS;
        if self.paused || self.credit < 0.0 {
            self.paused = self.credit < 0.0;
            for pid in members {
                let _ = kill_process(*pid, if self.paused { Signal::STOP } else { Signal::CONT });
            }
        }
        breach!(self.limits, cpu_percent, |_| ignores_pauses)
    }
}
