//! Tells the person what the sandbox did to a tool, and which setting would change that.

use mcp_verify_policy::Escaped;
use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_sandbox::{Event, Exit, Running};

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::Tool;
use crate::tool::grants::{self, Grant};

/// The statuses of a tool that succeeded, or that SIGHUP, SIGINT, SIGPIPE or SIGTERM ended.
const ORDINARY_STATUSES: [u8; 5] = [0, 129, 130, 141, 143];

pub(super) fn print_layers(running: &Running) {
    let layers: Vec<_> = running.layers().iter().map(ToString::to_string).collect();
    terminal::note(format_args!("mcp-verify: layers: {}", layers.join(", ")));
    for (layer, why) in running.absent() {
        terminal::note(format_args!("mcp-verify: without {layer}: {why}"));
    }
}

/// Prints why a tool ended, if the sandbox may have had a part in it, and returns the status to exit with.
pub fn exit(name: &str, tool: &Tool, exit: &Exit, is_explained: bool) -> Status {
    let limits = tool.sandbox.limits();
    let table = format!("[tools.{name}.sandbox]");
    let timed_out = exit.breach.is_some_and(|breach| breach.key == "timeout_ms");
    if let Some(breach) = exit.breach {
        let event = if timed_out { "timed out" } else { "was stopped" };
        terminal::note(format_args!("mcp-verify: {name} {event} at {breach}; raise it under {table}"));
    } else if !ORDINARY_STATUSES.contains(&exit.status) {
        // Where the kernel enforces one of these, it does so by failing a call, which only the tool sees.
        let silent = [
            ("memory_mb", limits.memory_mb),
            ("file_size_mb", limits.file_size_mb),
            ("scratch_mb", limits.scratch_mb),
        ];
        let silent: Vec<_> =
            silent.iter().filter_map(|(key, limit)| Some(format!("{key} = {}", (*limit)?))).collect();
        let advice = if is_explained { "" } else { " If it looked for a file in vain, --explain names it;" };
        terminal::note(format_args!(
            "mcp-verify: {name} ended with status {}.{advice} {table} has {}",
            exit.status,
            if silent.is_empty() { "its limits".into() } else { silent.join(", ") }
        ));
    }
    if timed_out { Status::TIMED_OUT } else { Status(exit.status) }
}

/// Says how to give the grants that a refusal wants, as the end of its description. A tool that is not in a
/// config yet has no `home`, and takes them as flags.
pub(super) fn remedy(home: Option<&Home>, name: &str, wanted: &[Grant]) -> String {
    if wanted.is_empty() {
        return String::new();
    }
    let warnings = warnings(wanted);
    match home {
        Some(home) => format!("{warnings}; to grant it, run: {}", grants::command(home, name, wanted)),
        None => wanted.iter().fold(format!("{warnings}; it needs"), |text, grant| format!("{text} {grant}")),
    }
}

pub(super) fn warnings(wanted: &[Grant]) -> String {
    wanted.iter().filter_map(Grant::warning).map(|warning| format!(" ({warning})")).collect()
}

/// Describes something that the sandbox refused. A path is escaped here, since the sanitiser would drop its
/// control characters and so name another.
pub(super) fn event(name: &str, event: &Event) -> String {
    let table = format!("[tools.{name}.sandbox]");
    let text = match event {
        Event::Read(path) => format!("may not read {}", Escaped(path.display())),
        Event::Write(path) => format!("may not write {}", Escaped(path.display())),
        Event::ReadOnly(path) => format!(
            "may not write {}, which no grant covers; if it has a setting for that place, give it one below ${{state}}",
            Escaped(path.display())
        ),
        Event::UnixSocket(path) => format!("may not connect to {}", Escaped(path.display())),
        Event::Unsupported(what) | Event::Credential(what) => what.clone(),
        Event::Network(refused) if refused.network.is_none() => {
            format!("may not reach {} at a private address", refused.host)
        }
        Event::Network(refused) => format!("may not reach {}", refused.host),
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
        Event::SetAside { from, to } => format!(
            "had saved {}, which would hide a grant or a signed file, or be loaded as code; it is now {}",
            from.display(),
            to.display()
        ),
        Event::Limit(limit) => format!("ran into {limit}; raise it under {table}"),
        other => format!("was refused: {other:?}"),
    };
    format!("{name} {text}")
}

/// Words a failure to launch for the host. Only its first line is given, since a parser's next ones quote the
/// config, which may hold tokens.
pub fn for_host(cause: &anyhow::Error) -> String {
    let text = format!("{cause:#}");
    format!("{:.500}", Escaped(Sanitizer::default().text(text.lines().next().unwrap_or_default()).0))
}
