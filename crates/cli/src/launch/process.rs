//! A tool in its sandbox, as the process behind one of the gateway's connections.

use std::path::Path;

use anyhow::{Context, Result};
use mcp_verify_gateway::{Connection, Pipes, Process, Signal};
use mcp_verify_policy::surface::Scratch;
use mcp_verify_sandbox::{Exit, Running};

const SIGTERM: i32 = 15;

struct Sandboxed<F> {
    running: Running,
    on_exit: F,
}

/// Connects to a tool whose streams are all piped. `on_exit` is called once the gateway has waited for it.
pub fn connect(mut running: Running, on_exit: impl FnOnce(&Exit) + Send + 'static) -> Result<Connection> {
    let streams = running.stdin.take().zip(running.stdout.take());
    let (input, output) = streams.context("the tool's streams are not piped")?;
    let pipes = Pipes { input, output, errors: running.stderr.take() };
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let aliases = running.aliases().iter().map(|(own, outside)| (text(own), text(outside)));
    // The temporary folder may be a link, which some servers resolve.
    let temporary = [running.scratch().to_owned()].into_iter().chain(running.scratch().canonicalize());
    let scratch = Scratch(aliases.chain(temporary.map(|path| (text(&path), "/tmp".into()))).collect());
    Ok(Connection::local(Sandboxed { running, on_exit }, pipes, scratch))
}

impl<F: FnOnce(&Exit) + Send> Process for Sandboxed<F> {
    fn signaller(&self) -> Box<dyn Fn(Signal) + Send> {
        let handle = self.running.handle();
        Box::new(move |signal| match signal {
            Signal::Terminate => handle.signal(SIGTERM),
            Signal::Kill => handle.kill(),
        })
    }

    fn wait(self: Box<Self>) -> String {
        let exit = self.running.wait();
        (self.on_exit)(&exit);
        match exit.breach {
            Some(breach) => format!("it was stopped at {breach}"),
            None => format!("it ended with status {}", exit.status),
        }
    }
}
