//! Starts tools in the sandbox, and connects to remote servers.
//!
//! [`start`] is the only place where the program runs a tool's code, and [`connect`] is the only place where
//! it opens a session with a remote server. Both log the verification before anything runs or is sent, and
//! then the launch.

mod asked;
mod connected;
pub mod explain;
pub mod live;
mod log;
mod mask;
mod process;
mod refusals;
pub mod server;
pub mod signals;
pub mod trial;
mod watch;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use mcp_verify_gateway::Connection;
use mcp_verify_log::Event;
use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_sandbox::{Error, Profile, Running, Sandbox, Streams};
use mcp_verify_verifier::{Envelope, Manifest, SigningKey, Trust, VerifiedTool};
use serde_json::json;

use self::log::LaunchLog;
pub use self::refusals::collector;
use self::refusals::{Observer, Refusals};
use self::watch::Watch;
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::floor::Floor;
use crate::config::{Config, ToolName};
use crate::tool::local::LocalTool;
use crate::tool::personal::locale;
use crate::tool::remote::RemoteTool;
use crate::tool::report::{FLAT_CAVEAT, Report, Verdict};
use crate::tool::surface::Reviewed;
use crate::tool::{credentials, floor, rules};

/// Why a tool is started.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It runs once, for `exec`.
    Exec,
    /// It serves a host, for `run` or `serve`.
    Serve,
    /// It lists its definitions, for `add`, `update`, `adopt` or `approve`.
    Trial,
    /// It lists its definitions for `sign --surface`. A publisher's build machine may have nowhere to keep
    /// a log, so this is the only purpose that an unwritable log does not refuse.
    SigningTrial,
    /// It is npm, uv or pip, or the step that completes what they installed.
    Install,
    /// It runs a package's install scripts or builds it.
    Build,
}

/// The code to start, and the trust that it must meet.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A configured tool must meet every demand of the config and the lock.
    Configured(&'a LocalTool<'a>),
    /// Files that nobody has signed yet must match the manifest that was just made of them.
    Unsigned { root: &'a Path, manifest: &'a Manifest },
}

/// Everything that one launch needs.
#[derive(Clone)]
pub struct Request<'a> {
    pub config: &'a Config,
    /// The tool's name in the log.
    pub name: String,
    pub purpose: Purpose,
    pub subject: Subject<'a>,
    /// The grants, added to what [`crate::tool::profile::new`] returns.
    pub profile: Profile,
    pub args: Vec<OsString>,
    pub streams: Streams,
    /// Cleans the reports of what the sandbox refuses, since a tool can put a secret in a host's name.
    pub sanitizer: Sanitizer,
    /// Logs what the sandbox refuses without printing it, for a launch that repeats an earlier one.
    pub is_quiet: bool,
    pub observer: Option<Observer>,
}

/// A tool that was verified and started. Its exit is logged when `running` is waited for or dropped.
pub struct Launched {
    pub tool: VerifiedTool,
    pub running: Running,
    watch: Option<Arc<Watch>>,
}

impl<'a> Request<'a> {
    /// Prepares a configured tool with its configured grants. `more_args` follow the configured arguments.
    pub fn configured(local: &'a LocalTool<'a>, purpose: Purpose, more_args: &[OsString]) -> Result<Self> {
        let sanitizer = rules::sanitizer(local.tool)?;
        let mut profile = local.prepare_launch()?;
        profile.credentials =
            credentials::resolve(local, (purpose == Purpose::Trial).then(Default::default).as_ref())?;
        let request = Self::new(local.config, purpose, Subject::Configured(local), profile);
        Ok(Self { args: local.args(more_args), sanitizer, ..request })
    }

    /// Prepares a step of the install of `tool`, under whose name it is logged. It is quiet, since the usual
    /// reports of a refusal name a tool's settings, and a step has none.
    pub fn install_step(
        config: &'a Config,
        tool: &ToolName,
        purpose: Purpose,
        subject: Subject<'a>,
        profile: Profile,
    ) -> Self {
        Self { name: tool.to_string(), is_quiet: true, ..Self::new(config, purpose, subject, profile) }
    }

    /// A request with no arguments and with all three streams piped.
    pub fn new(config: &'a Config, purpose: Purpose, subject: Subject<'a>, profile: Profile) -> Self {
        let (name, args, sanitizer) = (profile.name.clone(), Vec::new(), Sanitizer::default());
        Self {
            config,
            name,
            purpose,
            subject,
            profile,
            args,
            streams: Streams::PipeAll,
            sanitizer,
            is_quiet: false,
            observer: None,
        }
    }
}

