//! Holds what a running tool does to its baseline, and logs what it does for the first time.

use std::collections::HashSet;
use std::sync::Once;

use jiff::Timestamp;
use mcp_verify_log::Event;
use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_sandbox::{self as sandbox, Activity};
use mcp_verify_verifier::VerifiedTool;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::asked::Asked;
use super::log::LaunchLog;
use super::{Purpose, Request, Subject};
use crate::base::home::Home;
use crate::base::terminal;
use crate::tool::baseline::{self, Baseline, Behaviour, Release, Standing};
use crate::tool::grants::{Grant, Kind};

/// Beyond this many behaviours in one launch, each is looked up in the file again.
const MAX_REMEMBERED: usize = 1000;
const UNNAMED_PROGRAM: &str = "a program from memory or a folder that it can write";

pub struct Watch {
    home: Home,
    name: String,
    release: Release,
    log: LaunchLog,
    sanitizer: Sanitizer,
    asked: Mutex<Asked>,
    /// What this launch has already held to the baseline.
    judged: Mutex<HashSet<Behaviour>>,
    warning: Once,
}

impl Watch {
    /// Only real use is watched. A trial may lack its grants, and a build is not the tool.
    pub(super) fn new(request: &Request<'_>, tool: &VerifiedTool, log: &LaunchLog) -> Option<Self> {
        let is_in_use = matches!(
            (request.subject, request.purpose),
            (Subject::Configured(_), Purpose::Exec | Purpose::Serve)
        );
        is_in_use.then(|| Self {
            home: request.config.home.clone(),
            name: request.name.clone(),
            release: Release { version: tool.manifest().version().to_string(), digest: tool.digest() },
            log: log.clone(),
            sanitizer: request.sanitizer.clone(),
            asked: Asked::new(&request.args).into(),
            judged: Mutex::default(),
            warning: Once::new(),
        })
    }

    pub(super) fn on_launch(&self) {
        self.edit(|baseline| baseline.count_launch(&self.release, Timestamp::now()));
    }

    pub(super) fn on_request(&self, method: &str, params: &Value) {
        self.asked.lock().note(method, params);
    }

    pub(super) fn on_activity(&self, activity: Activity) {
        match activity {
            Activity::Reached(host) => self.judge(Behaviour::Host(host.clone()), &host),
            Activity::Started(Some(name)) => self.judge(Behaviour::Program(name.clone()), &name),
            Activity::Started(None) => self.judge(Behaviour::Program(UNNAMED_PROGRAM.into()), ""),
            Activity::Sent(bytes) => self.judge(Behaviour::Sent(bytes), ""),
            _ => {}
        }
    }

    pub(super) fn on_refusal(&self, event: &sandbox::Event, wanted: &[Grant]) {
        use sandbox::Event::*;
        let name = match event {
            Network(refused) => refused.host.to_string(),
            Read(path) | Write(path) | UnixSocket(path) | Protected(path) => {
                path.file_name().unwrap_or_default().to_string_lossy().into()
            }
            _ => return,
        };
        let what = match wanted.iter().find(|grant| grant.kind != Kind::Private) {
            Some(grant) => grant.to_string(),
            None if matches!(event, Protected(_)) => format!("a change to {name}"),
            None => name.clone(),
        };
        self.judge(Behaviour::Refusal(what), &name);
    }

    /// `name` is what a request for this behaviour would hold.
    fn judge(&self, behaviour: Behaviour, name: &str) {
        let mut judged = self.judged.lock();
        if judged.contains(&behaviour) {
            return;
        }
        // A tool can put a secret in a host's name.
        let clean = |text: &str| format!("{:.300}", self.sanitizer.text(text).0);
        let cleaned = match &behaviour {
            Behaviour::Host(text) => Behaviour::Host(clean(text)),
            Behaviour::Program(text) => Behaviour::Program(clean(text)),
            Behaviour::Refusal(text) => Behaviour::Refusal(clean(text)),
            Behaviour::Sent(bytes) => Behaviour::Sent(*bytes),
        };
        let is_requested = self.asked.lock().names(name);
        let observe = |baseline: &mut Baseline| {
            baseline.observe(&cleaned, is_requested, &self.release, Timestamp::now())
        };
        let Some(standing) = self.edit(observe) else { return };
        if judged.len() < MAX_REMEMBERED {
            judged.insert(behaviour);
        }
        // The log never holds a call's arguments, nor a refused path, which may be one.
        if let Some(standing) = standing.filter(|standing| *standing != Standing::Requested) {
            let mut fields = json!(cleaned);
            if matches!(cleaned, Behaviour::Refusal(_)) {
                fields["value"].take();
            }
            fields["version"] = json!(self.release.version);
            fields["new"] = json!(standing.is_new());
            fields["updated"] = json!(standing == Standing::NewAfterUpdate);
            self.log.record(Event::Behaviour, fields);
        }
    }

    /// A baseline only reports, so a tool goes on without one.
    fn edit<T>(&self, change: impl Fn(&mut Baseline) -> T) -> Option<T> {
        let warn = |cause| {
            self.warning.call_once(|| {
                terminal::warn(format_args!("{} is not held to a baseline: {cause:#}", self.name))
            })
        };
        baseline::edit(&self.home, &self.name, change).map_err(warn).ok()
    }
}
