use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use mcp_verify_policy::network::Network;
use mcp_verify_verifier::{Code, Digest, Finding, Refusal, VerifiedTool};

use crate::command::Command;
use crate::{Error, Layer, Limits, Preset};

/// Everything that the operator grants to one tool. Nothing in a manifest widens it.
/// Paths are absolute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The operator's name for the tool, from which `MCP_TOOL_ID` is made.
    pub name: String,
    /// The tool's `HOME`, kept between launches.
    pub state: PathBuf,
    /// Where scratch folders are made.
    pub scratch: PathBuf,
    /// What it may use.
    pub limits: Limits,
    /// Paths that it may read.
    pub read: Vec<PathBuf>,
    /// Paths that it may read and write.
    pub write: Vec<PathBuf>,
    /// Paths that other tools can write. No runtime is taken from them, and no link in them is followed.
    pub tainted: Vec<PathBuf>,
    /// Paths that trust rests on. A `write` grant that overlaps one is refused.
    pub protected: Vec<PathBuf>,
    /// Protected paths that no `read` grant shows either.
    pub secrets: Vec<PathBuf>,
    /// Relative paths, such as `.mcp.json`, that the tool may not write at any depth of a `write` grant.
    /// They add to a built-in list of the files that Git, shells, editors and hosts run.
    pub project_configs: Vec<PathBuf>,
    /// Hosts that it may connect to.
    pub network: Network,
    /// Reports every refused path and host as an [`Event`](crate::Event), which slows the tool.
    pub explain: bool,
    /// Uses no Landlock feature newer than this, to behave as on an older kernel.
    pub landlock_abi: Option<u8>,
    /// Layers without which the launch is refused.
    pub require: Vec<Layer>,
    /// Layers to launch without.
    pub waive: Vec<Layer>,
    /// The user and group to drop to.
    pub account: Option<(u32, u32)>,
    /// Variables on top of the fixed few.
    pub env: BTreeMap<OsString, OsString>,
    /// The working directory, if not the tree. A relative path starts at the tree.
    pub cwd: Option<PathBuf>,
    /// The program that a bare runtime name stands for, in place of a search of `PATH`.
    pub runtime: Option<PathBuf>,
}

impl Profile {
    /// No grant, under the `server` preset.
    pub fn new(name: impl Into<String>, state: PathBuf, scratch: PathBuf) -> Self {
        Self {
            name: name.into(),
            state,
            scratch,
            limits: Preset::Server.into(),
            read: Vec::new(),
            write: Vec::new(),
            tainted: Vec::new(),
            protected: Vec::new(),
            secrets: Vec::new(),
            project_configs: Vec::new(),
            network: Network::default(),
            explain: false,
            landlock_abi: None,
            require: Vec::new(),
            waive: Vec::new(),
            account: None,
            env: BTreeMap::new(),
            cwd: None,
            runtime: None,
        }
    }

    /// The program outside the tree that would run this tool, if there is one.
    pub fn runtime_of(&self, tool: &VerifiedTool) -> Result<Option<PathBuf>, Error> {
        Ok(Command::new(self, tool, &[])?.runtimes.into_iter().next().map(|runtime| runtime.path))
    }

    /// Refuses the tool if its lock pins a runtime, and this profile would run it with another.
    pub fn check_runtime(&self, tool: &VerifiedTool) -> Result<(), Refusal> {
        let Some(pinned) = tool.pinned_runtime() else { return Ok(()) };
        let why = match self.runtime_of(tool) {
            Ok(Some(runtime)) => match Digest::of_file(&runtime) {
                Ok(digest) if digest == pinned => return Ok(()),
                Ok(_) => format!("{} is not the runtime that the lock pins", runtime.display()),
                Err(cause) => cause.to_string(),
            },
            Ok(None) => "the lock pins a runtime, and none would be used".into(),
            Err(cause) => cause.to_string(),
        };
        Err(Finding::new(Code::RuntimeMismatch, why).into())
    }

    /// Whether this tool or another can write at a canonical path.
    pub(crate) fn is_tainted(&self, path: &std::path::Path) -> bool {
        self.writable_roots().any(|root| path.starts_with(root))
    }

    /// The canonical paths below which this tool or another can write.
    pub(crate) fn writable_roots(&self) -> impl Iterator<Item = PathBuf> {
        let roots = self.write.iter().chain(&self.tainted).chain([&self.state, &self.scratch]);
        roots.map(|root| crate::paths::resolve(root).map_or(root.clone(), |found| found.path))
    }
}
