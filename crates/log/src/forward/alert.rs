use std::io::{self, BufReader, Write};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use sha2::{Digest, Sha256};

use super::burst::Bursts;
use super::{Pending, Queue, warn};
use crate::folder::{Folder, LOCK_TIMEOUT};
use crate::{Entry, Event};

/// The command's `PATH` is fixed, because the host's may lead to places that a tool can write.
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

const PASSED_VARIABLES: [&str; 4] = ["HOME", "LANG", "USER", "SYSTEMROOT"];

/// What an alert counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trigger {
    /// A verification that found other content than was signed or pinned.
    HashMismatch,
    /// Anything that [`Entry::violation`] names.
    Violations,
    /// A command changed what is trusted: a tool, its settings, its pin, its manifest or a revocation.
    TrustChange,
    /// A tool did something that is not in its baseline.
    #[serde(alias = "new-behavior")]
    NewBehaviour,
}

/// A command that runs once for each burst of one tool's events, with the line that began the
/// burst on its standard input. Processes that share a log share their counts.
#[derive(Clone, Debug)]
pub struct Alert {
    /// The events that count.
    pub trigger: Trigger,
    /// How many of them must fall within the window.
    pub count: NonZeroU16,
    /// The length of that window.
    pub window: Duration,
    /// The program to run.
    pub program: PathBuf,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its working directory.
    pub cwd: PathBuf,
    /// The variables to pass on, beside `HOME`, `LANG` and `USER`.
    pub pass_env: Vec<String>,
}

impl Alert {
    pub(crate) fn into_queue(self, folder: Folder) -> Queue {
        let events = match self.trigger {
            Trigger::TrustChange => vec![Event::Trust],
            Trigger::NewBehaviour => vec![Event::Behaviour],
            _ => vec![Event::Verification, Event::Denial, Event::Limit, Event::Route, Event::Gap],
        };
        let (name, mut bursts) = (self.name(), Bursts::default());
        let deliver = move |entry: &Entry, pending: &Pending| {
            let counts = match self.trigger {
                Trigger::HashMismatch => entry.is_hash_mismatch(),
                Trigger::Violations => entry.violation().is_some(),
                Trigger::TrustChange => true,
                Trigger::NewBehaviour => entry.is_new_behaviour(),
            };
            if counts {
                self.count(&folder, &mut bursts, entry, pending);
            }
        };
        Queue::new(name, Some(events), deliver)
    }

    /// Counts an event in the file that all processes share. If that file cannot be used, this
    /// process counts alone, because a repeated alert is better than none.
    fn count(&self, folder: &Folder, bursts: &mut Bursts, entry: &Entry, pending: &Pending) {
        let shared = folder.create_locked(&folder.0.join(self.state_name()), LOCK_TIMEOUT).ok();
        if let Some(loaded) =
            shared.as_ref().and_then(|file| serde_json::from_reader(BufReader::new(file)).ok())
        {
            *bursts = loaded;
        }
        let rule = (self.count.get().into(), self.window.as_millis().try_into().unwrap_or(u64::MAX));
        let fire = || self.fire(entry, pending.clone()).inspect_err(|cause| warn(self.name(), cause)).is_ok();
        bursts.count(&entry.tool, entry.time.as_millisecond(), rule, fire);
        if let Some(mut file) = shared {
            let _ = file.set_len(0).and_then(|()| file.write_all(&serde_json::to_vec(bursts)?));
            // A process forked meanwhile would hold the lock past our close.
            let _ = file.unlock();
        }
    }

    fn fire(&self, entry: &Entry, pending: Pending) -> io::Result<()> {
        let passed = PASSED_VARIABLES.into_iter().chain(self.pass_env.iter().map(String::as_str));
        let mut command = Command::new(&self.program);
        command.args(&self.args).current_dir(&self.cwd).env_clear().env("PATH", PATH);
        command.envs(passed.filter_map(|name| Some((name, env::var_os(name)?))));
        // The command must not inherit our output, because the host waits for that to close.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // The command gets its own process group, because a host may kill ours after a refusal.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn()?;
        let (name, line) = (self.name(), entry.to_json() + "\n");
        let feed_and_wait = move || {
            // A command need not read its input.
            let _ = child.stdin.take().map(|mut input| input.write_all(line.as_bytes()));
            if let Some(status) = child.wait().ok().filter(|status| !status.success()) {
                warn(name, format_args!("it failed with {status}"));
            }
            drop(pending);
        };
        thread::Builder::new().name("alert".into()).spawn(feed_and_wait).map(drop)
    }

    fn name(&self) -> String {
        format!("the alert {}", self.program.display())
    }

    fn state_name(&self) -> String {
        let rule = format!("{:?}", (self.trigger, self.count, self.window, &self.program, &self.args));
        format!("alert.{}.json", base16ct::lower::encode_string(&Sha256::digest(rule)[..8]))
    }
}
