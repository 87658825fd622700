use anyhow::Result;
use mcp_verify_log::Event;
use serde_json::json;

use crate::base::home::Home;
use crate::base::log::record_or_warn;
use crate::base::status::Status;
use crate::base::terminal::{self, Page, count};
use crate::config::Config;
use crate::install;
use crate::launch::{self, trial};
use crate::release::diff::definition;
use crate::tool::pinning;
use crate::tool::rules;
use crate::tool::surface::{Withheld, ensure_no_secret};

#[derive(clap::Args)]
pub struct Args {
    /// The configured server
    name: String,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    /// Arguments to follow the configured `args`, as the host gives them to `run`
    #[arg(last = true)]
    args: Vec<std::ffi::OsString>,
}

pub fn run(home: Home, args: Args) -> Result<Status> {
    review(home, &args.name, &args.args, args.yes)
}

/// Starts a server, shows the definitions that are not pinned, and pins them if the person agrees.
pub fn review(home: Home, name: &str, args: &[std::ffi::OsString], yes: bool) -> Result<Status> {
    let config = Config::load(home)?;
    let (name, tool) = config.tool(name)?;
    let (shown, digest, reviewed) = match trial::configured(&config, (name, tool), args) {
        Ok(listed) => listed,
        Err(failure) => return launch::report_refusal(name.as_str(), failure).map(|_| Status::REFUSED),
    };
    let withheld = Withheld::new(&config.home, name.as_str(), digest).load();
    let fresh = reviewed.needing_review(&shown, withheld.definitions.clone());
    ensure_no_secret(&fresh, rules::passed_variables(tool))?;
    if withheld.has_left_out {
        terminal::warn(format_args!(
            "{name} once showed a definition that holds a secret from `pass_env`, which was not kept and cannot be approved"
        ));
    }

    let mut page = Page::default();
    if fresh.is_empty() {
        withheld.clear();
        page.line(format_args!("{name} shows nothing that is not pinned")).print()?;
        return Ok(Status::PASSED);
    }
    page.lines(definition::lines(&definition::changes(&reviewed.last_reviewed(&fresh), &fresh)));
    install::concerns(name, Some(&fresh), &mut page);
    page.print()?;
    let total = count(fresh.len(), "definition");
    if !terminal::confirm(&format!("Let the model read {total} of {name} as shown?"), yes)? {
        return Ok(Status::REFUSED);
    }
    let approvals = reviewed.approvals_for(&fresh, shown);
    if !pinning::approve(config.home.clone(), name.as_str(), digest, &approvals)? {
        return Ok(Status::REFUSED);
    }
    withheld.clear();
    let approval = json!({"digest": digest, "definitions": fresh.keys().collect::<Vec<_>>()});
    record_or_warn(&config.log(), Event::Approval, name.as_str(), approval);
    terminal::print(format_args!(
        "approved {total} of {name}; a running server takes them when it restarts"
    ))?;
    Ok(Status::PASSED)
}
