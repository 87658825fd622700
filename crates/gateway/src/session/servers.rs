//! What the threads that tend the servers report, and what they need to know.

use std::time::{Duration, Instant};

use mcp_verify_policy::sanitize::Report;
use mcp_verify_sandbox::Handle;

use super::guard::Output;
use super::upstream::{State, Upstream};
use super::{Session, views};
use crate::Rules;
use crate::io::Outbox;
use crate::protocol::{Incoming, Message, Reply};

impl Session {
    pub fn on_server(&mut self, index: usize, mut incoming: Incoming) {
        if let Incoming::Message(Message::Response(_, Reply { outcome: Ok(result), .. })) = &mut incoming {
            views::escape_controls(result);
        }
        let upstream = &mut self.upstreams[index];
        upstream.has_answered |= matches!(incoming, Incoming::Message(Message::Response(..)));
        upstream.guard.on_server(incoming);
        // A server that asks without reading must not make us keep the refusals.
        if upstream.outbox().is_some_and(Outbox::is_congested) {
            upstream.guard.output.retain(|output| !matches!(output, Output::Server(Message::Response(..))));
        }
    }

    pub fn on_message_in_noise(&mut self, index: usize, incoming: Incoming) {
        self.upstreams[index].guard.on_message_in_noise(incoming, self.now);
    }

    pub fn on_started(&mut self, index: usize, rules: Rules, outbox: Outbox, handle: Option<Handle>) {
        let was_missed =
            self.upstreams[index].launched.is_some() || self.upstreams[index].is_late || self.is_open;
        self.upstreams[index].begin(rules, outbox, handle);
        self.resubscribe(index);
        if was_missed && self.opening.is_none() {
            self.announce_lists();
        }
    }

    pub fn on_output_closed(&mut self, index: usize) {
        self.upstreams[index].guard.release_held_messages(None);
        self.upstreams[index].stop();
    }

    /// A server that can be sent nothing more is stopped, which answers its open calls. The report may
    /// come from an earlier life of the server.
    pub fn on_input_closed(&mut self, index: usize) {
        let upstream = &mut self.upstreams[index];
        if upstream.outbox().is_some_and(Outbox::is_broken) {
            upstream.has_closed_input = true;
            upstream.stop();
        }
    }

    pub fn on_errors_cleaned(&mut self, index: usize, report: &Report) {
        self.upstreams[index].guard.log_cleaning("standard error", report);
    }

    pub fn on_ended(&mut self, index: usize, why: &str) {
        self.upstreams[index].end(why, self.closing.is_some());
    }

    pub fn set_time(&mut self, now: Instant) {
        self.now = self.now.max(now);
    }

    pub fn on_time(&mut self, now: Instant) {
        self.set_time(now);
        self.upstreams.iter_mut().for_each(|upstream| upstream.on_time(now));
    }

    pub fn wants_start(&self) -> bool {
        self.upstreams.iter().any(|upstream| matches!(upstream.state, State::Wanted))
    }

    /// The servers to start now.
    pub fn take_starts(&mut self) -> Vec<usize> {
        let wanted = self
            .upstreams
            .iter_mut()
            .enumerate()
            .filter(|(_, upstream)| matches!(upstream.state, State::Wanted));
        let start = |(index, upstream): (usize, &mut Upstream)| {
            upstream.state = State::Starting { since: Instant::now() };
            index
        };
        wanted.map(start).collect()
    }

    pub fn has_started(&self) -> bool {
        self.upstreams.iter().any(|upstream| upstream.launched.is_some())
    }

    /// The servers that the host must wait for, and for how long. Among many, one must not hold up the rest.
    pub fn congestion(&self) -> (Vec<Outbox>, Duration) {
        let congested =
            self.upstreams.iter().filter_map(Upstream::outbox).filter(|outbox| outbox.is_congested());
        (congested.cloned().collect(), Duration::from_secs(if self.is_merged { 2 } else { 30 }))
    }
}
