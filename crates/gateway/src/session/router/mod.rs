//! Tracks what the model has read and how many calls it has made, and so decides whether the next may go on.

mod answers;
mod deferred;
mod ending;
mod questions;
mod record;
mod spelling;
mod unasked;

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Instant;

use mcp_verify_policy::routes::{Conversation, Decision, Reason, Verdict};
use mcp_verify_policy::turns::{Tokens, Turns};
pub(super) use questions::{CONSENT_TIMEOUT, Consented};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::consent::{self, Question};
use crate::Routing;
use crate::protocol::{Call, Id, Method, mcp};
use crate::session::guard::Guard;

/// How many questions and continuations are kept, since the host may never come back with them.
const MAX_REMEMBERED: usize = 256;

/// A hash of what makes two requests the same call.
type Binding = [u8; 32];

pub(super) struct Router {
    pub routing: Routing,
    is_merged: bool,
    conversation: Conversation,
    turns: Turns,
    tokens: Tokens,
    questions: VecDeque<questions::OpenQuestion>,
    deferred: VecDeque<deferred::Deferred>,
    open: HashMap<Id, OpenCall>,
    /// Calls that a server answered with `input_required`, and when. Sending one again is the same call.
    continuations: VecDeque<(Binding, Instant)>,
    /// The sources that have had a message dropped at a quota in this conversation, which is logged once.
    silenced: HashSet<String>,
    /// The servers whose tools the routes have been compared with.
    compared: HashSet<String>,
    /// The servers and actions that the `ask` routes have been searched for misspellings of.
    spellchecked: HashSet<(String, String)>,
    last_active: Instant,
    /// The person has asked for a new conversation, which begins with the next activity.
    pub is_reset_requested: bool,
    /// The time of the present input.
    pub now: Instant,
}

pub(super) enum Ruling {
    Go(Allowed),
    Ask(Question),
    /// The call is denied for this reason, since the host cannot ask the question.
    Defer(String, Question),
    Deny(String),
}

/// A call that the router lets through, with what to note once it has been sent.
#[derive(Default)]
pub(super) struct Allowed {
    decision: Option<Decision>,
    /// The action of a plain `allow`. Its line names no source, so the call need not wait for it.
    log_after: Option<String>,
    open_call: Option<OpenCall>,
}

/// A request whose answer the model will read.
struct OpenCall {
    method: Method,
    source: String,
    tool: Option<String>,
    is_untrusted: bool,
    /// It is set only in the modern era, where a call can be continued.
    binding: Option<Binding>,
}

impl Router {
    pub fn new(routing: Routing, is_merged: bool, now: Instant) -> Self {
        Self {
            routing,
            is_merged,
            conversation: Conversation::default(),
            turns: Turns::default(),
            tokens: Tokens::new(),
            questions: VecDeque::new(),
            deferred: VecDeque::new(),
            open: HashMap::new(),
            continuations: VecDeque::new(),
            silenced: HashSet::new(),
            compared: HashSet::new(),
            spellchecked: HashSet::new(),
            last_active: now,
            is_reset_requested: false,
            now,
        }
    }

