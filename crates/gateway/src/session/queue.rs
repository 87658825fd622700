//! Holds the requests for single servers, and decides them in the order that they came.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::guard::{Guard, Output, Vetted};
use super::router::{CONSENT_TIMEOUT, Consented, Ruling};
use super::upstream::Readiness;
use super::{Job, RealPaths, Session, Waiter, consent, names, spelling};
use crate::protocol::{Call, Id, Message, Method, Reply, code, mcp};

/// With this many waiting, the host is no longer read.
const MAX_WAITING: usize = 256;
/// How long a call for a slow server holds up the calls for others that came after it.
const HEAD_START: Duration = Duration::from_secs(2);
/// How long a call waits for its server to start and list its tools.
const READY_TIMEOUT: Duration = Duration::from_secs(35);

pub(super) struct QueuedRequest {
    id: Id,
    call: Call,
    /// Its parameters before stand-ins were restored, if it had any. The person is shown these.
    as_written: Option<Value>,
    is_restored: bool,
    preparation: Preparation,
    upstream: usize,
    since: Instant,
    /// Whether it may still restart a server that is down. Each request may do that once.
    may_restart: bool,
    /// How far the question to the person has got.
    consent: Consent,
    /// What the person has agreed to so far.
    consented: Consented,
}

/// What has been learnt for the next decision on a request. It is learnt again after the person was asked.
#[derive(Default)]
struct Preparation {
    /// The server's listing is current, or has just failed.
    is_listed: bool,
    paths: RealPaths,
    is_resolving: bool,
}

#[derive(PartialEq)]
enum Consent {
    Unasked,
    /// It will be asked when the open question has been answered.
    Next,
    /// The id of the open question.
    Asked(String),
}

impl QueuedRequest {
    fn needs_person(&self) -> bool {
        matches!(self.consent, Consent::Next | Consent::Asked(_))
    }

    /// Returns the request ready to be decided afresh, with no open question and a new deadline.
    fn restarted(self, now: Instant) -> Self {
        Self { consent: Consent::Unasked, since: now, preparation: Preparation::default(), ..self }
    }

    /// Gives the call the form in which it is judged and sent, with stand-ins restored and arguments typed.
    fn normalize(&mut self, guard: &Guard) -> Result<(), Reply> {
        if !std::mem::replace(&mut self.is_restored, true) {
            self.as_written = guard.restore_request(&mut self.call)?;
        }
        guard.type_arguments(&mut self.call);
        Ok(())
    }

    /// Applies the server's own rules. Returns `None` while they wait for a listing, a schema or a path.
    fn vet(&mut self, guard: &mut Guard, is_merged: bool) -> Result<Option<Vetted>, Reply> {
        self.preparation.is_listed = self.preparation.is_listed || guard.is_ready_for(&self.call);
        if !self.preparation.is_listed || self.preparation.is_resolving {
            return Ok(None);
        }
        if is_merged {
            names::restore_tool(guard, &mut self.call);
        }
        if !guard.has_schemas_for(&self.call) {
            return Ok(None);
        }
        self.normalize(guard)?;
        spelling::check(guard, &self.call)?;
        let unresolved = guard.unresolved_paths(&self.call, &self.preparation.paths);
        if !unresolved.is_empty() {
            self.preparation.is_resolving = true;
            guard.output.push(Output::Job(Job::ResolvePaths(Waiter::Request(self.id.clone()), unresolved)));
            return Ok(None);
        }
        guard.vet(&self.call, &self.preparation.paths).map(Some)
    }

    /// The call as the person is shown it, with no secret in place of its stand-in.
    fn shown_call(&self) -> Call {
        Call::new(self.call.method.clone(), self.as_written.as_ref().unwrap_or(&self.call.params).clone())
    }

    fn deadline(&self) -> Instant {
        self.since + if self.needs_person() { CONSENT_TIMEOUT } else { READY_TIMEOUT }
    }
}

impl Session {
    pub(super) fn enqueue(&mut self, id: Id, mut call: Call, upstream: usize) {
        let answer = consent::take_answer(&mut call);
        if answer.as_ref().is_some_and(|(token, answer)| self.resume_suspended(&id, token, answer)) {
            return;
        }

        // A subscription that had this id is over, and a restart must not take it for this request.
        self.upstreams[upstream].subscriptions.retain(|(earlier, _)| *earlier != id);
        // The server starts now, even if calls to others hold this one up.
        self.upstreams[upstream].wake();
        let request = QueuedRequest {
            id,
            call,
            as_written: None,
            is_restored: false,
            preparation: Preparation::default(),
            upstream,
            since: self.now,
            may_restart: self.is_merged,
            consent: Consent::Unasked,
            consented: Consented::default(),
        };
        match answer {
            Some((token, answer)) => self.resume(self.queue.len(), request, (&token, &answer)),
            None if self.queue.len() >= 4 * MAX_WAITING => {
                self.refuse(request, "too many calls are waiting for the person's answer".into())
            }
            None => self.queue.push_back(request),
        }
    }

