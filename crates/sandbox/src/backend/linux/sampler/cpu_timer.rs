//! Wakes the supervisor when an idle tool runs again, so that it need not keep looking.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::process::Pid;

use crate::backend::linux::sys::{checked, cpu_clock};

/// This signal is harmless if it is ever delivered, since it is ignored by default.
const SIGNAL: libc::c_int = libc::SIGURG;

/// Becomes readable, to the thread that set it, at the first scheduler tick that finds one of the
/// processes running.
pub struct CpuTimer {
    signals: OwnedFd,
    timers: Vec<libc::c_int>,
}

impl CpuTimer {
    pub fn set(processes: &[Pid]) -> io::Result<Self> {
        let mut wake_timer = Self { signals: catch_signal()?, timers: Vec::new() };
        // An earlier timer may have left its signal pending.
        let _ = rustix::io::read(&wake_timer.signals, &mut [0; 64 * size_of::<libc::signalfd_siginfo>()]);
        processes.iter().try_for_each(|process| wake_timer.add_timer(*process)).map(|()| wake_timer)
    }

    fn add_timer(&mut self, process: Pid) -> io::Result<()> {
        // SAFETY: all zeros is valid for both structures.
        let (mut event, mut at_once): (libc::sigevent, libc::itimerspec) = unsafe { std::mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = SIGNAL;
        event.sigev_notify_thread_id = rustix::thread::gettid().as_raw_pid();
        at_once.it_value.tv_nsec = 1;
        let mut timer: libc::c_int = 0;
        // SAFETY: the kernel reads `event` and writes an `int`, both alive here.
        checked(unsafe { libc::syscall(libc::SYS_timer_create, cpu_clock(process), &event, &mut timer) })?;
        self.timers.push(timer);
        // SAFETY: the kernel reads `at_once`, and with a null last argument writes nothing.
        checked(unsafe { libc::syscall(libc::SYS_timer_settime, timer, 0, &at_once, 0usize) }).map(drop)
    }
}

impl AsFd for CpuTimer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        for timer in &self.timers {
            // SAFETY: the timer is ours, and the call touches no memory.
            unsafe { libc::syscall(libc::SYS_timer_delete, *timer) };
        }
    }
}

/// Blocks the signal in this thread alone, and returns a descriptor that receives it.
fn catch_signal() -> io::Result<OwnedFd> {
    // SAFETY: the set is initialised before it is read, and nothing else owns the new descriptor.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, SIGNAL);
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
        let signals = checked(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK).into())?;
        Ok(OwnedFd::from_raw_fd(signals as _))
    }
}