/// Verifies a tool into its sandbox and starts it there. Pass an error to [`report_refusal`].
pub fn start(mut request: Request<'_>) -> Result<Launched> {
    let log = LaunchLog::new(request.config, &request.name, request.purpose);
    let floor = apply_floor(&mut request, &log)?;
    let Request { ref name, purpose, subject, ref args, streams, .. } = request;
    let mut profile = request.profile.clone();
    if !matches!(purpose, Purpose::Exec | Purpose::Build) {
        // A server lives as long as its client wants it, and the client or the guard times each call.
        (profile.limits.timeout_ms, profile.limits.cpu_seconds) = (None, None);
    }

    let prints_layers = profile.explain && matches!(subject, Subject::Configured(_));
    let mut sandbox = Sandbox::new(profile);

    let tool = match subject {
        Subject::Configured(local) => {
            if local.settings.flat && local.pin.is_none() {
                terminal::warn(FLAT_CAVEAT);
            }
            // This logs a refusal itself.
            let tool = local.verify_into(&sandbox).map_err(Error::Refused)?;
            if let Some(cache) = local.compile_cache(&tool).map_err(Error::Refused)? {
                sandbox = cache.apply(sandbox, &tool);
            }
            if local.settings.locale.is_none() {
                let pinned = Reviewed::new(tool.manifest().surface(), local.pin)?.latest();
                sandbox = sandbox.with_defaults(locale::zone_only(&pinned));
            }
            tool
        }
        Subject::Unsigned { root, manifest } => {
            let (trust, envelope) = self_signed(manifest)?;
            trust.verify_envelope(root, &envelope, Some(&sandbox)).inspect_err(|refusal| {
                log.record(Event::Verification, Verdict::refused(name, refusal).log_fields());
            })?
        }
    };
    let (passed, digest) = match subject {
        Subject::Configured(LocalTool { settings, .. }) => {
            (Verdict::passed(name, &tool).of(settings), settings.pinned_digest(tool.digest()))
        }
        Subject::Unsigned { .. } => (Verdict::passed(name, &tool), tool.digest()),
    };
    log.require(Event::Verification, passed.log_fields())?;

    let watch = Watch::new(&request, &tool, &log).map(Arc::new);
    let refusals = Arc::new(Refusals::new(&request, floor.clone(), log.clone(), watch.clone()));
    let (repeated, watcher) = (refusals.clone(), watch.clone());
    let sandbox = sandbox
        .on_event(move |event| refusals.on_new(event))
        .on_repeated_event(move |event| drop(repeated.observe(event)))
        .on_activity(move |activity| watcher.iter().for_each(|watch| watch.on_activity(activity.clone())));

    let launched = sandbox.launch(&tool, args, streams).map_err(|cause| match cause {
        Error::Unsafe(_) => floor::check_layers(&floor).map_or_else(Error::Refused, |()| cause),
        other => other,
    });
    let mut running = launched.inspect_err(|cause| {
        log.record(Event::Denial, json!({"rule": "launch", "action": "launch", "reason": cause.to_string()}));
    })?;
    let (version, layers) = (tool.manifest().version(), running.layers());
    log.require(Event::Launch, json!({"version": version, "digest": digest, "layers": layers}))?;
    running.on_exit(move |exit| log.exited(exit));
    if prints_layers {
        explain::print_layers(&running);
    }
    watch.iter().for_each(|watch| watch.on_launch());
    Ok(Launched { tool, running, watch })
}

/// Puts a launch under the administrator's floor, and logs a refusal.
fn apply_floor(request: &mut Request<'_>, log: &LaunchLog) -> Result<Arc<Floor>> {
    let (floor, profile) = (request.config.floor()?, &mut request.profile);
    let root = match request.subject {
        Subject::Configured(local) => &local.path,
        Subject::Unsigned { root, .. } => root,
    };
    if matches!(request.purpose, Purpose::Install | Purpose::Build) {
        // These grants are ours, so the person could not take one out.
        profile.read.retain(|path| floor.check_outside(path).is_ok());
    }
    floor::confine(floor, profile, root).map_err(|refusal| {
        log.record(Event::Verification, Verdict::refused(&request.name, &refusal).log_fields());
        Error::Refused(refusal)
    })?;
    Ok(floor.clone())
}

/// Logs a session with a remote server, and opens it. The caller has admitted the server, or is about to
/// pin it, and calls [`LaunchLog::disconnected`] when the session ends.
fn connect(remote: &RemoteTool<'_>, log: &LaunchLog) -> Result<Connection> {
    log.require(Event::Verification, remote.verdict(&Ok(())).log_fields())?;
    let connection = remote.connection()?;
    let launch =
        json!({"digest": remote.digest(), "layers": [], "remote": remote.origin(), "code": "unverified"});
    log.require(Event::Launch, launch)?;
    Ok(connection)
}

/// Signs a manifest with a key that is thrown away, since the sandbox takes only a verified tool. That proves
/// that what runs is what was just hashed, and leaves no signature on a manifest that nobody has accepted.
pub fn self_signed(manifest: &Manifest) -> Result<(Trust, Envelope)> {
    let key = SigningKey::from_pem(SigningKey::generate_pem()?.0.as_bytes())?;
    let mut envelope = Envelope::new(manifest)?;
    envelope.sign(&key)?;
    Ok((Trust::new([key.public_key().clone()]), envelope))
}

/// Prints why a launch was refused, and returns the status for that. Any other failure is passed on.
pub fn report_refusal(name: &str, failure: anyhow::Error) -> Result<Status> {
    match failure.downcast_ref() {
        Some(Error::Refused(refusal)) => {
            Report::new(vec![Verdict::refused(name, refusal)]).page().print_to_stderr()
        }
        Some(Error::Unsafe(why)) => terminal::note(format_args!("refused: {name}: {why}")),
        _ => return Err(failure),
    }
    Ok(Status::LAUNCH_REFUSED)
}
