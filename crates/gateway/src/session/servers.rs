//! Takes the inputs that concern one server.

use super::guard::Output;
use super::{ServerInput, Session, Waiter, views};
use crate::protocol::{Incoming, Message, Reply};

impl Session {
    pub(super) fn confirm_replayed_lists(&mut self) {
        for index in 0..self.upstreams.len() {
            let is_outdated = self.upstreams[index].confirm_replayed_lists(self.initialize.is_some());
            if is_outdated && self.closing.is_none() {
                self.announce_lists();
            }
        }
    }

    pub(super) fn on_server(&mut self, index: usize, input: ServerInput) {
        let upstream = &mut self.upstreams[index];
        match input {
            ServerInput::Idle(rules) => upstream.stand_by(*rules),
            ServerInput::Started { rules, is_local } => {
                let is_new = !upstream.standby.is_waking && (upstream.was_idle || self.is_initialized);
                let was_missed = upstream.launched.is_some() || upstream.is_late || is_new;
                upstream.begin(*rules, is_local);
                self.resubscribe(index);
                if was_missed && self.initialize.is_none() {
                    self.announce_lists();
                }
            }
            ServerInput::Message { mut incoming, is_congested } => {
                let changed = match &incoming {
                    Incoming::Message(message) => upstream.note_received(message),
                    _ => None,
                };
                if let Incoming::Message(Message::Response(_, Reply { outcome, .. })) = &mut incoming {
                    upstream.has_answered = true;
                    outcome.iter_mut().for_each(views::escape_controls);
                }
                upstream.is_stalled &= is_congested;
                upstream.guard.on_server(incoming);
                // A server that asks without reading must not make us keep the refusals.
                if is_congested {
                    let is_refusal =
                        |output: &Output| matches!(output, Output::Server(Message::Response(..)));
                    upstream.guard.output.retain(|output| !is_refusal(output));
                }
                if let Some(method) = changed {
                    self.announce_lists_that(|list| method.starts_with(list));
                }
            }
            ServerInput::MessageInNoise(incoming) => upstream.guard.on_message_in_noise(incoming),
            ServerInput::Refused(refusal) => upstream.guard.on_refused(refusal),
            ServerInput::HostWanted(entry, answer) => self.on_host_wanted(index, entry, answer),
            ServerInput::Regranted(regrant) => self.on_regrant(index, regrant),
            ServerInput::Stalled(is_stalled) => upstream.is_stalled = is_stalled,
            // A server that can be sent nothing more is stopped, which answers its open calls.
            ServerInput::InputClosed => {
                upstream.has_closed_input |= upstream.is_up();
                upstream.stop();
            }
            ServerInput::OutputClosed => {
                upstream.guard.release_held_messages(None);
                upstream.stop();
            }
            ServerInput::StderrCleaned(report) => upstream.guard.log_cleaning("standard error", &report),
            ServerInput::Ended(why) => upstream.end(&why, self.closing.is_some()),
            ServerInput::NotLogged { id, why } => upstream.guard.on_not_logged(&id, &why),
            ServerInput::Compiled(source, schemas) => upstream.guard.on_compiled(&source, schemas),
            ServerInput::OutputSchemasChecked(checked) => upstream.guard.on_output_schemas_checked(checked),
            ServerInput::PathsResolved(Waiter::Request(id), paths) => self.on_paths_resolved(&id, paths),
            ServerInput::PathsResolved(Waiter::Reply(shown), paths) => {
                upstream.guard.on_roots_resolved(&shown, &paths)
            }
        }
    }
}
