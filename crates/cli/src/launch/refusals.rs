//! Passes on what the sandbox refuses: to standard error, the log, the baseline, the record that `grant`
//! reads, and the launch's own observer.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use mcp_verify_policy::Escaped;
use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_sandbox::Event;
use mcp_verify_verifier::Refusal;

use super::log::LaunchLog;
use super::watch::Watch;
use super::{Purpose, Request, Subject, explain};
use crate::base::home::Home;
use crate::base::terminal;
use crate::config::floor::Floor;
use crate::tool::grants::{self, Grant};

/// Is told of every refusal, repeated ones too, with its description and the grants that would allow it.
pub type Observer = Arc<dyn Fn(&Event, &str, &[Grant]) + Send + Sync>;

/// Returns an observer that collects the grants which a launch lacks, as many as a person could look through.
pub fn collector() -> (Option<Observer>, Receiver<Grant>) {
    let (sender, collected) = mpsc::sync_channel(1000);
    let collect = move |_: &Event, _: &str, wanted: &[Grant]| {
        wanted.iter().for_each(|grant| _ = sender.try_send(grant.clone()))
    };
    (Some(Arc::new(collect)), collected)
}

pub(super) struct Refusals {
    home: Home,
    floor: Arc<Floor>,
    name: String,
    log: LaunchLog,
    sanitizer: Sanitizer,
    observer: Option<Observer>,
    purpose: Purpose,
    watch: Option<Arc<Watch>>,
    is_configured: bool,
    is_quiet: bool,
}

impl Refusals {
    pub fn new(request: &Request<'_>, floor: Arc<Floor>, log: LaunchLog, watch: Option<Arc<Watch>>) -> Self {
        Self {
            watch,
            home: request.config.home.clone(),
            name: request.profile.name.clone(),
            floor,
            log,
            sanitizer: request.sanitizer.clone(),
            observer: request.observer.clone(),
            purpose: request.purpose,
            is_configured: matches!(request.subject, Subject::Configured(_)),
            is_quiet: request.is_quiet,
        }
    }

    /// Takes a refusal that has not been reported in this launch.
    pub fn on_new(&self, event: &Event) {
        let (text, wanted) = self.observe(event);
        if !self.is_quiet {
            let remedy = explain::remedy(self.is_configured.then_some(&self.home), &self.name, &wanted);
            terminal::note(format_args!("mcp-verify: {text}{remedy}"));
        }
        self.log.sandbox_event(event, &text, &wanted);
        self.watch.iter().for_each(|watch| watch.on_refusal(event, &wanted));
        if matches!(self.purpose, Purpose::Exec | Purpose::Serve | Purpose::Trial)
            && let Err(cause) =
                grants::record(&self.home, &self.name, &wanted, self.purpose == Purpose::Trial)
        {
            terminal::warn(format_args!("`mcp-verify grant {}` will not list that: {cause:#}", self.name));
        }
    }

    /// Tells the observer of a refusal, and returns what it was told. Neither part holds a secret.
    pub fn observe(&self, event: &Event) -> (String, Vec<Grant>) {
        let (mut text, mut wanted) = (explain::event(&self.name, event), Grant::wanted_by(event));
        if let Some(refusal) = self.forbidden(event, &wanted) {
            text = format!("{} was refused: {}", self.name, Escaped(&refusal.findings()[0].message));
            wanted.clear();
        }
        let text = self.sanitizer.text(&text).0.into_owned();
        wanted.retain(|grant| self.sanitizer.text(&grant.value).0 == grant.value);
        self.observer.iter().for_each(|observer| observer(event, &text, &wanted));
        (text, wanted)
    }

    /// Why no grant could allow what was refused, if the administrator's floor rules that out.
    fn forbidden(&self, event: &Event, wanted: &[Grant]) -> Option<Refusal> {
        let path = match event {
            Event::Read(path) | Event::Write(path) | Event::ReadOnly(path) => Some(path),
            _ => None,
        };
        let of_path = path.and_then(|path| self.floor.check_outside(path).err());
        of_path.or_else(|| wanted.iter().find_map(|grant| grant.check_floor(&self.floor).err()))
    }
}
