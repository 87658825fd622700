//! Verifies and starts a configured tool, and tells the operator what its sandbox refuses.

use std::ffi::OsString;

use anyhow::Result;
use mcp_verify_log::{Event as LogEvent, Log};
use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_sandbox::{Error, Event, Exit, Profile, Running, Sandbox, Streams};
use mcp_verify_verifier::VerifiedTool;
use serde_json::json;

use crate::base::log::record_or_warn;
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::{Config, Tool, ToolName};
use crate::store;
use crate::tool::local::LocalTool;
use crate::tool::personal::{self, locale};
use crate::tool::report::{FLAT_CAVEAT, Report, Verdict};
use crate::tool::surface::Reviewed;
use crate::tool::{rules, saved_files};

pub fn start(
    local: &LocalTool<'_>,
    mut profile: Profile,
    args: &[OsString],
    streams: Streams,
) -> Result<(VerifiedTool, Running), Error> {
    store::hold(&local.config.home, local.tool);
    if local.settings.flat && local.pin.is_none() {
        terminal::warn(FLAT_CAVEAT);
    }
    let (name, explain, log) = (local.name.to_string(), profile.explain, local.config.log());
    let sanitizer = rules::sanitizer(local.tool).map_err(|cause| Error::Failed(cause.to_string()))?;
    prepare(local, &mut profile).map_err(|cause| Error::Failed(format!("{cause:#}")))?;
    let mut sandbox = Sandbox::new(profile).on_event(observer(name.clone(), log.clone(), sanitizer));
    let tool = local.verify_into(Some(&sandbox))?;
    Verdict::passed(&name, &tool).record(&log).map_err(unlogged)?;
    if local.settings.locale.is_none() {
        let reviewed = Reviewed::new(tool.manifest().surface(), local.pin);
        let pinned = reviewed.map_err(|cause| Error::Failed(format!("{cause:#}")))?.latest();
        sandbox = sandbox.with_defaults(locale::zone_only(&pinned));
    }

    let running = sandbox.launch(&tool, &local.args(args), streams).inspect_err(|cause| {
        record_or_warn(
            &log,
            LogEvent::Denial,
            &name,
            json!({"rule": "launch", "action": "launch", "reason": cause.to_string()}),
        );
    })?;
    let launch =
        json!({"version": tool.manifest().version(), "digest": tool.digest(), "layers": running.layers()});
    log.record(LogEvent::Launch, &name, launch).map_err(unlogged)?;
    if explain {
        let layers: Vec<_> = running.layers().iter().map(ToString::to_string).collect();
        terminal::note(format_args!("mcp-verify: layers: {}", layers.join(", ")));
        for (layer, why) in running.absent() {
            terminal::note(format_args!("mcp-verify: without {layer}: {why}"));
        }
    }
    Ok((tool, running))
}

fn prepare(local: &LocalTool<'_>, profile: &mut Profile) -> Result<()> {
    if local.settings.saves_beside.is_some() {
        saved_files::write_modules(&local.config.home)?;
    }
    // A tool with no grant on a path can reach no repository, so it does not learn who the person is.
    let grants = &local.tool.sandbox;
    if grants.read.is_empty() && grants.write.is_empty() { Ok(()) } else { personal::provide(profile) }
}

pub fn unlogged(cause: std::io::Error) -> Error {
    Error::Unsafe(format!("launches are denied while the security log cannot be written: {cause}"))
}

/// Prints a refusal and gives its status. Any other failure is passed on.
pub fn refuse(name: &str, error: Error) -> Result<Status> {
    match error {
        Error::Refused(refusal) => {
            Report::new(vec![Verdict::refused(name, &refusal)]).page().print_to_stderr()
        }
        Error::Unsafe(why) => terminal::note(format_args!("refused: {name}: {why}")),
        failure => return Err(failure.into()),
    }
    Ok(Status::LAUNCH_REFUSED)
}

