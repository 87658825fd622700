use std::io::{self, PipeReader, PipeWriter};
use std::thread::{self, JoinHandle};

use mcp_verify_log::Log;
use mcp_verify_policy::sanitize::{Report, Sanitizer};
use mcp_verify_policy::surface::Scratch;
use mcp_verify_sandbox::{Exit, Running};

use crate::remote::Bridge;
use crate::{Remote, Rules, filter};

/// A server that the gateway starts, and starts again if it is needed after it has ended.
pub trait Server: Send + Sync {
    /// The operator's name for it, which must match `[a-z0-9][a-z0-9-]*`.
    fn name(&self) -> &str;

    /// Verifies and starts it. The error is for the host, which may show it to the model.
    fn start(&self) -> Result<(Connection, Rules), String>;

    /// A local server and all of its children are gone.
    fn ended(&self, exit: &Exit);

    /// The connection to a remote server is closed, or with a `failure` was never of use.
    fn disconnected(&self, _failure: Option<&str>) {}
}

/// The two ends of a started server.
pub struct Connection {
    pub(crate) input: PipeWriter,
    pub(crate) output: PipeReader,
    pub(crate) running: Option<Running>,
    pub(crate) bridge: Option<Bridge>,
}

impl Connection {
    /// A tool that was launched with [`Streams::PipeAll`](mcp_verify_sandbox::Streams::PipeAll).
    pub fn local(mut running: Running) -> io::Result<Self> {
        let pipes = running.stdin.take().zip(running.stdout.take());
        let (input, output) = pipes.ok_or_else(|| io::Error::other("the tool's streams are not piped"))?;
        Ok(Self { input, output, running: Some(running), bridge: None })
    }

    /// A server that speaks Streamable HTTP. Nothing is sent before the first message.
    pub fn remote(remote: Remote, log: Log) -> io::Result<Self> {
        let ((requests, input), (output, answers)) = (io::pipe()?, io::pipe()?);
        Ok(Self {
            input,
            output,
            running: None,
            bridge: Some(Bridge::start(remote, log, requests, answers)?),
        })
    }

    /// The temporary folder of a local server.
    pub fn scratch(&self) -> Scratch {
        Scratch(self.running.as_ref().map(|running| running.scratch().to_string_lossy().into_owned()))
    }

    /// Copies the server's standard error to ours, cleaned, until it ends.
    pub(crate) fn relay_errors(&mut self, sanitizer: &Sanitizer) -> Option<JoinHandle<Report>> {
        let (mut errors, sanitizer) = (self.running.as_mut()?.stderr.take()?, sanitizer.clone());
        Some(thread::spawn(move || {
            filter(&mut errors, io::stderr(), &sanitizer).unwrap_or_else(|_| {
                // A host that closes our standard error must not block the server.
                let _ = io::copy(&mut errors, &mut io::sink());
                Report::default()
            })
        }))
    }
}
