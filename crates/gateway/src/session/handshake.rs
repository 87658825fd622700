//! The legacy handshake, which a merged hub makes with each server whenever that one starts.

use serde_json::Value;

use super::Hub;
use super::upstream::{Hello, Link};
use crate::protocol::{Call, Id, Message, Reply, mcp};

/// The key of our `initialize`. Merged requests count on from it.
pub(super) const HELLO: u64 = 0;

impl Hub {
    pub(super) fn on_initialize(&mut self, call: &Call) {
        // A bridged server was told of fewer capabilities than this host has.
        self.links.iter_mut().filter(|link| link.is_bridged).for_each(Link::start_over);
        let opening = self.opening.insert(call.clone());
        // A server must not be left out for agreeing to a revision that we do not know.
        if let Some(asked) = opening.params.get_mut("protocolVersion")
            && !mcp::LEGACY.iter().any(|known| asked == known)
        {
            *asked = mcp::LEGACY[0].into();
        }
    }

    pub(super) fn needs_hello(&self, call: &Call) -> bool {
        self.is_merged && self.opening.is_some() && !mcp::is_modern(call)
    }

    pub(super) fn greet(&mut self) {
        self.probe();
        let Some(opening) = self.opening.as_ref().filter(|_| self.is_merged) else { return };
        for link in self.links.iter_mut().filter(|link| link.outbox().is_some()) {
            match link.hello {
                Hello::Unsent => {
                    link.guard.relay(Id::Own(HELLO), opening.clone());
                    link.hello = Hello::Sent;
                }
                // A server may ask for roots as soon as it is confirmed, which the host must be ready for.
                Hello::Answered(_) if self.is_open => link.confirm(),
                _ => {}
            }
        }
    }

    pub(super) fn on_hello(&mut self, index: usize, reply: Reply) {
        let link = &mut self.links[index];
        if link.outbox().is_none() {
            return;
        }
        if link.is_bridged {
            return self.on_bridged_hello(index, reply);
        }
        match reply.outcome {
            Ok(result) if mcp::LEGACY.iter().any(|known| result["protocolVersion"] == *known) => {
                (link.hello, link.is_late) = (Hello::Answered(result), false);
                if self.is_open {
                    self.announce_lists();
                }
            }
            // The host's probe has fixed its era, and the host has had to fall back.
            _ if link.spoke_modern => link.start_over(),
            outcome => {
                let answer = outcome.map_or_else(
                    |error| error["message"].clone(),
                    |result| result["protocolVersion"].clone(),
                );
                link.guard.journal.say(format_args!("is left out: it answered `initialize` with {answer}"));
                link.has_answered = false;
                link.stop();
            }
        }
    }

    /// Tells the host that a server has joined the lists that it holds.
    pub(super) fn announce_lists(&mut self) {
        for list in ["tools", "prompts", "resources"] {
            let notice = |params| {
                Message::Notification(Call::new(&format!("notifications/{list}/list_changed"), params))
            };
            self.to_host.extend(self.is_open.then(|| notice(Value::Null)));
            let listeners =
                self.subscriptions.iter().filter(|subscription| subscription.wants_changes_of(list));
            self.to_host.extend(listeners.map(|subscription| notice(subscription.stamp())));
        }
    }
}
