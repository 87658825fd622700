use std::fs;

use anyhow::{Context, Result, bail};

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::{Config, Edit};
use crate::store;

#[derive(clap::Args)]
pub struct Args {
    /// The configured tool
    name: String,
    /// Delete its state folder too, with whatever it has saved there
    #[arg(long)]
    purge: bool,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
}

pub fn run(home: Home, args: &Args) -> Result<Status> {
    let config = Config::load(home.clone())?;
    let (name, tool) = config.tool(&args.name)?;
    let (name, state) = (name.clone(), tool.local().map_or(name, |local| &local.state));
    let mut others = config.file.tools.iter().filter(|(other, _)| **other != name);
    if let Some((other, _)) =
        others.find(|(other, it)| args.purge && it.local().map_or(*other, |local| &local.state) == state)
    {
        bail!("{other} keeps its data in the same state folder; remove {name} without --purge");
    }
    let what = if args.purge { "its settings, installs and saved data" } else { "its settings and installs" };
    if !terminal::confirm(&format!("Remove {name}, with {what}?"), args.yes)? {
        return Ok(Status::REFUSED);
    }
    let state = home.states().join(state.as_str());
    let mut edit = Edit::begin(home)?;
    edit.change(|_, document| {
        document["tools"].as_table_like_mut().and_then(|tools| tools.remove(name.as_str()));
        Ok(())
    })?;
    let mut lock = edit.lock.clone();
    lock.iter_mut().for_each(|lock| _ = lock.tools.remove(&name));
    edit.save(lock.as_ref())?;
    store::retire_unused(&edit.config, &name);

    let mut page = Page::default();
    page.line(format_args!("removed {name}"));
    if args.purge && state.exists() {
        fs::remove_dir_all(&state).with_context(|| format!("cannot delete {}", state.display()))?;
    } else if fs::remove_dir(&state).is_err() && state.exists() {
        page.line(format_args!("What it saved is kept in {}", state.display()));
    }
    page.print()?;
    Ok(Status::PASSED)
}
