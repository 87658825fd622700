//! `consent`: the person's answer to a question that their host cannot ask.

use anyhow::{Context, Result};
use mcp_verify_gateway::Questions;

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};

#[derive(clap::Args)]
pub struct Args {
    /// The code that the denial named
    code: String,
    /// Also allow calls like it, for the rest of the conversation
    #[arg(long)]
    conversation: bool,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
}

pub fn run(home: &Home, args: &Args) -> Result<Status> {
    let questions = Questions::new(home.questions());
    let gone = "no call waits under that code; have the model make the call again, and use the new code";
    // A model passes the code on, and may say anything about it, so the person is shown the call itself.
    Page::default().lines(questions.read(&args.code).context(gone)?.trim_start().lines()).print()?;
    let what = if args.conversation { "this call and others like it" } else { "this call" };
    if !terminal::confirm(&format!("Allow {what}?"), args.yes)? {
        return Ok(Status::REFUSED);
    }
    let for_conversation = args.conversation
        || !args.yes && terminal::ask("Allow calls like it too, for the rest of the conversation?")?;
    questions.allow(&args.code, for_conversation).context(gone)?;
    terminal::print("Allowed. Have the model make the same call again.")?;
    Ok(Status::PASSED)
}
