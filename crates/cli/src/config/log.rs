//! `[log]`, which sets the size of the security log, its syslog receivers and its alerts.

use std::num::{NonZeroU16, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use mcp_verify_log::{self as log, Log, Syslog, Trigger};
use serde::Deserialize;

use crate::base::home::Home;

const DEFAULT_MAX_MB: u64 = 64;
const DEFAULT_WINDOW_MS: u64 = 60_000;

/// The largest `count` of an alert. Each event rewrites a file that holds up to this many times.
const MAX_COUNT: u16 = 1000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    max_mb: Option<NonZeroU64>,
    syslog: Vec<Receiver>,
    alert: Vec<Alert>,
}

/// `[[log.syslog]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Receiver {
    url: String,
    facility: Option<String>,
    events: Option<Vec<String>>,
}

/// `[[log.alert]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Alert {
    on: Trigger,
    command: Vec<String>,
    count: Option<NonZeroU16>,
    window_ms: Option<NonZeroU64>,
    #[serde(default)]
    pass_env: Vec<String>,
}

/// Flushes the log when the config is dropped, since threads that hold clones of the log may never end.
pub(super) struct FlushOnDrop(pub Log);

impl Drop for FlushOnDrop {
    fn drop(&mut self) {
        self.0.flush();
    }
}

impl Settings {
    /// Lists the code that alerts run outside the sandbox: each program, and each file that an argument
    /// names, since that may be a script.
    pub fn programs(&self, home: &Home) -> impl Iterator<Item = PathBuf> {
        let words = self
            .alert
            .iter()
            .flat_map(|alert| alert.command.iter().map(|word| home.resolve(word)).enumerate());
        words.filter(|(index, path)| *index == 0 || path.is_file()).map(|(_, path)| path)
    }

    /// Lists the command of each alert.
    pub fn commands(&self) -> impl Iterator<Item = &[String]> {
        self.alert.iter().map(|alert| alert.command.as_slice())
    }

    /// Opens the log with no receiver or alert and no lower limit, for as long as the settings are not accepted.
    pub(super) fn open_locally(&self, home: &Home) -> FlushOnDrop {
        let max_mb = self.max_mb.map_or(0, NonZeroU64::get).max(DEFAULT_MAX_MB);
        FlushOnDrop(Log::forwarding(home.logs(), max_mb, Vec::new(), Vec::new()))
    }

    pub(super) fn open(&self, home: &Home) -> Result<FlushOnDrop> {
        let receivers = self.syslog.iter().map(Receiver::build).collect::<Result<Vec<_>, _>>();
        let receivers = receivers.map_err(Error::msg).context("[[log.syslog]]")?;
        let alerts = self.alert.iter().map(|alert| alert.build(home));
        let alerts = alerts.collect::<Result<Vec<_>>>().context("[[log.alert]]")?;
        let max_mb = self.max_mb.map_or(DEFAULT_MAX_MB, NonZeroU64::get);
        Ok(FlushOnDrop(Log::forwarding(home.logs(), max_mb, receivers, alerts)))
    }
}

impl Receiver {
    fn build(&self) -> Result<Syslog, String> {
        let mut receiver = Syslog::new(&self.url)?;
        if let Some(facility) = &self.facility {
            receiver = receiver.facility(facility)?;
        }
        if let Some(events) = &self.events {
            receiver = receiver.events(events.clone())?;
        }
        Ok(receiver)
    }
}

impl Alert {
    fn build(&self, home: &Home) -> Result<log::Alert> {
        let Some((program, args)) = self.command.split_first() else {
            bail!("`command` is empty; give a program's path, then its arguments")
        };
        ensure!(
            program.contains(std::path::is_separator),
            "{program:?} is not a path, and PATH is not searched; write its full path, or ./NAME for one \
             beside the config"
        );
        let count = self.count.unwrap_or(NonZeroU16::MIN);
        ensure!(count.get() <= MAX_COUNT, "`count` is above the limit of {MAX_COUNT}");
        let window = Duration::from_millis(self.window_ms.map_or(DEFAULT_WINDOW_MS, NonZeroU64::get));
        let (program, cwd, pass_env) = (home.resolve(program), home.resolve(""), self.pass_env.clone());
        Ok(log::Alert { trigger: self.on, count, window, program, args: args.into(), cwd, pass_env })
    }
}
