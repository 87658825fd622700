//! The threads around the session: one reads the host, one tends each server, and the caller's keeps time.
//! A message is judged and written on the thread that read it, so a call wakes no other.

use std::io::{self, Read, Write};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use mcp_verify_log::Log;
use mcp_verify_policy::sanitize::{Lines, Report};
use mcp_verify_sandbox::Running;

use super::host_output::HostOutput;
use crate::io::outbox::Outbox;
use crate::protocol::{Incoming, Noise, Reader};
use crate::session::Session;
use crate::{Routing, Server};

/// How many lines may wait for a host that is not reading, before we stop reading it.
const HOST_BACKLOG: usize = 1024;

/// One host's connection to its servers.
pub struct Gateway {
    servers: Vec<Arc<dyn Server>>,
    session: Session,
}

struct Shared {
    state: Mutex<State>,
    /// Wakes the timekeeper, and a host reader that waits for room.
    changed: Condvar,
    host: HostOutput,
    /// Asks the spare thread to write to the host.
    doorbell: SyncSender<()>,
}

struct State {
    session: Session,
    /// When the timekeeper will next wake by itself.
    alarm: Option<Instant>,
    is_reader_waiting: bool,
}

impl Gateway {
    /// One server under its own names. The connection ends when the server does.
    pub fn single(server: Arc<dyn Server>, routing: Routing, log: Log) -> Self {
        Self { session: Session::new([server.name()], false, routing, &log), servers: vec![server] }
    }

    /// Many servers as one, with tools and prompts named `server__name`.
    pub fn merged(servers: Vec<Arc<dyn Server>>, routing: Routing, log: Log) -> Self {
        Self {
            session: Session::new(servers.iter().map(|server| server.name()), true, routing, &log),
            servers,
        }
    }

    /// Serves the host until it has gone and the servers have ended, or none of them would start.
    /// Returns whether any did. A thread that is blocked on `input` stays behind.
    pub fn serve(self, input: impl Read + Send + 'static, output: impl Write + Send + 'static) -> bool {
        let (doorbell, rings) = mpsc::sync_channel(1);
        let state = Mutex::new(State { session: self.session, alarm: None, is_reader_waiting: false });
        let shared =
            Arc::new(Shared { state, changed: Condvar::new(), host: HostOutput::new(output), doorbell });
        let writer = Arc::downgrade(&shared);
        thread::spawn(move || {
            rings.iter().map_while(|()| writer.upgrade()).for_each(|shared| shared.flush())
        });

        let mut input = Some(input);
        let mut state = shared.state();
        loop {
            state.session.on_time(Instant::now());
            shared.post(&mut state);
            shared.ring();
            for index in state.session.take_starts() {
                let (shared, server) = (shared.clone(), self.servers[index].clone());
                thread::spawn(move || shared.tend(index, &*server));
            }
            if state.session.is_finished() {
                break;
            }
            // A refused launch reads nothing and writes nothing.
            if let Some(input) = input.take_if(|_| state.session.has_started()) {
                let shared = shared.clone();
                thread::spawn(move || shared.listen(input));
            }
            state.alarm = state.session.deadline();
            let nap =
                state.alarm.map_or(Duration::MAX, |alarm| alarm.saturating_duration_since(Instant::now()));
            state = shared.changed.wait_timeout(state, nap).unwrap_or_else(|_| abandon()).0;
        }
        let has_started = state.session.has_started();
        drop(state);
        shared.flush();
        has_started
    }
}

/// Wakes the timekeeper when a thread panics, so that the gateway ends and does not hang.
struct Alarm<'a>(&'a Shared);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.changed.notify_all();
        }
    }
}

impl Shared {
    fn listen(&self, input: impl Read) {
        for incoming in Reader::new(input) {
            let (congested, patience) = self.with_session(|session| {
                session.on_host(incoming);
                session.congestion()
            });
            match self.host.backlog() {
                0 => {}
                1..HOST_BACKLOG => self.ring(),
                _ => self.flush(),
            }
            congested.iter().for_each(|outbox| outbox.wait_for_room(patience));
            let mut state = self.state();
            while state.session.is_full() {
                state.is_reader_waiting = true;
                state = self.changed.wait(state).unwrap_or_else(|_| abandon());
            }
        }
        self.announce(Session::on_host_gone);
    }

