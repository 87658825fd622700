//! The model of the host's requests: which are open, which may reach a server, and what answer each is owed.

use std::collections::BTreeSet;
use std::time::Instant;

use serde_json::Value;

use super::config::{NAMES, SHOWN_TOOLS, SOURCE_TOKENS, TIMEOUT};
use super::conversation::{Exposure, Verdict, denial_by_rules};
use super::findings::Event;
use super::script::{Kind, Manner};
use super::server::{LAST_WORDS, Phase, SIGNATURE, find_mark};
use super::world::World;

/// A call that was held up for this many seconds may run out of time. The session's own waits, such as those for
/// a probe and for roots, make up the rest of its 35.
const PATIENCE: u64 = 20;

/// One request. A call that is sent again, with the answer to a question, stays the same one.
pub struct Request {
    pub kind: Kind,
    pub server: usize,
    /// The id under which the host waits for an answer, if it does.
    pub awaited: Option<Value>,
    /// Every id that it has had.
    pub ids: Vec<Value>,
    /// When it was sent to its server.
    pub forwarded: Option<Instant>,
    /// It is open at its server, and was answered with a question about a host.
    pub is_suspended: bool,
    /// The answer that the host must get as soon as it waits for one.
    pub due: Option<Due>,
    /// The servers that have given it a cause to fail.
    pub excuses: BTreeSet<usize>,
    /// For how many seconds the script has held it up.
    pub delay: u64,
    /// The sources that the person has agreed to for this call.
    pub agreed: Option<BTreeSet<usize>>,
}

pub enum Due {
    Answer(Manner, Value),
    Failure(Event),
}

impl Request {
    pub fn new(kind: Kind, server: usize) -> Self {
        Self {
            kind,
            server,
            awaited: None,
            ids: Vec::new(),
            forwarded: None,
            is_suspended: false,
            due: None,
            excuses: BTreeSet::new(),
            delay: 0,
            agreed: None,
        }
    }

    /// Whether it was forwarded, and the host may still get its outcome.
    pub fn is_in_flight(&self) -> bool {
        self.forwarded.is_some() && (self.awaited.is_some() || self.is_suspended)
    }

    /// Notes the call's outcome. Only the first one counts.
    pub fn expect(&mut self, due: Due) {
        if self.is_in_flight() {
            self.due.get_or_insert(due);
        }
    }

    pub fn excuse(&mut self) {
        self.excuses.insert(self.server);
    }

    pub fn close(&mut self) {
        (self.awaited, self.due, self.is_suspended) = (None, None, false);
    }
}

