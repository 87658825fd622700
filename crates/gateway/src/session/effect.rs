//! What goes into a [`Session`](super::Session), and what comes out. Servers are known by their index.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use mcp_verify_policy::sanitize::Report;
use serde_json::Value;

use super::consent::Answer;
use super::schemas::{SchemaSource, Schemas};
use crate::protocol::{Id, Incoming, Message};
use crate::report::{LogLine, Record};
use crate::{Permission, Recording, Refusal, Regrant, Rules};

/// Something that has happened outside the session.
pub(crate) enum Input {
    Host(Incoming),
    /// The host has closed our input or our output.
    HostClosed,
    /// The person has touched the reset file.
    ResetRequested,
    /// The person has answered, in a terminal, the question with this code.
    Consented {
        code: String,
        answer: Answer,
    },
    /// Time has passed, so a deadline may be due.
    Tick,
    Server(usize, ServerInput),
}

pub(crate) enum ServerInput {
    /// The server is verified, and waits for its first use.
    Idle(Box<Rules>),
    /// The server runs. Only a local one can be signalled.
    Started {
        rules: Box<Rules>,
        is_local: bool,
    },
    /// The server sent a message. It is congested if much of its own input is still unread.
    Message {
        incoming: Incoming,
        is_congested: bool,
    },
    /// A message was found in a line that also holds other output.
    MessageInNoise(Incoming),
    Refused(Refusal),
    /// A connection waits to learn whether the person allows this `network` entry.
    HostWanted(String, Sender<Permission>),
    Regranted(Regrant),
    /// The server has stopped reading its input, or reads it again.
    Stalled(bool),
    InputClosed,
    OutputClosed,
    /// The server's standard error has ended, and the sanitiser found this in it.
    StderrCleaned(Report),
    /// The server has ended, or did not start, for this reason.
    Ended(String),
    /// The request with this id was not sent, because its log line could not be written.
    NotLogged {
        id: Id,
        why: String,
    },
    Compiled(Arc<SchemaSource>, Result<Schemas, String>),
    /// Each output schema comes back with the reason that it cannot be used, if there is one.
    OutputSchemasChecked(Vec<(Arc<SchemaSource>, Option<String>)>),
    PathsResolved(Waiter, RealPaths),
}

/// Something that the session wants done. All but jobs must be done in the order that they were returned.
pub(crate) enum Effect {
    ToHost(Message),
    Record(Record),
    /// Keeps a question that the host cannot ask, for the person to answer in a terminal.
    Question {
        code: String,
        text: String,
    },
    Server(usize, ServerEffect),
    Job(usize, Job),
}

pub(crate) enum ServerEffect {
    /// Writes the log line, if there is one, and sends the message only if that succeeds.
    Send {
        message: Message,
        log_first: Option<Box<LogLine>>,
    },
    CloseInput,
    Signal(Signal),
    /// Lets a connection that waits go on.
    Permit(Sender<Permission>, Permission),
    /// Closes the connections that the person allowed only once.
    EndPermissions,
    /// Keeps the server's answers, so that it can stay idle in a later session.
    SaveRecording(Recording),
    /// Keeps a definition that the pins withheld, for the person to review.
    SaveWithheld {
        key: String,
        definition: Value,
    },
}

/// Work that may be slow, and whose result comes back as a [`ServerInput`].
pub(crate) enum Job {
    /// Starts the server. One that may stand by is only verified, if it has a recording.
    Start {
        may_stand_by: bool,
    },
    Compile(Arc<SchemaSource>),
    CheckOutputSchemas(Vec<Arc<SchemaSource>>),
    ResolvePaths(Waiter, Vec<PathBuf>),
}

/// The message that waits for paths to be resolved.
pub(crate) enum Waiter {
    /// The host's request with this id.
    Request(Id),
    /// The host's answer to the server's request that was shown under this id.
    Reply(String),
}

/// Where each path leads once its links are followed, or `None` if that cannot be told.
pub(crate) type RealPaths = HashMap<PathBuf, Option<PathBuf>>;

/// A way to end a local server that has not exited after its input was closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// Asks the server to exit, as SIGTERM does.
    Terminate,
    /// Kills the server and all of its children.
    Kill,
}
