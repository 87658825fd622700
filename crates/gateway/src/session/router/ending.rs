//! Ends a conversation, on the person's reset or after an idle gap.

use mcp_verify_log::Event;
use serde_json::json;

use super::{CONSENT_TIMEOUT, Router};
use crate::report::Reporter;

impl Router {
    /// Comes before anything is made of a call or an answer. One that will be denied ends a pause too,
    /// or a model could wait out the gap by trying again and again.
    pub fn on_activity(&mut self, reporter: &Reporter, is_call_waiting: bool) {
        let is_asked = std::mem::take(&mut self.is_reset_requested);
        if is_asked || !is_call_waiting && self.is_idle() {
            self.start_over();
            reporter.log(Event::Reset, json!({"cause": if is_asked { "person" } else { "idle" }}));
        }
        self.mark_active();
    }

    pub fn mark_active(&mut self) {
        self.last_active = self.now;
    }

    fn is_idle(&self) -> bool {
        // In the modern era, a call that waits for the person has had an answer but still counts as open.
        let asked = self.questions.iter().map(|open| open.since);
        let mut pending = asked.chain(self.continuations.iter().map(|(_, since)| *since));
        self.routing.idle.is_some_and(|gap| self.now - self.last_active >= gap)
            && self.open.is_empty()
            && pending.all(|since| self.now - since >= CONSENT_TIMEOUT)
    }

    fn start_over(&mut self) {
        self.conversation.reset();
        self.routing.quota.reset();
        self.silenced.clear();
        self.tokens.reset();
        self.questions.clear();
        self.deferred.clear();
        self.continuations.clear();
        self.turns.renew();
        // The answers to open calls will reach the model in the new conversation.
        self.open.values().for_each(|open_call| self.conversation.add_source(&open_call.source));
    }
}
