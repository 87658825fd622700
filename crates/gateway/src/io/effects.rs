//! Performs the session's effects, in the order that they were decided.
//!
//! There is one queue for all of them, because the order matters across destinations too: whatever the
//! host is told has been logged by then. The queue has no thread of its own. Each thread drains it after
//! it has unlocked the session, so a call passes through the gateway on the thread that read it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcp_verify_log::Log;
use parking_lot::Mutex;

use super::connection::Server;
use super::host_output::HostOutput;
use super::outbox::Outbox;
use super::questions::Questions;
use crate::protocol::Message;
use crate::report::stderr;
use crate::rules::WithheldHook;
use crate::session::{Effect, Input, SchemaSource, ServerEffect, ServerInput, Signal};

/// The time that one run of a server may cost in checks of its listed output schemas. After that, a bad
/// schema is found only when its tool is called.
const SCHEMA_CHECK_BUDGET: Duration = Duration::from_secs(2);

pub(super) struct Effects {
    pub host: HostOutput,
    pub servers: Vec<ServerEnd>,
    pub questions: Option<Mutex<Questions>>,
    log: Log,
    queue: Mutex<VecDeque<Effect>>,
    /// The thread that holds this performs the queued effects, which keeps them in order.
    draining: Mutex<()>,
}

/// Our end of one server. Each run of the server replaces the parts.
pub(super) struct ServerEnd {
    pub server: Arc<dyn Server>,
    /// The server's input, until we close it.
    outbox: Mutex<Option<Outbox>>,
    hooks: Mutex<Hooks>,
    schema_check_time: Mutex<Duration>,
}

#[derive(Default)]
pub(super) struct Hooks {
    pub signal: Option<Box<dyn Fn(Signal) + Send>>,
    pub on_withheld: Option<WithheldHook>,
}

impl Effects {
    pub fn new(
        host: HostOutput,
        servers: Vec<Arc<dyn Server>>,
        questions: Option<PathBuf>,
        log: Log,
    ) -> Self {
        let questions = questions.map(|folder| Questions::new(folder).into());
        let end = |server| ServerEnd {
            server,
            outbox: Mutex::default(),
            hooks: Mutex::default(),
            schema_check_time: Mutex::default(),
        };
        let servers = servers.into_iter().map(end).collect();
        Self { host, servers, questions, log, queue: Mutex::default(), draining: Mutex::default() }
    }

    /// Queues effects other than jobs. The caller holds the session's lock, which decides their order.
    pub fn push(&self, effects: Vec<Effect>) {
        self.queue.lock().extend(effects);
    }

    /// Returns once every queued effect is performed. Failures that the session must know of join `inputs`.
    pub fn drain(&self, inputs: &mut VecDeque<Input>) {
        let _draining = self.draining.lock();
        for effect in std::iter::from_fn(|| self.queue.lock().pop_front()) {
            match effect {
                Effect::ToHost(message) => self.host.push(message),
                Effect::Record(record) => record.write(&self.log),
                Effect::Question { code, text } => {
                    if let Some(Err(cause)) =
                        self.questions.as_ref().map(|open| open.lock().write(code, &text))
                    {
                        stderr::write(&format!(
                            "mcp-verify: cannot keep a question for the person: {cause}\n"
                        ));
                    }
                }
                Effect::Server(index, effect) => {
                    let failure = self.servers[index].perform(effect, &self.log);
                    inputs.extend(failure.map(|failure| Input::Server(index, failure)));
                }
                Effect::Job(..) => {
                    unreachable!("a job is run by the thread that caused it, and never queued")
                }
            }
        }
    }
}

impl ServerEnd {
    /// Takes the parts of a new run of the server.
    pub fn connect(&self, outbox: Outbox, hooks: Hooks) {
        *self.outbox.lock() = Some(outbox);
        *self.hooks.lock() = hooks;
        *self.schema_check_time.lock() = Duration::ZERO;
    }

    pub fn outbox(&self) -> Option<Outbox> {
        self.outbox.lock().clone()
    }

    /// Returns why a listed output schema cannot be used, unless the server's budget for that is spent.
    pub fn check_output_schema(&self, source: &SchemaSource) -> Option<String> {
        let mut spent = self.schema_check_time.lock();
        let start = Instant::now();
        let failure = (*spent < SCHEMA_CHECK_BUDGET).then(|| source.check_output()).flatten();
        *spent += start.elapsed();
        failure
    }

    fn perform(&self, effect: ServerEffect, log: &Log) -> Option<ServerInput> {
        match effect {
            ServerEffect::Send { message, log_first } => {
                if let Some(Err(why)) = log_first.map(|line| line.write(log)) {
                    let Message::Request(id, _) = message else { return None };
                    return Some(ServerInput::NotLogged { id, why });
                }
                if let Message::Request(_, call) | Message::Notification(call) = &message {
                    self.server.sending(&call.method, &call.params);
                }
                self.outbox()?.send(message.into_line());
            }
            ServerEffect::Permit(answer, permission) => answer.send(permission).ok()?,
            ServerEffect::EndPermissions => self.server.end_permissions(),
            ServerEffect::CloseInput => self.outbox.lock().take()?.close(),
            ServerEffect::Signal(signal) => self.hooks.lock().signal.as_ref()?(signal),
            ServerEffect::SaveRecording(recording) => self.server.keep(recording),
            ServerEffect::SaveWithheld { key, definition } => {
                self.hooks.lock().on_withheld.as_mut()?(&key, &definition)
            }
        }
        None
    }
}
