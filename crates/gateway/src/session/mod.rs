//! Decides what becomes of each message between the host and its servers.
//!
//! [`Session::handle`] takes an input and the time, and returns effects. Nothing below it reads a clock,
//! a file or a pipe, so it never blocks. A call enters in `host` and waits in `queue`, whose `decide` has
//! the server's `guard` and then the `router` judge it.

mod consent;
mod effect;
mod era;
mod fan_out;
mod guard;
mod handshake;
mod host;
mod merge;
pub(crate) mod names;
mod overflow;
mod permission;
mod queue;
mod restart;

mod router;
mod schemas;
mod servers;
mod spelling;
mod subscriptions;
mod suspended;
#[cfg(test)]
mod tests;
mod upstream;
mod views;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

pub(crate) use consent::Answer;
pub use effect::Signal;
pub(crate) use effect::{Effect, Input, Job, ServerEffect, ServerInput};
use effect::{RealPaths, Waiter};
use guard::Output;
pub(crate) use schemas::SchemaSource;
use serde_json::Value;
use upstream::{Handshake, State, Upstream};

use crate::Routing;
use crate::protocol::{Call, Id, Message, Method, Noise, Reply};
use crate::report::Reporter;

/// The ids of the requests that the session makes itself. Those of fan-outs count on from the first.
const INITIALIZE_ID: u64 = 0;
const PROBE_ID: u64 = u64::MAX - 1;
const REPLAY_ID: u64 = u64::MAX;

/// Hosts send their first request as soon as they have started us.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(1);

/// The state of one host's connection.
pub(crate) struct Session {
    upstreams: Vec<Upstream>,
    /// Whether the host sees all servers as one. Otherwise it sees its single server under that one's own
    /// names.
    is_merged: bool,
    /// Reports what does not concern one server in particular.
    reporter: Reporter,
    router: router::Router,
    /// Requests for one server that cannot be decided yet, in arrival order.
    queue: VecDeque<queue::QueuedRequest>,
    /// Requests for every server.
    fan_outs: BTreeMap<u64, fan_out::FanOut>,
    last_fan_out: u64,
    overflow: overflow::Overflow,
    permissions: permission::Permissions,
    suspended: suspended::SuspendedCalls,
    subscriptions: Vec<subscriptions::Subscription>,
    /// The host's `initialize`, which each server is sent whenever it starts.
    initialize: Option<Call>,
    /// Whether the host has had the answer to its `initialize`.
    is_initialized: bool,
    /// It is set in a merged session, once the host has sent a modern request.
    modern_host: Option<era::ModernHost>,
    /// The method of each of the host's requests that is still to be answered.
    unanswered: HashMap<Id, Method>,
    has_request: bool,
    /// How many requests came under an id that was in use.
    repeated_ids: u64,
    /// It is set once the host has gone, and says when to stop waiting for open calls.
    closing: Option<Instant>,
    to_host: Vec<Message>,
    /// The host's lines that are not messages.
    noise: Noise,
    /// Collects the effects of the present input from the upstreams and the reporters, in order.
    effects: Receiver<Effect>,
    /// The time of the present input.
    now: Instant,
}

