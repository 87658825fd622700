//! Takes the host's messages, and passes each to the queue, a fan-out or a guard.

use std::time::Duration;

use serde_json::{Value, json};

use super::upstream::{Era, Handshake, Upstream};
use super::{Session, consent, merge};
use crate::protocol::{Call, Id, Incoming, Message, Method, Reply, code, mcp};

/// How long open calls may go on after the host has closed our input.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

impl Session {
    pub(super) fn on_host(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Message(Message::Request(id, call)) => self.on_request(id, call),
            Incoming::Message(Message::Notification(call)) => self.on_notification(call),
            Incoming::Message(Message::Response(id, reply)) => self.on_host_reply(&id, reply),
            Incoming::Invalid { id, is_request: true, method, why } => {
                // With neither a method nor a result, it may have been meant as an answer.
                if method.is_none() {
                    self.on_host_reply(&id, Reply::error(code::REQUEST, why));
                }
                self.reporter.denial("protocol", "", format!("refused a message from the host: {why}"));
                self.refuse_unread(id, Reply::error(code::REQUEST, why));
            }
            Incoming::Invalid { id, why, .. } => self.on_host_reply(&id, Reply::error(code::REQUEST, why)),
            Incoming::Stray(line) => self.on_stray_line(&line),
        }
    }

    /// Answers a line that is not JSON-RPC. Whoever waits for a message within it gets an error.
    fn on_stray_line(&mut self, line: &str) {
        let error = || Reply::error(code::PARSE, "the line is not a JSON-RPC message");
        let found = self.noise.messages(line);
        if found.is_empty() {
            self.answer(Id::Unknown, error());
        }
        for incoming in found {
            match incoming {
                Incoming::Message(Message::Request(id, _))
                | Incoming::Invalid { id, is_request: true, .. } => self.refuse_unread(id, error()),
                other => other.id().into_iter().for_each(|id| self.on_host_reply(id, error())),
            }
        }
    }

    /// Answers a request that could not be read. Another that is open under its id stays open.
    fn refuse_unread(&mut self, id: Id, error: Reply) {
        let id = self.distinct(id);
        self.answer(id, error);
    }

    /// Returns the id under which the session knows a new request, which is that of no open one.
    fn distinct(&mut self, id: Id) -> Id {
        if !self.unanswered.contains_key(&id) {
            return id;
        }
        self.repeated_ids += 1;
        Id::Repeated(self.repeated_ids, id.into())
    }

    /// Finds the open request that the host means by an id. One whose answer it waits for comes before a call
    /// that has been answered with a question.
    fn meant_by(&self, shown: &Id) -> Option<Id> {
        let serial = |id: &Id| match id {
            Id::Repeated(serial, repeated) => (**repeated == *shown).then_some(*serial),
            id => (id == shown).then_some(0),
        };
        let open = self.unanswered.keys().filter(|id| serial(id).is_some() && !self.suspended.is_resumed(id));
        open.min_by_key(|id| (self.suspended.is_suspended(id), serial(id))).cloned()
    }

    fn on_request(&mut self, id: Id, mut call: Call) {
        self.has_request = true;
        let id = self.distinct(id);
        self.unanswered.insert(id.clone(), call.method.clone());
        if self.is_merged && mcp::is_modern(&call) {
            self.on_modern_request(&call);
        }
        match &call.method {
            Method::Initialize => self.on_initialize(&call),
            Method::Listen => self.on_activity(),
            method if method.is_routed() || method.starts_with("tasks/") => self.on_activity(),
            _ => {}
        }
        match &call.method {
            Method::Unsubscribe if !self.is_merged => {
                self.upstreams[0].replayed.end(&call);
                self.enqueue(id, call, 0)
            }
            _ if !self.is_merged => self.enqueue(id, call, 0),
            Method::Ping => self.answer(id, mcp::complete(json!({}), mcp::is_modern(&call))),
            Method::Listen => self.subscribe(id, call),
            method if merge::is_for_all(method) => self.fan_out(id, call),
            _ => match self.find_target(&mut call) {
                // Unsubscribing needs no route, so only a URI that the server already knows may reach it.
                Ok(upstream)
                    if call.method == Method::Unsubscribe
                        && !self.upstreams[upstream].replayed.end(&call) =>
                {
                    self.answer(id, mcp::complete(json!({}), mcp::is_modern(&call)))
                }
                Ok(upstream) => self.enqueue(id, call, upstream),
                Err(reply) => self.answer(id, reply),
            },
        }
    }

    fn on_notification(&mut self, call: Call) {
        match &call.method {
            Method::Cancelled => {
                let Some(id) = Id::parse(&call.params["requestId"]).and_then(|id| self.meant_by(&id)) else {
                    return;
                };
                self.unanswered.remove(&id);
                let id = self.suspended.take_first_id(id);
                self.cancel(id, &call.params["reason"]);
            }
            // Each server is sent this notification when its own handshake is done.
            Method::Initialized if self.is_merged => self.log_missing_servers(),
            _ => {
                // Some servers exit on any message that comes before the handshake.
                let waits = self.makes_handshakes();
                let is_ready = |upstream: &&mut Upstream| {
                    !waits
                        || upstream.era == Era::Modern
                        || matches!(upstream.handshake, Handshake::Confirmed(_))
                };
                let ready = self.upstreams.iter_mut().filter(is_ready);
                ready.for_each(|upstream| upstream.guard.on_host_notification(call.clone()));
            }
        }
    }

    pub(super) fn cancel(&mut self, id: Id, reason: &Value) {
        let mut ids = vec![id.clone()];
        self.withdraw(&id);
        self.forget_call(&id);
        self.unanswered.remove(&id);
        self.router.forget(&id);
        self.subscriptions.retain(|subscription| subscription.id != id);
        ids.extend(self.fan_outs.extract_if(.., |_, fan_out| fan_out.id == id).map(|(key, _)| Id::Own(key)));
        for upstream in &mut self.upstreams {
            ids.iter().for_each(|id| upstream.guard.cancel(id, reason));
        }
    }

    fn on_host_reply(&mut self, id: &Id, reply: Reply) {
        let Id::Text(shown) = id else { return };
        if shown.starts_with(consent::PREFIX) {
            self.on_activity();
            self.on_permission(shown, reply.outcome.as_ref().unwrap_or(&Value::Null));
            self.on_consent(shown, &reply);
        } else if let Some(index) = shown.split_once(':').and_then(|(name, _)| self.index_of(name)) {
            self.upstreams[index].guard.on_host_reply(shown, reply);
        }
    }

    pub(super) fn on_host_closed(&mut self) {
        self.closing.get_or_insert(self.now + DRAIN_TIMEOUT);
        self.give_up_questions();
    }

    fn on_activity(&mut self) {
        self.router.on_activity(&self.reporter, !self.queue.is_empty());
    }
}
