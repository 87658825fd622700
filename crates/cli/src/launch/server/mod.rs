//! A configured tool as an MCP server that the gateway can start.

pub mod recordings;
mod running;
mod standby;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use mcp_verify_gateway::{Connection, Recording, Regrant, Rules, SandboxEvents, Server, Stamp};
use mcp_verify_policy::Escaped;
use mcp_verify_sandbox::{Error, Exit};
use parking_lot::Mutex;
use serde_json::Value;

use self::recordings::RecordingFile;
use self::running::Run;
use self::standby::Idle;
use super::connected::{Started, start};
use super::live::{self, Live};
use super::log::LaunchLog;
use super::signals::Signals;
use super::watch::Watch;
use super::{Purpose, explain};
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::Config;
use crate::tool::grants::Grant;
use crate::tool::report::Verdict;
use crate::tool::rules;
use crate::tool::surface::Withheld;

pub struct ConfiguredServer {
    pub name: String,
    pub args: Vec<OsString>,
    pub explain: bool,
    /// Whether its answers are recorded, so that it can wait for its first use.
    pub is_lazy: bool,
    config: Arc<Config>,
    signals: Signals,
    /// The state of the config file before `config` was read.
    stamp: Stamp,
    has_tried: OnceLock<()>,
    watch: Mutex<Option<Arc<Watch>>>,
    /// Where the answers of its present run are kept.
    recording: Mutex<Option<RecordingFile>>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The status of its last exit, or of its last failure to start.
    status: Option<Status>,
    /// Why it last failed to start, in words for the host.
    failure: Option<String>,
    run: Option<Run>,
    idle: Option<Idle>,
}

impl ConfiguredServer {
    pub fn new((config, stamp): &(Arc<Config>, Stamp), name: &str, signals: &Signals) -> Self {
        Self {
            name: name.into(),
            args: Vec::new(),
            explain: false,
            is_lazy: false,
            config: config.clone(),
            signals: signals.clone(),
            stamp: stamp.clone(),
            has_tried: OnceLock::new(),
            watch: Mutex::default(),
            recording: Mutex::default(),
            state: Arc::default(),
        }
    }

    pub fn status(&self) -> Status {
        self.state.lock().status.unwrap_or(Status::PASSED)
    }

    pub fn failure(&self) -> Option<String> {
        self.state.lock().failure.clone()
    }

    fn start_with_rules(
        &self,
        config: &Arc<Config>,
        stamp: Stamp,
        events: Arc<dyn SandboxEvents>,
    ) -> Result<(Connection, Rules)> {
        let (name, tool) = config.tool(&self.name)?;
        let mut rules = rules::for_server(config, &self.name, tool)?;
        let reports = (self.explain, Some(live::observer(events.clone())));
        let Started { connection, digest, reviewed, local, watch } =
            start(config, (name, tool), Purpose::Serve, &self.args, reports, self.on_exit())?;
        let local = local.map(|(verified, handle)| {
            self.signals.forward_to(&self.name, handle.clone());
            let (home, name, sanitizer) = (config.home.clone(), self.name.clone(), rules.sanitizer.clone());
            handle.ask_about_hosts(live::HostAsker { home, name, sanitizer, events });
            let (grants, credentials) = (Grant::all_of(&config.home, tool), tool.credentials.clone());
            (verified, Live { handle, grants, credentials })
        });
        self.state.lock().run = Some(Run { config: config.clone(), stamp, local });
        *self.watch.lock() = watch;
        let scratch = connection.scratch();
        let file = RecordingFile::new(config, &self.name).filter(|_| self.is_lazy && reviewed.is_pinned());
        let file = file.map(|file| file.of_release(digest));
        rules.standby = file.as_ref().map(|file| standby::new(file.load(), &reviewed, false));
        *self.recording.lock() = file;
        rules.surface = reviewed.surface();
        rules.surface.scratch = scratch.clone();
        let mut withheld = Withheld::new(&config.home, &self.name, digest).load();
        let secrets = rules::known_secrets(rules::passed_variables(tool));
        rules.on_withheld = Some(Box::new(move |key, definition| {
            withheld.add(&scratch.pinned_text(key), &scratch.pinned(definition), &secrets)
        }));
        Ok((connection, rules))
    }

