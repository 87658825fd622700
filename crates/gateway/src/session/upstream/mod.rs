//! Tracks one server as it is started, initialized, stopped and started again.

mod standby;

use std::collections::HashSet;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use serde_json::Value;
use standby::Standby;

use super::guard::{Guard, Output};
use super::views::Views;
use super::{Effect, Job, PROBE_ID, REPLAY_ID, ServerEffect, Signal};
use crate::Rules;
use crate::protocol::{Call, Id, Message, Method, ReplayedRequests, mcp};
use crate::report::{LogLine, Reporter};

/// The time for each step of a shutdown. The official clients allow the same.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// A listing tries a server that keeps failing no more often than this.
const RESTART_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Upstream {
    index: usize,
    effects: Sender<Effect>,
    pub guard: Guard,
    pub state: State,
    pub handshake: Handshake,
    pub era: Era,
    /// In this run it was sent our `server/discover`, and has answered neither that nor a handshake.
    pub has_open_probe: bool,
    /// In this run we made the handshake in a modern host's place.
    pub is_bridged: bool,
    /// It took a modern request, after which some servers refuse `initialize`.
    pub spoke_modern: bool,
    /// It missed a deadline, so merged lists no longer wait for it.
    pub is_late: bool,
    /// It has answered something in its present or last run.
    pub has_answered: bool,
    /// It closed its input while it was still running.
    pub has_closed_input: bool,
    /// It has stopped reading its input, so nothing more is sent to it.
    pub is_stalled: bool,
    /// Its grants have changed since its present run began, in a way that takes a restart.
    pub is_outdated: bool,
    /// The `subscriptions/listen` requests that were sent to it as a single server.
    pub subscriptions: Vec<(Id, Call)>,
    /// When its present or last run began.
    pub launched: Option<Instant>,
    is_restarted: bool,
    /// Whether anything has been done to start it.
    is_tried: bool,
    /// It was verified without being started.
    pub was_idle: bool,
    pub standby: Standby,
    pub replayed: ReplayedRequests,
    /// The URIs that it last listed. They stay its own while it is down.
    pub resources: HashSet<String>,
    pub views: Views,
}

pub(super) enum State {
    Wanted,
    Starting {
        since: Instant,
    },
    /// It is verified and does not run, and its recording answers for it until it is wanted.
    Idle {
        is_wanted: bool,
    },
    Up(Running),
    Down {
        why: String,
        since: Instant,
    },
}

pub(super) struct Running {
    /// Only a local server can be signalled.
    is_local: bool,
    /// The next step of its shutdown, and when to take it.
    stop: Option<(Step, Instant)>,
    /// It is being stopped only to be started again.
    will_restart: bool,
}

#[derive(Clone, Copy)]
enum Step {
    Terminate,
    Kill,
    Done,
}

/// How far the legacy handshake has come.
pub(super) enum Handshake {
    Unsent,
    Sent,
    Answered(Value),
    Confirmed(Value),
}

/// Which revisions of the protocol the server speaks, as far as a probe has shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Era {
    Unknown,
    Probing {
        until: Instant,
    },
    Modern,
    /// It refused the probe. A host that asks is told to use `initialize`, under which nothing is lost.
    Legacy,
    /// It ignored the probe, or exited. It may only have been slow, so the host keeps its era.
    PresumedLegacy,
}

pub(super) enum Readiness {
    Ready,
    Waiting,
    Gone(String),
}

impl Upstream {
    pub fn new(index: usize, reporter: Reporter, effects: Sender<Effect>, now: Instant) -> Self {
        Self {
            index,
            effects,
            guard: Guard::new(Rules::default(), reporter, now),
            state: State::Wanted,
            handshake: Handshake::Unsent,
            era: Era::Unknown,
            has_open_probe: false,
            is_bridged: false,
            spoke_modern: false,
            is_late: false,
            has_answered: false,
            has_closed_input: false,
            is_stalled: false,
            is_outdated: false,
            subscriptions: Vec::new(),
            launched: None,
            is_restarted: false,
            is_tried: false,
            was_idle: false,
            standby: Standby::default(),
            replayed: ReplayedRequests::default(),
            resources: HashSet::new(),
            views: Views::default(),
        }
    }

    pub fn warn(&self, text: String) {
        self.guard.reporter.warn(text);
    }

