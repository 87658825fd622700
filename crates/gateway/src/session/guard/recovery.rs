//! Answers that a server garbled: invalid, without an id, or on one line with other output. Whoever
//! waits for one still gets it, or an error.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Guard, Output};
use crate::protocol::{Id, Incoming, Message, Method, Reply, code, mcp};

/// How long a message that was found among other output is held. If that output was logging which
/// quotes the message, the message itself comes in this time, and counts instead.
const HOLD_TIME: Duration = Duration::from_secs(2);
/// How many of a server's requests may be held, which is as many as it may have open.
const MAX_HELD_REQUESTS: usize = 64;

#[derive(Default)]
pub(super) struct Recovery {
    /// Messages found among other output, each with the end of its hold.
    held: VecDeque<(Instant, Incoming)>,
    /// How many answers came without an id and are not yet matched to a request.
    unmatched: usize,
    /// The latest of those, and the last request that had been sent by then.
    latest: Option<(Reply, u64)>,
    /// The last request before a notification that the server may not have read yet. Many servers
    /// answer a notification, with a null id.
    notified_after: Option<u64>,
}

impl Recovery {
    pub fn deadline(&self) -> Option<Instant> {
        self.held.front().map(|(until, _)| *until)
    }

    pub fn on_request(&mut self, id: &Id) {
        self.held.retain(|(_, held)| !(is_request(held) && held.id() == Some(id)));
    }

    pub fn on_answered(&mut self, id: u64) {
        self.notified_after.take_if(|before| *before < id);
        self.held.retain(|(_, held)| !is_answer_to(held, id));
    }

    /// An unmatched answer may have been for this request, and must not fail another in its place.
    pub fn on_abandoned(&mut self, id: u64) {
        if self.latest.as_ref().is_some_and(|(_, last)| id <= *last) {
            self.unmatched = self.unmatched.saturating_sub(1);
        }
    }
}

impl Guard {
    pub fn note_notification(&mut self) {
        self.recovery.notified_after = Some(self.next_id);
    }

    pub fn on_message_in_noise(&mut self, incoming: Incoming) {
        let held = || self.recovery.held.iter().map(|(_, held)| held);
        let is_awaited = match &incoming {
            Incoming::Message(Message::Request(id, call)) => {
                call.method.is_input_request()
                    && !self.asked.values().any(|asked| asked.id == *id)
                    && held().filter(|held| is_request(held)).count() < MAX_HELD_REQUESTS
            }
            Incoming::Message(Message::Response(id, reply)) => id.as_u64().is_some_and(|id| {
                self.open.get(&id).is_some_and(|open| could_answer(reply, &open.method))
                    && !held().any(|held| is_answer_to(held, id))
            }),
            _ => false,
        };
        if is_awaited {
            self.recovery.held.push_back((self.now + HOLD_TIME, incoming));
        }
    }

    /// Acts on the held messages whose time has come by `now`, or on all of them if that is `None`.
    pub fn release_held_messages(&mut self, now: Option<Instant>) {
        while self.recovery.deadline().is_some_and(|until| now.is_none_or(|now| until <= now)) {
            match self.recovery.held.pop_front() {
                // Logging may quote a request that was answered already, and the person must not be asked twice.
                Some((_, Incoming::Message(Message::Request(id, _)))) => {
                    let error = Reply::error(code::PARSE, "the request shares its line with other output");
                    self.output.push(Output::Server(Message::Response(id, error)));
                }
                Some((_, answer)) => self.on_server(answer),
                None => {}
            }
        }
    }

    pub(super) fn on_invalid(&mut self, id: Id, is_request: bool, method: Option<String>, why: &str) {
        let why = format!("refused a message from the server: {why}");
        self.reporter.complaint("protocol", "", &why);
        if id == Id::Unknown {
            if !is_request {
                self.on_answer_without_id(Reply::error(code::INTERNAL, why));
            }
            return;
        }
        // Some servers repeat the request's method in their answer.
        let asked = id.as_u64().and_then(|id| self.open.get(&id)).map(|open| &*open.method);
        let is_answer = method.is_none() || method.as_deref() == asked;
        match is_answer.then(|| self.take_open(&id)).flatten() {
            Some(open) => self.fail(open, &why),
            None if is_request => {
                self.output.push(Output::Server(Message::Response(id, Reply::error(code::REQUEST, why))))
            }
            None => {}
        }
    }

    pub(super) fn on_answer_without_id(&mut self, error: Reply) {
        let has_code = |code: i32| error.outcome.as_ref().is_err_and(|error| error["code"] == code);
        if has_code(code::METHOD) || self.recovery.notified_after.is_some() && !has_code(code::PARSE) {
            return drop(self.reporter.complaint("protocol", "", "dropped a response to no request"));
        }
        self.recovery.unmatched += 1;
        self.recovery.latest = Some((error, self.next_id));
    }

    /// Matches answers that had no id to requests, once exactly as many requests are left unanswered.
    pub(super) fn match_answers_without_id(&mut self) {
        let unmatched = self.recovery.unmatched;
        let Some((_, last)) = self.recovery.latest else { return };
        let awaited = self.open.range(..=last).filter(|(_, open)| open.method != Method::Listen);
        let left: Vec<u64> = awaited.map(|(id, _)| *id).take(unmatched + 1).collect();
        let Some((error, _)) = self.recovery.latest.take_if(|_| left.len() <= unmatched) else { return };
        self.recovery.unmatched = 0;
        for id in left {
            if let Some(open) = self.close(id) {
                self.on_reply(open, error.clone());
            }
        }
    }
}

fn is_request(incoming: &Incoming) -> bool {
    matches!(incoming, Incoming::Message(Message::Request(..)))
}

fn is_answer_to(incoming: &Incoming, id: u64) -> bool {
    !is_request(incoming) && incoming.id().and_then(Id::as_u64) == Some(id)
}

/// Logging may quote other traffic under an id that equals one of ours, such as a server's calls to its own
/// backend, or the host's answer to it. So a result counts only if it has the shape that was asked for.
fn could_answer(reply: &Reply, method: &Method) -> bool {
    let Ok(result) = &reply.outcome else { return true };
    let has = |key: &str| result.get(key).is_some();
    let is_hosts = ["action", "roots", "model"].into_iter().any(has);
    let fits = match method {
        Method::CallTool | Method::GetTaskResult => {
            result["content"].is_array() || has("structuredContent") || has("task")
        }
        Method::ReadResource => has("contents"),
        Method::GetPrompt => has("messages"),
        Method::Complete => has("completion"),
        Method::Initialize => has("protocolVersion"),
        _ => mcp::LISTINGS.iter().all(|listing| listing.method != *method || has(listing.field)),
    };
    !is_hosts && (fits || has("resultType"))
}
