use std::io::{self, Read, Write};

use anyhow::{Context, Result};
use mcp_verify_policy::sanitize::{HiddenText, Rejected, Sanitizer, Secrets, ToolOutput};

use crate::base::status::Status;
use crate::base::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// What to do with text that a person cannot see
    #[arg(long, value_name = "MODE", default_value = "strip", value_parser = ["strip", "block", "warn"])]
    hidden_text: String,
    /// What to do with private keys and tokens
    #[arg(long, value_name = "MODE", default_value = "redact", value_parser = ["redact", "block", "warn"])]
    secrets: String,
}

pub fn run(args: Args) -> Result<Status> {
    let hidden: HiddenText = serde_json::from_value(args.hidden_text.into())?;
    let secrets: Secrets = serde_json::from_value(args.secrets.into())?;
    let mut input = Vec::new();
    let most = ToolOutput::MAX_BYTES as u64 + 1;
    io::stdin().take(most).read_to_end(&mut input).context("cannot read standard input")?;
    match Sanitizer::new(hidden, secrets).tool_output(&input) {
        Ok((output, report)) => {
            let line = serde_json::to_string(&output)? + "\n";
            io::stdout().write_all(line.as_bytes()).context("cannot write standard output")?;
            if !report.is_clean() {
                terminal::note(report);
            }
            return Ok(Status::PASSED);
        }
        Err(Rejected::Blocked(report)) => terminal::note(report),
        Err(rejected) => terminal::note(format_args!("refused: {rejected}")),
    }
    Ok(Status::REFUSED)
}
