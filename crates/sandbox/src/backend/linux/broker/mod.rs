//! Answers the system calls that the filter cannot judge alone.
//!
//! A tool can rewrite its memory while it waits. So a call goes on in the kernel only if it was
//! judged by its registers, or is only being observed; otherwise the broker makes it, on its own copy.

mod call;
mod credentials;
mod devices;
mod explain;
mod files;
mod follow;
mod interfaces;
mod links;
mod lock;
mod metadata;
mod peers;
mod place;
mod probes;
mod redirect;
mod remount;
mod request;
mod saves;
mod sidecars;
mod sockets;
mod started;
mod writes;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

pub use call::Call;
pub use files::Files;
use mcp_verify_egress::Relay;
pub use peers::Peers;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::Pid;
pub use sockets::Sockets;

use super::sampler::ProcessTree;
use super::seccomp::calls;
use super::{namespaces, procfs, sys};
use crate::event::Events;
use crate::limits::breach;
use crate::view::View;
use crate::{Event, Limits};

/// How long a call that cannot be made yet waits for its next try.
const RETRY: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };

pub struct Broker {
    pub processes: Arc<ProcessTree>,
    pub view: View,
    pub limits: Limits,
    pub account: Option<(u32, u32)>,
    /// Whether paths that look like a runtime's probes are reported too.
    pub reports_probes: bool,
    /// The tool's `HOME`, and the person's.
    pub homes: Option<(PathBuf, PathBuf)>,
    pub relay: Option<Arc<Relay>>,
    pub peers: Peers,
    pub events: Events,
}

enum Answer {
    /// The kernel makes the call.
    Proceed,
    /// The broker made it.
    Done,
    /// The broker made it, with this result.
    Value(i64),
    /// It would block the broker, so it is tried again.
    Later,
}

impl Broker {
    /// Serves until the last process under the filter has gone.
    pub fn serve(&self, listener: &OwnedFd, mut files: Files, mut sockets: Sockets) {
        sys::wake_in_turn(listener.as_fd());
        // This is never below the true number. It grows with each fork, and is counted again at the limit.
        let mut process_count = 1;
        let mut calls: Vec<Call<'_>> = Vec::new();
        loop {
            let mut waiting = [PollFd::new(listener, PollFlags::IN)];
            let ready = poll(&mut waiting, (!calls.is_empty()).then_some(&RETRY));
            calls.retain(Call::is_waiting);
            match ready {
                Ok(_) if waiting[0].revents().contains(PollFlags::IN) => {
                    calls.extend(Call::receive(listener.as_fd()));
                }
                Ok(0) | Err(Errno::INTR) => {}
                // This is how the listener reports a signal that came while it waited for its lock.
                Ok(_) if waiting[0].revents() == PollFlags::ERR => {}
                _ => return,
            }
            calls.retain(|call| {
                let (val, error, flags) =
                    match self.decide(call, &mut process_count, &mut files, &mut sockets) {
                        Ok(Answer::Later) => return true,
                        Ok(Answer::Proceed) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
                        Ok(Answer::Done) => (0, 0, 0),
                        Ok(Answer::Value(value)) => (value, 0, 0),
                        Err(cause) => (0, -cause.raw_os_error().unwrap_or(libc::EACCES), 0),
                    };
                let answer = libc::seccomp_notif_resp { id: call.id, val, error, flags };
                sys::answer_call(listener.as_fd(), &answer);
                false
            });
        }
    }

    fn decide(
        &self,
        call: &Call<'_>,
        process_count: &mut u64,
        files: &mut Files,
        sockets: &mut Sockets,
    ) -> io::Result<Answer> {
        if let Some(answer) = (!self.processes.has_namespaces).then(|| interfaces::answer(call)).flatten() {
            return answer;
        }
        if let Some(answer) = self.relay.as_ref().and_then(|relay| self.peers.answer(relay, call)) {
            return answer;
        }
        if let Some(answer) = sockets.answer(self, call) {
            return answer;
        }
        match call.number {
            libc::SYS_clone | libc::SYS_unshare if call.int(0) & namespaces::ALL != 0 => {
                // The tool's own error would blame the machine.
                let what = "may not make namespaces, so a sandbox of its own cannot start inside this one";
                self.events.report(Event::Unsupported(what.into()));
                Err(Errno::PERM.into())
            }
            number if calls::FORKS.contains(&number) => self.fork(process_count),
            libc::SYS_rt_sigaction => {
                let _ = restart_after_handler(call);
                Ok(Answer::Proceed)
            }
            libc::SYS_mmap => {
                self.processes.memory.announce_mapping(call.args[1], || self.processes.members());
                Ok(Answer::Proceed)
            }
            libc::SYS_memfd_create => devices::memory_file(self, call),
            libc::SYS_kill if call.int(0) < 0 => self.check_target_group(call.int(0).wrapping_neg()),
            libc::SYS_setpriority | libc::SYS_ioprio_set => self.check_target(call.int(1)),
            // What is not about files is a signalling or tuning call, which names a process first.
            _ => files.answer(self, call).unwrap_or_else(|| self.check_target(call.int(0))),
        }
    }

    fn fork(&self, process_count: &mut u64) -> io::Result<Answer> {
        if self.limits.processes.is_some_and(|limit| *process_count >= limit) {
            *process_count = self.processes.members().len() as u64;
        }
        if self.events.report_limit(breach!(self.limits, processes, |limit| *process_count >= limit)) {
            return Err(Errno::AGAIN.into());
        }
        *process_count += 1;
        self.processes.announce_fork();
        Ok(Answer::Proceed)
    }

    /// Lets a call name only the tool's own processes and threads. 0 is the caller, or its group.
    fn check_target(&self, target: i32) -> io::Result<Answer> {
        if target == 0 {
            return Ok(Answer::Proceed);
        }
        let parent = |pid: i32| Some(procfs::stat(Pid::from_raw(pid.max(0))?)?.parent);
        let mut ancestors =
            std::iter::successors(Some(parent(target).ok_or(Errno::SRCH)?), |pid| parent(*pid));
        let inside = ancestors.any(|pid| pid == self.processes.reaper.as_raw_pid());
        if inside { Ok(Answer::Proceed) } else { Err(Errno::PERM.into()) }
    }

    /// A group lies within one session, and the tool's sessions hold no outside process.
    fn check_target_group(&self, group: i32) -> io::Result<Answer> {
        let mut groups = self.processes.members().into_iter().filter_map(procfs::stat).map(|stat| stat.group);
        if groups.any(|inside| inside == group) { Ok(Answer::Proceed) } else { Err(Errno::SRCH.into()) }
    }
}

/// Adds `SA_RESTART` to a SIGCHLD handler. Waiting for the broker makes `fork` interruptible, which
/// no program expects: without this, dash fails a third of its pipelines with "Cannot fork".
fn restart_after_handler(call: &Call<'_>) -> io::Result<()> {
    let mut action = call.read(1, 16)?;
    if let ([handler, flags], _) = action.as_chunks_mut()
        && usize::from_ne_bytes(*handler) > libc::SIG_IGN
    {
        *flags = (usize::from_ne_bytes(*flags) | libc::SA_RESTART as usize).to_ne_bytes();
        call.write(1, &action)?;
    }
    Ok(())
}
