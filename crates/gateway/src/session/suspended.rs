//! Modern calls that were answered with a question about a host, and are still open at their server.

use serde_json::Value;

use super::Session;
use crate::protocol::{Id, Message, Reply};

#[derive(Default)]
pub(super) struct SuspendedCalls(Vec<Suspended>);

/// A modern host answers a question by sending the call again, under a new id.
struct Suspended {
    token: String,
    first_id: Id,
    new_id: Option<Id>,
    /// The server's index and its answer, if that came before the host's.
    reply: Option<(usize, Reply)>,
}

impl SuspendedCalls {
    /// Suspends the call that went to its server under `id`. Returns the id under which to put the question.
    pub fn suspend(&mut self, id: Id, token: String) -> Id {
        let resumed = self.0.extract_if(.., |call| call.first_id == id).next();
        // The first id stays in use, so that the host cannot give it to another request.
        let shown =
            resumed.and_then(|call| call.new_id).unwrap_or_else(|| Id::Repeated(0, id.clone().into()));
        self.0.push(Suspended { token, first_id: id, new_id: None, reply: None });
        shown
    }

    /// Forgets the call whose question had this token, and returns the id under which it went to its server.
    pub fn take(&mut self, token: &str) -> Option<Id> {
        self.0.extract_if(.., |call| call.token == token).next().map(|call| call.first_id)
    }

    /// Returns the id under which a call went to its server, given the id that the host knows it by now.
    pub fn take_first_id(&mut self, id: Id) -> Id {
        let resumed = self.0.extract_if(.., |call| call.new_id.as_ref() == Some(&id)).next();
        resumed.map_or(id, |call| call.first_id)
    }

    /// Whether the call that went to its server under this id has been answered with a question.
    pub fn is_suspended(&self, id: &Id) -> bool {
        self.0.iter().any(|call| call.first_id == *id && call.new_id.is_none())
    }

    /// Whether the call that went to its server under this id has since come again under another.
    pub fn is_resumed(&self, id: &Id) -> bool {
        self.0.iter().any(|call| call.first_id == *id && call.new_id.is_some())
    }
}

impl Session {
    /// Takes a call that a modern host sent again with the answer. Returns false if it is another call.
    pub(super) fn resume_suspended(&mut self, id: &Id, token: &str, result: &Value) -> bool {
        let suspended = &mut self.suspended.0;
        let Some(at) = suspended.iter().position(|call| call.token == token && call.new_id.is_none()) else {
            return false;
        };
        suspended[at].new_id = Some(id.clone());
        if let Some((index, reply)) = suspended[at].reply.take() {
            let first_id = suspended[at].first_id.clone();
            self.pass_on(index, Message::Response(first_id, reply));
        }
        self.on_permission(token, result);
        true
    }

    /// Keeps a server's answer to a suspended call until the host sends the call again. The router sees it only
    /// then, since the model may read it in a later conversation.
    pub(super) fn hold_answer(&mut self, index: usize, id: &Id, reply: Reply) {
        self.end_call(id);
        if let Some(call) = self.suspended.0.iter_mut().find(|call| call.first_id == *id) {
            call.reply = Some((index, reply));
        }
    }

    /// Gives a server's answer to the host, under the id that the host now knows the call by.
    pub(super) fn answer_call(&mut self, id: Id, reply: Reply) {
        self.end_call(&id);
        let resumed = self.suspended.0.extract_if(.., |call| call.first_id == id).next();
        let Some(new_id) = resumed.and_then(|call| call.new_id) else { return self.answer(id, reply) };
        self.unanswered.remove(&id);
        self.answer(new_id, reply);
    }

    /// Forgets a call that was cancelled. A host that sends it again with an answer is told that it has lapsed.
    pub(super) fn forget_call(&mut self, id: &Id) {
        self.end_call(id);
        self.suspended.0.retain(|call| call.first_id != *id);
    }
}
