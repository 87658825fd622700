//! Plays one case. It stands where the gateway's threads do: it keeps the time, gives the session its inputs, and
//! performs the effects.

use std::fmt::Display;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::config::{self, NAMES};
use super::conversation::Conversation;
use super::findings::{Event, Findings};
use super::host::Host;
use super::requests::{Due, Request};
use super::script::{Action, Choice, IdChoice, Kind, Manner, Pick, Setup};
use super::server::{Phase, Run, Server};
use crate::protocol::{Id, Message};
use crate::session::tests::finish;
use crate::session::{Effect, Input, Job, ServerEffect, ServerInput, Session};

/// A case that has not come to rest after this many inputs never will.
const MAX_INPUTS: usize = 5000;

pub struct World<'a> {
    pub setup: &'a Setup,
    session: Session,
    pub now: Instant,
    pub host: Host,
    pub servers: Vec<Server>,
    pub pending: Vec<Pending>,
    pub is_log_broken: bool,
    /// The host's requests. Each is known by its position here.
    pub requests: Vec<Request>,
    /// The calls that were forwarded, in that order.
    pub order_of_calls: Vec<usize>,
    pub conversation: Conversation,
    pub findings: Findings,
    last_number: usize,
    inputs: usize,
    is_traced: bool,
}

/// Something that is under way, and may finish at any time.
pub enum Pending {
    Job(usize, Job),
    Exit(usize),
    /// The report that the call with this number was not sent under this id.
    NotLogged(usize, Value),
}

impl<'a> World<'a> {
    pub fn play(setup: &'a Setup, actions: &[Action], is_traced: bool) -> Findings {
        let (now, names) = (Instant::now(), &NAMES[..setup.servers.len()]);
        let mut world = Self {
            setup,
            session: Session::new(names.iter().copied(), setup.is_merged, config::routing(setup), now),
            now,
            host: Host::default(),
            servers: names.iter().map(|_| Server::default()).collect(),
            pending: Vec::new(),
            is_log_broken: false,
            requests: Vec::new(),
            order_of_calls: Vec::new(),
            conversation: Conversation::default(),
            findings: Findings::default(),
            last_number: 0,
            inputs: 0,
            is_traced,
        };
        world.tick();
        actions.iter().for_each(|action| world.act(*action));
        world.wind_down();
        world.findings
    }

    pub fn trace(&self, line: impl Display) {
        if self.is_traced && self.findings.fault.is_none() {
            println!("  {:.300}", line.to_string().replace("io.modelcontextprotocol/", ""));
        }
    }

