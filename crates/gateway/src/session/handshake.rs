//! The legacy handshake, which the session makes with each server whenever that one starts. Only the first
//! with a single server is left to the host.

use serde_json::Value;

use super::upstream::{Handshake, Upstream};
use super::{INITIALIZE_ID, Session};
use crate::protocol::{Call, Id, Message, Reply, mcp};

impl Session {
    pub(super) fn on_initialize(&mut self, call: &Call) {
        // A bridged server is restarted, because it was told of fewer capabilities than this host has.
        self.upstreams.iter_mut().filter(|upstream| upstream.is_bridged).for_each(Upstream::start_over);
        let initialize = self.initialize.insert(call.clone());
        // A revision that we do not know is replaced, or a server that agreed to it would be left out.
        if let Some(asked) = initialize.params.get_mut("protocolVersion")
            && !mcp::LEGACY.iter().any(|known| asked == known)
        {
            *asked = mcp::LEGACY[0].into();
        }
    }

    pub(super) fn needs_handshake(&self, call: &Call) -> bool {
        self.makes_handshakes() && self.initialize.is_some() && !mcp::is_modern(call)
    }

    pub(super) fn makes_handshakes(&self) -> bool {
        self.is_merged || self.is_initialized
    }

    pub(super) fn advance_handshakes(&mut self) {
        self.probe();
        let Some(initialize) = self.initialize.as_ref().filter(|_| self.makes_handshakes()) else { return };
        for upstream in self.upstreams.iter_mut().filter(|upstream| upstream.is_up()) {
            match upstream.handshake {
                Handshake::Unsent => {
                    if upstream.wakes_for(initialize) {
                        continue;
                    }
                    upstream.guard.relay(Id::Own(INITIALIZE_ID), initialize.clone());
                    upstream.handshake = Handshake::Sent;
                }
                // A server may ask for roots as soon as it is confirmed, which the host must be ready for.
                Handshake::Answered(_) if self.is_initialized => upstream.confirm(),
                _ => {}
            }
        }
    }

    pub(super) fn on_initialize_reply(&mut self, index: usize, reply: Reply) {
        let upstream = &mut self.upstreams[index];
        if !upstream.is_up() {
            return;
        }
        if upstream.is_bridged {
            return self.on_bridged_initialize_reply(index, reply);
        }
        match reply.outcome {
            Ok(result) if mcp::LEGACY.iter().any(|known| result["protocolVersion"] == *known) => {
                let was_listed = upstream.standby.is_waking && !upstream.is_late;
                (upstream.handshake, upstream.is_late) = (Handshake::Answered(result), false);
                if self.is_initialized && self.is_merged && !was_listed {
                    self.announce_lists();
                }
            }
            // The host's probe has fixed this run of the server in the modern era, so only a restart helps.
            _ if upstream.spoke_modern => upstream.start_over(),
            outcome => {
                let answer = outcome
                    .as_ref()
                    .map_or_else(|error| &error["message"], |offer| &offer["protocolVersion"]);
                upstream.warn(format!("is left out: it answered `initialize` with {answer}"));
                upstream.has_answered = false;
                upstream.stop();
            }
        }
    }

    /// Tells the host that its lists are out of date, because a server has joined them.
    pub(super) fn announce_lists(&mut self) {
        self.announce_lists_that(|_| true);
    }

    /// Tells the host of a change in each list, such as `tools`, that passes the test.
    pub(super) fn announce_lists_that(&mut self, is_changed: impl Fn(&str) -> bool) {
        for (list, method) in mcp::LIST_CHANGES.into_iter().filter(|(list, _)| is_changed(list)) {
            let notice = |params| Message::notification(method.clone(), params);
            self.to_host.extend(self.is_initialized.then(|| notice(Value::Null)));
            let listeners =
                self.subscriptions.iter().filter(|subscription| subscription.wants_changes_of(list));
            self.to_host.extend(listeners.map(|subscription| notice(subscription.stamp())));
        }
    }
}
