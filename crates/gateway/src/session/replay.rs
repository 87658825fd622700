//! Keeps the settings that a legacy host requests only once, and sends them to a restarted server again.

use std::collections::BTreeMap;

use super::REPLAY_ID;
use super::guard::Guard;
use crate::protocol::{Call, Id, Method};

#[derive(Default)]
pub(super) struct ReplayedRequests {
    level: Option<Call>,
    /// The request for each subscribed URI.
    subscriptions: BTreeMap<String, Call>,
}

impl ReplayedRequests {
    pub fn note(&mut self, call: &Call) {
        match &call.method {
            Method::SetLogLevel => self.level = Some(call.clone()),
            Method::Subscribe => _ = self.subscriptions.insert(call.text("uri").into(), call.clone()),
            _ => {}
        }
    }

    /// Forgets a subscription, and returns whether there was one.
    pub fn end(&mut self, unsubscribe: &Call) -> bool {
        self.subscriptions.remove(unsubscribe.text("uri")).is_some()
    }

    pub fn replay(&self, guard: &mut Guard) {
        for call in self.level.iter().chain(self.subscriptions.values()) {
            guard.relay(Id::Own(REPLAY_ID), call.clone());
        }
    }
}
