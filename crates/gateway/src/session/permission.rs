//! Asks the person about a public host that a server has no grant for, while its connection waits.
//!
//! A question is asked only during a call, since the person then knows what the host is wanted for.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::mpsc::Sender;
use std::time::Instant;

use serde_json::{Value, json};

use super::router::CONSENT_TIMEOUT;
use super::{ServerEffect, Session, consent};
use crate::Permission;
use crate::protocol::{Call, Id, Message, Method, mcp};

/// A server that wants more hosts at once is refused the rest, so that it cannot line up dialogs.
const MAX_QUESTIONS: usize = 8;
/// After this many noes nothing more is asked. Some hosts decline every question unseen, and each no is kept.
const MAX_DECLINED: usize = 256;

/// A server, by its index, and the `network` entry that it lacks.
type Wanted = (usize, String);

#[derive(Default)]
pub(super) struct Permissions {
    /// The open calls whose host can show a form, each with its server and whether it is a modern one.
    calls: Vec<(Id, usize, bool)>,
    /// Only the first of these is asked, and the others wait for it.
    questions: VecDeque<Question>,
    /// What the person has allowed and the grants do not hold. It ends with the server's last open call. A server
    /// may give up before the person answers, and the answer then holds for its next call.
    allowed: HashMap<Wanted, Permission>,
    declined: HashSet<Wanted>,
}

struct Question {
    wanted: Wanted,
    /// The connections that wait. Dropping a sender refuses its connection.
    waiting: Vec<Sender<Permission>>,
    /// The token that the answer must come with, and when it was asked for.
    asked: Option<(String, Instant)>,
}

impl Permissions {
    pub fn on_forwarded(&mut self, id: &Id, index: usize, call: &Call) {
        self.calls.extend(call.method.is_action().then(|| (id.clone(), index, mcp::is_modern(call))));
    }

    /// Leaves to the grants the hosts that were allowed for good, so that they can be revoked.
    pub fn on_regrant(&mut self, index: usize) {
        self.allowed.retain(|(server, _), permission| *server != index || *permission == Permission::Once);
    }

    fn has_call(&self, index: usize) -> bool {
        self.calls.iter().any(|(_, server, _)| *server == index)
    }

    pub fn deadline(&self) -> Option<Instant> {
        Some(self.questions.front()?.asked.as_ref()?.1 + CONSENT_TIMEOUT)
    }
}

impl Session {
    pub fn can_ask_about(&self, index: usize, entry: &str) -> bool {
        self.permissions.has_call(index) && !self.permissions.declined.contains(&(index, entry.into()))
    }

    pub(super) fn on_host_wanted(&mut self, index: usize, entry: String, answer: Sender<Permission>) {
        let (has_call, wanted) = (self.permissions.has_call(index), (index, entry));
        let Permissions { questions, allowed, declined, .. } = &mut self.permissions;
        if has_call && allowed.contains_key(&wanted) {
            self.permit(&wanted, vec![answer], Permission::Once);
        } else if let Some(question) = questions.iter_mut().find(|question| question.wanted == wanted) {
            question.waiting.push(answer);
        } else if !declined.contains(&wanted)
            && declined.len() < MAX_DECLINED
            && questions.len() < MAX_QUESTIONS
        {
            questions.push_back(Question { wanted, waiting: vec![answer], asked: None });
        }
    }

    /// Asks the next question, and drops those that are out of time or that no open call explains.
    pub(super) fn advance_permissions(&mut self) {
        if self.closing.is_some() || self.permissions.deadline().is_some_and(|limit| limit <= self.now) {
            self.close_host_question();
        }
        let Permissions { calls, questions, .. } = &mut self.permissions;
        let is_away = |id: &Id| self.suspended.is_suspended(id);
        let call_to = |index| calls.iter().rfind(|(id, server, _)| *server == index && !is_away(id)).cloned();
        let has_call = |index| calls.iter().any(|(_, server, _)| *server == index);
        questions.retain(|it| it.asked.is_some() || self.closing.is_none() && has_call(it.wanted.0));
        let Some(question) = questions.front_mut().filter(|question| question.asked.is_none()) else {
            return;
        };
        let Some((id, index, is_modern)) = call_to(question.wanted.0) else {
            return drop(questions.pop_front());
        };

        let token = self.router.new_token(&[]);
        let form = form(self.upstreams[index].name(), &question.wanted.1);
        question.asked = Some((token.clone(), self.now));
        if !is_modern {
            return self.to_host.push(Message::Request(Id::Text(token), form));
        }
        let shown = self.suspended.suspend(id, token.clone());
        self.to_host.push(Message::Response(shown, consent::input_required(form, &token)));
    }

    /// Applies the person's answer, if `token` is that of the open question about a host.
    pub(super) fn on_permission(&mut self, token: &str, result: &Value) {
        let is_asked = |question: &mut Question| question.asked.as_ref().is_some_and(|(own, _)| own == token);
        let Some(Question { wanted, waiting, .. }) = self.permissions.questions.pop_front_if(is_asked) else {
            return;
        };
        match result["content"]["scope"].as_str().filter(|_| result["action"] == "accept") {
            Some("always") => self.permit(&wanted, waiting, Permission::Always),
            Some("once") => self.permit(&wanted, waiting, Permission::Once),
            _ => _ = self.permissions.declined.insert(wanted),
        }
    }

    pub(super) fn end_call(&mut self, id: &Id) {
        let permissions = &mut self.permissions;
        let ended = permissions.calls.extract_if(.., |(open, ..)| open == id).next();
        if let Some((_, index, _)) = ended.filter(|(_, index, _)| !permissions.has_call(*index))
            && permissions.allowed.extract_if(|(server, _), _| *server == index).count() > 0
        {
            self.upstreams[index].emit(ServerEffect::EndPermissions);
        }
    }

    fn permit(&mut self, wanted: &Wanted, waiting: Vec<Sender<Permission>>, permission: Permission) {
        let upstream = &mut self.upstreams[wanted.0];
        upstream.guard.on_host_permitted();
        upstream.guard.forget_refusals(|refusal| refusal.host.as_ref() == Some(&wanted.1));
        waiting.into_iter().for_each(|answer| upstream.emit(ServerEffect::Permit(answer, permission)));
        self.permissions.allowed.entry(wanted.clone()).or_insert(permission);
    }

    /// Takes back the open question. A modern host that never answered has given up on the call too.
    fn close_host_question(&mut self) {
        let Some((token, _)) = self.permissions.questions.pop_front().and_then(|it| it.asked) else { return };
        match self.suspended.take(&token) {
            Some(id) => self.cancel(id, &"the person did not answer".into()),
            None => self.to_host.push(Message::notification(Method::Cancelled, json!({"requestId": token}))),
        }
    }
}

/// The entry is a valid grant, so it holds nothing that needs escaping.
fn form(server: &str, entry: &str) -> Call {
    let text = format!(
        "mcp-verify: may {server} connect to {entry}?\n\nIt has no grant for that host, and could send there \
         whatever it can read."
    );
    let description = "No, only for this call, or always, which adds the grant to your config";
    consent::choice(text, description, &["no", "once", "always"])
}