    /// Reports why it did not start, and returns the reason in words for the host.
    fn fail(&self, cause: anyhow::Error) -> String {
        let (name, why) = (
            &self.name,
            match cause.downcast_ref() {
                Some(Error::Refused(refusal)) => {
                    format!("was refused: {}", Verdict::refused(&self.name, refusal).brief())
                }
                Some(Error::Unsafe(why)) => format!("was refused: {:.500}.", Escaped(why)),
                _ => format!("failed: {}.", explain::for_host(&cause)),
            },
        );
        let status = super::report_refusal(name, cause).unwrap_or_else(|cause| {
            terminal::error(format_args!("{name}: {cause:#}"));
            Status::LAUNCH_ERROR
        });
        let why =
            format!("its launch {why} `mcp-verify run {name}{}` says why in full", self.config.home.flags());
        let failure = Some(format!("the server {name} is not running: {why}"));
        *self.state.lock() = State { status: Some(status), failure, ..State::default() };
        why
    }

    /// Returns what to do when a local server has exited: keep its status, and stop signalling it.
    fn on_exit(&self) -> impl FnOnce(&Exit) + Send + 'static {
        let (name, config, is_explained) = (self.name.clone(), self.config.clone(), self.explain);
        let (signals, state) = (self.signals.clone(), self.state.clone());
        move |exit| {
            let status =
                config.tool(&name).ok().map(|(_, tool)| explain::exit(&name, tool, exit, is_explained));
            *state.lock() = State { status, ..State::default() };
            signals.forget(&name);
        }
    }
}

impl Server for ConfiguredServer {
    fn name(&self) -> &str {
        &self.name
    }

    fn stand_by(&self) -> Result<Option<Rules>, String> {
        let verified = standby::verify(&self.config, &self.name, self.stamp.clone()).transpose();
        let Some(verified) = verified else { return Ok(None) };
        let _ = self.has_tried.set(());
        let (rules, idle) = verified.map_err(|refusal| self.fail(Error::Refused(refusal).into()))?;
        self.state.lock().idle = Some(idle);
        Ok(Some(rules))
    }

    fn keep(&self, recording: Recording) {
        self.recording.lock().iter().for_each(|file| file.save(recording.clone()));
    }

    fn start(&self, events: Box<dyn SandboxEvents>) -> Result<(Connection, Rules), String> {
        // A restart obeys the grants, the lock and the revocations as they are now.
        let home = &self.config.home;
        self.state.lock().idle = None;
        let started = match (self.has_tried.set(()), Stamp::of(&rules::config_files(home))) {
            (Ok(()), _) => self.start_with_rules(&self.config, self.stamp.clone(), events.into()),
            (_, stamp) => Config::load(home.clone())
                .and_then(|config| self.start_with_rules(&config.into(), stamp, events.into())),
        };
        started.map_err(|cause| self.fail(cause))
    }

    fn regrant(&self, stamp: &Stamp) -> Option<Regrant> {
        let (mut state, home) = (self.state.lock(), &self.config.home);
        if state.idle.take_if(|idle| idle.is_outdated(home, &self.name, stamp)).is_some() {
            return Some(Regrant::Narrower);
        }
        state.run.as_mut()?.follow(&self.name, stamp)
    }

    fn sending(&self, method: &str, params: &Value) {
        self.watch.lock().iter().for_each(|watch| watch.on_request(method, params));
    }

    fn end_permissions(&self) {
        self.state
            .lock()
            .run
            .iter()
            .flat_map(|run| &run.local)
            .for_each(|(_, live)| live.handle.close_ungranted());
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        mcp_verify_sandbox::real_path(path)
    }

    fn disconnected(&self, failure: Option<&str>) {
        let status = Some(LaunchLog::new(&self.config, &self.name, Purpose::Serve).disconnected(failure));
        let mut state = self.state.lock();
        (state.status, state.run) = (status, None);
    }
}
