//! The thread that reads the host, and holds it back when a server or the session cannot keep up.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use crate::Routing;
use crate::io::outbox::Outbox;
use crate::io::stamp::Stamp;
use crate::protocol::Reader;
use crate::session::{Input, ServerInput};

/// How many messages may wait for a host that is not reading, before we stop reading it.
const MAX_HOST_BACKLOG: usize = 1024;
/// How long the host waits for a congested server that reads nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The same among many servers, where one must not hold up the rest.
const MERGED_STALL_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct HostReader<R> {
    input: R,
    reset_file: Option<PathBuf>,
    last_reset: Stamp,
    stall_timeout: Duration,
}

impl<R: Read> HostReader<R> {
    pub fn new(input: R, routing: &Routing, is_merged: bool) -> Self {
        let stall_timeout = if is_merged { MERGED_STALL_TIMEOUT } else { STALL_TIMEOUT };
        let last_reset = Stamp::of(routing.reset_file.as_slice());
        Self { input, reset_file: routing.reset_file.clone(), last_reset, stall_timeout }
    }

    pub fn run(mut self, shared: &Arc<Shared>) {
        // Only this thread tells the session of stalls, so the reports cannot overtake each other.
        let mut stalled: Vec<(usize, Outbox)> = Vec::new();
        for incoming in Reader::new(self.input) {
            for (index, _) in stalled.extract_if(.., |(_, outbox)| !outbox.is_stalled()) {
                shared.submit(Input::Server(index, ServerInput::Stalled(false)));
            }
            let reset = Stamp::of(self.reset_file.as_slice());
            if reset.has_any_file() && self.last_reset.advance_to(&reset) {
                shared.submit(Input::ResetRequested);
            }

            let answers = shared.effects.questions.as_ref().map(|questions| questions.lock().take_answers());
            answers.into_iter().flatten().for_each(|answer| shared.submit(answer));
            shared.regrant();

            shared.submit(Input::Host(incoming));
            match shared.effects.host.backlog() {
                0 => {}
                1..MAX_HOST_BACKLOG => shared.wake_writer(),
                _ => shared.flush(),
            }

            for (index, end) in shared.effects.servers.iter().enumerate() {
                if let Some(outbox) = end.outbox().filter(|outbox| outbox.stalls_within(self.stall_timeout)) {
                    shared.announce(Input::Server(index, ServerInput::Stalled(true)));
                    stalled.retain(|(known, _)| *known != index);
                    stalled.push((index, outbox));
                }
            }
            shared.wait_while_full();
        }
        shared.announce(Input::HostClosed);
    }
}

impl Shared {
    fn wait_while_full(&self) {
        loop {
            let mut state = self.state();
            state.is_reader_waiting = state.session.is_full();
            if !state.is_reader_waiting {
                return;
            }
            drop(self.changed.wait(state));
        }
    }
}
