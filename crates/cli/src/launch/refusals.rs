//! Passes on what the sandbox refuses: to standard error, the log, the baseline, the record that `grant`
//! reads, and the launch's own observer.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_sandbox::Event;

use super::log::LaunchLog;
use super::watch::Watch;
use super::{Purpose, Request, Subject, explain};
use crate::base::home::Home;
use crate::base::terminal;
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
    pub fn new(request: &Request<'_>, log: LaunchLog, watch: Option<Arc<Watch>>) -> Self {
        Self {
            watch,
            home: request.config.home.clone(),
            name: request.profile.name.clone(),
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
        let text = self.sanitizer.text(&explain::event(&self.name, event)).0.into_owned();
        let mut wanted = Grant::wanted_by(event);
        wanted.retain(|grant| self.sanitizer.text(&grant.value).0 == grant.value);
        self.observer.iter().for_each(|observer| observer(event, &text, &wanted));
        (text, wanted)
    }
}
