//! The modern era's `subscriptions/listen` under a merged session. The host's subscription is with
//! the session, and outlives any one server's.

use serde_json::{Value, json};

use super::upstream::Era;
use super::{REPLAY_ID, Session, names};
use crate::protocol::{Call, Id, Message, Method, mcp};

/// The filters that name things of one server, each with the kind of name that it holds.
const NAMED: [(&str, &str); 2] = [("resourceSubscriptions", "uri"), ("taskIds", "taskId")];

pub(super) struct Subscription {
    pub id: Id,
    call: Call,
}

impl Subscription {
    pub fn wants_changes_of(&self, list: &str) -> bool {
        self.call.params["notifications"][format!("{list}ListChanged")] == true
    }

    /// The parameters that mark a notification as this subscription's.
    pub fn stamp(&self) -> Value {
        json!({"_meta": {mcp::SUBSCRIPTION: self.id.to_value()}})
    }
}

impl Session {
    pub(super) fn subscribe(&mut self, id: Id, mut call: Call) {
        // A URI carries text to its server and nobody can be asked here, so it needs an `allow` route.
        if let Some(Value::Array(uris)) = call.params.pointer_mut("/notifications/resourceSubscriptions") {
            let mut verdicts = vec![None; self.upstreams.len()];
            uris.retain_mut(|uri| {
                let Some((index, own)) = uri.as_str().and_then(|uri| self.locate("uri", uri)) else {
                    return false;
                };
                let guard = &self.upstreams[index].guard;
                // The URI gets its prefix now, since a bare one could be another server's by the time of a
                // restart.
                *uri = names::qualified(&guard.reporter.name, "uri", &own).into();
                *verdicts[index].get_or_insert_with(|| self.router.admits_subscription(guard))
            });
        }
        let subscription = Subscription { id, call };
        let mut granted = subscription.stamp();
        granted["notifications"] =
            subscription.call.params["notifications"].as_object().cloned().unwrap_or_default().into();
        self.to_host.push(Message::notification(Method::ListenAcknowledged, granted));
        self.subscriptions.push(subscription);
        (0..self.upstreams.len()).for_each(|index| self.subscribe_to(index, self.subscriptions.len() - 1));
    }

    pub(super) fn resubscribe(&mut self, index: usize) {
        (0..self.subscriptions.len()).for_each(|subscription| self.subscribe_to(index, subscription));
    }

    fn subscribe_to(&mut self, index: usize, subscription: usize) {
        let upstream = &self.upstreams[index];
        let is_known = self.initialize.is_some() || upstream.era == Era::Modern || upstream.is_bridged;
        if !upstream.is_up() || !is_known || upstream.is_finding_era() {
            return;
        }
        let Subscription { id, call } = &self.subscriptions[subscription];
        let (id, mut call) = (id.clone(), call.clone());
        for (filter, field) in NAMED {
            if let Some(names) = call.params.pointer_mut(&format!("/notifications/{filter}")) {
                let named = names.as_array().into_iter().flatten();
                let located = named.filter_map(|name| self.locate(field, name.as_str()?));
                *names = located.filter(|(owner, _)| *owner == index).map(|(_, own)| own).collect();
            }
        }
        let upstream = &mut self.upstreams[index];
        if upstream.is_idle() {
            // Its lists cannot change before it runs, but a resource can.
            if call.params["notifications"]["resourceSubscriptions"][0].is_string() {
                upstream.wake();
            }
        } else if upstream.is_bridged {
            for uri in call.params["notifications"]["resourceSubscriptions"].as_array().into_iter().flatten()
            {
                upstream.guard.relay(Id::Own(REPLAY_ID), Call::new(Method::Subscribe, json!({"uri": uri})));
            }
        } else {
            upstream.spoke_modern = true;
            upstream.guard.relay(id, call);
        }
    }

    /// Passes on a bridged server's notification. A modern host hears of changes only by subscription.
    pub(super) fn pass_on_bridged(&mut self, call: Call) {
        let changed =
            call.method.strip_prefix("notifications/").and_then(|rest| rest.strip_suffix("/list_changed"));
        if changed.is_none() && call.method != Method::ResourceUpdated {
            return self.to_host.push(Message::Notification(call));
        }
        for subscription in &self.subscriptions {
            let uris = subscription.call.params["notifications"]["resourceSubscriptions"].as_array();
            let mut params = subscription.stamp();
            match changed {
                Some(list) if subscription.wants_changes_of(list) => {}
                None if uris.is_some_and(|uris| uris.contains(&call.params["uri"])) => {
                    params["uri"] = call.params["uri"].clone()
                }
                _ => continue,
            }
            self.to_host.push(Message::notification(call.method.clone(), params));
        }
    }

    /// Whether a server's message only opens or ends its part of a subscription.
    pub(super) fn is_subscription_upkeep(&self, message: &Message) -> bool {
        let is_ours = |id: &Id| self.subscriptions.iter().any(|subscription| subscription.id == *id);
        match message {
            Message::Response(id, _) => is_ours(id),
            Message::Notification(call) if call.method == Method::Cancelled => {
                Id::parse(&call.params["requestId"]).is_some_and(|id| is_ours(&id))
            }
            Message::Notification(call) => self.is_merged && call.method == Method::ListenAcknowledged,
            Message::Request(..) => false,
        }
    }
}
