//! One server's life: started, greeted, stopped, and started again.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use mcp_verify_sandbox::Handle;
use serde_json::Value;

use super::era::{self, Era, PROBE_ID};
use super::guard::{Guard, Output};
use super::replay::ReplayedRequests;
use super::views::Views;
use crate::Rules;
use crate::io::Outbox;
use crate::protocol::{Call, Id, Message};
use crate::report::Reporter;

/// The time for each step of a shutdown. The official clients allow the same.
const STOP_GRACE: Duration = Duration::from_secs(2);
const SIGTERM: i32 = 15;
/// A listing tries a server that keeps failing no more often than this.
const RESTART_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Upstream {
    pub guard: Guard,
    pub state: State,
    pub handshake: Handshake,
    pub era: Era,
    /// In its present life it was sent our `server/discover`, and has not answered that or a handshake.
    pub has_open_probe: bool,
    /// In its present life we made the handshake in a modern host's place.
    pub is_bridged: bool,
    /// It took a modern request, after which some servers refuse `initialize`.
    pub spoke_modern: bool,
    /// It missed a deadline, so merged lists no longer wait for it.
    pub is_late: bool,
    /// It has answered something in its present or last life.
    pub has_answered: bool,
    /// It closed its input while it was still running.
    pub has_closed_input: bool,
    /// When its present or last life began.
    pub launched: Option<Instant>,
    is_restarted: bool,
    pub replayed: ReplayedRequests,
    /// The URIs that it last listed. They stay its own while it is down.
    pub resources: HashSet<String>,
    pub views: Views,
}

pub(super) enum State {
    Wanted,
    Starting { since: Instant },
    Up(Running),
    Down { why: String, since: Instant },
}

pub(super) struct Running {
    pub outbox: Outbox,
    handle: Option<Handle>,
    /// The next step of its shutdown, and when to take it.
    stop: Option<(Step, Instant)>,
    /// It is being stopped only to be started again.
    again: bool,
}

#[derive(Clone, Copy)]
enum Step {
    Terminate,
    Kill,
    Done,
}

/// How far the legacy handshake has come. Only a merged session makes it; otherwise the host does.
pub(super) enum Handshake {
    Unsent,
    Sent,
    Answered(Value),
    Confirmed(Value),
}

pub(super) enum Readiness {
    Ready,
    Waiting,
    Gone(String),
}

