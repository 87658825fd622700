use anyhow::Result;
use jiff::Timestamp;
use mcp_verify_verifier::files;

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal;

pub fn run(home: &Home, yes: bool) -> Result<Status> {
    let question =
        "A chat that goes on afterwards is no longer held to what it has read. End every conversation?";
    if !terminal::confirm(question, yes)? {
        return Ok(Status::REFUSED);
    }
    files::write(&home.reset(), format!("{}\n", Timestamp::now()).as_bytes())?;
    terminal::print("Running gateways start a new conversation with their next call.")?;
    Ok(Status::PASSED)
}
