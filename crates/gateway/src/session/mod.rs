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

use upstream::Link;

use mcp_verify_log::Log;

use crate::Routing;
use crate::protocol::{Call, Id, Message, Noise, Reply};
use crate::report::Journal;
use guard::Output;

pub(crate) struct Hub {
    links: Vec<Link>,
    /// Whether the host sees one server of ours, and not its single server itself.
    is_merged: bool,
    /// For what concerns no one server.
    journal: Journal,
    router: router::Router,
    /// Requests for one server that cannot be decided yet, in arrival order.
    queue: VecDeque<queue::Waiting>,
    /// Requests for every server.
    gathers: BTreeMap<u64, fan_out::Gather>,
    next_gather: u64,
    overflow: overflow::Overflow,
    subscriptions: Vec<subscriptions::Subscription>,
    /// The host's `initialize`, to greet servers with.
    opening: Option<Call>,
    /// Whether the host has had its answer to that.
    is_open: bool,
    /// Under a merged hub, once the host has sent a modern request.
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

impl Hub {
    pub fn new<'a>(
        names: impl IntoIterator<Item = &'a str>,
        is_merged: bool,
        routing: Routing,
        log: &Log,
    ) -> Self {
        let links: Vec<_> =
            names.into_iter().map(|name| Link::new(Journal::new(name, log.clone()))).collect();
        Self {
            journal: Journal::new(links.first().filter(|_| !is_merged).map_or("", Link::name), log.clone()),
            links,
            is_merged,
            router: router::Router::new(routing, is_merged),
            queue: VecDeque::new(),
            gathers: BTreeMap::new(),
            next_gather: handshake::HELLO,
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
            self.greet();
            self.advance_gathers();
            // A finished handshake lets servers be confirmed before any call is sent.
            self.greet();
            self.advance_queue();
            if self.links.iter().all(|link| link.guard.output.is_empty()) {
                break;
            }
        }
        if self.closing.is_some_and(|limit| !self.is_busy() || limit <= Instant::now()) {
            self.links.iter_mut().for_each(Link::stop);
        }
        for message in &self.to_host {
            if let Message::Response(id, _) = message {
                self.unanswered.remove(id);
            }
        }
        self.to_host.drain(..)
    }

    fn collect(&mut self) {
        for index in 0..self.links.len() {
            for output in std::mem::take(&mut self.links[index].guard.output) {
                match output {
                    Output::Server(message) => self.links[index].send(message),
                    Output::Host(Message::Response(Id::Own(handshake::HELLO), reply)) => {
                        self.on_hello(index, reply)
                    }
                    Output::Host(Message::Response(Id::Own(era::PROBE), reply)) => {
                        self.on_probe(index, &reply)
                    }
                    Output::Host(Message::Response(Id::Own(replay::REPLAY), _)) => {}
                    Output::Host(Message::Response(Id::Own(key), reply)) => self.on_part(index, key, reply),
                    Output::Host(message) if self.is_subscription_upkeep(&message) => {}
                    Output::Host(message) => self.pass_on(index, message),
                }
            }
        }
    }

    /// Counts a server's message against the quotas, and gives it to the host under the host's names.
    fn pass_on(&mut self, index: usize, mut message: Message) {
        let link = &mut self.links[index];
        match &mut message {
            Message::Response(id, reply) => {
                let method = self.unanswered.get(id).map_or("", String::as_str);
                self.router.on_response(&link.guard, id, method, reply);
                if let ("tools/list", Ok(page)) = (method, &reply.outcome) {
                    page["tools"].as_array().into_iter().flatten().for_each(|tool| link.views.learn(tool));
                    if !page["nextCursor"].is_string() {
                        self.router.on_tools_listed(&link.guard);
                    }
                }
            }
            Message::Notification(call) => {
                if !self.router.admits_notification(&link.guard, call) {
                    return;
                }
            }
            Message::Request(id, call) => {
                let verdict = if link.is_bridged {
                    Err(era::answer_for_host(call))
                } else {
                    self.router.admit_request(&link.guard, call)
                };
                if let (Id::Text(shown), Err(reply)) = (id, verdict) {
                    return link.guard.on_host_reply(shown, reply);
                }
            }
        }
        if self.is_merged {
            names::qualify(link.name(), &mut message);
        }
        match message {
            Message::Notification(call) if link.is_bridged => self.pass_on_bridged(call),
            message => self.to_host.push(message),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let closing = self.closing.filter(|_| self.links.iter().any(|link| link.outbox().is_some()));
        let own = [closing, self.queue_deadline(), self.gather_deadline()];
        self.links.iter().map(Link::deadline).chain(own).flatten().min()
    }

    pub fn is_finished(&self) -> bool {
        let could_go_on = self.is_merged && self.closing.is_none() && self.has_started();
        !could_go_on && self.links.iter().all(Link::is_over)
    }

    fn is_busy(&self) -> bool {
        !self.queue.is_empty()
            || !self.gathers.is_empty()
            || self.links.iter().any(|link| !link.is_late && link.guard.is_busy())
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.links.iter().position(|link| link.name() == name)
    }

    fn answer(&mut self, id: Id, reply: Reply) {
        self.to_host.push(Message::Response(id, reply));
    }
}
