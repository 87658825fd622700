use anyhow::Result;

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::Config;
use crate::hosts::{Entry, discover};
use crate::install::Removal;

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
    let config = Config::load(home)?;
    let (name, _) = config.tool(&args.name)?;
    let removal = Removal::new(&config, name, args.purge)?;
    warn_of_entries(name.as_str());
    let what = if args.purge { "its settings, installs and saved data" } else { "its settings and installs" };
    if !terminal::confirm(&format!("Remove {name}, with {what}?"), args.yes)? {
        return Ok(Status::REFUSED);
    }
    let kept = removal.commit()?.map(|state| format!("What it saved is kept in {}", state.display()));
    Page::default().line(format_args!("removed {name}")).lines(kept).print()?;
    Ok(Status::PASSED)
}

/// Names each entry of a host's config that would no longer start.
fn warn_of_entries(tool: &str) {
    for location in discover(std::env::current_dir().ok().as_deref()) {
        let Ok((_, document)) = location.open() else { continue };
        let starts_it =
            |entry: &Entry| entry.guarded_tools().is_some_and(|tools| tools.iter().any(|it| it == tool));
        for entry in location.entries(&document).into_iter().filter(starts_it) {
            terminal::warn(format_args!(
                "the entry {} in {} starts a tool named {tool}; delete that entry, or restore it with `adopt --undo`",
                entry.name,
                location.path.display()
            ));
        }
    }
}
