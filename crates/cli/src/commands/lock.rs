use anyhow::Result;

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::{Config, Edit};
use crate::tool::pinning::{self, Options};
use crate::tool::report::REMOTE_CAVEAT;

#[derive(clap::Args)]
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
}

pub fn run(home: Home, args: &Args) -> Result<Status> {
    Config::require_file(&home)?;
    let edit = Edit::begin(home)?;
    let config = &edit.config;
    config.select(&args.names)?;
    // The first lock pins every tool, whichever ones were named.
    let is_first = edit.lock.is_none() || !config.file.locked;
    let mut lock = edit.lock.clone().unwrap_or_default();
    if args.names.is_empty() {
        lock.tools.retain(|name, _| config.file.tools.contains_key(name));
    }
    let runtime = (args.runtime || args.no_runtime).then_some(args.runtime);
    let options = Options { allow_downgrade: args.allow_downgrade, runtime };
    let (mut pinned, mut refusals) = (Page::default(), Page::default());
    for (name, tool) in config.select(if is_first { &[] } else { &args.names })? {
        let old = lock.tools.get(name);
        let Some(pin) = pinning::pin(config, (name, tool), old, options, &mut refusals)? else {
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
                let advice = format!("no definition is pinned; run `mcp-verify approve {name}`");
                pinned.field("warning", advice);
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
