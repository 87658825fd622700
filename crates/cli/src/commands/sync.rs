use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::audit::check;
use crate::base::children;
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::sharing::Record;
use crate::config::{Config, Edit, Tool, ToolName};
use crate::install::sync;
use crate::store;
use crate::tool::floor;
use crate::tool::grants::Grant;
use crate::tool::report::{Report, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// The Node, Bun or Python for one tool on this machine [default: the one on PATH]
    #[arg(long, value_name = "NAME=PROGRAM")]
    runtime: Vec<String>,
    /// First rewrite the tools that were added for this machine alone, so that the config can be shared
    #[arg(long)]
    share: bool,
    /// Accept the new grants and settings without being asked
    #[arg(long)]
    yes: bool,
}

pub fn run(home: &Home, args: &Args) -> Result<Status> {
    let mut config = Config::load(home.clone())?;
    let is_own = home.is_personal() && !config.is_shared();
    let needs_acceptance = !is_own || config.has_tools_from_elsewhere();
    if needs_acceptance {
        config.require_acceptance()?;
    }
    let mut runtimes = BTreeMap::new();
    for pair in &args.runtime {
        let (name, program) = pair.split_once('=').context("--runtime takes NAME=PROGRAM")?;
        let shared = config.tool(name)?.1.local().and_then(|local| local.shared.as_ref());
        ensure!(shared.is_some_and(|it| !it.has_runtime), "the config chooses how {name} is started");
        runtimes.insert(name, std::path::absolute(program)?);
    }
    if needs_acceptance && !accept(&mut config, is_own, args.yes)? {
        return Ok(Status::REFUSED);
    }
    let names: Vec<_> = config.file.tools.keys().cloned().collect();
    for name in names.iter().filter(|_| args.share) {
        if sync::share(&config, name).with_context(|| format!("cannot share {name}"))? {
            terminal::print(format_args!("{name} can now be shared"))?;
            config = Config::load(home.clone())?;
        }
    }
    let mut verdicts = Vec::new();
    for name in &names {
        let (verdict, mut page) =
            (sync_one(&mut config, name, runtimes.get(name.as_str()))?, Page::default());
        verdict.write(&mut page);
        page.print()?;
        verdicts.push(verdict);
    }
    let edit = Edit::begin(home.clone())?;
    for name in Record::forget_removed(&edit.config)? {
        store::retire_unused(&edit.config, &name);
    }
    Ok(Report::new(verdicts).status())
}

/// Shows what the person has not accepted yet, and takes it if they agree. If they do not, a config that `is_own`
/// stays in force as it was.
fn accept(config: &mut Config, is_own: bool, yes: bool) -> Result<bool> {
    let mut page = Page::default();
    for change in config.unaccepted() {
        page.line(change).fields("warning", change.caution());
    }
    for (name, tool) in &config.file.tools {
        page.lines(sync::new_terms(config, name));
        if config.unaccepted().iter().any(|change| change.tool() == Some(name.as_str())) {
            let warnings = Grant::all_of(&config.home, tool).into_iter().filter_map(|grant| grant.warning());
            let warnings = warnings.chain(foreign_data(config, tool));
            page.lines(warnings.map(|warning| format!("warning: {name}: {warning}")));
        }
    }
    if !page.is_empty() {
        terminal::print(format_args!("New to you in {}:", config.home.config.display()))?;
        page.print()?;
        if !is_own {
            Edit::begin(config.home.clone())?.await_acceptance()?;
        }
        if !terminal::confirm("Accept this as shown?", yes)? {
            return Ok(false);
        }
    }
    *config = Edit::begin(config.home.clone())?.accept(config)?;
    Ok(true)
}

/// A state folder is known by its name alone, so a new tool may get the one of a tool in another config.
fn foreign_data(config: &Config, tool: &Tool) -> Option<String> {
    let local = tool.local().filter(|local| local.shared.is_some() && local.placed().is_none())?;
    let state = config.home.states().join(local.state.as_str());
    children(&state).next()?;
    Some(format!("it can read and change what another tool has saved in {}", state.display()))
}

fn sync_one(config: &mut Config, name: &ToolName, runtime: Option<&PathBuf>) -> Result<Verdict> {
    let tool = &config.file.tools[name];
    if tool.local().is_none_or(|local| local.shared.is_none()) {
        let (mut verdict, _) = check::configured(config, &[name.to_string()])?.remove(0);
        if config.was_added_elsewhere(name) {
            let advice = "its install is not in this machine's store; `remove` it and `add` it again, or run \
                `mcp-verify sync --share` where it was added, and commit";
            verdict.warnings.push(advice.into());
        }
        return Ok(verdict);
    }
    Ok(match sync::sync(config, name, runtime.map(PathBuf::as_path)) {
        Ok((tool, is_new)) => {
            if is_new {
                terminal::print(format_args!("installed {name} {}", tool.manifest().version()))?;
            }
            Verdict::passed(name.as_str(), &tool)
        }
        Err(cause) => {
            floor::log_refusal(config, name.as_str(), "install", &cause);
            Verdict::not_installed(name.as_str(), &cause)
        }
    })
}
