//! A configured tool as an MCP server that the gateway can start.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, ensure};
use mcp_verify_gateway::{Connection, Rules, Server};
use mcp_verify_sandbox::{Error, Exit, Handle};
use mcp_verify_verifier::Digest;

use super::log::LaunchLog;
use super::signals::Signals;
use super::{Launched, Purpose, Request, explain, process};
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::{Config, Kind, Tool, ToolName};
use crate::tool::local::LocalTool;
use crate::tool::remote::RemoteTool;
use crate::tool::report::REMOTE_CAVEAT;
use crate::tool::rules;
use crate::tool::surface::{Reviewed, Withheld};

pub struct ConfiguredServer {
    pub name: String,
    pub args: Vec<OsString>,
    pub explain: bool,
    config: Arc<Config>,
    signals: Signals,
    has_tried: OnceLock<()>,
    status: Arc<Mutex<Status>>,
}

/// A started server, and the definitions that were reviewed for it.
pub(super) struct Started {
    pub connection: Connection,
    pub digest: Digest,
    pub reviewed: Reviewed,
    /// Signals the tool, if it is local.
    handle: Option<Handle>,
}

/// Verifies and launches a local tool, or admits and connects to a remote one.
pub(super) fn start(
    config: &Config,
    (name, tool): (&ToolName, &Tool),
    purpose: Purpose,
    args: &[OsString],
    explain: bool,
    on_exit: impl FnOnce(&Exit) + Send + 'static,
) -> Result<Started> {
    match &tool.kind {
        Kind::Local(_) => {
            let local = LocalTool::new(config, (name, tool))?;
            let mut request = Request::configured(&local, purpose, args)?;
            request.profile.explain = explain;
            let Launched { tool, running } = super::start(request)?;
            let (reviewed, handle) =
                (Reviewed::new(tool.manifest().surface(), local.pin)?, Some(running.handle()));
            Ok(Started {
                connection: process::connect(running, on_exit)?,
                digest: tool.digest(),
                reviewed,
                handle,
            })
        }
        Kind::Remote(settings) => {
            ensure!(args.is_empty(), "a remote server takes no arguments; leave out `--` and what follows");
            let remote = RemoteTool::new(config, name, settings);
            let reviewed = Reviewed::new(None, remote.pin())?;
            if explain {
                terminal::note(format_args!("mcp-verify: {name} is remote: {REMOTE_CAVEAT}"));
            }
            remote.admit().map_err(Error::Refused)?;
            let connection = super::connect(&remote, &LaunchLog::new(config, name.as_str(), purpose))?;
            Ok(Started { connection, digest: remote.digest(), reviewed, handle: None })
        }
    }
}

impl ConfiguredServer {
    pub fn new(config: &Arc<Config>, name: &str, signals: &Signals) -> Self {
        Self {
            name: name.into(),
            args: Vec::new(),
            explain: false,
            config: config.clone(),
            signals: signals.clone(),
            has_tried: OnceLock::new(),
            status: Mutex::new(Status::PASSED).into(),
        }
    }

    /// The status of its last exit, or of its last failure to start.
    pub fn status(&self) -> Status {
        self.status.lock().map_or(Status::LAUNCH_ERROR, |status| *status)
    }

    fn start_with_rules(&self, config: &Config) -> Result<(Connection, Rules)> {
        let (name, tool) = config.tool(&self.name)?;
        let mut rules = rules::for_server(config, tool)?;
        let Started { connection, digest, reviewed, handle } =
            start(config, (name, tool), Purpose::Serve, &self.args, self.explain, self.on_exit())?;
        if let Some(handle) = handle {
            self.signals.forward_to(&self.name, handle);
        }
        let scratch = connection.scratch();
        rules.surface = reviewed.surface();
        rules.surface.scratch = scratch.clone();
        let mut withheld = Withheld::new(&config.home, &self.name, digest).load();
        rules.on_withheld = Some(Box::new(move |key, definition| {
            withheld.add(&scratch.pinned_text(key), &scratch.pinned(definition))
        }));
        Ok((connection, rules))
    }

    /// Returns what to do when a local server has exited: keep its status, and stop signalling it.
    fn on_exit(&self) -> impl FnOnce(&Exit) + Send + 'static {
        let (name, config, signals, status) =
            (self.name.clone(), self.config.clone(), self.signals.clone(), self.status.clone());
        move |exit| {
            if let (Ok((_, tool)), Ok(mut status)) = (config.tool(&name), status.lock()) {
                *status = explain::exit(&name, tool, exit);
            }
            signals.forget(&name);
        }
    }

    fn set_status(&self, status: Status) {
        self.status.lock().iter_mut().for_each(|kept| **kept = status);
    }
}

impl Server for ConfiguredServer {
    fn name(&self) -> &str {
        &self.name
    }

    fn start(&self) -> Result<(Connection, Rules), String> {
        // A restart obeys the lock and the revocations as they are now.
        let started = match self.has_tried.set(()) {
            Ok(()) => self.start_with_rules(&self.config),
            Err(()) => {
                Config::load(self.config.home.clone()).and_then(|config| self.start_with_rules(&config))
            }
        };
        started.map_err(|failure| {
            // File names and causes go only to standard error, since the model may read the returned text.
            let (status, outcome) = match super::report_refusal(&self.name, failure) {
                Ok(status) => (status, "was refused"),
                Err(cause) => {
                    terminal::error(format_args!("{}: {cause:#}", self.name));
                    (Status::LAUNCH_ERROR, "failed")
                }
            };
            self.set_status(status);
            format!("its launch {outcome}; `mcp-verify run {}` says why", self.name)
        })
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        mcp_verify_sandbox::real_path(path)
    }

    fn disconnected(&self, failure: Option<&str>) {
        self.set_status(LaunchLog::new(&self.config, &self.name, Purpose::Serve).disconnected(failure));
    }
}
