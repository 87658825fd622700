//! `baseline`: what a tool usually does, and what it has newly done.

use anyhow::{Context, Result};
use serde_json::json;

use crate::base::home::Home;
use crate::base::log::record_or_warn;
use crate::base::status::Status;
use crate::base::terminal::{Format, Page};
use crate::config::Config;
use crate::tool::baseline::{self, Baseline, Standing};

#[derive(clap::Args)]
pub struct Args {
    /// The configured tool
    name: String,
    /// Make what is new usual, so that it is no longer reported
    #[arg(long)]
    accept: bool,
    /// Forget everything, and learn again from the next launch
    #[arg(long, conflicts_with = "accept")]
    reset: bool,
    /// How to print the baseline
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(home: Home, args: &Args) -> Result<Status> {
    let config = Config::load(home)?;
    let (home, (name, tool)) = (&config.home, config.tool(&args.name)?);
    let settings = tool.local().with_context(|| format!("{name} runs elsewhere, so it has no baseline"))?;
    let log = |change| {
        record_or_warn(
            &config.log(),
            mcp_verify_log::Event::Approval,
            name.as_str(),
            json!({"baseline": change}),
        )
    };
    if args.reset {
        baseline::forget(home, name.as_str())?;
        log("reset");
    }
    let mut found = baseline::load(home, name.as_str())?;
    if let Some(shown) = found.as_mut().filter(|_| args.accept) {
        let installed = mcp_verify_verifier::Envelope::load(&home.resolve(&settings.manifest))?.digest();
        *shown = baseline::edit(home, name.as_str(), |baseline| {
            baseline.accept(installed);
            baseline.clone()
        })?;
        log("accepted");
    }
    let report = json!({
        "tool": name,
        "learning": found.as_ref().is_none_or(Baseline::is_learning),
        "any_host": found.as_ref().is_some_and(Baseline::expects_any_host),
        "seen": found.as_ref().map_or(&[][..], |baseline| &baseline.seen),
    });
    args.format.print(&page(name.as_str(), found.as_ref()), &report)?;
    Ok(Status::PASSED)
}

fn page(name: &str, baseline: Option<&Baseline>) -> Page {
    let mut page = Page::default();
    let Some(baseline) = baseline else {
        page.line(format_args!("{name} has no baseline yet, and learns one from its next launch."));
        return page;
    };
    page.line(format_args!(
        "The baseline of {name} is {}.",
        if baseline.is_learning() { "being learned" } else { "in force" }
    ));
    if baseline.expects_any_host() {
        page.line("It reaches so many hosts that another is not reported.");
    }
    for seen in &baseline.seen {
        let label = match seen.standing {
            Standing::Requested => "requested",
            Standing::Usual => "usual",
            Standing::New | Standing::NewAfterUpdate => "new",
        };
        let (verb, day) = (seen.behaviour.verb(), seen.first.strftime("%F"));
        page.field(label, format_args!("{verb} {} ({}, {day})", seen.behaviour, seen.version));
    }
    page
}
