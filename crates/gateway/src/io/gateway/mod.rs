//! The threads around the session. One reads the host, one runs each server, and the caller's keeps time.
//!
//! Each thread passes what it reads to [`Shared::submit`], which holds the session's lock only to decide.

mod host;
mod server;

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use mcp_verify_log::Log;

use super::connection::Server;
use super::effects::Effects;
use super::host_output::HostOutput;
use super::stamp::Stamp;
use crate::Routing;
use crate::report::stderr;
use crate::session::{Effect, Input, Job, ServerInput, Session};

/// How soon a server that gets no call loses a grant that was revoked.
const REGRANT_INTERVAL: Duration = Duration::from_secs(1);

/// One host's connection to its servers.
pub struct Gateway {
    servers: Vec<Arc<dyn Server>>,
    is_merged: bool,
    routing: Routing,
    log: Log,
}

struct Shared {
    state: Mutex<State>,
    /// Wakes the timekeeper, and the host's reader if it waits for room in the session's queue.
    changed: Condvar,
    effects: Effects,
    /// Wakes the thread that writes to the host for those threads that must not block on it.
    writer: SyncSender<()>,
    /// It is held while changed grants are applied, so that no message of the host's overtakes them.
    regranting: Mutex<()>,
    config_files: Vec<PathBuf>,
}

struct State {
    session: Session,
    /// When the timekeeper will next wake by itself.
    next_tick: Option<Instant>,
    is_reader_waiting: bool,
    has_panicked: bool,
}

impl Gateway {
    /// Serves one server under its own names. The connection ends when the server does.
    pub fn single(server: Arc<dyn Server>, routing: Routing, log: Log) -> Self {
        Self { servers: vec![server], is_merged: false, routing, log }
    }

    /// Serves many servers as one, with tools and prompts named `server__name`.
    pub fn merged(servers: Vec<Arc<dyn Server>>, routing: Routing, log: Log) -> Self {
        Self { servers, is_merged: true, routing, log }
    }

    /// Serves the host until it has gone and the servers have ended, or none of them would start.
    /// Returns whether any did. A thread that is blocked on `input` stays behind.
    pub fn serve(self, input: impl Read + Send + 'static, output: impl Write + Send + 'static) -> bool {
        let mut reader = Some(host::HostReader::new(input, &self.routing, self.is_merged));
        let (questions, config_files) = (self.routing.questions.clone(), self.routing.config_files.clone());
        let names = self.servers.iter().map(|server| server.name());
        let session = Session::new(names, self.is_merged, self.routing, Instant::now());
        let (writer, wake_ups) = mpsc::sync_channel(1);
        let shared = Arc::new(Shared {
            state: Mutex::new(State {
                session,
                next_tick: None,
                is_reader_waiting: false,
                has_panicked: false,
            }),
            changed: Condvar::new(),
            effects: Effects::new(HostOutput::new(output), self.servers, questions, self.log),
            writer,
            regranting: Mutex::default(),
            config_files,
        });
        let weak = Arc::downgrade(&shared);
        thread::spawn(move || {
            wake_ups.iter().map_while(|()| weak.upgrade()).for_each(|shared| shared.flush())
        });

        let weak = Arc::downgrade(&shared);
        thread::spawn(move || {
            let ticks = std::iter::repeat_with(|| thread::sleep(REGRANT_INTERVAL));
            ticks.map_while(|()| weak.upgrade()).for_each(|shared| shared.regrant())
        });

        let has_started = loop {
            shared.submit(Input::Tick);
            shared.wake_writer();
            let mut state = shared.state();
            if state.session.is_finished() {
                break state.session.has_started();
            }
            // The host is read only after a start, so that the caller can answer it if none succeeds.
            if state.session.has_started()
                && let Some(reader) = reader.take()
            {
                drop(state);
                let shared = shared.clone();
                thread::spawn(move || reader.run(&shared));
                continue;
            }
            state.next_tick = state.session.deadline();
            let sleep = state.next_tick.map(|tick| tick.saturating_duration_since(Instant::now()));
            drop(shared.changed.wait_timeout(state, sleep.unwrap_or(Duration::MAX)));
        };
        // The thread that finished the session may not have performed its last effects yet.
        shared.effects.drain(&mut VecDeque::new());
        shared.effects.questions.iter().for_each(|questions| questions.lock().remove_beyond(0));
        shared.flush();
        stderr::flush();
        has_started
    }
}

