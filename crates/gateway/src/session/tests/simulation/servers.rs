//! What the simulated servers do, and what they require of the messages that reach them.

use std::sync::mpsc;

use serde_json::{Value, json};

use super::config::{self, NAMES};
use super::findings::Event;
use super::requests::Due;
use super::script::{Dialect, Manner, Pick, Remark};
use super::server::{self, Phase, Received, Run, find_mark, mark, words};
use super::world::{Pending, World};
use crate::protocol::{Incoming, Message, Recorder, mcp};
use crate::session::tests::parse;
use crate::session::{Input, ServerInput};
use crate::{Recording, Regrant};

impl World<'_> {
    pub fn tell(&mut self, index: usize, what: &str, input: ServerInput) {
        self.trace(format_args!("{}: {what}", NAMES[index]));
        self.give(Input::Server(index, input));
    }

    fn server_sends(&mut self, index: usize, message: Value) {
        self.conversation.count_message(index);
        let what = message.to_string();
        self.tell(index, &what, ServerInput::Message { incoming: parse(message), is_congested: false });
    }

    pub fn running(&self, pick: Pick) -> Option<usize> {
        pick.among((0..self.servers.len()).filter(|index| self.servers[*index].run.phase == Phase::Running))
    }

    pub fn start(&mut self, index: usize, may_stand_by: bool) {
        let recording = self.setup.servers[index].1.then(|| self.recording(index));
        let server = &mut self.servers[index];
        let is_idle = may_stand_by && recording.is_some();
        self.findings.saw_if(!may_stand_by && server.runs == 0 && recording.is_some(), Event::Woken);
        let rules = config::rules(self.setup, server.run.has_extra, recording);
        if is_idle {
            server.run.phase = Phase::Idle;
            return self.tell(index, "is idle", ServerInput::Idle(rules));
        }
        self.findings.saw_if(server.runs > 0, Event::Restarted);
        (server.run.phase, server.runs, server.has_failed) = (Phase::Running, server.runs + 1, false);
        self.tell(index, "has started", ServerInput::Started { rules, is_local: true });
    }

    /// What the server answered to this host in an earlier session.
    fn recording(&self, index: usize) -> Recording {
        let mut recorder = Recorder::new(Recording::default(), Default::default());
        let (opening, params) = self.opening();
        for (method, params) in [(opening, params), ("tools/list", json!({"_meta": self.meta()}))] {
            let message = json!({"id": 1, "method": method, "params": params});
            let request = Received { message, call: None, is_cancelled: false };
            let answer = server::answer(self.setup.servers[index].0, &request, Manner::Honest);
            let [sent, received] = [request.message, answer].map(|message| -> Message {
                let Incoming::Message(message) = parse(message) else { unreachable!("it is well formed") };
                message
            });
            recorder.on_sent(&sent);
            recorder.on_received(&received);
        }
        recorder.recording
    }

    pub fn begin_exit(&mut self, index: usize) {
        if !std::mem::replace(&mut self.servers[index].run.is_exiting, true) {
            self.pending.push(Pending::Exit(index));
        }
    }

    pub fn crash(&mut self, index: usize) {
        self.findings.saw(Event::Crashed);
        self.servers[index].has_failed = true;
        self.begin_exit(index);
        self.close_output(index);
    }

    pub fn close_output(&mut self, index: usize) {
        self.servers[index].run.phase = Phase::Ending;
        self.tell(index, "closes its output", ServerInput::OutputClosed);
    }

    pub fn end(&mut self, index: usize) {
        self.servers[index].run = Run::default();
        self.on_server_ended(index);
        self.tell(index, "has ended", ServerInput::Ended("it ended".into()));
    }

    pub fn regrant(&mut self, index: usize) {
        let server = &mut self.servers[index];
        server.has_extra ^= true;
        let (event, regrant) = match server.run.phase {
            Phase::Off => return,
            _ if server.has_extra => (Event::Widened, Regrant::Wider(config::rules(self.setup, true, None))),
            _ => (Event::Narrowed, Regrant::Narrower),
        };
        self.findings.saw(event);
        self.tell(index, &format!("{event:?}"), ServerInput::Regranted(regrant));
    }

    pub fn want_host(&mut self, index: usize) {
        let entry = format!("host{}.test", self.new_number() % 3);
        self.tell(index, &format!("wants {entry}"), ServerInput::HostWanted(entry, mpsc::channel().0));
    }

    /// The requests that running servers could answer, each as its server and its position.
    pub fn answerable(&self, is_wanted: impl Fn(&Received) -> bool) -> Vec<(usize, usize)> {
        let running = self.servers.iter().enumerate().filter(|(_, it)| it.run.phase == Phase::Running);
        let received =
            running.flat_map(|(index, it)| it.run.received.iter().enumerate().map(move |it| (index, it)));
        received.filter(|(_, (_, request))| is_wanted(request)).map(|(index, (at, _))| (index, at)).collect()
    }

    pub fn answer(&mut self, (index, at): (usize, usize), manner: Manner) {
        let request = self.servers[index].run.received.remove(at);
        let answer = server::answer(self.setup.servers[index].0, &request, manner);
        let is_failure = match manner {
            Manner::Honest | Manner::Huge => false,
            Manner::Unclean => self.setup.blocks,
            Manner::Error | Manner::UncleanError | Manner::Invalid => true,
        };
        match request.call {
            _ if request.is_cancelled => self.findings.saw(Event::LateAnswer),
            Some(number) => self.requests[number].expect(Due::Answer(manner, answer.clone())),
            None if is_failure => self.on_upkeep_failed(index, &request.message),
            None => self.servers[index].run.has_failed_listing &= request.message["method"] != "tools/list",
        }
        self.servers[index].answered.push(request);
        self.server_sends(index, answer);
    }

    pub fn answer_again(&mut self, pick: Pick) {
        let Some(index) = self.running(pick) else { return };
        let Some(request) = pick.among(&self.servers[index].answered) else { return };
        self.findings.saw(Event::DuplicateAnswer);
        self.server_sends(index, server::answer(self.setup.servers[index].0, request, Manner::Honest));
    }

    pub fn answer_unasked(&mut self, index: usize) {
        self.findings.saw(Event::UnsolicitedAnswer);
        self.server_sends(
            index,
            json!({"id": 9999, "result": {"content": [{"type": "text", "text": mark(9999)}]}}),
        );
    }

    pub fn say(&mut self, index: usize, remark: Remark, is_unclean: bool) {
        let (number, text) = (self.new_number(), words(is_unclean));
        let may_be_lost =
            is_unclean && self.setup.blocks || self.conversation.is_near_quota(self.setup, index);
        let server = &mut self.servers[index];
        let (method, params) = match remark {
            Remark::Log => ("notifications/message", json!({"level": "info", "data": text})),
            Remark::Progress => {
                let calls = server.answered.iter().chain(&server.run.received).filter_map(|it| it.call);
                let Some(call) = Pick(number % 2).among(calls) else { return };
                (
                    "notifications/progress",
                    json!({"progressToken": mark(call), "progress": 1, "message": text}),
                )
            }
            Remark::ToolsChanged => ("notifications/tools/list_changed", json!({"_meta": {"why": text}})),
            Remark::CancelOwnRequest => {
                let Some((id, _)) = server.run.asked.pop() else { return };
                ("notifications/cancelled", json!({"requestId": id, "reason": text}))
            }
            _ if !server.run.is_initialized => return,
            Remark::ListRoots => ("roots/list", json!({"_meta": {"why": text}, "number": number})),
            Remark::Elicit => ("elicitation/create", json!({"message": text, "number": number})),
            Remark::Sample => ("sampling/createMessage", json!({"systemPrompt": text, "number": number})),
        };
        let mut message = json!({"method": method, "params": params});
        if !method.starts_with("notifications/") {
            message["id"] = number.into();
            server
                .run
                .asked
                .push((number, may_be_lost || remark == Remark::Sample || self.setup.is_modern()));
        }
        let before = self.host.log_messages;
        self.server_sends(index, message);
        if remark == Remark::Log && !may_be_lost {
            self.findings.require(self.host.log_messages == before + 1, "a log message was lost");
            self.findings.saw(if is_unclean { Event::UncleanNotification } else { Event::Notified });
        }
    }

    pub fn server_receives(&mut self, index: usize, message: Value, is_logged: bool) {
        let line = message.to_string();
        self.trace(format_args!("    {} <- {line}", NAMES[index]));
        self.findings.require(!line.contains("mcp-verify/"), "a server saw a consent token");
        self.findings.require(!line.contains("/elsewhere"), "a server was given a path outside its grants");
        let run = &mut self.servers[index].run;
        self.findings.require(run.phase == Phase::Running, "a message went to a server that does not run");
        match message["method"].as_str() {
            None => self.server_receives_answer(index, &message),
            Some("notifications/initialized") => {
                run.is_initialized = run.has_initialize;
                self.findings.saw_if(self.setup.is_modern(), Event::Bridged);
            }
            Some("notifications/cancelled") => {
                let id = &message["params"]["requestId"];
                let Some(request) = run.received.iter_mut().find(|it| it.message["id"] == *id) else {
                    return;
                };
                request.is_cancelled = true;
                match request.clone() {
                    Received { call: Some(number), .. } => self.on_cancelled_at_server(number),
                    Received { message, .. } => self.on_upkeep_failed(index, &message),
                }
            }
            Some(method) => {
                let (dialect, has_initialize) = (self.setup.servers[index].0, run.has_initialize);
                run.has_initialize |= method == "initialize";
                let call =
                    ["tools/call", "resources/read"].contains(&method).then(|| find_mark(&line)).flatten();
                if let Some(number) = call {
                    let is_modern = message["params"]["_meta"].get(mcp::VERSION).is_some();
                    let is_ready = if is_modern { dialect == Dialect::Answers } else { run.is_initialized };
                    self.findings.require(is_ready, "a call came before the handshake, or in the wrong era");
                    self.findings.require(is_logged, "a call went out without its log line");
                    self.on_forwarded(number, index);
                    if std::mem::take(&mut self.is_log_broken) {
                        return self.pending.push(Pending::NotLogged(number, message["id"].clone()));
                    }
                }
                match dialect {
                    _ if method == "subscriptions/listen" => {}
                    Dialect::Ignores if !has_initialize && method != "initialize" => {}
                    Dialect::Exits if !has_initialize && method != "initialize" => self.begin_exit(index),
                    _ if self.servers[index].run.is_exiting => {}
                    _ => {
                        self.servers[index].run.received.push(Received { message, call, is_cancelled: false })
                    }
                }
            }
        }
    }

    fn server_receives_answer(&mut self, index: usize, answer: &Value) {
        let asked = &mut self.servers[index].run.asked;
        let Some((id, may_fail)) = asked.extract_if(.., |(id, _)| answer["id"] == *id).next() else {
            return self.findings.fail("a server got an answer to no open request of its own");
        };
        let is_refused = answer["error"].is_object();
        let is_right = if is_refused { may_fail } else { answer["result"]["number"] == id };
        self.findings.require(is_right, "a server did not get the host's answer to its request");
        self.findings.saw(if is_refused { Event::ServerRefused } else { Event::ServerAnswered });
    }
}