    pub(super) fn on_consent(&mut self, token: &str, reply: &Reply) {
        let is_asked =
            |request: &QueuedRequest| matches!(&request.consent, Consent::Asked(asked) if asked == token);
        if let Some(position) = self.queue.iter().position(is_asked)
            && let Some(request) = self.queue.remove(position)
        {
            self.resume(position, request, (token, reply.outcome.as_ref().unwrap_or(&Value::Null)));
        }
    }

    pub(super) fn on_paths_resolved(&mut self, id: &Id, paths: RealPaths) {
        if let Some(request) = self.queue.iter_mut().find(|request| request.id == *id) {
            request.preparation.paths.extend(paths);
            request.preparation.is_resolving = false;
        }
    }

    fn resume(&mut self, position: usize, mut request: QueuedRequest, answer: (&str, &Value)) {
        let guard = &self.upstreams[request.upstream].guard;
        // The question was about the normalized call, and a modern host sends the original again.
        if let Err(refusal) = request.normalize(guard) {
            return self.answer(request.id, refusal);
        }
        match self.router.on_answer(guard, &request.call, answer, &mut request.consented) {
            Ok(()) => self.queue.insert(position, request.restarted(self.now)),
            // A host that runs unattended declines every form unseen, so only a chosen `no` is final.
            Err((why, Some(question))) if answer.1["content"]["scope"] != "no" => {
                self.defer(request, why, question)
            }
            Err((why, _)) => self.refuse(request, why),
        }
    }

    /// Drops a waiting request, and the question about it.
    pub(super) fn withdraw(&mut self, id: &Id) {
        if let Some(request) =
            self.queue.iter().position(|request| request.id == *id).and_then(|at| self.queue.remove(at))
        {
            self.router.mark_active();
            self.close_question(&request);
        }
    }

    /// Makes the calls that wait for the person be decided again, now that nobody can be asked.
    pub(super) fn give_up_questions(&mut self) {
        self.queue =
            std::mem::take(&mut self.queue).into_iter().map(|request| request.restarted(self.now)).collect();
    }

    /// Whether the host should not be read for now. It must be while a question is open, to get the answer.
    pub fn is_full(&self) -> bool {
        self.queue.len() >= MAX_WAITING && !self.queue.iter().any(QueuedRequest::needs_person)
    }

    pub(super) fn queue_deadline(&self) -> Option<Instant> {
        let now = self.now;
        let overtaking =
            self.queue.iter().map(|request| request.since + HEAD_START).filter(|when| *when > now);
        self.queue.iter().map(QueuedRequest::deadline).chain(overtaking).min()
    }

    pub(super) fn advance_queue(&mut self) {
        let now = self.now;
        let mut is_asking = self.queue.iter().any(|request| matches!(request.consent, Consent::Asked(_)));
        let (mut held_upstreams, mut is_all_held) = (Vec::new(), false);
        for _ in 0..self.queue.len() {
            let Some(mut request) = self.queue.pop_front() else { break };
            // The session ends with a single server, so no answer from the person could still be used.
            if !self.is_merged && request.needs_person() && self.upstreams[request.upstream].is_over() {
                self.close_question(&request);
                request = request.restarted(self.now);
            }
            if request.consent == Consent::Next && !is_asking {
                request = request.restarted(self.now);
            }
            if request.deadline() <= now {
                is_asking &= !matches!(request.consent, Consent::Asked(_));
                self.close_question(&request);
                let who = if request.needs_person() { "the person" } else { "the server" };
                self.refuse(request, format!("{who} did not answer in time"));
                continue;
            }
            let is_routed = request.call.method.is_routed();
            let is_held = request.needs_person()
                || is_routed && (is_all_held || held_upstreams.contains(&request.upstream));
            let Some(request) = (if is_held { Some(request) } else { self.decide(request, is_asking) })
            else {
                continue;
            };
            is_asking |= matches!(request.consent, Consent::Asked(_));
            if is_routed && !request.needs_person() {
                held_upstreams.push(request.upstream);
                is_all_held |= !is_held && now < request.since + HEAD_START;
            }
            self.queue.push_back(request);
        }
    }

