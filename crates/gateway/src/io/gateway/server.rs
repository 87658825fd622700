//! The thread that starts a server, reads it, and waits for its end.

use std::io::{PipeReader, Write};
use std::sync::{Arc, Weak, mpsc};

use mcp_verify_policy::sanitize::{Lines, Report, Sanitizer};

use super::{Shared, WakeOnPanic};
use crate::io::connection::{Connection, Peer, SandboxEvents, relay_errors};
use crate::io::effects::Hooks;
use crate::io::outbox::Outbox;
use crate::protocol::{Incoming, Noise, Reader};
use crate::report::stderr;
use crate::session::{Input, ServerInput};
use crate::{Permission, Refusal};

/// The gateway, and the index of the server whose sandbox reports to it.
struct Events(Weak<Shared>, usize);

impl SandboxEvents for Events {
    fn refused(&self, refusal: Refusal) {
        self.0
            .upgrade()
            .inspect(|shared| shared.announce(Input::Server(self.1, ServerInput::Refused(refusal))));
    }

    fn can_ask(&self, entry: &str) -> bool {
        self.0.upgrade().is_some_and(|shared| shared.state().session.can_ask_about(self.1, entry))
    }

    fn ask(&self, entry: &str) -> Option<Permission> {
        let (answer, answered) = mpsc::channel();
        self.0.upgrade()?.announce(Input::Server(self.1, ServerInput::HostWanted(entry.into(), answer)));
        answered.recv().ok()
    }

    fn granted(&self) {
        self.0.upgrade().inspect(Shared::regrant);
    }
}

impl Shared {
    /// Runs a server once, from its start to its end, unless it can stay idle for now.
    pub(super) fn run_server(self: &Arc<Self>, index: usize, may_stand_by: bool) {
        let _on_panic = WakeOnPanic(self);
        let idle = if may_stand_by { self.effects.servers[index].server.stand_by() } else { Ok(None) };
        let outcome = match idle {
            Ok(Some(rules)) => ServerInput::Idle(rules.into()),
            Ok(None) => ServerInput::Ended(self.try_run_server(index).unwrap_or_else(|why| why)),
            Err(why) => ServerInput::Ended(why),
        };
        self.announce(Input::Server(index, outcome));
    }

    /// Returns how the server ended, or as an error why it did not start.
    fn try_run_server(self: &Arc<Self>, index: usize) -> Result<String, String> {
        let end = &self.effects.servers[index];
        let announce = |input| self.announce(Input::Server(index, input));
        let (Connection { pipes, peer, .. }, mut rules) =
            end.server.start(Box::new(Events(Arc::downgrade(self), index)))?;
        let sanitizer = rules.sanitizer.clone();
        let errors = pipes.errors.map(|errors| relay_errors(errors, stderr::Relay, &sanitizer));

        let weak = Arc::downgrade(self);
        let on_broken = move || {
            // The pipe may be that of an earlier run, which says nothing of the present one.
            if let Some(shared) = weak.upgrade()
                && shared.effects.servers[index].outbox().is_some_and(|outbox| outbox.is_broken())
            {
                shared.announce(Input::Server(index, ServerInput::InputClosed));
            }
        };
        let outbox = Outbox::new(pipes.input, on_broken).map_err(|cause| cause.to_string())?;
        let signal = match &peer {
            Peer::Local(process) => Some(process.signaller()),
            Peer::Remote(_) => None,
        };
        let is_local = signal.is_some();
        end.connect(outbox.clone(), Hooks { signal, on_withheld: rules.on_withheld.take() });
        // Messages have waited for this launch, and the server may have been revoked while it took place.
        self.regrant();
        announce(ServerInput::Started { rules: rules.into(), is_local });

        let mut cleaned = self.read_server(index, pipes.output, &outbox, &sanitizer);
        announce(ServerInput::OutputClosed);
        cleaned.merge(errors.and_then(|errors| errors.join().ok()).unwrap_or_default());
        announce(ServerInput::StderrCleaned(cleaned));
        Ok(match peer {
            Peer::Local(process) => process.wait(),
            Peer::Remote(bridge) => {
                let failure = bridge.wait().err();
                end.server.disconnected(failure.as_deref());
                failure.unwrap_or_else(|| "the connection to it ended".into())
            }
        })
    }

    /// Reads the server's output to its end. Lines that are not messages go to standard error, and the
    /// report says what the sanitiser found in them.
    fn read_server(
        self: &Arc<Self>,
        index: usize,
        output: PipeReader,
        outbox: &Outbox,
        sanitizer: &Sanitizer,
    ) -> Report {
        let (mut noise, mut strays, mut cleaned) =
            (Noise::default(), Lines::new(sanitizer), Report::default());
        let submit = |input| self.submit(Input::Server(index, input));
        for incoming in Reader::new(output) {
            if let Incoming::Stray(line) = incoming {
                noise.messages(&line).into_iter().map(ServerInput::MessageInNoise).for_each(submit);
                let line = line + "\n";
                let (text, report) = strays.clean(&line);
                let text = if report.is_blocked() { format!("[{report}]\n").into() } else { text };
                let _ = stderr::Relay.write_all(text.as_bytes());
                cleaned.merge(report);
            } else {
                submit(ServerInput::Message { incoming, is_congested: outbox.is_congested() });
            }
            // Waiting here is what holds back a server that writes faster than the host reads.
            self.flush();
        }
        cleaned
    }
}
