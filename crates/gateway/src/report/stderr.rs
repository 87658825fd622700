//! A bounded queue in front of standard error.
//!
//! Some hosts give standard error a pipe and never read it. Only the queue's own thread then blocks. Text
//! that does not fit is dropped, and a notice counts the dropped lines once the host reads again.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// The backlog above which our own text is dropped.
const MAX_BYTES: usize = 1 << 20;
/// The backlog above which a server's text waits. It is lower, so a talkative server leaves room for ours.
const MAX_RELAYED_BYTES: usize = 256 << 10;
/// The size of one write, which is small enough for a slow reader's progress to show.
const PIECE_BYTES: usize = 16 << 10;
/// A reader that takes nothing for this long is no longer waited for.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

static QUEUE: LazyLock<Arc<Queue>> = LazyLock::new(|| Queue::start(io::stderr()));

/// Queues text for standard error, or drops it if the queue is full. This never blocks.
pub fn write(text: &str) {
    QUEUE.push(QUEUE.state.lock(), text.as_bytes(), MAX_BYTES);
}

/// Waits until the queue is written, or until the reader has taken nothing for a second.
pub(crate) fn flush() {
    let Some(queue) = LazyLock::get(&QUEUE) else { return };
    // A host may begin to read only when it ends the connection.
    queue.state.lock().is_stalled = false;
    drop(queue.wait_for_backlog(0));
}

/// Takes a server's own diagnostics. A slow reader holds the server back, and an absent one loses its text.
pub(crate) struct Relay;

impl Write for Relay {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let text = &text[..text.len().min(MAX_RELAYED_BYTES)];
        QUEUE.relay(text);
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The bytes that are not yet written, those of the write in progress included.
    backlog: VecDeque<u8>,
    writes: u64,
    dropped_lines: usize,
    is_stalled: bool,
}

impl Queue {
    fn start(output: impl Write + Send + 'static) -> Arc<Self> {
        let queue = Arc::new(Self::default());
        let writer = queue.clone();
        thread::spawn(move || writer.write_forever(output));
        queue
    }

    fn relay(&self, text: &[u8]) {
        self.push(self.wait_for_backlog(MAX_RELAYED_BYTES), text, MAX_RELAYED_BYTES);
    }

    fn push(&self, mut state: MutexGuard<'_, State>, text: &[u8], limit: usize) {
        if state.backlog.len() > limit {
            state.dropped_lines += memchr::memchr_iter(b'\n', text).count().max(1);
        } else {
            state.backlog.extend(text);
            self.changed.notify_all();
        }
    }

    /// Waits until the backlog is within `limit`, or until the reader has stalled.
    fn wait_for_backlog(&self, limit: usize) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        while state.backlog.len() > limit && !state.is_stalled {
            let writes = state.writes;
            let wait = self.changed.wait_while_for(&mut state, |now| now.writes == writes, STALL_TIMEOUT);
            state.is_stalled = wait.timed_out();
        }
        state
    }

    fn write_forever(&self, mut output: impl Write) {
        let mut state = self.state.lock();
        loop {
            self.changed.wait_while(&mut state, |state| state.backlog.is_empty());
            let piece: Vec<u8> = state.backlog.iter().take(PIECE_BYTES).copied().collect();
            // A closed standard error must not stop the gateway, and there is nowhere to report it.
            let _ = MutexGuard::unlocked(&mut state, || output.write_all(&piece));
            state.backlog.drain(..piece.len());
            (state.writes, state.is_stalled) = (state.writes + 1, false);
            if state.dropped_lines > 0 && state.backlog.len() <= MAX_RELAYED_BYTES {
                let count = std::mem::take(&mut state.dropped_lines);
                let notice = format!("mcp-verify: dropped {count} lines while standard error was not read\n");
                state.backlog.extend(notice.as_bytes());
            }
            self.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn every_line_is_written_or_counted_when_the_reader_comes_late() {
        let (reader, writer) = io::pipe().unwrap();
        let queue = Queue::start(writer);
        let (line, sent) = (format!("{}\n", "x".repeat(1023)), 4096);
        (0..sent).for_each(|_| queue.relay(line.as_bytes()));
        assert!(queue.state.lock().backlog.len() <= MAX_RELAYED_BYTES + line.len());
        queue.push(queue.state.lock(), b"a warning\n", MAX_BYTES);

        let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
        let kept = lines.by_ref().take_while(|line| line != "a warning").count();
        let notice = format!("mcp-verify: dropped {} lines while standard error was not read", sent - kept);
        assert_eq!(lines.next(), Some(notice));
    }
}
