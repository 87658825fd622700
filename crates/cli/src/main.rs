//! The `mcp-verify` command.
#![forbid(unsafe_code)]
#![cfg_attr(all(test, fuzzing, not(clippy)), no_main, allow(dead_code))]

mod adopt;
mod advisories;
mod audit;
mod base;
mod commands;
mod config;
#[cfg(test)]
mod fuzz;
mod hosts;
mod install;
mod launch;
mod oauth;
mod release;
mod scan;
mod store;
mod tool;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use base::status::{Refused, Status};
use base::terminal::{self, Page};
use commands::cli::Cli;
use commands::help;

fn main() -> ExitCode {
    mcp_verify_sandbox::use_built_in_name_services();
    let status = match Cli::try_parse() {
        Ok(cli) => cli.run().unwrap_or_else(|error| {
            if let Some((first, rest)) = error.downcast_ref().and_then(|Refused(lines)| lines.split_first()) {
                Page::default().line(format_args!("refused: {first}")).lines(rest).print_to_stderr();
                return Status::REFUSED;
            }
            terminal::error(format_args!("{error:#}"));
            error_status()
        }),
        Err(usage) => {
            // Only help needs the groups and examples, so a launch does not pay for them.
            let usage = help::grouped(Cli::command()).try_get_matches().err().unwrap_or(usage);
            let _ = usage.print();
            if usage.use_stderr() { error_status() } else { Status::PASSED }
        }
    };
    status.0.into()
}

/// Chooses the exit code for an error of ours. A launch passes on its tool's code, so it needs a higher one.
fn error_status() -> Status {
    let matches = Cli::command().ignore_errors(true).try_get_matches();
    match matches.as_ref().ok().and_then(|matches| matches.subcommand_name()) {
        Some("exec" | "run" | "serve") => Status::LAUNCH_ERROR,
        _ => Status::ERROR,
    }
}
