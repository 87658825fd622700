use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};

use parking_lot::Mutex;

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
        let stream: Box<dyn Write + Send> = Box::new(stream);
        Self { queue: Mutex::default(), stream: BufWriter::with_capacity(64 << 10, stream).into() }
    }

    pub fn push(&self, message: Message) {
        self.queue.lock().push_back(message);
    }

    pub fn backlog(&self) -> usize {
        self.queue.lock().len()
    }

    /// Blocks until the host has taken every queued message. After an error, the rest are dropped.
    pub fn flush(&self) -> io::Result<()> {
        let mut stream = self.stream.lock();
        let mut messages = std::iter::from_fn(|| self.queue.lock().pop_front());
        let written = messages.try_for_each(|message| message.write_line(&mut *stream));
        written.inspect_err(|_| self.queue.lock().clear())
    }
}