impl Session {
    pub fn new<'a>(
        names: impl IntoIterator<Item = &'a str>,
        is_merged: bool,
        routing: Routing,
        now: Instant,
    ) -> Self {
        let (sender, effects) = mpsc::channel();
        let reporter = |name| {
            let sender = sender.clone();
            Reporter::new(name, move |record| _ = sender.send(Effect::Record(record)))
        };
        let upstream = |(index, name)| Upstream::new(index, reporter(name), sender.clone(), now);
        let names: Vec<_> = names.into_iter().collect();
        Self {
            reporter: reporter(names.first().copied().filter(|_| !is_merged).unwrap_or_default()),
            upstreams: names.into_iter().enumerate().map(upstream).collect(),
            is_merged,
            router: router::Router::new(routing, is_merged, now),
            queue: VecDeque::new(),
            fan_outs: BTreeMap::new(),
            last_fan_out: INITIALIZE_ID,
            overflow: overflow::Overflow::default(),
            permissions: permission::Permissions::default(),
            suspended: suspended::SuspendedCalls::default(),
            subscriptions: Vec::new(),
            initialize: None,
            is_initialized: false,
            modern_host: None,
            unanswered: HashMap::new(),
            has_request: false,
            repeated_ids: 0,
            closing: None,
            to_host: Vec::new(),
            noise: Noise::default(),
            effects,
            now,
        }
    }

    /// Takes in one input, and returns all that must now be done. The first input starts the servers.
    pub fn handle(&mut self, input: Input, now: Instant) -> Vec<Effect> {
        // Threads read the clock before they get their turn, so their times can come out of order.
        self.now = self.now.max(now);
        self.router.now = self.now;
        self.upstreams.iter_mut().for_each(|upstream| upstream.guard.now = self.now);
        match input {
            Input::Host(incoming) => self.on_host(incoming),
            Input::HostClosed => self.on_host_closed(),
            Input::ResetRequested => self.router.is_reset_requested = true,
            Input::Consented { code, answer } => self.router.on_deferred_answer(&code, &answer),
            Input::Tick => self.upstreams.iter_mut().for_each(Upstream::on_tick),
            Input::Server(index, input) => self.on_server(index, input),
        }
        self.settle();
        // Messages for the host come last, so that what it is told has been logged by then.
        self.effects.try_iter().chain(self.to_host.drain(..).map(Effect::ToHost)).collect()
    }

    /// Does all that the present input has made possible.
    fn settle(&mut self) {
        loop {
            self.collect();
            self.restart_outdated();
            self.advance_handshakes();
            self.advance_fan_outs();
            // A finished handshake lets servers be confirmed before any call is sent.
            self.advance_handshakes();
            self.confirm_replayed_lists();
            self.advance_queue();
            self.advance_permissions();
            if self.upstreams.iter().all(|upstream| upstream.guard.output.is_empty()) {
                break;
            }
        }
        for message in &self.to_host {
            if let Message::Response(id, _) = message {
                self.unanswered.remove(id);
            }
        }
        if self.closing.is_some_and(|limit| !self.is_busy() || limit <= self.now) {
            self.upstreams.iter_mut().for_each(Upstream::stop);
        }
        self.upstreams.iter_mut().for_each(|upstream| upstream.start_if_wanted(self.is_merged));
    }

    /// Takes what the guards have produced to where it belongs.
    fn collect(&mut self) {
        for index in 0..self.upstreams.len() {
            for output in std::mem::take(&mut self.upstreams[index].guard.output) {
                match output {
                    Output::Host(Message::Response(Id::Own(INITIALIZE_ID), reply)) => {
                        self.on_initialize_reply(index, reply)
                    }
                    Output::Host(Message::Response(Id::Own(PROBE_ID), reply)) => self.on_probe(index, &reply),
                    Output::Host(Message::Response(Id::Own(REPLAY_ID), _)) => {}
                    Output::Host(Message::Response(Id::Own(key), reply)) => self.on_part(index, key, reply),
                    Output::Host(message) if self.is_subscription_upkeep(&message) => {}
                    Output::Host(Message::Response(id, reply)) if self.suspended.is_suspended(&id) => {
                        self.hold_answer(index, &id, reply)
                    }
                    Output::Host(message) => self.pass_on(index, message),
                    for_server => self.upstreams[index].perform(for_server),
                }
            }
        }
    }

    /// Counts a server's message against the quotas, and gives it to the host under the host's names.
    fn pass_on(&mut self, index: usize, mut message: Message) {
        let upstream = &mut self.upstreams[index];
        match &mut message {
            Message::Response(id, reply) => {
                let unknown = Method::Other(String::new());
                let method = self.unanswered.get(id).unwrap_or(&unknown);
                self.router.on_response(&upstream.guard, id, method, reply);
                // With a single server the host makes the first handshake, and the session any later one.
                if *method == Method::Initialize && reply.outcome.is_ok() {
                    (upstream.handshake, self.is_initialized) = (Handshake::Confirmed(Value::Null), true);
                }
                if let (Method::ListTools, Ok(page)) = (method, &reply.outcome) {
                    let tools = page["tools"].as_array().into_iter().flatten();
                    tools.for_each(|tool| upstream.views.learn(tool));
                    if !page["nextCursor"].is_string() {
                        self.router.on_tools_listed(&upstream.guard);
                    }
                }
            }
            Message::Notification(call) => {
                if !self.router.admits_notification(&upstream.guard, call) {
                    return;
                }
            }
            Message::Request(id, call) => {
                let verdict = if upstream.is_bridged {
                    Err(era::answer_for_host(call))
                } else {
                    self.router.admit_request(&upstream.guard, call)
                };
                if let (Id::Text(shown), Err(reply)) = (id, verdict) {
                    return upstream.guard.on_host_reply(shown, reply);
                }
            }
        }
        if self.is_merged {
            names::qualify(upstream.name(), &mut message);
        }
        match message {
            Message::Notification(call) if upstream.is_bridged => self.pass_on_bridged(call),
            Message::Response(id, reply) => self.answer_call(id, reply),
            message => self.to_host.push(message),
        }
    }

    /// When the session next needs an [`Input::Tick`].
    pub fn deadline(&self) -> Option<Instant> {
        let closing = self.closing.filter(|_| self.upstreams.iter().any(|upstream| upstream.is_up()));
        let own = [
            closing,
            self.first_request_deadline(),
            self.queue_deadline(),
            self.fan_out_deadline(),
            self.permissions.deadline(),
        ];
        self.upstreams.iter().map(Upstream::deadline).chain(own).flatten().min()
    }

    pub fn has_started(&self) -> bool {
        self.upstreams.iter().any(|upstream| upstream.launched.is_some() || upstream.was_idle)
    }

    pub fn is_finished(&self) -> bool {
        let could_go_on = self.is_merged && self.closing.is_none() && self.has_started();
        !could_go_on
            && self.upstreams.iter().all(Upstream::is_over)
            && self.first_request_deadline().is_none()
    }

    /// A single server may end before the host's first request is read, and the host must still learn why.
    fn first_request_deadline(&self) -> Option<Instant> {
        let [Upstream { state: State::Down { since, .. }, launched: Some(_), .. }] = self.upstreams[..]
        else {
            return None;
        };
        Some(since + FIRST_REQUEST_TIMEOUT)
            .filter(|limit| !self.has_request && self.closing.is_none() && self.now < *limit)
    }

    fn is_busy(&self) -> bool {
        !self.queue.is_empty()
            || !self.fan_outs.is_empty()
            || self.upstreams.iter().any(|upstream| !upstream.is_late && upstream.guard.is_busy())
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.upstreams.iter().position(|upstream| upstream.name() == name)
    }

    fn answer(&mut self, id: Id, reply: Reply) {
        self.to_host.push(Message::Response(id, reply));
    }
}
