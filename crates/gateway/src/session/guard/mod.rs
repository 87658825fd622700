//! Holds one server's traffic to its rules. Messages come in as arguments, and go out through
//! [`Guard::output`].
//!
//! Each request gets a new id on its way through, so a peer can answer only what it was asked.

mod catalog;
mod cleaning;
mod compiling;
mod paths;
mod recovery;
mod refusals;
mod requests;
mod restoring;
mod results;
mod server_calls;
mod tasks;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use catalog::Catalog;
use mcp_verify_log::Event;
use mcp_verify_policy::sanitize::{Origin, StandIns};
pub(super) use requests::Vetted;
use serde_json::{Value, json};

use super::{Job, ServerEffect};
use crate::Rules;
use crate::protocol::{Call, Id, Incoming, Message, Method, Reply, code, mcp};
use crate::report::{LogLine, Reporter};

/// How long a server may take over the listing that a call is waiting for.
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) enum Output {
    Host(Message),
    Server(Message),
    /// A request that may reach the server only after its line is in the log.
    LoggedCall(Box<LogLine>, Message),
    Effect(ServerEffect),
    Job(Job),
}

pub(crate) struct Guard {
    pub rules: Rules,
    pub reporter: Reporter,
    pub output: Vec<Output>,
    /// The time of the present input.
    pub now: Instant,
    catalog: Catalog,
    /// Requests that the server has yet to answer, by the id that it saw.
    open: BTreeMap<u64, OpenRequest>,
    /// The deadline of each open request that has one, with the request's id.
    deadlines: BTreeSet<(Instant, u64)>,
    /// Requests that the host has yet to answer, by the id that it saw.
    asked: HashMap<String, server_calls::ServerRequest>,
    /// Pages of tools that wait for their output schemas to be checked.
    held_pages: Vec<(OpenRequest, Reply)>,
    tasks: tasks::Tasks,
    recovery: recovery::Recovery,
    refusals: refusals::Refusals,
    /// Tasks that the host runs for the server.
    host_tasks: Vec<String>,
    /// What cleaning has taken out of the server's messages, so that it can be put back.
    stand_ins: StandIns,
    /// Whether the person has ever let the server reach a host that it has no grant for.
    was_permitted: bool,
    file_operations: u64,
    next_id: u64,
}

struct OpenRequest {
    /// The id that the server saw.
    id: u64,
    /// The id that the answer gets. It is `None` for the guard's own listing.
    caller: Option<Id>,
    method: Method,
    is_modern: bool,
    /// The tool whose output the answer may hold.
    tool: Option<String>,
    origin: Arc<Origin>,
    /// How many path arguments it has, which do not count if it is never sent.
    file_operations: u64,
    progress: Option<Value>,
    /// The page of a listing that was asked for, unless it is the first.
    cursor: Option<String>,
    deadline: Option<Instant>,
}

impl Guard {
    pub fn new(rules: Rules, reporter: Reporter, now: Instant) -> Self {
        Self {
            stand_ins: StandIns::new(rules.reach),
            was_permitted: false,
            now,
            held_pages: Vec::new(),
            rules,
            reporter,
            output: Vec::new(),
            catalog: Catalog::default(),
            open: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            asked: HashMap::new(),
            tasks: tasks::Tasks::default(),
            recovery: recovery::Recovery::default(),
            refusals: Vec::new(),
            host_tasks: Vec::new(),
            file_operations: 0,
            next_id: 0,
        }
    }

    /// Starts over with a restarted server. The last run's pins and counts still hold, and ids are not
    /// reused.
    pub fn restart(&mut self, mut rules: Rules) {
        if !rules.surface.is_pinned() {
            self.rules.surface.scratch = std::mem::take(&mut rules.surface.scratch);
            rules.surface = std::mem::take(&mut self.rules.surface);
        }
        *self = Self {
            stand_ins: std::mem::take(&mut self.stand_ins),
            was_permitted: self.was_permitted,
            refusals: std::mem::take(&mut self.refusals),
            file_operations: self.file_operations,
            next_id: self.next_id,
            ..Self::new(Rules::default(), self.reporter.clone(), self.now)
        };
        self.set_rules(rules);
    }