fn observer(name: String, log: Log, sanitizer: Sanitizer) -> impl Fn(&Event) + Send + Sync {
    move |event| {
        // A tool can spell a secret in the name of a host.
        let text = sanitizer.text(&describe(&name, event)).0.into_owned();
        terminal::note(format_args!("mcp-verify: {text}"));
        let denial = |action: &str, reason: &str| {
            (LogEvent::Denial, json!({"rule": "sandbox", "action": action, "reason": reason}))
        };
        let (kind, fields) = match event {
            Event::Limit(breach) => (LogEvent::Limit, json!(breach)),
            // The path may be an argument's value.
            Event::Read(_) | Event::Write(_) => denial("file", "a path is not granted"),
            Event::Protected(_) => denial("file", "another program would run the file"),
            Event::Link(_) => denial("file", "a link could lead to a tool's own folders"),
            Event::Replaced(_) => denial("file", &text),
            _ => denial("network", &text),
        };
        record_or_warn(&log, kind, &name, fields);
    }
}

/// Logs a tool's end, and says why it ended where the sandbox may have had a part in it.
pub fn conclude(config: &Config, (name, tool): (&ToolName, &Tool), exit: &Exit) -> Status {
    let (log, limits) = (config.log(), tool.sandbox.limits());
    exit.breach.iter().for_each(|breach| record_or_warn(&log, LogEvent::Limit, name.as_str(), json!(breach)));
    record_or_warn(&log, LogEvent::Exit, name.as_str(), json!({"status": exit.status, "usage": exit.usage}));
    let table = format!("[tools.{name}.sandbox]");
    let timed_out = exit.breach.is_some_and(|breach| breach.key == "timeout_ms");
    if let Some(breach) = exit.breach {
        let event = if timed_out { "timed out" } else { "was stopped" };
        terminal::note(format_args!("mcp-verify: {name} {event} at {breach}; raise it under {table}"));
    } else if !matches!(exit.status, 0 | 129 | 130 | 141 | 143) {
        // The kernel enforces these by failing a call, which only the tool sees.
        let silent = [
            ("memory_mb", limits.memory_mb),
            ("file_size_mb", limits.file_size_mb),
            ("scratch_mb", limits.scratch_mb),
        ];
        let silent: Vec<_> =
            silent.iter().filter_map(|(key, limit)| Some(format!("{key} = {}", (*limit)?))).collect();
        terminal::note(format_args!(
            "mcp-verify: {name} ended with status {}. If it lacked a path or host, --explain names it; {table} has {}",
            exit.status,
            if silent.is_empty() { "its limits".into() } else { silent.join(", ") }
        ));
    }
    if timed_out { Status::TIMED_OUT } else { Status(exit.status) }
}

pub fn describe(name: &str, event: &Event) -> String {
    let table = format!("[tools.{name}.sandbox]");
    let wanted = |verb: &str, key: &str, what: &str| {
        format!("may not {verb} {what}; to grant it, add {key} = [{}] under {table}", toml::Value::from(what))
    };
    let text = match event {
        Event::Read(path) => wanted("read", "read", &path.to_string_lossy()),
        Event::Write(path) => {
            let existing = path.ancestors().find(|path| path.exists()).unwrap_or(path).to_string_lossy();
            format!(
                "may not write {}; to grant it, add write = [{}] under {table}",
                path.display(),
                toml::Value::from(&*existing)
            )
        }
        Event::Network(grant) => wanted("reach", "network", grant),
        Event::Private(host) => wanted("reach a private address as", "private", host),
        Event::Socket => {
            "opened a network socket and has no `network` grant; --explain names the hosts that it wants"
                .into()
        }
        Event::Connection(why) => format!("could not connect: {why}"),
        Event::Protected(path) => format!(
            "may not make or change {}: Git, a shell, an editor or a host runs what is there without asking, \
             so no grant covers it; make the change yourself",
            path.display()
        ),
        Event::Link(path) => format!(
            "may not put a link at {}: it could lead to a tool's state or scratch, where any file can be \
             planted; make the link yourself",
            path.display()
        ),
        Event::Replaced(path) => format!(
            "is stopped, since {} was replaced and the new one cannot be shared with it; start it again",
            path.display()
        ),
        Event::Limit(limit) if limit.key == "seal_mb" => {
            format!("runs unsealed, since its tree is above {limit}; raise it under {table}")
        }
        Event::Limit(limit) => format!("ran into {limit}; raise it under {table}"),
        other => format!("was refused: {other:?}"),
    };
    format!("{name} {text}")
}
