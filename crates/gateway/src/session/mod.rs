//! Everything between the host and the guards: which server a message is for, and whether a call
//! may go on. Like the guards it has no thread of its own; events come in as calls.

mod consent;
mod era;
mod fan_out;
mod guard;
mod handshake;
mod host;
mod merge;
mod names;
mod overflow;
mod queue;
mod replay;
mod router;
mod servers;
mod spelling;
mod subscriptions;
mod upstream;
mod views;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Instant;

use upstream::Upstream;

use mcp_verify_log::Log;

use crate::Routing;
use crate::protocol::{Call, Id, Message, Noise, Reply};
use crate::report::Reporter;
use guard::Output;

pub(crate) struct Session {
    upstreams: Vec<Upstream>,
    /// Whether the host sees one server of ours, and not its single server itself.
    is_merged: bool,
    /// For what concerns no one server.
    reporter: Reporter,
    router: router::Router,
    /// Requests for one server that cannot be decided yet, in arrival order.
    queue: VecDeque<queue::QueuedRequest>,
    /// Requests for every server.
    fan_outs: BTreeMap<u64, fan_out::FanOut>,
    last_fan_out: u64,
    overflow: overflow::Overflow,
    subscriptions: Vec<subscriptions::Subscription>,
    /// The host's `initialize`, to advance_handshakes servers with.
    opening: Option<Call>,
    /// Whether the host has had its answer to that.
    is_open: bool,
    /// Under a merged session, once the host has sent a modern request.
    modern_host: Option<era::ModernHost>,
    /// The method of each of the host's requests that is still to be answered.
    unanswered: HashMap<Id, String>,
    /// How many requests came under an id that was in use.
    repeated_ids: u64,
    /// Once the host has gone, when to stop waiting for open calls.
    closing: Option<Instant>,
    to_host: Vec<Message>,
    /// The host's lines that are not messages.
    noise: Noise,
    /// When the latest event came.
    now: Instant,
}

impl Session {
    pub fn new<'a>(
        names: impl IntoIterator<Item = &'a str>,
        is_merged: bool,
        routing: Routing,
        log: &Log,
    ) -> Self {
        let upstreams: Vec<_> =
            names.into_iter().map(|name| Upstream::new(Reporter::new(name, log.clone()))).collect();
        Self {
            reporter: Reporter::new(
                upstreams.first().filter(|_| !is_merged).map_or("", Upstream::name),
                log.clone(),
            ),
            upstreams,
            is_merged,
            router: router::Router::new(routing, is_merged),
            queue: VecDeque::new(),
            fan_outs: BTreeMap::new(),
            last_fan_out: handshake::INITIALIZE_ID,
            overflow: overflow::Overflow::default(),
            subscriptions: Vec::new(),
            opening: None,
            is_open: false,
            modern_host: None,
            unanswered: HashMap::new(),
            repeated_ids: 0,
            closing: None,
            to_host: Vec::new(),
            noise: Noise::default(),
            now: Instant::now(),
        }
    }

    /// Does all that the last event made possible, and returns what the host must be sent.
    pub fn settle(&mut self) -> impl Iterator<Item = Message> {
        loop {
            self.collect();
            self.advance_handshakes();
            self.advance_fan_outs();
            // A finished handshake lets servers be confirmed before any call is sent.
            self.advance_handshakes();
            self.advance_queue();
            if self.upstreams.iter().all(|upstream| upstream.guard.output.is_empty()) {
                break;
            }
        }
        if self.closing.is_some_and(|limit| !self.is_busy() || limit <= Instant::now()) {
            self.upstreams.iter_mut().for_each(Upstream::stop);
        }
        for message in &self.to_host {
            if let Message::Response(id, _) = message {
                self.unanswered.remove(id);
            }
        }
        self.to_host.drain(..)
    }

    fn collect(&mut self) {
        for index in 0..self.upstreams.len() {
            for output in std::mem::take(&mut self.upstreams[index].guard.output) {
                match output {
                    Output::Server(message) => self.upstreams[index].send(message),
                    Output::Host(Message::Response(Id::Own(handshake::INITIALIZE_ID), reply)) => {
                        self.on_initialize_reply(index, reply)
                    }
                    Output::Host(Message::Response(Id::Own(era::PROBE_ID), reply)) => {
                        self.on_probe(index, &reply)
                    }
                    Output::Host(Message::Response(Id::Own(replay::REPLAY_ID), _)) => {}
                    Output::Host(Message::Response(Id::Own(key), reply)) => self.on_part(index, key, reply),
                    Output::Host(message) if self.is_subscription_upkeep(&message) => {}
                    Output::Host(message) => self.pass_on(index, message),
                }
            }
        }
    }

    /// Counts a server's message against the quotas, and gives it to the host under the host's names.
    fn pass_on(&mut self, index: usize, mut message: Message) {
        let upstream = &mut self.upstreams[index];
        match &mut message {
            Message::Response(id, reply) => {
                let method = self.unanswered.get(id).map_or("", String::as_str);
                self.router.on_response(&upstream.guard, id, method, reply);
                if let ("tools/list", Ok(page)) = (method, &reply.outcome) {
                    page["tools"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .for_each(|tool| upstream.views.learn(tool));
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
            message => self.to_host.push(message),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let closing =
            self.closing.filter(|_| self.upstreams.iter().any(|upstream| upstream.outbox().is_some()));
        let own = [closing, self.queue_deadline(), self.fan_out_deadline()];
        self.upstreams.iter().map(Upstream::deadline).chain(own).flatten().min()
    }

    pub fn is_finished(&self) -> bool {
        let could_go_on = self.is_merged && self.closing.is_none() && self.has_started();
        !could_go_on && self.upstreams.iter().all(Upstream::is_over)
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
