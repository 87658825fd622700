//! A configured tool as an MCP server that the gateway can start.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, ensure};
use mcp_verify_gateway::{Connection, Rules, Server};
use mcp_verify_log::Event;
use mcp_verify_sandbox::{Error, Exit, Streams};
use mcp_verify_verifier::Digest;
use serde_json::json;

use crate::base::log::record_or_warn;
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::Config;
use crate::launch::launcher;
use crate::launch::signals::Signals;
use crate::tool::local::LocalTool;
use crate::tool::remote::RemoteTool;
use crate::tool::report::REMOTE_CAVEAT;
use crate::tool::rules;
use crate::tool::surface::{Reviewed, Withheld};

pub struct Configured {
    pub name: String,
    pub args: Vec<OsString>,
    pub explain: bool,
    config: Arc<Config>,
    signals: Signals,
    has_tried: OnceLock<()>,
    status: Mutex<Status>,
}

/// A started server, and what was reviewed of it.
pub struct Started {
    pub connection: Connection,
    pub digest: Digest,
    pub reviewed: Reviewed,
}

impl Configured {
    pub fn new(config: &Arc<Config>, name: &str, signals: &Signals) -> Self {
        Self {
            name: name.into(),
            args: Vec::new(),
            explain: false,
            config: config.clone(),
            signals: signals.clone(),
            has_tried: OnceLock::new(),
            status: Mutex::new(Status::PASSED),
        }
    }

    /// How its last life ended, or why it had none.
    pub fn status(&self) -> Status {
        self.status.lock().map_or(Status::LAUNCH_ERROR, |status| *status)
    }

    pub fn connect(&self, config: &Config) -> Result<Started> {
        let configured = config.tool(&self.name)?;
        if let Some(settings) = configured.1.remote() {
            let remote = RemoteTool::new(config, configured.0, settings);
            ensure!(
                self.args.is_empty(),
                "a remote server takes no arguments; leave out `--` and what follows"
            );
            let reviewed = Reviewed::new(None, remote.pin())?;
            if self.explain {
                terminal::note(format_args!("mcp-verify: {} is remote: {REMOTE_CAVEAT}", self.name));
            }
            return Ok(Started { connection: remote.start()?, digest: remote.digest(), reviewed });
        }
        let local = LocalTool::new(config, configured)?;
        let mut profile = local.profile();
        profile.explain = self.explain;
        // A server lives as long as its host wants it, and the guard times each call.
        (profile.limits.timeout_ms, profile.limits.cpu_seconds) = (None, None);
        let (tool, running) = launcher::start(&local, profile, &self.args, Streams::PipeAll)?;
        self.signals.forward_to(&self.name, running.handle());
        let reviewed = Reviewed::new(tool.manifest().surface(), local.pin)?;
        Ok(Started { connection: Connection::local(running)?, digest: tool.digest(), reviewed })
    }

    fn guarded(&self, config: &Config) -> Result<(Connection, Rules)> {
        let mut rules = rules::of(config, config.tool(&self.name)?.1)?;
        let Started { connection, digest, reviewed } = self.connect(config)?;
        let scratch = connection.scratch();
        rules.surface = reviewed.surface();
        rules.surface.scratch = scratch.clone();
        let mut withheld = Withheld::new(&config.home, &self.name, digest).load();
        rules.on_withheld = Some(Box::new(move |key, definition| {
            withheld.add(&scratch.pinned_text(key), &scratch.pinned(definition))
        }));
        Ok((connection, rules))
    }

    fn set_status(&self, status: Status) {
        self.status.lock().iter_mut().for_each(|kept| **kept = status);
    }
}

impl Server for Configured {
    fn name(&self) -> &str {
        &self.name
    }

    fn start(&self) -> Result<(Connection, Rules), String> {
        // A restart heeds the lock and the revocations as they are now.
        let started = match self.has_tried.set(()) {
            Ok(()) => self.guarded(&self.config),
            Err(()) => Config::load(self.config.home.clone()).and_then(|config| self.guarded(&config)),
        };
        started.map_err(|failure| {
            // File names and causes stay on standard error: they are not for the model.
            let refused = failure.downcast::<Error>().and_then(|error| launcher::refuse(&self.name, error));
            let (status, outcome) = match refused {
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

    fn ended(&self, exit: &Exit) {
        if let Ok(configured) = self.config.tool(&self.name) {
            self.set_status(launcher::conclude(&self.config, configured, exit));
        }
        self.signals.forget(&self.name);
    }

    fn disconnected(&self, failure: Option<&str>) {
        let status = if failure.is_some() { Status::LAUNCH_ERROR } else { Status::PASSED };
        self.set_status(status);
        record_or_warn(
            &self.config.log(),
            Event::Exit,
            &self.name,
            json!({"status": status.0, "reason": failure}),
        );
    }
}
