use anyhow::{Context, Result};
use mcp_verify_verifier::{Code, Digest, Finding, Pin};

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::lockfile::Lock;
use crate::config::{Config, Edit, Tool, ToolName};
use crate::tool::local::LocalTool;
use crate::tool::remote::RemoteTool;
use crate::tool::report::{REMOTE_CAVEAT, Verdict};

#[derive(clap::Args, Default)]
pub struct Args {
    /// The tools to pin [default: all, as does the first lock]
    names: Vec<String>,
    /// Accept a version below the pinned one
    #[arg(long)]
    allow_downgrade: bool,
    /// Pin the digest of each tool's runtime too, from now on
    #[arg(long, conflicts_with = "no_runtime")]
    runtime: bool,
    /// Stop pinning the runtime
    #[arg(long)]
    no_runtime: bool,
    /// Accepted for scripts; `lock` asks nothing
    #[arg(long, hide = true)]
    yes: bool,
}

impl Args {
    pub fn moving(allow_downgrade: bool) -> Self {
        Self { allow_downgrade, ..Self::default() }
    }
}

pub fn run(home: Home, args: &Args) -> Result<Status> {
    Config::require_file(&home)?;
    let edit = Edit::begin(home)?;
    let config = &edit.config;
    config.select(&args.names)?;
    let first = edit.lock.is_none() || !config.file.locked;
    let mut lock = edit.lock.clone().unwrap_or_default();
    if args.names.is_empty() {
        lock.tools.retain(|name, _| config.file.tools.contains_key(name));
    }
    let (mut pinned, mut refusals) = (Page::default(), Page::default());
    for (name, tool) in config.select(if first { &[] } else { &args.names })? {
        let old = lock.tools.get(name);
        let Some(pin) = pin_of(config, (name, tool), old, args, &mut refusals)? else {
            continue;
        };
        let change = match old {
            Some(old) if *old == pin => " (unchanged)".into(),
            Some(old) if old.digest != pin.digest => format!(" (was {}, {:.12})", old.version, old.digest),
            _ => String::new(),
        };
        pinned.line(format_args!("locked {name} at {}, {:.12}{change}", pin.version, pin.digest));
        match (old.and_then(|old| old.runtime), pin.runtime) {
            (None, Some(now)) => pinned.field("runtime", format_args!("pinned at {now:.12}")),
            (Some(was), Some(now)) if was != now => {
                pinned.field("runtime", format_args!("changed: pinned at {now:.12} (was {was:.12})"))
            }
            (Some(was), None) => pinned.field("runtime", format_args!("no longer pinned (was {was:.12})")),
            _ => &mut pinned,
        };
        if tool.remote().is_some() {
            pinned.field("warning", REMOTE_CAVEAT);
            if pin.approved.is_empty() {
                pinned.field(
                    "warning",
                    format_args!("no definition is pinned; run `mcp-verify approve {name}`"),
                );
            }
        }
        lock.tools.insert(name.clone(), pin);
    }
    if !refusals.is_empty() {
        refusals.line("The lock was left as it was.").print_to_stderr();
        return Ok(Status::REFUSED);
    }
    edit.commit(&lock)?;
    pinned.print()?;
    match (&edit.lock, config.file.locked) {
        (None, true) => terminal::warn(
            "the lock was missing and is made anew, so nothing was held to earlier versions or runtimes",
        ),
        (Some(_), false) => terminal::warn("a lock existed but was not in force; `locked` is now set"),
        _ => {}
    }
    Ok(Status::PASSED)
}

/// The lock to build on. The first one pins every configured tool; `None` if one of them is refused.
pub fn in_force(edit: &Edit) -> Result<Option<Lock>> {
    let mut lock = edit.lock.clone().unwrap_or_default();
    let mut refusals = Page::default();
    for (name, tool) in edit.config.file.tools.iter().filter(|_| !edit.config.file.locked) {
        let pin = pin_of(&edit.config, (name, tool), lock.tools.get(name), &Args::default(), &mut refusals)?;
        lock.tools.extend(pin.map(|pin| (name.clone(), pin)));
    }
    if refusals.is_empty() {
        return Ok(Some(lock));
    }
    refusals.line("The first lock pins every configured tool, so nothing was changed.").print_to_stderr();
    Ok(None)
}

/// [`repin`], for a tool that may be remote.
fn pin_of(
    config: &Config,
    configured: (&ToolName, &Tool),
    old: Option<&Pin>,
    args: &Args,
    refusals: &mut Page,
) -> Result<Option<Pin>> {
    let Some(settings) = configured.1.remote() else {
        return repin(&LocalTool::ignoring_lock(config, configured)?, old, args, refusals);
    };
    let remote = RemoteTool::new(config, configured.0, settings);
    match (remote.new_pin(), old) {
        (Err(refusal), _) => remote.verdict(&Err(refusal)).write(refusals),
        (Ok(pin), Some(old)) if old.version != pin.version && !args.allow_downgrade => {
            log_downgrade(config, configured.0);
            refusals.line(format_args!(
                "refused: {} is locked as a verified release, {}, and is now remote; if you mean it, pass --allow-downgrade",
                configured.0, old.version
            ));
        }
        (Ok(pin), old) => {
            return Ok(Some(old.filter(|old| old.digest == pin.digest).cloned().unwrap_or(pin)));
        }
    }
    Ok(None)
}

fn log_downgrade(config: &Config, name: &ToolName) {
    let refusal = Finding::new(Code::LockMismatch, "it is not later than the locked release").into();
    Verdict::refused(name.as_str(), &refusal).record_or_warn(&config.log());
}

/// The pin for what is installed now, or `None` with the reason written to `refusals`.
pub fn repin(
    local: &LocalTool<'_>,
    old: Option<&Pin>,
    args: &Args,
    refusals: &mut Page,
) -> Result<Option<Pin>> {
    let tool = match local.verify() {
        Ok(tool) => tool,
        Err(refusal) => {
            Verdict::refused(local.name.as_str(), &refusal).write(refusals);
            return Ok(None);
        }
    };
    let mut pin = Pin::of(&tool);
    if let Some(old) = old {
        if !old.may_advance_to(&pin.version) && !args.allow_downgrade {
            log_downgrade(local.config, local.name);
            refusals.line(format_args!(
                "refused: {} {} is not later than the locked {}; if you mean it, pass --allow-downgrade",
                local.name, pin.version, old.version
            ));
            return Ok(None);
        }
        if old.digest == pin.digest {
            pin.approved.clone_from(&old.approved);
        }
    }
    if args.runtime || !args.no_runtime && old.is_some_and(|old| old.runtime.is_some()) {
        let runtime = local.profile().runtime_of(&tool).with_context(|| local.name.clone())?;
        pin.runtime = runtime.as_deref().map(Digest::of_file).transpose()?;
    }
    Ok(Some(pin))
}
