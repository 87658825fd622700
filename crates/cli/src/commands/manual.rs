//! `completions` and `man`, made from the same definitions as `--help`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

use crate::base::status::Status;
use crate::base::terminal;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell to complete for
    shell: Shell,
}

#[derive(clap::Args)]
pub struct Man {
    /// Write a page for every command into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn completions(args: &Completions, mut cli: clap::Command) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "mcp-verify", &mut script);
    // For bash, clap_complete 4.6 spells the hyphen in our name in two ways, and so completes no flag.
    terminal::to_stdout(String::from_utf8(script)?.replace("mcp__subcmd__verify", "mcp__verify"))?;
    Ok(Status::PASSED)
}

pub fn man(args: &Man, cli: clap::Command) -> Result<Status> {
    let Some(folder) = &args.out else {
        let mut page = Vec::new();
        clap_mangen::Man::new(cli).render(&mut page)?;
        terminal::to_stdout(page)?;
        return Ok(Status::PASSED);
    };
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(cli, folder))
        .with_context(|| format!("cannot write pages into {}", folder.display()))?;
    Ok(Status::PASSED)
}