    /// One life of one server.
    fn tend(self: &Arc<Self>, index: usize, server: &dyn Server) {
        let (mut connection, rules) = match server.start() {
            Ok(started) => started,
            Err(why) => return self.announce(|session| session.on_ended(index, &why)),
        };
        let errors = connection.relay_errors(&rules.sanitizer);
        let (mut strays, mut cleaned) = (Lines::new(&rules.sanitizer), Report::default());
        let shared = Arc::downgrade(self);
        let on_broken = move || {
            if let Some(shared) = shared.upgrade() {
                shared.announce(|session| session.on_input_closed(index));
            }
        };
        let outbox = match Outbox::watched(connection.input, on_broken) {
            Ok(outbox) => outbox,
            Err(cause) => return self.announce(|session| session.on_ended(index, &cause.to_string())),
        };
        let handle = connection.running.as_ref().map(Running::handle);
        self.announce(|session| session.on_started(index, rules, outbox, handle));

        let mut noise = Noise::default();
        for incoming in Reader::new(connection.output) {
            if let Incoming::Stray(line) = incoming {
                for found in noise.messages(&line) {
                    self.with_session(|session| session.on_message_in_noise(index, found));
                }
                let line = line + "\n";
                let (text, report) = strays.clean(&line);
                let text = if report.is_blocked() { format!("[{report}]\n").into() } else { text };
                let _ = io::stderr().write_all(text.as_bytes());
                cleaned.merge(report);
                continue;
            }
            self.with_session(|session| session.on_server(index, incoming));
            // Waiting here is what holds back a server that writes faster than the host reads.
            self.flush();
        }

        self.announce(|session| session.on_output_closed(index));
        let exit = connection.running.map(Running::wait);
        cleaned.merge(errors.and_then(|errors| errors.join().ok()).unwrap_or_default());
        self.with_session(|session| session.on_errors_cleaned(index, &cleaned));
        exit.iter().for_each(|exit| server.ended(exit));
        let why = match exit {
            Some(exit) => match exit.breach {
                Some(breach) => format!("it was stopped at {breach}"),
                None => format!("it ended with status {}", exit.status),
            },
            None => {
                let failure = connection.bridge.and_then(|bridge| bridge.wait().err());
                server.disconnected(failure.as_deref());
                failure.unwrap_or_else(|| "the connection to it ended".into())
            }
        };
        self.announce(|session| session.on_ended(index, &why));
    }

    fn with_session<T>(&self, action: impl FnOnce(&mut Session) -> T) -> T {
        let _on_panic = Alarm(self);
        let now = Instant::now();
        let mut state = self.state();
        state.session.set_time(now);
        let outcome = action(&mut state.session);
        self.post(&mut state);
        let is_sooner = |deadline| state.alarm.is_none_or(|alarm| deadline < alarm);
        if state.session.wants_start() || state.session.deadline().is_some_and(is_sooner) {
            self.changed.notify_all();
        }
        outcome
    }

    /// For what the timekeeper must hear of.
    fn announce(&self, action: impl FnOnce(&mut Session)) {
        self.with_session(action);
        self.changed.notify_all();
    }

    fn post(&self, state: &mut State) {
        state.session.settle().for_each(|message| self.host.push(message));
        if !state.session.is_full() && std::mem::take(&mut state.is_reader_waiting) {
            self.changed.notify_all();
        }
    }

    fn flush(&self) {
        if self.host.flush().is_err() {
            self.announce(Session::on_host_gone);
        }
    }

    fn ring(&self) {
        let _ = self.doorbell.try_send(());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|_| abandon())
    }
}

/// After a panic in a decision, no later one can be trusted.
fn abandon() -> ! {
    panic!("the gateway failed while it judged a message")
}
