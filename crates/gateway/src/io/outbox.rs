use std::collections::VecDeque;
use std::io::{self, PipeWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
#[cfg(unix)]
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Above this backlog, senders are held back.
const HIGH_WATER: usize = 4 << 20;
/// How often an idle pipe is checked for a reader. A request that was written before the server
/// closed its input causes no failed write.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A server's input. Sending never blocks, so one server that stops reading holds up no other.
#[derive(Clone)]
pub struct Outbox(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The pipe, or `None` once it is closed.
    pipe: Option<Arc<PipeWriter>>,
    queue: VecDeque<Vec<u8>>,
    /// Bytes not yet written, those that the thread holds included.
    backlog: usize,
    stalled: bool,
    is_broken: bool,
}

impl Outbox {
    /// Calls `on_broken` once, on a thread of its own, if the server closes its end.
    pub fn new(pipe: PipeWriter, on_broken: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        #[cfg(unix)]
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let pipe = Arc::new(pipe);
        let state = State { pipe: Some(pipe.clone()), ..State::default() };
        let outbox = Self(Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() }));
        let writer = outbox.clone();
        std::thread::Builder::new().name("outbox".into()).spawn(move || {
            if writer.drain(&pipe).is_err() {
                // Nobody will read the backlog of a server that has closed its input.
                *writer.0.state.lock() = State { is_broken: true, ..State::default() };
                writer.0.changed.notify_all();
                on_broken();
            }
        })?;
        Ok(outbox)
    }

    pub fn send(&self, mut line: Vec<u8>) {
        let mut state = self.0.state.lock();
        let Some(pipe) = &state.pipe else { return };
        // The usual case costs one write and wakes no thread.
        if cfg!(unix) && state.backlog == 0 {
            line.drain(..(&**pipe).write(&line).unwrap_or(0));
        }
        if !line.is_empty() {
            state.backlog += line.len();
            state.queue.push_back(line);
            self.0.changed.notify_all();
        }
    }

    pub fn is_congested(&self) -> bool {
        self.0.state.lock().backlog > HIGH_WATER
    }

    /// Whether the server has stopped reading, so that nothing more should be sent.
    pub fn is_stalled(&self) -> bool {
        self.0.state.lock().stalled
    }

    /// Whether the server has closed its end.
    pub fn is_broken(&self) -> bool {
        self.0.state.lock().is_broken
    }

    /// Waits until the backlog is small, or has not shrunk for `timeout`. Returns whether the latter happened.
    pub fn stalls_within(&self, timeout: Duration) -> bool {
        let mut state = self.0.state.lock();
        while state.backlog > HIGH_WATER && !state.stalled {
            let before = state.backlog;
            let wait = self.0.changed.wait_while_for(&mut state, |state| state.backlog >= before, timeout);
            state.stalled = wait.timed_out();
        }
        state.stalled
    }

    /// Closes the pipe once the backlog is written.
    pub fn close(&self) {
        self.0.state.lock().pipe = None;
        self.0.changed.notify_all();
    }

    /// Writes the queue until we close the pipe, and fails if the server does.
    fn drain(&self, pipe: &PipeWriter) -> io::Result<()> {
        loop {
            let idle = |state: &mut State| state.queue.is_empty() && state.pipe.is_some();
            let mut state = self.0.state.lock();
            let wait = self.0.changed.wait_while_for(&mut state, idle, CHECK_INTERVAL);
            let next = state.queue.pop_front();
            drop(state);
            let line = match next {
                Some(line) => line,
                None if !wait.timed_out() => return Ok(()),
                None if has_reader(pipe) => continue,
                None => return Err(io::ErrorKind::BrokenPipe.into()),
            };
            let mut rest = line.as_slice();
            while !rest.is_empty() {
                let written = write_some(pipe, rest)?;
                rest = &rest[written..];
                let mut state = self.0.state.lock();
                (state.backlog, state.stalled) = (state.backlog - written, false);
                self.0.changed.notify_all();
            }
        }
    }
}

#[cfg(unix)]
fn has_reader(pipe: &PipeWriter) -> bool {
    let mut polled = [PollFd::new(pipe, PollFlags::OUT)];
    poll(&mut polled, Some(&Timespec::default())).is_err()
        || !polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

/// Assumes that there is a reader. On other systems only a failed write shows that it has gone.
#[cfg(not(unix))]
fn has_reader(_: &PipeWriter) -> bool {
    true
}

fn write_some(mut pipe: &PipeWriter, bytes: &[u8]) -> io::Result<usize> {
    loop {
        match pipe.write(bytes) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                #[cfg(unix)]
                let _ = poll(&mut [PollFd::new(pipe, PollFlags::OUT)], None);
            }
            done => return done,
        }
    }
}