    pub fn new_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }

    fn is_over(&self) -> bool {
        self.findings.fault.is_some() || self.session.is_finished()
    }

    /// The gateway reads the host only once a server has started.
    fn is_host_read(&self) -> bool {
        self.session.has_started() && !self.host.is_closed
    }

    fn act(&mut self, action: Action) {
        if self.is_over() {
            return;
        }
        self.trace(format_args!("-- {action:?}"));
        match action {
            Action::Regrant(pick) => self.regrant(pick.0 % self.servers.len()),
            Action::Answer(pick, manner) => {
                pick.among(self.answerable(|_| true)).into_iter().for_each(|it| self.answer(it, manner))
            }
            Action::AnswerAgain(pick) => self.answer_again(pick),
            Action::AnswerUnasked(pick) => {
                self.running(pick).into_iter().for_each(|it| self.answer_unasked(it))
            }
            Action::Say { server, remark, is_unclean } => {
                self.running(server).into_iter().for_each(|it| self.say(it, remark, is_unclean))
            }
            Action::WantHost(pick) => self.running(pick).into_iter().for_each(|it| self.want_host(it)),
            Action::Crash(pick) => self.running(pick).into_iter().for_each(|it| self.crash(it)),
            Action::FinishJob(pick) => {
                pick.among(0..self.pending.len()).into_iter().for_each(|it| self.finish(it))
            }
            Action::FailStart(pick) => self.fail_start(pick),
            Action::BreakLog => self.is_log_broken = true,
            Action::Prepare => self.work(false),
            Action::Wait { seconds, is_punctual } => self.wait(seconds, is_punctual),
            _ if !self.is_host_read() => {}
            Action::Request { kind, server, id, is_prompt } => {
                self.request(kind, server.0 % self.servers.len(), id);
                if is_prompt {
                    self.work(false);
                }
            }
            Action::Cancel(pick) => self.cancel(pick),
            Action::CancelLate(pick) => self.cancel_late(pick),
            Action::Decide(pick, choice) => {
                pick.among(self.open_questions()).into_iter().for_each(|it| self.decide(it, choice))
            }
            Action::DecideLate(pick, choice) => {
                pick.among(0..self.host.questions.len()).into_iter().for_each(|it| self.decide(it, choice))
            }
            Action::AnswerServer(pick) => {
                pick.among(0..self.host.asked.len()).into_iter().for_each(|it| self.answer_server(it))
            }
            Action::Reset => {
                self.conversation.is_reset_due = true;
                self.give(Input::ResetRequested);
            }
            Action::Close => {
                self.findings.saw(Event::Closed);
                self.host.is_closed = true;
                self.give(Input::HostClosed);
            }
        }
    }

    fn open_questions(&self) -> Vec<usize> {
        (0..self.host.questions.len()).filter(|at| self.host.questions[*at].is_open).collect()
    }

    /// Lets everybody behave well, after which nothing may be left open, and each server must serve a call again.
    fn wind_down(&mut self) {
        self.trace("-- From here on, all is answered at once, and the person always agrees.");
        self.is_log_broken = false;
        self.come_to_rest();
        for index in 0..self.servers.len() {
            self.act(Action::Reset);
            self.act(Action::Request {
                kind: Kind::Look,
                server: Pick(index),
                id: IdChoice::Fresh,
                is_prompt: false,
            });
            self.come_to_rest();
        }
        let is_waiting = |server: &Server| !server.run.is_exiting && !server.run.asked.is_empty();
        let is_answered = !self.is_host_read() || !self.servers.iter().any(is_waiting);
        self.findings.require(is_answered, "a server's request got no answer");
        self.act(Action::Close);
        self.come_to_rest();
        self.findings.require(self.session.is_finished(), "the session outlives its host");
    }

    /// Does all that is pending. Time passes only when nothing else can happen, and only as far as the session asks.
    fn come_to_rest(&mut self) {
        while !self.is_over() {
            self.work(true);
            let unanswered = self.host.asked.iter().position(|(_, is_answered)| !is_answered);
            match (unanswered, self.open_questions().first(), self.session.deadline()) {
                _ if self.is_over() => break,
                (Some(at), ..) if self.is_host_read() => self.answer_server(at),
                (_, Some(at), _) if self.is_host_read() => self.decide(*at, Choice::Lasting),
                (.., Some(deadline)) if self.has_open_request() || self.host.is_closed => {
                    // A list does not wait for a server that was late before.
                    self.requests.iter_mut().for_each(|request| request.delay = request.delay.max(1));
                    self.trace(format_args!("{:?} pass", deadline.saturating_duration_since(self.now)));
                    self.now = self.now.max(deadline);
                    self.tick();
                }
                _ => break,
            }
        }
        self.findings.require(!self.has_open_request(), "a request got no answer");
    }

    /// Finishes every job, and has the servers answer honestly.
    fn work(&mut self, answers_calls: bool) {
        while !self.is_over() {
            if !self.pending.is_empty() {
                self.finish(0);
            } else if let Some(request) = self.answerable(|it| answers_calls || it.call.is_none()).first() {
                self.answer(*request, Manner::Honest);
            } else {
                break;
            }
        }
    }

    fn finish(&mut self, at: usize) {
        self.findings.saw_if(at > 0, Event::JobOvertaken);
        match self.pending.remove(at) {
            Pending::Job(index, Job::Start { may_stand_by }) => self.start(index, may_stand_by),
            Pending::Job(index, job) => {
                self.trace(format_args!("{}: a job is done", NAMES[index]));
                self.give(finish((index, job)));
            }
            Pending::Exit(index) if self.servers[index].run.phase == Phase::Running => {
                self.pending.push(Pending::Exit(index));
                self.close_output(index);
            }
            Pending::Exit(index) => self.end(index),
            Pending::NotLogged(number, id) => {
                self.requests[number].expect(Due::Failure(Event::NotLogged));
                let report =
                    ServerInput::NotLogged { id: Id::parse(&id).unwrap(), why: "the disk is full".into() };
                self.tell(self.requests[number].server, "a call was not logged", report);
            }
        }
    }

    fn fail_start(&mut self, pick: Pick) {
        let starting =
            (0..self.servers.len()).filter(|index| self.servers[*index].run.phase == Phase::Starting);
        let Some(index) = pick.among(starting) else { return };
        self.pending.retain(|it| !matches!(it, Pending::Job(own, Job::Start { .. }) if *own == index));
        self.findings.saw(Event::FailedToStart);
        self.servers[index].has_failed = true;
        self.end(index);
    }

    fn wait(&mut self, seconds: u64, is_punctual: bool) {
        self.now += Duration::from_secs(seconds);
        self.requests.iter_mut().for_each(|request| request.delay += seconds);
        if is_punctual && self.session.deadline().is_some_and(|deadline| deadline <= self.now) {
            self.tick();
        }
    }

    fn tick(&mut self) {
        self.on_tick();
        self.give(Input::Tick);
        let spins = self.session.deadline().is_some_and(|deadline| deadline <= self.now);
        self.findings.require(!spins, "a deadline is still due after its tick, so the timekeeper would spin");
    }

    pub fn give(&mut self, input: Input) {
        self.inputs += 1;
        self.findings.require(self.inputs < MAX_INPUTS, "the session does not come to rest");
        for effect in self.session.handle(input, self.now) {
            self.perform(effect);
        }
        let is_held_back = |request: &Request| request.awaited.is_some() && request.due.is_some();
        self.findings
            .require(!self.requests.iter().any(is_held_back), "a call's outcome did not reach the host");
        if self.host.is_initialized
            && self.is_host_read()
            && !std::mem::replace(&mut self.host.has_confirmed, true)
        {
            self.host_sends(json!({"method": "notifications/initialized"}));
        }
    }

    fn perform(&mut self, effect: Effect) {
        let on_wire = |message: Message| serde_json::from_slice(&message.into_line()).unwrap();
        match effect {
            Effect::ToHost(message) => self.host_receives(on_wire(message)),
            Effect::Question { code, text } => self.on_terminal_question(code, &text),
            Effect::Server(index, ServerEffect::Send { message, log_first }) => {
                self.server_receives(index, on_wire(message), log_first.is_some())
            }
            Effect::Server(index, ServerEffect::CloseInput) => {
                self.trace(format_args!("    {} <- the end of its input", NAMES[index]));
                self.begin_exit(index)
            }
            Effect::Server(index, ServerEffect::Permit(..)) => {
                self.findings.require(self.servers[index].is_permitted, "a host was allowed without consent");
                self.findings.saw(Event::HostPermitted);
            }
            Effect::Server(index, ServerEffect::EndPermissions) => self.servers[index].is_permitted = false,
            Effect::Job(index, job) => {
                if let (Job::Start { .. }, server) = (&job, &mut self.servers[index]) {
                    let is_off = matches!(server.run.phase, Phase::Off | Phase::Idle);
                    self.findings.require(is_off, "a server was started twice");
                    server.run =
                        Run { phase: Phase::Starting, has_extra: server.has_extra, ..Run::default() };
                }
                self.pending.push(Pending::Job(index, job));
            }
            Effect::Record(_) | Effect::Server(..) => {}
        }
    }
}