    pub fn rule(&mut self, guard: &Guard, call: &Call, consented: &Consented, can_ask: bool) -> Ruling {
        let (target, action, tool) = (guard.reporter.name.as_str(), mcp::action(call), guard.tool_of(call));
        if tool.is_none() && !call.method.is_routed() {
            return Ruling::Go(Allowed::default());
        }
        let open_call = OpenCall {
            method: call.method.clone(),
            source: source(guard, tool),
            tool: tool.map(str::to_owned),
            is_untrusted: is_untrusted(guard, tool),
            binding: mcp::is_modern(call).then(|| binding(target, call)),
        };
        if let Err(why) = self.check_quota(guard, action, &open_call) {
            return Ruling::Deny(why);
        }
        // A request for a task's output, or the continuation of an allowed call, needs no new decision.
        if !call.method.is_routed() || self.take_continuation(call, &open_call) {
            return Ruling::Go(Allowed { open_call: Some(open_call), ..Allowed::default() });
        }

        self.correct_spelling(guard, action);
        let decision = self.conversation.decide(&self.routing.routes, target, action);
        // A view is part of the call that was allowed, unless a route asks about reads by name.
        let asks_by_name =
            |reason: &Reason| matches!(reason, Reason::Asked(route) if route.action() == action);
        if consented.is_due_view && !decision.reasons().any(|(_, reason)| asks_by_name(reason)) {
            return Ruling::Go(Allowed { open_call: Some(open_call), ..Allowed::default() });
        }
        let is_cleared = consented.route.as_ref().is_some_and(|consented| consented.covers(&decision));
        let wants_route = decision.verdict == Verdict::Ask && !is_cleared;
        if decision.verdict == Verdict::Deny {
            return Ruling::Deny(record::route_denial(guard, action, &decision));
        }

        // Under a limit of 0, a yes is good for the call that it was given for.
        self.turns.set_limit(guard.rules.turn_limit.map(|limit| limit.max(consented.past_turn_limit.into())));
        let turn_limit = guard.rules.turn_limit.filter(|_| self.turns.is_spent() && call.method.is_action());
        if wants_route || turn_limit.is_some() {
            let denial = (!can_ask).then(|| match turn_limit.filter(|_| !wants_route) {
                Some(limit) => record::turn_denial(guard, action, limit),
                None => record::route_denial(guard, action, &decision),
            });
            let route = wants_route.then_some(consent::Reason::Route(decision));
            let turns = turn_limit.map(|_| consent::Reason::TurnLimit(self.turns.calls()));
            let reasons = route.into_iter().chain(turns).collect();
            let question = Question { target: target.into(), action: action.into(), reasons };
            return match denial {
                Some(why) => Ruling::Defer(why, question),
                None => Ruling::Ask(question),
            };
        }
        if decision.observed {
            record::passed(guard, action, &decision);
        }
        let log_after = (self.is_merged && !is_cleared && !decision.observed).then(|| action.into());
        Ruling::Go(Allowed { decision: Some(decision), log_after, open_call: Some(open_call) })
    }

    /// Decides a resource of `subscriptions/listen`, for which nobody can be asked.
    pub fn admits_subscription(&mut self, guard: &Guard) -> bool {
        let action = &*Method::Subscribe;
        self.correct_spelling(guard, action);
        let decision = self.conversation.decide(&self.routing.routes, &guard.reporter.name, action);
        if decision.verdict != Verdict::Allow {
            record::route_denial(guard, action, &decision);
            return false;
        }
        record::passed(guard, action, &decision);
        self.conversation.record(&decision, false);
        true
    }

    pub fn on_forwarded(&mut self, guard: &Guard, id: Id, allowed: Allowed) {
        let Some(open_call) = allowed.open_call else { return };
        match &allowed.decision {
            Some(decision) => {
                allowed.log_after.inspect(|action| record::passed(guard, action, decision));
                if open_call.method.is_action() {
                    self.turns.count();
                }
                self.conversation.record(decision, open_call.is_untrusted);
            }
            None => self.conversation.add_source(&open_call.source),
        }
        self.open.insert(id, open_call);
    }

    /// Forgets a call that the host has cancelled.
    pub fn forget(&mut self, id: &Id) {
        if self.open.remove(id).is_some() {
            self.mark_active();
        }
    }

    fn take_continuation(&mut self, call: &Call, open_call: &OpenCall) -> bool {
        let is_resent = ["inputResponses", "requestState"].iter().any(|key| call.params.get(key).is_some());
        let is_same = |(known, _): &(Binding, Instant)| is_resent && Some(*known) == open_call.binding;
        self.continuations.iter().position(is_same).and_then(|at| self.continuations.remove(at)).is_some()
    }
}

fn is_untrusted(guard: &Guard, tool: Option<&str>) -> bool {
    guard.rules.untrusted.iter().any(|untrusted| Some(untrusted.as_str()) == tool)
}

fn source(guard: &Guard, tool: Option<&str>) -> String {
    match tool.filter(|_| is_untrusted(guard, tool)) {
        Some(tool) => format!("{}/{tool}", guard.reporter.name),
        None => guard.reporter.name.clone(),
    }
}

fn binding(target: &str, call: &Call) -> Binding {
    let params = call.params.as_object().into_iter().flatten();
    let own = params.filter(|(key, _)| !["_meta", "inputResponses", "requestState"].contains(&key.as_str()));
    let mut own = Value::from_iter(own.map(|(key, value)| (key.clone(), value.clone())));
    own.sort_all_objects();
    Sha256::digest(json!([target, *call.method, own]).to_string()).into()
}

fn remember<T>(kept: &mut VecDeque<T>, item: T) {
    if kept.len() == MAX_REMEMBERED {
        kept.pop_front();
    }
    kept.push_back(item);
}