impl Shared {
    /// Gives the session an input and performs the effects, until those cause no further input.
    /// Messages for the host are only queued, for [`Self::flush`] to write.
    fn submit(self: &Arc<Self>, input: Input) {
        let _on_panic = WakeOnPanic(self);
        let (mut first, mut further) = (Some(input), VecDeque::new());
        while let Some(input) = first.take().or_else(|| further.pop_front()) {
            let jobs = self.decide(input);
            self.effects.drain(&mut further);
            further.extend(jobs.into_iter().filter_map(|job| self.run_job(job)));
        }
    }

    /// Does all that the session's lock covers, and returns the jobs, which the caller runs.
    fn decide(&self, input: Input) -> Vec<Effect> {
        let now = Instant::now();
        let mut state = self.state();
        let mut effects = state.session.handle(input, now);
        let jobs = effects.extract_if(.., |effect| matches!(effect, Effect::Job(..))).collect();
        self.effects.push(effects);

        let is_sooner = |deadline| state.next_tick.is_none_or(|tick| deadline < tick);
        if state.session.deadline().is_some_and(is_sooner)
            || state.is_reader_waiting && !state.session.is_full()
            || state.session.is_finished()
        {
            self.changed.notify_all();
        }
        jobs
    }

    /// Runs a job with no lock held that another server needs, and returns its result if it has one yet.
    fn run_job(self: &Arc<Self>, job: Effect) -> Option<Input> {
        let Effect::Job(index, job) = job else { return None };
        let end = &self.effects.servers[index];
        let result = match job {
            Job::Start { may_stand_by } => {
                let shared = self.clone();
                thread::spawn(move || shared.run_server(index, may_stand_by));
                return None;
            }
            Job::Compile(source) => ServerInput::Compiled(source.clone(), source.compile()),
            Job::CheckOutputSchemas(sources) => ServerInput::OutputSchemasChecked(
                sources.iter().map(|source| (source.clone(), end.check_output_schema(source))).collect(),
            ),
            Job::ResolvePaths(waiter, paths) => ServerInput::PathsResolved(
                waiter,
                paths.iter().map(|path| (path.clone(), end.server.real_path(path))).collect(),
            ),
        };
        Some(Input::Server(index, result))
    }

    /// Submits an input that may start or finish the session, which the timekeeper must then look at.
    fn announce(self: &Arc<Self>, input: Input) {
        self.submit(input);
        self.changed.notify_all();
        self.wake_writer();
    }

    /// Brings each server up to its grants in the config.
    fn regrant(self: &Arc<Self>) {
        let _regranting = self.regranting.lock();
        let stamp = Stamp::of(&self.config_files);
        for (index, end) in self.effects.servers.iter().enumerate() {
            if let Some(regrant) = end.server.regrant(&stamp) {
                self.announce(Input::Server(index, ServerInput::Regranted(regrant)));
            }
        }
    }

    /// Writes the queued messages to the host, and blocks while it does not read.
    fn flush(self: &Arc<Self>) {
        if self.effects.host.flush().is_err() {
            self.announce(Input::HostClosed);
        }
    }

    fn wake_writer(&self) {
        let _ = self.writer.try_send(());
    }

    /// Locks the session. After a panic no later decision can be trusted, so every thread then panics too.
    fn state(&self) -> MutexGuard<'_, State> {
        let state = self.state.lock().ok().filter(|state| !state.has_panicked);
        state.expect("the gateway failed while it judged a message")
    }
}

/// Wakes the timekeeper when a thread panics, so that the gateway ends and does not hang.
struct WakeOnPanic<'a>(&'a Shared);

impl Drop for WakeOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.state.lock().unwrap_or_else(PoisonError::into_inner).has_panicked = true;
            self.0.changed.notify_all();
        }
    }
}