    pub fn name(&self) -> &str {
        &self.guard.reporter.name
    }

    pub fn start_if_wanted(&mut self, is_merged: bool) {
        self.leave_idle_state();
        if matches!(self.state, State::Wanted) {
            self.state = State::Starting { since: self.guard.now };
            self.is_outdated = false;
            self.guard.forget_refusals(|_| true);
            let may_stand_by = !std::mem::replace(&mut self.is_tried, true) && is_merged;
            self.perform(Output::Job(Job::Start { may_stand_by }));
        }
    }

    pub fn begin(&mut self, rules: Rules, is_local: bool) {
        self.is_restarted = self.launched.replace(self.guard.now).is_some();
        self.compare_rules(&rules);
        // What the guard has learnt from a recording must not decide a call.
        if self.is_restarted || self.was_idle {
            self.guard.restart(rules);
        } else {
            self.guard.set_rules(rules);
        }
        self.begin_recording();
        (self.has_answered, self.is_stalled) = (false, false);
        self.state = State::Up(Running { is_local, stop: None, will_restart: false });
    }

    pub fn end(&mut self, why: &str, is_closing: bool) {
        let cause = if std::mem::take(&mut self.has_closed_input) { "it closed its input, and " } else { "" };
        let why = self.guard.explain_end(format!("the server {} is not running: {cause}{why}", self.name()));
        self.guard.fail_all(&why);
        // Some legacy servers exit on any request that comes before `initialize`.
        let exited_on_probe =
            self.has_open_probe && matches!(self.state, State::Up(Running { is_local: true, .. }));
        if exited_on_probe {
            self.era = Era::PresumedLegacy;
        } else if self.has_open_probe
            || self.is_bridged && self.era != Era::Modern && matches!(self.handshake, Handshake::Sent)
        {
            self.era = Era::Unknown;
        }
        self.forget_handshake();
        self.state = match &self.state {
            State::Up(Running { will_restart, .. }) if (*will_restart || exited_on_probe) && !is_closing => {
                State::Wanted
            }
            _ => State::Down { why, since: self.guard.now },
        };
    }

    /// Ends a handshake that the server has answered.
    pub fn confirm(&mut self) {
        let Handshake::Answered(offer) = &mut self.handshake else { return };
        self.handshake = Handshake::Confirmed(offer.take());
        self.guard.on_host_notification(Call::new(Method::Initialized, Value::Null));
        if std::mem::take(&mut self.has_open_probe) {
            self.era = Era::PresumedLegacy;
            self.guard.cancel(&Id::Own(PROBE_ID), &Value::Null);
        }
        self.replayed.calls().for_each(|call| self.guard.relay(Id::Own(REPLAY_ID), call.clone()));
    }

    /// Whether a listing may restart the server. Hosts answer a restart with a listing, so this must not
    /// loop.
    pub fn may_retry(&self) -> bool {
        let State::Down { since, .. } = self.state else { return true };
        let crashed_soon =
            self.is_restarted && self.launched.is_some_and(|launched| since < launched + RESTART_INTERVAL);
        self.guard.now >= since + RESTART_INTERVAL || self.has_answered && !crashed_soon
    }

    /// Whether a request can be sent now. Each request may cause one restart, and no more.
    pub fn readiness(&mut self, needs_handshake: bool, may_restart: &mut bool) -> Readiness {
        match &self.state {
            State::Down { why, .. } if !*may_restart => Readiness::Gone(why.clone()),
            State::Down { .. } => {
                (self.state, *may_restart) = (State::Wanted, false);
                Readiness::Waiting
            }
            State::Wanted | State::Starting { .. } | State::Idle { is_wanted: true } => {
                *may_restart = false;
                Readiness::Waiting
            }
            State::Up(running) if running.stop.is_some() => Readiness::Waiting,
            State::Up(_) if self.is_stalled => {
                Readiness::Gone(format!("the server {} has stopped reading its input", self.name()))
            }
            _ if needs_handshake && !matches!(self.handshake, Handshake::Confirmed(_)) => Readiness::Waiting,
            _ if self.is_finding_era() => Readiness::Waiting,
            State::Up(_) | State::Idle { .. } => Readiness::Ready,
        }
    }

