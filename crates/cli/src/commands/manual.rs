//! `completions` and `man`, made from the same definitions as `--help`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

use crate::base::status::Status;
use crate::base::terminal;

pub fn completions(shell: Shell, mut cli: clap::Command) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "mcp-verify", &mut script);
    // For bash, clap_complete 4.6 spells the hyphen in our name in two ways, and so completes no flag.
    terminal::to_stdout(String::from_utf8(script)?.replace("mcp__subcmd__verify", "mcp__verify"))?;
    Ok(Status::PASSED)
}

pub fn man(out: Option<PathBuf>, cli: clap::Command) -> Result<Status> {
    let cli = super::help::with_examples(cli);
    let Some(folder) = &out else {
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
