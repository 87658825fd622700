//! The servers that a gateway starts, and the connection to a started one.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use mcp_verify_log::Log;
use mcp_verify_policy::sanitize::{Report, Sanitizer};
use mcp_verify_policy::surface::Scratch;
use serde_json::Value;

use super::filter::filter;
use super::stamp::Stamp;
use crate::remote::Bridge;
use crate::{Permission, Recording, Refusal, Regrant, Remote, Rules, Signal};

/// A server that the gateway starts, and starts again if it is needed after it has ended.
pub trait Server: Send + Sync {
    /// The operator's name for it, which must match `[a-z0-9][a-z0-9-]*`.
    fn name(&self) -> &str;

    /// Verifies it without starting it, and returns rules that have a [`Standby`](crate::Standby). With `None`, it
    /// is started at once. Only a merged session calls this, and only before the first start.
    fn stand_by(&self) -> Result<Option<Rules>, String> {
        Ok(None)
    }

    /// Is given its recording whenever that has changed, to keep for a later [`Self::stand_by`].
    fn keep(&self, _recording: Recording) {}

    /// Verifies and starts it. The error is for the host, which may show it to the model.
    fn start(&self, events: Box<dyn SandboxEvents>) -> Result<(Connection, Rules), String>;

    /// Says how its grants have changed since it was started or last asked, given the present stamp of
    /// [`Routing::config_files`](crate::Routing::config_files). It is called before each message of the host's and
    /// every second, so it must be quick while that stamp stays the same.
    fn regrant(&self, stamp: &Stamp) -> Option<Regrant>;

    /// Is shown each request and notification just before the server is sent it.
    fn sending(&self, method: &str, params: &Value);

    /// Closes the connections that rest on a [`Permission::Once`].
    fn end_permissions(&self);

    /// Follows the links in a path, which need not exist. Returns `None` if it cannot tell where they lead.
    fn real_path(&self, path: &Path) -> Option<PathBuf>;

    /// Is told that the connection to a remote server is closed. With a `failure`, it never worked.
    fn disconnected(&self, _failure: Option<&str>) {}
}

/// Tells the gateway what happens in a server's sandbox. It may be called on any thread.
pub trait SandboxEvents: Send + Sync {
    /// Reports a refusal. This must come before the server learns of it, or its failure goes unexplained.
    fn refused(&self, refusal: Refusal);

    /// Whether the person can be asked about this `network` entry now.
    fn can_ask(&self, entry: &str) -> bool;

    /// Waits for the person to allow this `network` entry. Returns `None` at once if they cannot be asked.
    fn ask(&self, entry: &str) -> Option<Permission>;

    /// Applies a grant that was just added to the config, and returns once it is in force.
    fn granted(&self);
}

/// The process of a local server. Dropping it must kill the server and all of its children.
pub trait Process: Send {
    /// Returns a function that signals the server, for use while another thread is in [`Self::wait`].
    fn signaller(&self) -> Box<dyn Fn(Signal) + Send>;

    /// Waits until the server and all of its children are gone. Returns how it ended, in words for the
    /// host such as "it ended with status 1".
    fn wait(self: Box<Self>) -> String;
}

/// The standard streams of a local server.
pub struct Pipes {
    /// Its standard input.
    pub input: PipeWriter,
    /// Its standard output.
    pub output: PipeReader,
    /// Its standard error, if that is piped.
    pub errors: Option<PipeReader>,
}

/// A started server.
pub struct Connection {
    pub(super) pipes: Pipes,
    pub(super) peer: Peer,
    pub(super) scratch: Scratch,
}

/// What is at the other end of the pipes.
pub(super) enum Peer {
    Local(Box<dyn Process>),
    Remote(Bridge),
}

impl Connection {
    /// Connects to a local server whose own folders are `scratch`.
    pub fn local(process: impl Process + 'static, pipes: Pipes, scratch: Scratch) -> Self {
        Self { pipes, peer: Peer::Local(Box::new(process)), scratch }
    }

    /// Connects to a server that speaks Streamable HTTP. Nothing is sent before the first message.
    pub fn remote(remote: Remote, log: Log) -> io::Result<Self> {
        let ((requests, input), (output, answers)) = (io::pipe()?, io::pipe()?);
        let peer = Peer::Remote(Bridge::start(remote, log, requests, answers)?);
        Ok(Self { pipes: Pipes { input, output, errors: None }, peer, scratch: Scratch::default() })
    }

    /// The own folders of a local server.
    pub fn scratch(&self) -> Scratch {
        self.scratch.clone()
    }
}

/// Cleans a server's standard error and copies it to `output`, on a thread that ends with the stream.
pub(super) fn relay_errors(
    mut errors: PipeReader,
    output: impl Write + Send + 'static,
    sanitizer: &Sanitizer,
) -> JoinHandle<Report> {
    let sanitizer = sanitizer.clone();
    thread::spawn(move || {
        filter(&mut errors, output, &sanitizer).unwrap_or_else(|_| {
            // The server must not block because our own standard error is closed.
            let _ = io::copy(&mut errors, &mut io::sink());
            Report::default()
        })
    })
}
