//! Requests for one server, decided in the order that they came.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::router::{Agreed, PERSON_PATIENCE, Ruling};
use super::upstream::Readiness;
use super::{Hub, consent, names, spelling};
use crate::protocol::{Call, Id, Message, Reply, code, mcp};

/// With this many waiting, the host is no longer read.
const MAX_WAITING: usize = 256;
/// How long a call for a slow server holds up the calls for others that came after it.
const HEAD_START: Duration = Duration::from_secs(2);
/// How long a call waits for its server to start and list its tools.
const SERVER_PATIENCE: Duration = Duration::from_secs(35);

pub(super) struct Waiting {
    id: Id,
    call: Call,
    /// Its parameters before stand-ins were restored, if it had any. The person is shown these.
    as_written: Option<Value>,
    link: usize,
    since: Instant,
    may_restart: bool,
    consent: Consent,
    agreed: Agreed,
}

#[derive(PartialEq)]
enum Consent {
    Unasked,
    /// It will be asked when the open question has been answered.
    Next,
    /// The id of the open question.
    Asked(String),
}

impl Waiting {
    fn needs_person(&self) -> bool {
        matches!(self.consent, Consent::Next | Consent::Asked(_))
    }

    fn afresh(self) -> Self {
        Self { consent: Consent::Unasked, since: Instant::now(), ..self }
    }

    fn deadline(&self) -> Instant {
        self.since + if self.needs_person() { PERSON_PATIENCE } else { SERVER_PATIENCE }
    }
}

impl Hub {
    pub(super) fn enqueue(&mut self, id: Id, mut call: Call, link: usize) {
        let answer = consent::take_answer(&mut call);
        let as_written = match self.links[link].guard.restore_request(&mut call) {
            Ok(as_written) => as_written,
            Err(refusal) => return self.answer(id, refusal),
        };
        let waiting = Waiting {
            id,
            call,
            as_written,
            link,
            since: Instant::now(),
            may_restart: self.is_merged,
            consent: Consent::Unasked,
            agreed: Agreed::default(),
        };
        match answer {
            Some((token, answer)) => self.resume(self.queue.len(), waiting, (&token, &answer)),
            None if self.queue.len() >= 4 * MAX_WAITING => {
                self.refuse(waiting, "too many calls are waiting for the person's answer".into())
            }
            None => self.queue.push_back(waiting),
        }
    }

    pub(super) fn on_consent(&mut self, token: &str, reply: &Reply) {
        let is_asked =
            |waiting: &Waiting| matches!(&waiting.consent, Consent::Asked(asked) if asked == token);
        if let Some(position) = self.queue.iter().position(is_asked)
            && let Some(waiting) = self.queue.remove(position)
        {
            self.resume(position, waiting, (token, reply.outcome.as_ref().unwrap_or(&Value::Null)));
        }
    }

    fn resume(&mut self, position: usize, mut waiting: Waiting, answer: (&str, &Value)) {
        let guard = &self.links[waiting.link].guard;
        // The question was about the typed call, and a modern host sends the original again.
        guard.type_arguments(&mut waiting.call);
        match self.router.on_answer(guard, &waiting.call, answer, &mut waiting.agreed) {
            Ok(()) => self.queue.insert(position, waiting.afresh()),
            Err(why) => self.refuse(waiting, why),
        }
    }

    /// Drops a waiting request, and the question about it.
    pub(super) fn withdraw(&mut self, id: &Id) {
        if let Some(waiting) =
            self.queue.iter().position(|waiting| waiting.id == *id).and_then(|at| self.queue.remove(at))
        {
            self.router.stay_awake();
            self.close_question(&waiting);
        }
    }

    /// Has calls that wait for the person decided again, now that nobody can be asked.
    pub(super) fn give_up_questions(&mut self) {
        self.queue = std::mem::take(&mut self.queue).into_iter().map(Waiting::afresh).collect();
    }

    /// While a question is open the host must be read, since that is where the answer comes from.
    pub fn is_full(&self) -> bool {
        self.queue.len() >= MAX_WAITING && !self.queue.iter().any(Waiting::needs_person)
    }

    pub(super) fn queue_deadline(&self) -> Option<Instant> {
        let now = Instant::now();
        let overtaking =
            self.queue.iter().map(|waiting| waiting.since + HEAD_START).filter(|when| *when > now);
        self.queue.iter().map(Waiting::deadline).chain(overtaking).min()
    }

