use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::protocol::Message;

/// The host's input. Messages are queued in the order that they were decided, and written later by
/// a thread that holds no other lock, so a host that is slow to read can still be heard.
pub struct HostOutput {
    queue: Mutex<VecDeque<Message>>,
    /// It holds as much as a pipe, so the host reads a long message while the rest is being written.
    stream: Mutex<BufWriter<Box<dyn Write + Send>>>,
}

impl HostOutput {
    pub fn new(stream: impl Write + Send + 'static) -> Self {
        Self {
            queue: Mutex::default(),
            stream: Mutex::new(BufWriter::with_capacity(64 << 10, Box::new(stream))),
        }
    }

    pub fn push(&self, message: Message) {
        self.queue().push_back(message);
    }

    pub fn backlog(&self) -> usize {
        self.queue().len()
    }

    /// Blocks until the host has taken every queued message. After an error, the rest are dropped.
    pub fn flush(&self) -> io::Result<()> {
        let mut stream = self.stream.lock().unwrap_or_else(PoisonError::into_inner);
        let mut messages = std::iter::from_fn(|| self.queue().pop_front());
        let written = messages.try_for_each(|message| message.write_line(&mut *stream));
        written.inspect_err(|_| self.queue().clear())
    }

    fn queue(&self) -> MutexGuard<'_, VecDeque<Message>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
