//! Keeps the settings that a legacy host requests only once, which a new session must be given again.

use std::collections::BTreeMap;

use super::{Call, Method};

/// The request for the log level, and that for each subscribed URI.
#[derive(Clone, Default)]
pub struct ReplayedRequests(BTreeMap<Option<String>, Call>);

impl ReplayedRequests {
    pub fn note(&mut self, call: &Call) {
        match &call.method {
            Method::SetLogLevel => self.0.insert(None, call.clone()),
            Method::Subscribe => self.0.insert(Some(call.text("uri").into()), call.clone()),
            _ => None,
        };
    }

    /// Forgets a subscription, and returns whether there was one.
    pub fn end(&mut self, unsubscribe: &Call) -> bool {
        self.0.remove(&Some(unsubscribe.text("uri").into())).is_some()
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.0.values()
    }
}