    /// Sends a request on, answers it, or gives it back to wait.
    fn decide(&mut self, mut request: QueuedRequest, is_asking: bool) -> Option<QueuedRequest> {
        let needs_handshake = self.needs_handshake(&request.call);
        let upstream = &mut self.upstreams[request.upstream];
        // The server may have become idle only after the request came.
        upstream.wake();
        let vetted = match upstream.readiness(needs_handshake, &mut request.may_restart) {
            Readiness::Ready if upstream.roots_deadline().is_some() => Ok(None),
            Readiness::Ready => request.vet(&mut upstream.guard, self.is_merged),
            Readiness::Gone(why) => Err(Reply::error(code::INTERNAL, why)),
            Readiness::Waiting => {
                request.preparation.is_listed = false;
                Ok(None)
            }
        };
        let vetted = match vetted {
            Ok(Some(vetted)) => vetted,
            Ok(None) => return Some(request),
            Err(mut reply) => {
                if upstream.guard.listing_error(&request.call).is_some() {
                    self.router.on_unrouted_error(&upstream.guard, &request.call, &mut reply);
                }
                self.answer(request.id, reply);
                return None;
            }
        };
        let can_ask = self.closing.is_none() && consent::can_ask(self.initialize.as_ref(), &request.call);
        let upstream = &mut self.upstreams[request.upstream];
        request.consented.is_due_view = upstream.views.is_due(&request.call);
        self.router.redeem(&upstream.guard, &request.call, &mut request.consented);
        match self.router.rule(&upstream.guard, &request.call, &request.consented, can_ask) {
            Ruling::Go(allowed) => {
                upstream.spoke_modern |= mcp::is_modern(&request.call) && !upstream.is_bridged;
                upstream.replayed.note(&request.call);
                upstream.views.on_allowed(&request.call);
                if request.call.method == Method::Listen {
                    upstream.subscriptions.retain(|(id, _)| self.unanswered.contains_key(id));
                    upstream.subscriptions.push((request.id.clone(), request.call.clone()));
                } else if can_ask {
                    self.permissions.on_forwarded(&request.id, request.upstream, &request.call);
                }
                upstream.guard.forward(request.id.clone(), request.call, vetted, &request.preparation.paths);
                // The call's own log line is written before it is sent. Only the router's line for a plain
                // `allow` comes after, so that the server works while that is written.
                upstream.send_pending();
                self.router.on_forwarded(&upstream.guard, request.id, allowed);
            }
            Ruling::Deny(why) => self.refuse(request, why),
            Ruling::Defer(why, question) => self.defer(request, why, question),
            Ruling::Ask(_) if is_asking => return Some(QueuedRequest { consent: Consent::Next, ..request }),
            Ruling::Ask(question) => {
                let form = question.request(&request.shown_call());
                let token = self.router.open_question(&upstream.guard, &request.call, question);
                if mcp::is_modern(&request.call) {
                    self.answer(request.id, consent::input_required(form, &token));
                } else {
                    self.to_host.push(Message::Request(Id::Text(token.clone()), form));
                    return Some(QueuedRequest { consent: Consent::Asked(token), ..request });
                }
            }
        }
        None
    }

    /// Denies a call, and names the command by which the person can allow it.
    fn defer(&mut self, request: QueuedRequest, why: String, question: consent::Question) {
        if self.closing.is_some() || self.router.routing.questions.is_none() {
            return self.refuse(request, why);
        }
        let text = question.text(&request.shown_call());
        let code = self.router.defer(&request.call, question);
        let (start, end) = &self.router.routing.consent_command;
        let how = "The person can run this in a terminal, after which the same call passes:";
        let why = format!("{why}\n{how}\n{start} {code}{end}");
        self.upstreams[request.upstream].keep_question(code, text);
        self.refuse(request, why);
    }

    fn refuse(&mut self, QueuedRequest { id, call, .. }: QueuedRequest, why: String) {
        self.router.mark_active();
        self.answer(id, mcp::refuse(&call, why));
    }

    fn close_question(&mut self, request: &QueuedRequest) {
        if let Consent::Asked(token) = &request.consent {
            self.router.close_question(token);
            self.to_host.push(Message::notification(Method::Cancelled, json!({"requestId": token})));
        }
    }
}