    /// Whether a modern request must wait until it is known how to send it.
    pub(super) fn is_finding_era(&self) -> bool {
        match self.handshake {
            Handshake::Unsent => matches!(self.era, Era::Probing { .. }),
            Handshake::Confirmed(_) => false,
            _ => self.is_bridged,
        }
    }

    /// Whether the server runs and is not being stopped, or its recording answers for it.
    pub fn is_up(&self) -> bool {
        matches!(self.state, State::Up(Running { stop: None, .. }) | State::Idle { is_wanted: false })
    }

    /// Turns an output of the guard into an effect. One for the host goes back to the guard, for the session.
    pub fn perform(&mut self, output: Output) {
        match output {
            Output::Server(message) => self.send(message, None),
            Output::LoggedCall(line, message) => self.send(message, Some(line)),
            Output::Effect(effect) => self.emit(effect),
            Output::Job(job) => _ = self.effects.send(Effect::Job(self.index, job)),
            Output::Host(_) => self.guard.output.push(output),
        }
    }

    fn send(&mut self, mut message: Message, log_first: Option<Box<LogLine>>) {
        if let (Message::Request(_, call), true) = (&mut message, self.is_bridged) {
            to_legacy(call);
        }
        if self.is_idle() {
            return self.answer_from_recording(message);
        }
        if matches!(message, Message::Notification(_)) {
            self.guard.note_notification();
        }
        if self.is_up() && !self.is_stalled {
            self.note_sent(&message);
            self.emit(ServerEffect::Send { message, log_first });
        }
    }

    pub fn emit(&self, effect: ServerEffect) {
        let _ = self.effects.send(Effect::Server(self.index, effect));
    }

    /// Keeps a question about one of its calls, for the person to answer in a terminal.
    pub fn keep_question(&self, code: String, text: String) {
        let _ = self.effects.send(Effect::Question { code, text });
    }

    /// Sends what the guard has for the server, and leaves what it has for the host.
    pub fn send_pending(&mut self) {
        std::mem::take(&mut self.guard.output).into_iter().for_each(|output| self.perform(output));
    }

    /// Closes the server's input. Signals follow if it does not exit.
    pub fn stop(&mut self) {
        if self.is_idle() {
            let why = format!("the server {} was not started", self.name());
            self.state = State::Down { why, since: self.guard.now };
        }
        if let State::Up(running @ Running { stop: None, .. }) = &mut self.state {
            running.stop = Some((Step::Terminate, self.guard.now + STOP_GRACE));
            self.emit(ServerEffect::CloseInput);
        }
    }

    pub fn start_over(&mut self) {
        if self.is_idle() {
            return self.forget_handshake();
        }
        self.stop();
        if let State::Up(running) = &mut self.state {
            running.will_restart = true;
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Up(Running { stop: Some((Step::Done, _)), .. }) => None,
            State::Up(Running { stop: Some((_, when)), .. }) => Some(*when),
            _ => {
                let probe = if let Era::Probing { until } = self.era { Some(until) } else { None };
                [probe, self.guard.deadline(), self.roots_deadline()].into_iter().flatten().min()
            }
        }
    }

    pub fn on_tick(&mut self) {
        let now = self.guard.now;
        self.guard.expire(now);
        let State::Up(Running { stop: Some((step, when)), is_local, .. }) = &mut self.state else { return };
        let (signal, next) = match step {
            _ if now < *when => return,
            Step::Terminate if *is_local => (Some(Signal::Terminate), Step::Kill),
            Step::Kill => (Some(Signal::Kill), Step::Done),
            _ => (None, Step::Done),
        };
        (*step, *when) = (next, now + STOP_GRACE);
        if let Some(signal) = signal {
            self.emit(ServerEffect::Signal(signal));
        }
    }

    /// Whether there is nothing left to wait for. A remote server cannot be killed, only left.
    pub fn is_over(&self) -> bool {
        matches!(
            self.state,
            State::Down { .. } | State::Up(Running { stop: Some((Step::Done, _)), is_local: false, .. })
        )
    }
}

/// Takes out of a request what would make a bridged server, or its transport, read it as a modern one.
fn to_legacy(call: &mut Call) {
    if let Some(Value::Object(meta)) = call.params.get_mut("_meta") {
        meta.retain(|key, _| {
            ![mcp::VERSION, mcp::CLIENT_CAPABILITIES, mcp::CLIENT_INFO].contains(&key.as_str())
        });
    }
}
