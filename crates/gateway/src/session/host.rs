//! What the host sends.

use std::time::{Duration, Instant};

use serde_json::json;

use super::era::Era;
use super::upstream::{Hello, Link};
use super::{Hub, consent, merge};
use crate::protocol::{Call, Id, Incoming, Message, Reply, code, mcp};

/// How long open calls may go on after the host has closed our input.
const DRAIN: Duration = Duration::from_secs(5);

impl Hub {
    pub fn on_host(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Message(Message::Request(id, call)) => self.on_request(id, call),
            Incoming::Message(Message::Notification(call)) => self.on_notification(call),
            Incoming::Message(Message::Response(id, reply)) => self.on_host_reply(&id, reply),
            Incoming::Invalid { id, is_request: true, method, why } => {
                // With neither a method nor a result, it may have been meant as an answer.
                if method.is_none() {
                    self.on_host_reply(&id, Reply::error(code::REQUEST, why));
                }
                self.journal.denial("protocol", "", &format_args!("refused a message from the host: {why}"));
                self.answer(id, Reply::error(code::REQUEST, why));
            }
            Incoming::Invalid { id, why, .. } => self.on_host_reply(&id, Reply::error(code::REQUEST, why)),
            Incoming::Stray(line) => self.on_stray_line(&line),
        }
    }

    /// Nothing in such a line is acted on, but whoever waits for a message in it gets an error.
    fn on_stray_line(&mut self, line: &str) {
        let error = || Reply::error(code::PARSE, "the line is not a JSON-RPC message");
        let found = self.noise.messages(line);
        if found.is_empty() {
            self.answer(Id::Unknown, error());
        }
        for incoming in found {
            match incoming {
                Incoming::Message(Message::Request(id, _))
                | Incoming::Invalid { id, is_request: true, .. } => self.answer(id, error()),
                other => other.id().into_iter().for_each(|id| self.on_host_reply(id, error())),
            }
        }
    }

    fn on_request(&mut self, mut id: Id, mut call: Call) {
        if self.unanswered.contains_key(&id) {
            self.repeated_ids += 1;
            id = Id::Repeated(self.repeated_ids, id.into());
        }
        self.unanswered.insert(id.clone(), call.method.clone());
        if self.is_merged && mcp::is_modern(&call) {
            self.on_modern_request(&call);
        }
        match call.method.as_str() {
            "initialize" => self.on_initialize(&call),
            "subscriptions/listen" => self.on_activity(),
            method if mcp::is_routed(method) || method.starts_with("tasks/") => self.on_activity(),
            _ => {}
        }
        match call.method.as_str() {
            _ if !self.is_merged => self.enqueue(id, call, 0),
            "ping" => self.answer(id, mcp::complete(json!({}), mcp::is_modern(&call))),
            "subscriptions/listen" => self.subscribe(id, call),
            method if merge::is_for_all(method) => self.gather(id, call),
            _ => match self.find_target(&mut call) {
                // Its URI takes no route, so only one that the server already knows may reach it.
                Ok(link)
                    if call.method == "resources/unsubscribe" && !self.links[link].standing.end(&call) =>
                {
                    self.answer(id, mcp::complete(json!({}), mcp::is_modern(&call)))
                }
                Ok(link) => self.enqueue(id, call, link),
                Err(reply) => self.answer(id, reply),
            },
        }
    }

    fn on_notification(&mut self, call: Call) {
        match call.method.as_str() {
            "notifications/cancelled" => self.cancel(&call),
            // Each server gets its own, when its own handshake is done.
            "notifications/initialized" if self.is_merged => {}
            _ => {
                // Some servers exit on any message that comes before the handshake.
                let is_ready = |link: &&mut Link| {
                    !self.is_merged || link.era == Era::Modern || matches!(link.hello, Hello::Confirmed(_))
                };
                let ready = self.links.iter_mut().filter(is_ready);
                ready.for_each(|link| link.guard.on_host_notification(call.clone()));
            }
        }
    }

    fn cancel(&mut self, notice: &Call) {
        let Some(id) = Id::parse(&notice.params["requestId"]) else { return };
        let (reason, mut ids) = (&notice.params["reason"], vec![id.clone()]);
        self.withdraw(&id);
        self.unanswered.remove(&id);
        self.router.forget(&id);
        self.subscriptions.retain(|subscription| subscription.id != id);
        ids.extend(self.gathers.extract_if(.., |_, gather| gather.id == id).map(|(key, _)| Id::Own(key)));
        for link in &mut self.links {
            ids.iter().for_each(|id| link.guard.cancel(id, reason));
        }
    }

    fn on_host_reply(&mut self, id: &Id, reply: Reply) {
        let Id::Text(shown) = id else { return };
        if shown.starts_with(consent::PREFIX) {
            self.on_activity();
            self.on_consent(shown, &reply);
        } else if let Some(index) = shown.split_once(':').and_then(|(name, _)| self.index_of(name)) {
            self.links[index].guard.on_host_reply(shown, reply);
        }
    }

    pub fn on_host_gone(&mut self) {
        self.closing.get_or_insert(Instant::now() + DRAIN);
        self.give_up_questions();
    }

    fn on_activity(&mut self) {
        self.router.on_activity(&self.journal, !self.queue.is_empty());
    }
}
