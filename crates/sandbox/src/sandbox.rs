use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use mcp_verify_verifier::{Digest, Entry, Manifest, Mirror, Refusal, Trust, VerifiedTool};
use serde::{Deserialize, Serialize};

use crate::event::Events;
use crate::limits::{breach, mebibytes};
use crate::os::{self, Control};
use crate::seal::Seal;
use crate::{Breach, Error, Event, Layer, Profile};

/// One launch, before it starts. Call [`Sandbox::verify`], then [`Sandbox::launch`].
pub struct Sandbox {
    pub(crate) profile: Profile,
    pub(crate) events: Events,
    /// The copy, or why there is none.
    seal: OnceLock<Result<Seal, String>>,
    /// The manifest that the whole copy was found to match.
    sealed: OnceLock<Digest>,
    /// The manifest and runtime pin that were checked already, so that a launch hashes its runtime only once.
    runtime_checked: OnceLock<(Digest, Option<Digest>)>,
}

/// Which standard streams are piped to the caller. The others pass through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Streams {
    /// None.
    Inherit,
    /// Standard output and standard error.
    PipeOutput,
    /// All three.
    PipeAll,
}

impl Sandbox {
    /// Prepares a launch under this profile.
    pub fn new(profile: Profile) -> Self {
        Self {
            profile,
            events: Events::new(|_| {}),
            seal: OnceLock::new(),
            sealed: OnceLock::new(),
            runtime_checked: OnceLock::new(),
        }
    }

    /// Calls `observer` once for each thing that the running tool is refused. The tool may wait meanwhile.
    pub fn on_event(self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { events: Events::new(observer), ..self }
    }

    /// Sets those of `variables` that the profile does not, for values that depend on the verified manifest.
    pub fn with_defaults(mut self, variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        self.profile.env = variables.into_iter().chain(std::mem::take(&mut self.profile.env)).collect();
        self
    }

    /// Verifies the tool at `path`, and its runtime if the lock pins that. Where the system allows it, the
    /// files are copied into a seal as they are hashed, so that the launch runs those very bytes.
    pub fn verify(&self, trust: &Trust, path: &Path, manifest: &Path) -> Result<VerifiedTool, Refusal> {
        let tool = trust.verify_into(path, manifest, Some(self))?;
        self.check_runtime(&tool).map(|()| tool)
    }

    /// Whether this holds a sealed copy of the tool.
    pub fn has_sealed(&self, tool: &VerifiedTool) -> bool {
        self.seal_of(tool).is_ok()
    }

    /// Starts the tool's signed command, followed by `args`. It refuses a runtime that the lock does not pin.
    pub fn launch(self, tool: &VerifiedTool, args: &[OsString], streams: Streams) -> Result<Running, Error> {
        self.check_runtime(tool)?;
        os::launch(&self, tool, args, streams)
    }

    fn check_runtime(&self, tool: &VerifiedTool) -> Result<(), Refusal> {
        let demand = (tool.digest(), tool.pinned_runtime());
        if self.runtime_checked.get() != Some(&demand) {
            self.profile.check_runtime(tool)?;
            self.runtime_checked.get_or_init(|| demand);
        }
        Ok(())
    }

    pub(crate) fn seal_of(&self, tool: &VerifiedTool) -> Result<&Seal, String> {
        match self.seal.get() {
            Some(Ok(seal)) if self.sealed.get() == Some(&tool.digest()) => Ok(seal),
            Some(Err(why)) => Err(why.clone()),
            _ => Err("the tool was not verified into this sandbox".into()),
        }
    }

    fn new_seal(&self, manifest: &Manifest) -> Result<Seal, String> {
        if [Layer::Seal, Layer::Namespaces].iter().any(|layer| self.profile.waive.contains(layer)) {
            return Err("it is waived".into());
        }
        if let Some(limit) = breach!(self.profile.limits, seal_mb, |limit| manifest.size() > mebibytes(limit))
        {
            self.events.report(Event::Limit(limit));
            return Err(format!("the tree is larger than {limit}"));
        }
        Seal::new(manifest.kind()).map_err(|cause| cause.to_string())
    }
}

impl Mirror for Sandbox {
    fn begin(&self, manifest: &Manifest) -> io::Result<bool> {
        self.seal.set(self.new_seal(manifest)).map_err(|_| io::Error::other("a sandbox holds one tool"))?;
        match self.seal.get() {
            Some(Ok(seal)) => seal.lay_out(manifest).map(|()| true),
            _ => Ok(false),
        }
    }

    fn create(&self, entry: &Entry) -> io::Result<File> {
        match (self.seal.get(), self.sealed.get()) {
            (Some(Ok(seal)), None) => seal.create(entry),
            _ => Err(io::Error::other("the sealed copy is not being written")),
        }
    }

    fn finish(&self, tool: &VerifiedTool) {
        self.sealed.get_or_init(|| tool.digest());
    }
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

    /// The tool's `TMPDIR`, which is another for each launch and has the same path on the host.
    pub fn scratch(&self) -> &Path {
        &self.scratch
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

/// Signals a running tool. After the tool has gone it does nothing.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Control>);

impl Handle {
    /// Sends a signal to the tool's process group.
    pub fn signal(&self, signal: i32) {
        self.0.signal(signal);
    }

    /// Kills the tool and all of its children.
    pub fn kill(&self) {
        self.0.kill();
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
    /// From launch to exit.
    pub wall_ms: u64,
    /// User and system time.
    pub cpu_ms: u64,
    /// The largest resident size of any one process.
    pub peak_memory_kb: u64,
}
