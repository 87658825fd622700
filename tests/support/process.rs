//! Child processes under a watchdog, so that a hang fails one test instead of stalling the suite.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::Outcome;

/// Far above what any step needs on a loaded machine: it catches hangs and measures nothing.
const WATCHDOG: Duration = Duration::from_secs(120);

/// How long an abandoned process gets to stop its own children.
const GRACE: Duration = Duration::from_secs(5);

/// Runs any command under the watchdog.
pub trait Launch {
    /// Starts the command with all three standard streams piped.
    #[track_caller]
    fn start(&mut self) -> Running {
        self.start_with_stderr(Stdio::piped())
    }

    /// Starts the command with its standard error sent elsewhere, so that the outcome lacks it.
    fn start_with_stderr(&mut self, stderr: impl Into<Stdio>) -> Running;

    /// Runs the command to its end, with empty input.
    #[track_caller]
    fn finish(&mut self) -> Outcome {
        self.start().finish()
    }
}

impl Launch for Command {
    #[track_caller]
    fn start_with_stderr(&mut self, stderr: impl Into<Stdio>) -> Running {
        let command = format!("{:?} {:?}", self.get_program(), self.get_args().collect::<Vec<_>>());
        let spawned = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command}: {error}"));
        Running {
            stdin: Some(feed(child.stdin.take().unwrap())),
            stdout: drain(child.stdout.take().unwrap()),
            stderr: child.stderr.take().map_or_else(|| channel().1, drain),
            child,
            command,
        }
    }
}

/// A started process. Dropping it stops the process.
pub struct Running {
    child: Child,
    command: String,
    stdin: Option<Sender<Vec<u8>>>,
    stdout: Receiver<Vec<u8>>,
    stderr: Receiver<Vec<u8>>,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Queues bytes for standard input. Never blocks.
    pub fn send(&self, bytes: impl Into<Vec<u8>>) {
        // A process that stopped reading shows up in the next `line` or in its outcome.
        let _ = self.stdin.as_ref().unwrap().send(bytes.into());
    }

    /// The next line of standard output, without its line end.
    #[track_caller]
    pub fn line(&mut self) -> String {
        match self.stdout.recv_timeout(WATCHDOG) {
            Ok(line) => String::from_utf8_lossy(&line).trim_end_matches('\n').to_owned(),
            Err(RecvTimeoutError::Timeout) => self.hung("printed no line"),
            Err(RecvTimeoutError::Disconnected) => panic!("expected another line\n{}", self.outcome()),
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes standard input and waits. The outcome holds the output that `line` did not take.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.stdin = None;
        self.outcome()
    }

    /// Like `finish`, for a step that takes minutes on a loaded machine, such as a large install.
    #[track_caller]
    pub fn finish_slowly(mut self) -> Outcome {
        self.stdin = None;
        self.wait(3 * WATCHDOG);
        self.outcome()
    }

    /// Waits with standard input still open.
    #[track_caller]
    pub fn outcome(&mut self) -> Outcome {
        let Some(status) = self.wait(WATCHDOG) else { self.hung("did not exit") };
        let (Some(stdout), Some(stderr)) = (rest(&self.stdout), rest(&self.stderr)) else {
            self.hung("left a process behind that holds its output open")
        };
        Outcome { command: self.command.clone(), status, stdout, stderr }
    }

    fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + limit;
        loop {
            let status = self.child.try_wait().unwrap();
            if status.is_some() || Instant::now() > deadline {
                return status;
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    #[track_caller]
    fn hung(&self, what: &str) -> ! {
        let stderr: Vec<u8> = self.stderr.try_iter().flatten().collect();
        panic!("{} {what}\nstderr:\n{}", self.command, String::from_utf8_lossy(&stderr))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            if let Ok(None) = self.child.try_wait() {
                self.signal(signal);
                self.wait(GRACE);
            }
        }
    }
}

fn feed(mut pipe: impl Write + Send + 'static) -> Sender<Vec<u8>> {
    let (sender, chunks) = channel::<Vec<u8>>();
    thread::spawn(move || chunks.iter().try_for_each(|chunk| pipe.write_all(&chunk)));
    sender
}

fn drain(pipe: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, lines) = channel();
    thread::spawn(move || {
        let mut pipe = BufReader::new(pipe);
        loop {
            let mut line = Vec::new();
            if !matches!(pipe.read_until(b'\n', &mut line), Ok(1..)) || sender.send(line).is_err() {
                return;
            }
        }
    });
    lines
}

/// Everything up to the end of a stream, or `None` if it never ends.
fn rest(lines: &Receiver<Vec<u8>>) -> Option<String> {
    let deadline = Instant::now() + WATCHDOG;
    let mut bytes = Vec::new();
    loop {
        match lines.recv_timeout(deadline.checked_duration_since(Instant::now())?) {
            Ok(line) => bytes.extend(line),
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => return Some(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }
}
