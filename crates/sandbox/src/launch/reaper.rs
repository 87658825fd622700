//! The tool's parent. It outlives a killed launcher just long enough to end the tool.

use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process_group, wait};

use super::confine;
use crate::error::Doing;
use crate::process::setup::fail;
use crate::process::{self, Plan};
use crate::{Error, Layer, Usage, backend};

/// The reaper's last words on the control socket: the tool's status, and what it used.
pub type Report = (u8, Usage);

/// The body of the reaper's process.
pub fn run(plan: &Plan<'_>, streams: &[Option<OwnedFd>; 3], control: &UnixStream, setup: UnixStream) {
    let lock = plan.scratch.lock.as_fd();
    let needed: Vec<_> = [control.as_fd(), setup.as_fd(), lock].into_iter().chain(plan.seal).collect();
    match detach(streams, &needed) {
        Ok(()) if plan.has(Layer::Namespaces) => {
            backend::enter_namespaces(plan, setup, |setup| {
                // No process in the namespaces may hold a folder of the host's.
                process::close(lock);
                keep(plan, control, setup)
            })
        }
        Ok(()) => keep(plan, control, setup),
        Err(error) => fail(&setup, &error.into()),
    }
    plan.scratch.release();
    // The descriptors that were closed above must not be closed again by their owners.
    process::exit();
}

fn detach([stdin, stdout, stderr]: &[Option<OwnedFd>; 3], needed: &[BorrowedFd<'_>]) -> Result<(), Error> {
    process::reset_signals();
    // Out of the launcher's process group, a kill of that group leaves the reaper to clean up.
    rustix::process::setsid().doing("start a new session")?;
    stdin.as_ref().map(rustix::stdio::dup2_stdin).transpose().doing("pipe standard input")?;
    stdout.as_ref().map(rustix::stdio::dup2_stdout).transpose().doing("pipe standard output")?;
    stderr.as_ref().map(rustix::stdio::dup2_stderr).transpose().doing("pipe standard error")?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(Pid::INIT)).doing("adopt orphans")?;
    // Memory is sampled, so a tool can pass its limit for a moment. If the machine runs out just
    // then, the kernel should end the tool and not the person's other programs.
    #[cfg(target_os = "linux")]
    let _ = std::fs::write("/proc/self/oom_score_adj", "500");
    process::close_all_but(needed).doing("close descriptors")
}

/// Starts the tool, waits for its end or the launcher's, and leaves no process behind.
fn keep(plan: &Plan<'_>, mut control: &UnixStream, setup: UnixStream) {
    let started = UnixStream::pair().and_then(|(woken, wake)| {
        wake.set_nonblocking(true)?;
        process::wake_on_child_exit(wake.as_fd());
        let tool = process::fork(|| {
            let Err(failure) = confine::and_execute(plan, &setup);
            fail(&setup, &failure);
        })?;
        Ok((tool, woken, wake))
    });
    let (tool, woken, _wake) = match started.doing("start the tool") {
        Ok(started) => started,
        Err(error) => return fail(&setup, &error.into()),
    };
    process::release_streams();
    drop(setup);

    let status = watch(tool, control, &woken).map_or(128 + libc::SIGKILL, |status| {
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1)
    });
    kill_all(tool);
    let report: Report = (status as u8, process::children_usage());
    let _ = control.write_all(&serde_json::to_vec(&report).unwrap_or_default());
}

/// Passes on signals until the tool exits; `None` if the launcher closed its end first.
fn watch(tool: Pid, mut control: &UnixStream, mut woken: &UnixStream) -> Option<WaitStatus> {
    loop {
        while let Ok(Some((child, status))) = wait(WaitOptions::NOHANG) {
            if child == tool {
                return Some(status);
            }
        }
        let mut sources = [PollFd::new(control, PollFlags::IN), PollFd::new(woken, PollFlags::IN)];
        // A reaper that cannot hear the launcher must not let the tool run on.
        retry_on_intr(|| poll(&mut sources, None)).ok()?;
        let [ordered, exited] = sources.map(|source| !source.revents().is_empty());
        if exited {
            let _ = woken.read(&mut [0; 64]);
        }
        if ordered {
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
