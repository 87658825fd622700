//! The tool's parent. It outlives a killed launcher just long enough to end the tool.
#![allow(unsafe_code)]

use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process_group, wait};

use super::confine;
use crate::error::Context;
use crate::process::setup::fail;
use crate::process::{self, Plan};
use crate::{Error, Layer, Usage, backend};

/// What the reaper sends on the control socket before it exits: the tool's status, and what it used.
pub type Report = (u8, Usage);

/// The body of the reaper's process.
///
/// # Safety
/// The caller must be a newly forked child, because this closes descriptors that it does not own.
pub unsafe fn run(
    plan: &Plan<'_>,
    streams: &[Option<OwnedFd>; 3],
    control: &UnixStream,
    setup: UnixStream,
) -> ! {
    let lock = plan.scratch.lock.as_fd();
    let needed: Vec<_> = [control.as_fd(), setup.as_fd(), lock].into_iter().chain(plan.seal).collect();
    // SAFETY: only `needed` is used from here on, and this function exits before any other owner is dropped.
    let close_others = |()| unsafe { process::close_all_but(&needed) }.context("close descriptors");
    match detach(streams).and_then(close_others) {
        // SAFETY: this process has one thread. Its child exits without using or dropping the lock.
        Ok(()) if plan.has(Layer::Namespaces) => unsafe {
            backend::enter_namespaces(plan, setup, |setup| {
                // No process in the namespaces may hold a folder of the host's.
                libc::close(lock.as_raw_fd());
                run_tool(plan, control, setup)
            })
        },
        Ok(()) => run_tool(plan, control, setup),
        Err(error) => fail(&setup, &error.into()),
    }
    plan.scratch.release();
    plan.copy.iter().for_each(|copy| copy.remove_if_unused());
    process::exit()
}

fn detach([stdin, stdout, stderr]: &[Option<OwnedFd>; 3]) -> Result<(), Error> {
    process::reset_signals();
    // Out of the launcher's process group, a kill of that group leaves the reaper to clean up.
    rustix::process::setsid().context("start a new session")?;
    stdin.as_ref().map(rustix::stdio::dup2_stdin).transpose().context("pipe standard input")?;
    stdout.as_ref().map(rustix::stdio::dup2_stdout).transpose().context("pipe standard output")?;
    stderr.as_ref().map(rustix::stdio::dup2_stderr).transpose().context("pipe standard error")?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(Pid::INIT)).context("adopt orphans")?;
    // Memory is sampled, so a tool can pass its limit for a moment. If the machine runs out just
    // then, the kernel should end the tool and not the person's other programs.
    #[cfg(target_os = "linux")]
    let _ = std::fs::write("/proc/self/oom_score_adj", "500");
    Ok(())
}

/// Starts the tool, waits for its end or the launcher's, and leaves no process behind.
fn run_tool(plan: &Plan<'_>, mut control: &UnixStream, setup: UnixStream) {
    let started = UnixStream::pair().and_then(|(woken, wake)| {
        wake.set_nonblocking(true)?;
        process::wake_on_child_exit(wake.as_fd());
        let confine = || {
            let Err(failure) = confine::and_execute(plan, &setup);
            fail(&setup, &failure);
        };
        // SAFETY: this process has one thread, and the child takes no lock that the launcher's could have held.
        Ok((unsafe { process::fork(confine) }?, woken, wake))
    });
    let (tool, woken, _wake) = match started.context("start the tool") {
        Ok(started) => started,
        Err(error) => return fail(&setup, &error.into()),
    };
    process::release_streams();
    drop(setup);

    let status = forward_signals(tool, control, &woken).map_or(128 + libc::SIGKILL, |status| {
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1)
    });
    kill_all(tool);
    let report: Report = (status as u8, process::children_usage());
    let _ = control.write_all(&serde_json::to_vec(&report).unwrap_or_default());
}

/// Passes on signals until the tool exits. Returns `None` if the launcher closed its end first.
fn forward_signals(tool: Pid, mut control: &UnixStream, mut woken: &UnixStream) -> Option<WaitStatus> {
    loop {
        while let Ok(Some((child, status))) = wait(WaitOptions::NOHANG) {
            if child == tool {
                return Some(status);
            }
        }
        let mut sources = [PollFd::new(control, PollFlags::IN), PollFd::new(woken, PollFlags::IN)];
        // A reaper that cannot hear the launcher must not let the tool run on.
        retry_on_intr(|| poll(&mut sources, None)).ok()?;
        let [signalled, exited] = sources.map(|source| !source.revents().is_empty());
        if exited {
            let _ = woken.read(&mut [0; 64]);
        }
        if signalled {
            let mut signal = [0];
            control.read_exact(&mut signal).ok()?;
            if let Some(signal) = Signal::from_named_raw(signal[0].into()) {
                let _ = kill_process_group(tool, signal);
            }
        }
    }
}

/// Orphans come to the reaper, so killing its children until none is left reaches every process.
fn kill_all(tool: Pid) {
    let _ = kill_process_group(tool, Signal::KILL);
    // From the first process of a namespace, this reaches all the others in it at once.
    if rustix::process::getpid().is_init() {
        let _ = kill_process_group(Pid::INIT, Signal::KILL);
    }
    loop {
        let children = std::fs::read_to_string(process::CHILDREN).unwrap_or_default();
        for child in children.split_ascii_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
            let _ = rustix::process::kill_process(child, Signal::KILL);
        }
        if matches!(wait(WaitOptions::empty()), Err(rustix::io::Errno::CHILD)) {
            return;
        }
    }
}