impl Upstream {
    pub fn new(reporter: Reporter) -> Self {
        Self {
            guard: Guard::new(Rules::default(), reporter),
            state: State::Wanted,
            handshake: Handshake::Unsent,
            era: Era::Unknown,
            has_open_probe: false,
            is_bridged: false,
            spoke_modern: false,
            is_late: false,
            has_answered: false,
            has_closed_input: false,
            launched: None,
            is_restarted: false,
            replayed: ReplayedRequests::default(),
            resources: HashSet::new(),
            views: Views::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.guard.reporter.name
    }

    pub fn begin(&mut self, rules: Rules, outbox: Outbox, handle: Option<Handle>) {
        self.is_restarted = self.launched.replace(Instant::now()).is_some();
        if self.is_restarted {
            self.guard.restart(rules);
        } else {
            self.guard.set_rules(rules);
        }
        self.has_answered = false;
        self.state = State::Up(Running { outbox, handle, stop: None, again: false });
    }

    pub fn end(&mut self, why: &str, is_closing: bool) {
        let cause = if std::mem::take(&mut self.has_closed_input) { "it closed its input, and " } else { "" };
        let why = format!("the server {} is not running: {cause}{why}", self.name());
        self.guard.fail_all(&why);
        // Some legacy servers exit on any request that comes before `initialize`.
        let exited_on_probe =
            self.has_open_probe && matches!(self.state, State::Up(Running { handle: Some(_), .. }));
        if exited_on_probe {
            self.era = Era::PresumedLegacy;
        } else if self.has_open_probe
            || self.is_bridged && self.era != Era::Modern && matches!(self.handshake, Handshake::Sent)
        {
            self.era = Era::Unknown;
        }
        (self.handshake, self.spoke_modern, self.has_open_probe, self.is_bridged) =
            (Handshake::Unsent, false, false, false);
        self.state = match &self.state {
            State::Up(Running { again, .. }) if (*again || exited_on_probe) && !is_closing => State::Wanted,
            _ => State::Down { why, since: Instant::now() },
        };
    }

    /// Ends a handshake that the server has answered.
    pub fn confirm(&mut self) {
        let Handshake::Answered(offer) = &mut self.handshake else { return };
        self.handshake = Handshake::Confirmed(offer.take());
        self.guard.on_host_notification(Call::new("notifications/initialized", Value::Null));
        if std::mem::take(&mut self.has_open_probe) {
            self.era = Era::PresumedLegacy;
            self.guard.cancel(&Id::Own(PROBE_ID), &Value::Null);
        }
        self.replayed.replay(&mut self.guard);
    }

    /// A restart is announced, and hosts answer that with a listing, which must not restart it without end.
    pub fn may_retry(&self) -> bool {
        let State::Down { since, .. } = self.state else { return true };
        let crashed_soon =
            self.is_restarted && self.launched.is_some_and(|launched| since < launched + RESTART_INTERVAL);
        since.elapsed() >= RESTART_INTERVAL || self.has_answered && !crashed_soon
    }

    /// Whether a request can be sent now. Each request may cause one restart, and no more.
    pub fn readiness(&mut self, needs_handshake: bool, may_restart: &mut bool) -> Readiness {
        match &self.state {
            State::Down { why, .. } if !*may_restart => Readiness::Gone(why.clone()),
            State::Down { .. } => {
                (self.state, *may_restart) = (State::Wanted, false);
                Readiness::Waiting
            }
            State::Wanted | State::Starting { .. } => {
                *may_restart = false;
                Readiness::Waiting
            }
            State::Up(running) if running.stop.is_some() => Readiness::Waiting,
            State::Up(running) if running.outbox.is_stalled() => {
                Readiness::Gone(format!("the server {} has stopped reading its input", self.name()))
            }
            State::Up(_) if needs_handshake && !matches!(self.handshake, Handshake::Confirmed(_)) => {
                Readiness::Waiting
            }
            State::Up(_) if self.is_finding_era() => Readiness::Waiting,
            State::Up(_) => Readiness::Ready,
        }
    }

    /// Its input, unless it is down or on its way there.
    pub fn outbox(&self) -> Option<&Outbox> {
        match &self.state {
            State::Up(Running { outbox, stop: None, .. }) => Some(outbox),
            _ => None,
        }
    }

    pub fn send(&mut self, mut message: Message) {
        if self.is_bridged {
            era::to_legacy(&mut message);
        }
        if matches!(message, Message::Notification(_)) {
            self.guard.note_notification();
        }
        if let Some(outbox) = self.outbox().filter(|outbox| !outbox.is_stalled()) {
            outbox.send(message.into_line());
        }
    }

    /// Sends what the guard has for the server, and leaves what it has for the host.
    pub fn send_pending(&mut self) {
        for output in std::mem::take(&mut self.guard.output) {
            match output {
                Output::Server(message) => self.send(message),
                for_host => self.guard.output.push(for_host),
            }
        }
    }

    /// Closes its input. Signals follow if that is not enough.
    pub fn stop(&mut self) {
        if let State::Up(running @ Running { stop: None, .. }) = &mut self.state {
            running.outbox.close();
            running.stop = Some((Step::Terminate, Instant::now() + STOP_GRACE));
        }
    }

    pub fn start_over(&mut self) {
        self.stop();
        if let State::Up(running) = &mut self.state {
            running.again = true;
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Up(Running { stop: Some((Step::Done, _)), .. }) => None,
            State::Up(Running { stop: Some((_, when)), .. }) => Some(*when),
            _ => match self.era {
                Era::Probing { until } => Some(self.guard.deadline().map_or(until, |own| own.min(until))),
                _ => self.guard.deadline(),
            },
        }
    }

    pub fn on_time(&mut self, now: Instant) {
        self.guard.expire(now);
        let State::Up(Running { stop: Some((step, when)), handle, .. }) = &mut self.state else { return };
        if *when <= now {
            let next = match (*step, handle) {
                (Step::Terminate, Some(handle)) => {
                    handle.signal(SIGTERM);
                    Step::Kill
                }
                (_, handle) => {
                    handle.iter().for_each(Handle::kill);
                    Step::Done
                }
            };
            (*step, *when) = (next, now + STOP_GRACE);
        }
    }

    /// Whether there is nothing left to wait for. A remote server cannot be killed, only left.
    pub fn is_over(&self) -> bool {
        matches!(
            self.state,
            State::Down { .. }
                | State::Wanted
                | State::Up(Running { stop: Some((Step::Done, _)), handle: None, .. })
        )
    }
}
