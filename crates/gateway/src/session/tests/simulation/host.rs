//! What the simulated host and its person do, and what they require of the messages that reach them.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::config::NAMES;
use super::conversation::{Shown, Verdict};
use super::findings::Event;
use super::requests::{Request, is_failure};
use super::script::{Choice, IdChoice, Kind, Pick};
use super::server::{find_mark, is_unclean, mark};
use super::world::World;
use crate::protocol::mcp;
use crate::session::tests::parse;
use crate::session::{Answer, Input};

const QUESTION_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Host {
    /// Its `initialize` has succeeded.
    pub is_initialized: bool,
    pub has_confirmed: bool,
    pub is_closed: bool,
    pub questions: Vec<Question>,
    /// The requests of servers, each with whether it has been answered.
    pub asked: Vec<(Value, bool)>,
    pub log_messages: usize,
}

#[derive(Clone)]
pub struct Question {
    channel: Channel,
    subject: Subject,
    pub is_open: bool,
    since: Instant,
    conversation: u64,
}

/// How a question came, and so how it is answered.
#[derive(Clone, PartialEq)]
enum Channel {
    /// As a request with this id.
    Form(Value),
    /// As the result of the call with this number, with this token.
    Result(usize, Value),
    /// As a code for a command.
    Terminal(String),
}

#[derive(Clone)]
enum Subject {
    Call(usize, Shown),
    /// A host that the server with this index wants to reach.
    Network(usize),
}