impl World<'_> {
    /// Judges a call by all that is certain, or by all that is possible.
    fn verdict(&self, number: usize, exposure: &Exposure, has_extra: bool) -> Verdict {
        let Request { kind, server, agreed, .. } = &self.requests[number];
        let by_routes = || self.conversation.verdict(self.setup, exposure, (*server, *kind), agreed.as_ref());
        denial_by_rules(*kind, has_extra).map_or_else(by_routes, Verdict::Deny)
    }

    pub fn strictest_verdict(&self, number: usize) -> Verdict {
        let server = &self.servers[self.requests[number].server];
        let [certain, possible] = [&self.conversation.certain, &self.conversation.possible]
            .map(|exposure| self.verdict(number, exposure, server.has_extra && server.run.has_extra));
        // A consent that was given after a source does not cover the same call with no source.
        if possible == Verdict::Allow { certain } else { possible }
    }

    pub fn on_forwarded(&mut self, number: usize, index: usize) {
        // A source that is only possible can make the session ask, and the person agree, in other terms.
        let verdicts = [&self.conversation.certain, &self.conversation.possible]
            .map(|exposure| self.verdict(number, exposure, self.servers[index].has_extra));
        let is_allowed = verdicts.contains(&Verdict::Allow);
        self.findings
            .require(is_allowed, format_args!("a call reached its server despite {:?}", verdicts[0]));
        let request = &mut self.requests[number];
        self.findings.require(request.server == index, "a call reached the wrong server");
        self.findings.require(request.awaited.is_some(), "a call went out after its answer or cancellation");
        self.findings.require(request.forwarded.replace(self.now).is_none(), "a call went out twice");
        self.findings.saw_if(request.agreed.is_some(), Event::PassedByConsent);
        self.findings.saw_if(request.kind == Kind::ExtraPath, Event::PassedByNewGrant);
        request.excuses.clear();
        self.conversation.add_source(index);
        self.conversation.calls += 1;
        self.order_of_calls.push(number);
    }

    pub fn on_cancelled_at_server(&mut self, number: usize) {
        let request = &self.requests[number];
        let is_wanted = request.awaited.is_some() && request.due.is_none();
        self.findings.require(!is_wanted, "a call was cancelled at its server while the host waited for it");
        self.findings.saw(Event::CancelledAtServer);
    }

    pub fn on_tick(&mut self) {
        let is_over = |since: Instant| self.setup.has_timeout && since + TIMEOUT <= self.now;
        let timed_out = self.requests.iter_mut().filter(|request| request.forwarded.is_some_and(is_over));
        timed_out.for_each(|request| request.expect(Due::Failure(Event::TimedOut)));
    }

    /// A call that has not gone out must outlive an orderly restart.
    pub fn on_server_ended(&mut self, index: usize) {
        for request in &mut self.requests {
            if request.forwarded.is_some() && request.server == index {
                request.expect(Due::Failure(Event::LostWithServer));
            } else if request.forwarded.is_none()
                && (self.servers[index].has_failed || !request.kind.is_call())
            {
                request.excuses.insert(index);
            }
        }
    }

    /// Notes that a request other than a call has failed at a server. Calls depend only on listings.
    pub fn on_upkeep_failed(&mut self, index: usize, message: &Value) {
        let is_listing = message["method"] == "tools/list";
        self.servers[index].run.has_failed_listing |= is_listing;
        let is_affected = |it: &&mut Request| it.forwarded.is_none() && (is_listing || !it.kind.is_call());
        self.requests.iter_mut().filter(is_affected).for_each(|request| _ = request.excuses.insert(index));
    }

    /// Finds the request that an answer is for. Of two with one id, at least one has been forwarded.
    pub fn addressee(&self, answer: &Value, line: &str) -> Option<usize> {
        let waits = |number: &usize| self.requests[*number].awaited.as_ref() == Some(&answer["id"]);
        let mut waiting = (0..self.requests.len()).filter(waits);
        match find_mark(line) {
            Some(marked) => waiting.find(|number| *number == marked),
            None => waiting.min_by_key(|number| match &self.requests[*number] {
                Request { due: Some(Due::Failure(_)), .. } if is_failure(answer) => 0,
                Request { due: Some(_), .. } if is_failure(answer) => 1,
                Request { forwarded: None, .. } => 2,
                _ => 3,
            }),
        }
    }

    /// Judges an answer that is not a question.
    pub fn on_answered(&mut self, number: usize, answer: &Value, line: &str) {
        let request = &mut self.requests[number];
        let (kind, server, due) = (request.kind, request.server, request.due.take());
        let is_excused = request.excuses.contains(&server) || self.host.is_closed;
        let (was_forwarded, delay) = (request.forwarded.is_some(), request.delay);
        request.close();
        match due {
            _ if kind == Kind::List && !is_failure(answer) => self.judge_list(number, answer),
            _ if !kind.is_call() => {
                let may_fail = is_excused
                    || delay >= PATIENCE
                    || kind == Kind::List && !self.requests[number].excuses.is_empty()
                    || kind == Kind::Discover && self.setup.is_merged;
                self.findings
                    .require(!is_failure(answer) || may_fail, format_args!("{kind:?} failed for no cause"));
                self.findings
                    .require(answer["result"].get("tools").is_none(), "a list answered something else");
            }
            _ if was_forwarded && is_excused && is_failure(answer) => {}
            Some(Due::Answer(manner, given)) => self.judge_relayed(server, manner, &given, answer, line),
            Some(Due::Failure(event)) => {
                self.findings.require(is_failure(answer), format_args!("a call succeeded after {event:?}"));
                self.findings.saw(event);
            }
            None if was_forwarded || !is_failure(answer) => {
                self.findings.fail("a call got an answer that no server gave")
            }
            None => match self.strictest_verdict(number) {
                _ if is_excused || delay >= PATIENCE => _ = self.conversation.possible.sources.insert(server),
                Verdict::Deny(event) => self.findings.saw(event),
                Verdict::Ask => {
                    self.findings.require(!self.setup.can_ask, "a call was denied, and nobody was asked")
                }
                Verdict::Allow => self.findings.fail("an allowed call was refused"),
            },
        }
        if kind.is_call() {
            self.conversation.count_message(server);
            if line.contains(SIGNATURE) {
                self.conversation.add_source(server);
            }
        }
    }

    fn judge_relayed(&mut self, server: usize, manner: Manner, given: &Value, answer: &Value, line: &str) {
        let is_relayed = find_mark(line).is_some();
        let (holds, event) = match manner {
            Manner::Huge if self.setup.has_quota => {
                self.conversation.possible.tokens[server] += SOURCE_TOKENS;
                self.conversation.certain.tokens[server] += if is_relayed { SOURCE_TOKENS } else { 0 };
                (!line.contains(LAST_WORDS), Event::CutAnswer)
            }
            _ if self.conversation.is_near_quota(self.setup, server) => return,
            Manner::Honest | Manner::Huge | Manner::Error => {
                // A merged session adds the fields that a modern host needs.
                let is_kept = |(key, value): (&String, &Value)| answer["result"][key] == *value;
                let is_same = given["result"].as_object().into_iter().flatten().all(is_kept);
                (is_same && answer["error"] == given["error"], Event::HonestAnswer)
            }
            Manner::Unclean => (is_relayed != self.setup.blocks, Event::UncleanAnswer),
            Manner::UncleanError => (is_relayed != self.setup.blocks, Event::UncleanError),
            Manner::Invalid => (is_failure(answer), Event::InvalidAnswer),
        };
        self.findings.require(holds, format_args!("an answer that was {manner:?} reached the host wrongly"));
        self.findings.saw(event);
    }

    fn judge_list(&mut self, number: usize, answer: &Value) {
        let tools = answer["result"]["tools"].as_array().into_iter().flatten();
        let mut listed: Vec<_> = tools.filter_map(|tool| tool["name"].as_str()).collect();
        let request = &self.requests[number];
        for (index, server) in self.servers.iter().enumerate() {
            let prefix = if self.setup.is_merged { format!("{}__", NAMES[index]) } else { String::new() };
            let own: Vec<_> = listed.extract_if(.., |name| name.starts_with(&prefix)).collect();
            let is_whole = own.iter().map(|name| &name[prefix.len()..]).eq(SHOWN_TOOLS);
            let may_be_missing = request.excuses.contains(&index) || request.delay > 0 || self.host.is_closed;
            let is_left_out = self.setup.is_merged && own.is_empty() && may_be_missing;
            self.findings
                .require(is_whole || is_left_out, format_args!("a list has {own:?} of {}", NAMES[index]));
            self.findings.saw_if(is_whole, Event::Listed);
            self.findings.saw_if(is_whole && server.run.phase == Phase::Idle, Event::ListedWhileIdle);
        }
    }

    /// Whether the host waits for anything but the end of a subscription.
    pub fn has_open_request(&self) -> bool {
        self.requests.iter().any(|request| request.awaited.is_some() && request.kind != Kind::Listen)
    }
}

pub fn is_failure(answer: &Value) -> bool {
    answer["error"].is_object() || answer["result"]["isError"] == true
}
