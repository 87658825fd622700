//! A tool that has been launched, and how it ended.

use std::io::{PipeReader, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use mcp_verify_policy::network::{Asker, Network};
use serde::{Deserialize, Serialize};

use crate::{Breach, Layer};

/// Which standard streams are piped to the caller. The others pass through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Streams {
    /// No stream is piped.
    Inherit,
    /// Standard output and standard error are piped.
    PipeOutput,
    /// All three streams are piped.
    PipeAll,
}

/// A running tool. Dropping it kills the tool and all of its children.
#[non_exhaustive]
pub struct Running {
    /// The tool's standard input, if piped.
    pub stdin: Option<PipeWriter>,
    /// Its standard output, if piped.
    pub stdout: Option<PipeReader>,
    /// Its standard error, if piped.
    pub stderr: Option<PipeReader>,
    pub(crate) scratch: PathBuf,
    pub(crate) aliases: Vec<(PathBuf, PathBuf)>,
    pub(crate) layers: Vec<Layer>,
    pub(crate) absent: Vec<(Layer, String)>,
    pub(crate) handle: Handle,
    pub(crate) supervisor: Option<JoinHandle<Exit>>,
    pub(crate) on_exit: Option<ExitObserver>,
}

type ExitObserver = Box<dyn FnOnce(&Exit) + Send + Sync>;

impl Running {
    /// The layers in force.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The tool's `TMPDIR`, which is new for each launch and has the same path on the host.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// The other paths that only the sandbox gives the tool, each with what the tool would say in its place outside.
    pub fn aliases(&self) -> &[(PathBuf, PathBuf)] {
        &self.aliases
    }

    /// The other layers, each with the reason that it is not in force.
    pub fn absent(&self) -> &[(Layer, String)] {
        &self.absent
    }

    /// A way to signal the tool from another thread.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Calls `observer` once the tool is gone, whether this is waited for or dropped.
    pub fn on_exit(&mut self, observer: impl FnOnce(&Exit) + Send + Sync + 'static) {
        self.on_exit = Some(Box::new(observer));
    }

    /// Closes a piped input, and waits until the tool and all of its children are gone.
    pub fn wait(mut self) -> Exit {
        self.stdin = None;
        self.join()
    }

    fn join(&mut self) -> Exit {
        let exit =
            self.supervisor.take().and_then(|supervisor| supervisor.join().ok()).unwrap_or(Exit::KILLED);
        if let Some(observer) = self.on_exit.take() {
            observer(&exit);
        }
        exit
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.handle.kill();
        self.join();
    }
}

/// Signals a running tool, and changes its network grants. After the tool has gone it does nothing.
#[derive(Clone)]
pub struct Handle {
    /// The socket to the reaper. Each byte is a signal, and closing it kills the tool, as the launcher's death does.
    #[cfg(unix)]
    pub(crate) control: std::sync::Arc<std::os::unix::net::UnixStream>,
    #[cfg(unix)]
    pub(crate) relay: std::sync::Weak<mcp_verify_egress::Relay>,
}

impl Handle {
    /// Sends a signal to the tool's process group.
    pub fn signal(&self, signal: i32) {
        #[cfg(unix)]
        let _ = (&*self.control).write_all(&[signal as u8]);
    }

    /// Holds the tool to `network` from now on, and closes the open connections that it does not allow.
    /// Returns `false` if the tool has gone, or if no layer confines its network.
    pub fn replace_network(&self, network: Network) -> bool {
        cfg_select! {
            unix => self.relay.upgrade().map(|relay| relay.replace_grants(network)).is_some(),
            _ => false,
        }
    }

    /// Has `asker` decide on each connection to a public host that is not granted, in place of a refusal at once.
    /// A connection waits at most two minutes. [`Self::replace_network`] grants a host for good.
    pub fn ask_about_hosts(&self, asker: impl Asker + 'static) {
        #[cfg(unix)]
        if let Some(relay) = self.relay.upgrade() {
            relay.ask_with(asker);
        }
    }

    /// Closes the connections that rest on the asker's answer, and on no grant.
    pub fn close_ungranted(&self) {
        #[cfg(unix)]
        self.relay.upgrade().inspect(|relay| relay.close_ungranted());
    }

    /// Kills the tool and all of its children.
    pub fn kill(&self) {
        #[cfg(unix)]
        let _ = self.control.shutdown(std::net::Shutdown::Write);
    }
}

/// How a launch ended.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Exit {
    /// The tool's exit code, or 128 plus the signal that ended it.
    pub status: u8,
    /// The limit that ended it, if one did.
    pub breach: Option<Breach>,
    /// What it used.
    pub usage: Usage,
}

impl Exit {
    pub(crate) const KILLED: Self =
        Self { status: 128 + 9, breach: None, usage: Usage { wall_ms: 0, cpu_ms: 0, peak_memory_kb: 0 } };
}

/// What a tool and its children used.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The time from launch to exit.
    pub wall_ms: u64,
    /// User and system time.
    pub cpu_ms: u64,
    /// The largest resident size of any one process.
    pub peak_memory_kb: u64,
}