    pub fn on_server(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Message(Message::Response(Id::Unknown, reply)) => self.on_answer_without_id(reply),
            Incoming::Message(Message::Response(id, reply)) => match self.take_open(&id) {
                Some(open) => self.on_reply(open, reply),
                // A late answer to a cancelled call is ordinary.
                None if id.as_u64().is_some_and(|id| id <= self.next_id) => {}
                None => _ = self.reporter.complaint("protocol", "", "dropped a response to no request"),
            },
            Incoming::Message(Message::Request(id, call)) => {
                self.recovery.on_request(&id);
                self.on_server_request(id, call)
            }
            Incoming::Message(Message::Notification(call)) => self.on_server_notification(call),
            Incoming::Invalid { id, is_request, method, why } => self.on_invalid(id, is_request, method, why),
            // The thread that reads the server sends these to standard error.
            Incoming::Stray(_) => {}
        }
        self.match_answers_without_id();
    }

    /// Gives up on a request of the caller's, if it is open.
    pub fn cancel(&mut self, caller: &Id, reason: &Value) {
        self.held_pages.retain(|(open, _)| open.caller.as_ref() != Some(caller));
        if let Some((&id, _)) = self.open.iter().find(|(_, open)| open.caller.as_ref() == Some(caller)) {
            self.abandon(id, reason);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|first| first.0).into_iter().chain(self.recovery.deadline()).min()
    }

    pub fn expire(&mut self, now: Instant) {
        self.release_held_messages(Some(now));
        while let Some(&(_, id)) = self.deadlines.first().filter(|(deadline, _)| *deadline <= now) {
            let Some(open) = self.abandon(id, &"timed out".into()) else { continue };
            let mut why = "the server did not answer in time".to_owned();
            if let Some(limit) = self.rules.timeout.filter(|_| open.caller.is_some()) {
                let (limit, table) = (limit.as_millis(), format!("[tools.{}.sandbox]", self.reporter.name));
                self.reporter.log(Event::Limit, json!({"key": "timeout_ms", "limit": limit}));
                why = format!("the call timed out at timeout_ms = {limit}; raise it under {table}");
            }
            self.fail(open, &self.explain_end(why));
        }
    }

    /// Answers every open request with an error.
    pub fn fail_all(&mut self, why: &str) {
        self.deadlines.clear();
        let held = std::mem::take(&mut self.held_pages).into_iter().map(|(open, _)| open);
        for open in held.chain(std::mem::take(&mut self.open).into_values()) {
            self.fail(open, why);
        }
        for (id, _) in self.asked.drain() {
            self.output
                .push(Output::Host(Message::notification(Method::Cancelled, json!({"requestId": id}))));
        }
    }

    /// The tool whose output a request or a notification is about.
    pub fn tool_of<'a>(&'a self, call: &'a Call) -> Option<&'a str> {
        match &call.method {
            Method::CallTool => Some(call.text("name")),
            method if method.contains("tasks") => self.tasks.tool(call.text("taskId")),
            _ => None,
        }
    }

    /// Whether the host is waiting for anything but the end of a subscription.
    pub fn is_busy(&self) -> bool {
        !self.held_pages.is_empty() || self.open.values().any(|open| open.method != Method::Listen)
    }

    /// Sends a request of the guard's own, which no caller waits for.
    fn send_own(&mut self, call: Call) {
        let request = self.open_request(None, call, 0);
        self.output.push(Output::Server(request));
    }

    /// Notes a request as open, and returns it under the id that the server will see.
    fn open_request(&mut self, caller: Option<Id>, call: Call, file_operations: u64) -> Message {
        let call = self.with_allowed_capabilities(call);
        let tool = self.tool_of(&call).map(str::to_owned);
        let timeout = self.rules.timeout.filter(|_| call.method.is_action());
        let timeout = if caller.is_none() { Some(LISTING_TIMEOUT) } else { timeout };
        self.next_id += 1;
        let open = OpenRequest {
            id: self.next_id,
            caller,
            method: call.method.clone(),
            is_modern: mcp::is_modern(&call),
            tool,
            origin: Origin::of(&call.params["arguments"]).into(),
            file_operations,
            progress: call.params["_meta"].get("progressToken").cloned(),
            cursor: call.params["cursor"].as_str().map(str::to_owned),
            deadline: timeout.and_then(|timeout| self.now.checked_add(timeout)),
        };
        self.deadlines.extend(open.deadline.map(|deadline| (deadline, self.next_id)));
        self.open.insert(self.next_id, open);
        Message::Request(Id::Number(self.next_id.into()), call)
    }

    fn take_open(&mut self, id: &Id) -> Option<OpenRequest> {
        let id = id.as_u64()?;
        self.close(id).inspect(|_| self.recovery.on_answered(id))
    }

    fn close(&mut self, id: u64) -> Option<OpenRequest> {
        let open = self.open.remove(&id)?;
        open.deadline.inspect(|deadline| _ = self.deadlines.remove(&(*deadline, id)));
        Some(open)
    }

    fn abandon(&mut self, id: u64, reason: &Value) -> Option<OpenRequest> {
        self.recovery.on_abandoned(id);
        let mut params = json!({"requestId": id});
        if reason.is_string() {
            params["reason"] = reason.clone();
        }
        self.output.push(Output::Server(Message::notification(Method::Cancelled, params)));
        self.close(id)
    }

    fn fail(&mut self, open: OpenRequest, why: &str) {
        self.answer(open, Reply::error(code::INTERNAL, why));
    }
}