    pub(super) fn advance_queue(&mut self) {
        let now = Instant::now();
        let mut is_asking = self.queue.iter().any(|waiting| matches!(waiting.consent, Consent::Asked(_)));
        let (mut held_links, mut is_all_held) = (Vec::new(), false);
        for _ in 0..self.queue.len() {
            let Some(mut waiting) = self.queue.pop_front() else { break };
            if waiting.consent == Consent::Next && !is_asking {
                waiting = waiting.afresh();
            }
            if waiting.deadline() <= now {
                is_asking &= !matches!(waiting.consent, Consent::Asked(_));
                self.close_question(&waiting);
                let who = if waiting.needs_person() { "the person" } else { "the server" };
                self.refuse(waiting, format!("{who} did not answer in time"));
                continue;
            }
            let is_routed = mcp::is_routed(&waiting.call.method);
            let is_held =
                waiting.needs_person() || is_routed && (is_all_held || held_links.contains(&waiting.link));
            let Some(waiting) = (if is_held { Some(waiting) } else { self.decide(waiting, is_asking) })
            else {
                continue;
            };
            is_asking |= matches!(waiting.consent, Consent::Asked(_));
            if is_routed && !waiting.needs_person() {
                held_links.push(waiting.link);
                is_all_held |= !is_held && now < waiting.since + HEAD_START;
            }
            self.queue.push_back(waiting);
        }
    }

    /// Sends a request on, answers it, or gives it back to wait.
    fn decide(&mut self, mut waiting: Waiting, is_asking: bool) -> Option<Waiting> {
        let needs_hello = self.needs_hello(&waiting.call);
        let link = &mut self.links[waiting.link];
        let vetted = match link.readiness(needs_hello, &mut waiting.may_restart) {
            Readiness::Ready if link.guard.is_ready_for(&waiting.call) => {
                if self.is_merged {
                    names::restore_tool(&link.guard, &mut waiting.call);
                }
                link.guard.type_arguments(&mut waiting.call);
                spelling::check(&link.guard, &waiting.call).and_then(|()| link.guard.vet(&waiting.call))
            }
            Readiness::Gone(why) => Err(Reply::error(code::INTERNAL, why)),
            _ => return Some(waiting),
        };
        let vetted = match vetted {
            Ok(vetted) => vetted,
            Err(mut reply) => {
                if link.guard.listing_error(&waiting.call).is_some() {
                    self.router.on_unrouted_error(&link.guard, &waiting.call, &mut reply);
                }
                self.answer(waiting.id, reply);
                return None;
            }
        };
        let can_ask = self.closing.is_none() && consent::can_ask(self.opening.as_ref(), &waiting.call);
        let link = &mut self.links[waiting.link];
        waiting.agreed.is_due_view = link.views.is_due(&waiting.call);
        match self.router.rule(&link.guard, &waiting.call, &waiting.agreed, can_ask) {
            Ruling::Go(passage) => {
                link.spoke_modern |= mcp::is_modern(&waiting.call) && !link.is_bridged;
                link.standing.note(&waiting.call);
                link.views.on_allowed(&waiting.call);
                match link.guard.forward(waiting.id.clone(), waiting.call, vetted) {
                    Ok(()) => {
                        // The server starts work while the router takes its notes.
                        link.send_pending();
                        self.router.on_forwarded(&link.guard, waiting.id, passage);
                    }
                    Err(reply) => self.answer(waiting.id, reply),
                }
            }
            Ruling::Deny(why) => self.refuse(waiting, why),
            Ruling::Ask(_) if is_asking => return Some(Waiting { consent: Consent::Next, ..waiting }),
            Ruling::Ask(question) => {
                let as_written =
                    waiting.as_written.clone().map(|params| Call::new(&waiting.call.method, params));
                let request = question.request(as_written.as_ref().unwrap_or(&waiting.call));
                let token = self.router.pose(&link.guard, &waiting.call, question);
                if mcp::is_modern(&waiting.call) {
                    self.answer(waiting.id, consent::input_required(request, &token));
                } else {
                    self.to_host.push(Message::Request(Id::Text(token.clone()), request));
                    return Some(Waiting { consent: Consent::Asked(token), ..waiting });
                }
            }
        }
        None
    }

    fn refuse(&mut self, Waiting { id, call, .. }: Waiting, why: String) {
        self.router.stay_awake();
        self.answer(id, mcp::refusal(&call.method, mcp::is_modern(&call), why));
    }

    fn close_question(&mut self, waiting: &Waiting) {
        if let Consent::Asked(token) = &waiting.consent {
            self.router.close_question(token);
            self.to_host.push(Message::Notification(Call::new(
                "notifications/cancelled",
                json!({"requestId": token}),
            )));
        }
    }
}