impl World<'_> {
    pub fn host_sends(&mut self, message: Value) {
        self.trace(format_args!("host: {message}"));
        self.give(Input::Host(parse(message)));
    }

    fn capabilities(&self) -> Value {
        if self.setup.can_ask { json!({"elicitation": {}, "roots": {}}) } else { json!({}) }
    }

    pub fn meta(&self) -> Value {
        let info = json!({"name": "host"});
        let modern = json!({mcp::VERSION: mcp::MODERN, mcp::CLIENT_CAPABILITIES: self.capabilities(), mcp::CLIENT_INFO: info});
        if self.setup.is_modern() { modern } else { json!({}) }
    }

    /// The method and parameters with which a host of this revision begins.
    pub fn opening(&self) -> (&'static str, Value) {
        if self.setup.is_modern() {
            return ("server/discover", json!({"_meta": self.meta()}));
        }
        let (revision, info) = (self.setup.revision, json!({"name": "host"}));
        (
            "initialize",
            json!({"protocolVersion": revision, "capabilities": self.capabilities(), "clientInfo": info}),
        )
    }

    fn wording(&self, number: usize) -> (&'static str, Value) {
        let Request { kind, server, .. } = self.requests[number];
        let prefixed = |prefix: String| if self.setup.is_merged { prefix } else { String::new() };
        let call = |tool: &str, mut arguments: Value| {
            arguments["mark"] = mark(number).into();
            let name = prefixed(format!("{}__", NAMES[server])) + tool;
            ("tools/call", json!({"name": name, "arguments": arguments}))
        };
        let (method, mut params) = match kind {
            Kind::Initialize | Kind::Discover => return self.opening(),
            Kind::Look => call("look", json!({"count": 9})),
            Kind::Send => call("send", json!({})),
            Kind::GrantedPath => call("look", json!({"path": "/granted/file"})),
            Kind::ExtraPath => call("look", json!({"path": "/extra/file"})),
            Kind::OutsidePath => call("send", json!({"path": "/elsewhere/file"})),
            Kind::LinkedPath => call("look", json!({"path": "/granted/link"})),
            Kind::BreaksSchema => call("send", json!({"count": "many"})),
            Kind::BreaksContract => call("look", json!({"count": 10})),
            Kind::HiddenTool => call("hidden", json!({})),
            Kind::UnpinnedTool => call("unpinned", json!({})),
            Kind::UnknownTool => call("other", json!({})),
            Kind::Read => {
                let prefix = prefixed(format!("mcp-{}+", NAMES[server]));
                ("resources/read", json!({"uri": format!("{prefix}note:{}", mark(number))}))
            }
            Kind::List => ("tools/list", json!({})),
            Kind::Ping => ("ping", json!({})),
            Kind::Listen => ("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}})),
        };
        params["_meta"] = self.meta();
        if kind.is_call() {
            params["_meta"]["progressToken"] = mark(number).into();
        }
        (method, params)
    }

    pub fn request(&mut self, kind: Kind, server: usize, id: IdChoice) {
        let is_legacy = !self.setup.is_modern();
        let kind = match kind {
            _ if is_legacy && !self.host.is_initialized && self.has_open_request() => return,
            _ if is_legacy && !self.host.is_initialized => Kind::Initialize,
            Kind::Discover | Kind::Listen if is_legacy => Kind::List,
            kind => kind,
        };
        let is_shareable = |it: &&Request| it.forwarded.is_some() && it.excuses.is_empty();
        let (id, event) = match id {
            IdChoice::Fresh => (None, Event::IdReused),
            IdChoice::Former(pick) => (pick.among(self.former_ids()), Event::IdReused),
            IdChoice::InUse(pick) => {
                let ids = self.requests.iter().filter(is_shareable).filter_map(|it| it.awaited.clone());
                (pick.among(ids.filter(|id| self.waiting_under(id) == 1)), Event::IdShared)
            }
        };
        self.findings.saw_if(id.is_some(), event);
        self.requests.push(Request::new(kind, server));
        self.send_request(self.requests.len() - 1, id, json!({}));
    }

    fn waiting_under(&self, id: &Value) -> usize {
        self.requests.iter().filter(|request| request.awaited.as_ref() == Some(id)).count()
    }

    fn former_ids(&self) -> Vec<Value> {
        self.requests
            .iter()
            .flat_map(|it| &it.ids)
            .filter(|id| self.waiting_under(id) == 0)
            .cloned()
            .collect()
    }

    fn send_request(&mut self, number: usize, id: Option<Value>, more_params: Value) {
        let fresh = self.new_number();
        let id = id
            .unwrap_or_else(|| if fresh.is_multiple_of(4) { fresh.to_string().into() } else { fresh.into() });
        let (method, mut params) = self.wording(number);
        more_params.as_object().into_iter().flatten().for_each(|(key, value)| params[key] = value.clone());
        let kind = self.requests[number].kind;
        if kind.is_call() || kind == Kind::Listen {
            self.apply_reset();
        }
        let request = &mut self.requests[number];
        request.ids.push(id.clone());
        (request.awaited, request.delay) = (Some(id.clone()), 0);
        // Under `serve`, a call starts a failed server again.
        let is_retried = self.setup.is_merged && kind.is_call();
        for (index, server) in self.servers.iter().enumerate().filter(|_| request.forwarded.is_none()) {
            request
                .excuses
                .extend((server.run.has_failed_listing || server.has_failed && !is_retried).then_some(index));
        }
        self.host_sends(json!({"id": id, "method": method, "params": params}));
    }

    /// A reset takes effect with the next call, subscription or answer to a question.
    fn apply_reset(&mut self) {
        if self.conversation.is_reset_due {
            self.findings.saw(Event::Reset);
            // A consent that has not been used yet may end with its conversation.
            let has_consent = |it: &&mut Request| it.agreed.is_some() && it.forwarded.is_none();
            self.requests.iter_mut().filter(has_consent).for_each(Request::excuse);
            let open = self.requests.iter().filter(|request| request.is_in_flight());
            self.conversation.start_over(open.map(|request| request.server).collect());
        }
    }

    /// Cancels an open request, unless its id is that of two.
    pub fn cancel(&mut self, pick: Pick) {
        let is_alone = |it: &Request| it.awaited.as_ref().is_some_and(|id| self.waiting_under(id) == 1);
        let open =
            self.requests.iter().enumerate().filter(|(_, it)| it.kind != Kind::Initialize && is_alone(it));
        let Some((number, request)) = pick.among(open) else { return };
        let (id, index) = (request.awaited.clone(), request.server);
        self.requests[number].close();
        self.findings.saw(Event::Cancelled);
        self.host_sends(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
        let run = &self.servers[index].run;
        let goes_on =
            !run.is_exiting && run.received.iter().any(|it| it.call == Some(number) && !it.is_cancelled);
        self.findings.require(!goes_on, "a server was not told that its call is cancelled");
    }

    pub fn cancel_late(&mut self, pick: Pick) {
        let Some(id) = pick.among(self.former_ids()) else { return };
        // This may have crossed the question that suspended a call, and so be meant for that call.
        let is_meant = |it: &&mut Request| it.is_suspended && it.ids.contains(&id);
        self.requests.iter_mut().filter(is_meant).for_each(Request::excuse);
        self.findings.saw(Event::CancelledLate);
        self.host_sends(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    }

    pub fn answer_server(&mut self, at: usize) {
        self.host.asked[at].1 = true;
        let request = &self.host.asked[at].0;
        let mut result = json!({"number": request["params"]["number"]});
        if request["method"] == "roots/list" {
            result["roots"] = json!([{"uri": "file:///granted/folder"}, {"uri": "file:///elsewhere"}]);
        }
        self.host_sends(json!({"id": request["id"], "result": result}));
    }

    pub fn decide(&mut self, at: usize, choice: Choice) {
        let question = self.host.questions[at].clone();
        if matches!(question.channel, Channel::Result(number, _) if self.requests[number].awaited.is_some()) {
            return;
        }
        self.host.questions[at].is_open = false;
        let lasting = if matches!(question.subject, Subject::Call(..)) { "conversation" } else { "always" };
        let result = match choice {
            Choice::Once => json!({"action": "accept", "content": {"scope": "once"}}),
            Choice::Lasting => json!({"action": "accept", "content": {"scope": lasting}}),
            Choice::No => json!({"action": "accept", "content": {"scope": "no"}}),
            Choice::Unseen => json!({"action": "decline"}),
        };
        match &question.channel {
            Channel::Form(id) => {
                self.apply_reset();
                self.note_choice(&question, choice);
                self.host_sends(json!({"id": id, "result": result}));
            }
            Channel::Result(number, token) => {
                self.apply_reset();
                let request = &mut self.requests[*number];
                self.findings.saw_if(request.is_suspended, Event::Resumed);
                (request.agreed, request.is_suspended) = (None, false);
                if !question.is_open || self.now >= question.since + QUESTION_LIFETIME {
                    request.excuse();
                }
                let same_id =
                    request.ids.last().cloned().filter(|id| at % 2 == 1 && self.waiting_under(id) == 0);
                self.note_choice(&question, choice);
                let answer = json!({"requestState": token, "inputResponses": {"mcp-verify/consent": result}});
                self.send_request(*number, same_id, answer);
            }
            Channel::Terminal(code) => self.decide_in_terminal(&question, code.clone(), choice),
        }
    }

    /// The person runs the command, if they agree, and the model then makes the same call again.
    fn decide_in_terminal(&mut self, question: &Question, code: String, choice: Choice) {
        let (Subject::Call(number, _), true) = (&question.subject, question.is_open) else { return };
        let answer = match choice {
            Choice::Once => Answer::Once,
            Choice::Lasting => Answer::ForConversation,
            Choice::No | Choice::Unseen => return,
        };
        self.requests[*number].agreed = None;
        self.note_choice(question, choice);
        self.trace(format_args!("person: {choice:?} for {code}"));
        self.give(Input::Consented { code, answer });
        let request = &mut self.requests[*number];
        request.agreed.take_if(|_| self.conversation.is_reset_due);
        request.excuses.clear();
        self.send_request(*number, None, json!({}));
    }

    fn note_choice(&mut self, question: &Question, choice: Choice) {
        let is_yes = matches!(choice, Choice::Once | Choice::Lasting);
        let (number, shown) = match &question.subject {
            Subject::Network(index) => {
                return self.servers[*index].is_permitted |= is_yes && question.is_open;
            }
            Subject::Call(number, shown) => (*number, shown),
        };
        let is_in_time =
            matches!(question.channel, Channel::Terminal(_)) || self.now < question.since + QUESTION_LIFETIME;
        let is_valid = question.is_open && is_in_time && question.conversation == self.conversation.number;
        self.findings.saw_if(is_yes && !is_valid, Event::ConsentLate);
        self.findings.saw_if(!is_yes && is_valid, Event::ConsentRefused);
        let request = &mut self.requests[number];
        if is_yes && is_valid {
            self.conversation.agree(shown, (request.server, request.kind), choice == Choice::Lasting);
            request.agreed = shown.sources.clone().or(request.agreed.take());
        } else if question.is_open {
            request.excuse();
        }
    }

    pub fn host_receives(&mut self, message: Value) {
        let line = message.to_string();
        self.trace(format_args!("    host <- {line}"));
        self.findings.require(!is_unclean(&line), "unclean text reached the host");
        let (id, params) = (&message["id"], &message["params"]);
        match message["method"].as_str() {
            None => self.host_receives_answer(&message, &line),
            Some("notifications/message") => self.host.log_messages += 1,
            Some("notifications/progress") => {
                let is_open = find_mark(&line).is_some_and(|number| self.requests[number].is_in_flight());
                self.findings.require(is_open, "the host heard of progress in a call that is over");
            }
            Some("notifications/cancelled") => {
                let channel = Channel::Form(params["requestId"].clone());
                for question in self.host.questions.iter_mut().filter(|it| it.channel == channel) {
                    question.is_open = false;
                    self.findings.saw(Event::QuestionWithdrawn);
                }
            }
            Some(_) if id.is_null() => {}
            Some(_) if self.setup.is_modern() => self.findings.fail("a modern host was sent a request"),
            Some("sampling/createMessage") => self.findings.fail("a denied request reached the host"),
            Some(_) if params["number"].is_number() => self.host.asked.push((message, false)),
            Some(_) => {
                self.findings.saw(Event::AskedInForm);
                self.on_question(Channel::Form(id.clone()), params["message"].as_str().unwrap());
            }
        }
    }

    fn host_receives_answer(&mut self, answer: &Value, line: &str) {
        let result = &answer["result"];
        let question = result["inputRequests"]["mcp-verify/consent"]["params"]["message"].as_str();
        let number = match question.and_then(wanting_server) {
            // The question is asked in the answer to that server's latest call.
            Some(index) => self.order_of_calls.iter().copied().rfind(|number| {
                let request = &self.requests[*number];
                request.server == index && request.awaited.as_ref() == Some(&answer["id"])
            }),
            None => self.addressee(answer, line),
        };
        let Some(number) = number else {
            return self.findings.fail("the host got an answer that it was not waiting for");
        };
        self.host.is_initialized |= self.requests[number].kind == Kind::Initialize && !is_failure(answer);
        let Some(text) = question else { return self.on_answered(number, answer, line) };
        self.findings.saw(Event::AskedInResult);
        let request = &mut self.requests[number];
        (request.awaited, request.is_suspended) = (None, request.forwarded.is_some());
        self.host
            .questions
            .retain(|earlier| !matches!(earlier.channel, Channel::Result(own, _) if own == number));
        self.on_question(Channel::Result(number, result["requestState"].clone()), text);
    }

    pub fn on_terminal_question(&mut self, code: String, text: &str) {
        self.findings.saw(Event::AskedInTerminal);
        self.on_question(Channel::Terminal(code), text);
    }

    fn on_question(&mut self, channel: Channel, text: &str) {
        let subject = match (wanting_server(text), find_mark(text)) {
            (Some(index), _) => {
                self.findings.saw(Event::AskedAboutHost);
                Subject::Network(index)
            }
            (None, Some(number)) => {
                let mut shown = self.conversation.read(text);
                self.findings.saw_if(shown.calls.is_some(), Event::AskedAtTurnLimit);
                if matches!(channel, Channel::Terminal(_)) {
                    shown.calls = shown.calls.and(Some(self.conversation.calls));
                } else {
                    let Request { agreed, excuses, server, .. } = &self.requests[number];
                    let may_have_lapsed = agreed.is_some() && excuses.contains(server);
                    let is_needed = may_have_lapsed || self.strictest_verdict(number) != Verdict::Allow;
                    self.findings.require(is_needed, "the person was asked about an allowed call");
                }
                Subject::Call(number, shown)
            }
            (None, None) => return self.findings.fail("a question does not show its call"),
        };
        let (since, conversation) = (self.now, self.conversation.number);
        self.host.questions.push(Question { channel, subject, is_open: true, since, conversation });
    }
}

/// The server that a question about a host names.
fn wanting_server(text: &str) -> Option<usize> {
    NAMES.iter().position(|name| text.contains(&format!("may {name} connect")))
}
