use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use mcp_verify_verifier::Envelope;
use serde_json::json;

use super::add_review::Review;
use super::approve;
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Format, Page, count};
use crate::config::Config;
use crate::install::Pending;
use crate::tool::grants::{self, Grant, Grants, Kind};

#[derive(clap::Args)]
#[command(mut_arg("waive", |arg| arg.hide(true)))]
pub struct Args {
    /// The tool; with no grant, lists what it was refused and offers each in turn
    pub name: String,
    /// Take these grants away
    #[arg(long)]
    revoke: bool,
    /// Do not ask before finishing an `add`, or pinning definitions that a grant brings to light
    #[arg(long)]
    yes: bool,
    /// How to list what it was refused; json offers nothing
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    grants: Grants,
}

pub fn run(home: &Home, args: &Args) -> Result<Status> {
    let (name, mut wanted) = (args.name.as_str(), args.grants.list()?);
    ensure!(args.grants.waive.is_empty(), "a waiver is no grant; set `waive` under [tools.{name}.sandbox]");
    ensure!(!args.revoke || !wanted.is_empty(), "name the grants to revoke; `mcp-verify list` shows them");
    ensure!(
        args.format == Format::Text || wanted.is_empty(),
        "--format json only lists, so it takes no grant"
    );
    if args.revoke {
        return revoke(home, name, &wanted);
    }
    let config = Config::load_or_empty(home.clone())?;
    let tool = match (config.tool(name), Pending::find(home, name)) {
        (Ok((_, tool)), _) => tool,
        (Err(_), Some(pending)) if !wanted.is_empty() => {
            return Review::resume(home, pending, &wanted, args.yes);
        }
        (Err(_), Some(pending)) => {
            let held = pending.clone().resume(home)?.grants()?;
            wanted = offer_refused(&config, name, &held, args.format)?;
            return if wanted.is_empty() {
                Ok(Status::PASSED)
            } else {
                Review::resume(home, pending, &wanted, args.yes)
            };
        }
        (Err(cause), None) => return Err(cause),
    };
    if wanted.is_empty() {
        wanted = offer_refused(&config, name, &Grant::all_of(home, tool), args.format)?;
    }
    let new = give(home, name, &wanted)?;
    if may_change_definitions(home, name, &new)? {
        terminal::note(format_args!(
            "starting {name} in the sandbox, since it may now show other definitions"
        ));
        let outcome = approve::review(home.clone(), name, &[], args.yes);
        if !matches!(outcome, Ok(Status::PASSED)) {
            outcome.err().into_iter().for_each(|cause| terminal::warn(format_args!("{cause:#}")));
            let command = format!("mcp-verify approve {name}{}", home.flags());
            terminal::note(format_args!(
                "The grant stands. New definitions are withheld until you run: {command}"
            ));
        }
    }
    Ok(Status::PASSED)
}

/// Whether a server had its definitions listed without one of these grants, and may have shown fewer for it.
fn may_change_definitions(home: &Home, name: &str, new: &[Grant]) -> Result<bool> {
    if new.is_empty() {
        return Ok(false);
    }
    let mut lacked = grants::refusals(home, name);
    lacked.retain(|refusal| refusal.in_trial && new.iter().any(|grant| grant.covers(&refusal.grant)));
    let is_set_here = |grant: &Grant| {
        grant.kind == Kind::Credential
            || grant.kind == Kind::PassEnv && std::env::var_os(&grant.value).is_some()
    };
    let config = Config::load(home.clone())?;
    let manifest = config.tool(name)?.1.local().map(|local| home.resolve(&local.manifest));
    let has_definitions =
        || Some(Envelope::load(&manifest?).ok()?.unverified_manifest().ok()?.surface().is_some());
    Ok((!lacked.is_empty() || new.iter().any(is_set_here)) && has_definitions() == Some(true))
}

fn give(home: &Home, name: &str, wanted: &[Grant]) -> Result<Vec<Grant>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let (new, mut page) = (grants::give(home, name, wanted)?, Page::default());
    for grant in wanted {
        page.line(match new.contains(grant) {
            true => format!("granted {name} {grant}"),
            false => format!("{name} already has {grant}"),
        });
        page.fields("warning", grant.warning());
        if matches!(grant.kind, Kind::PassEnv | Kind::Credential) {
            let hint = "hosts pass on few of their own variables, so set it under `env` in the host's entry";
            page.field("note", format_args!("{hint}, and start {name} again"));
        }
    }
    let config = Config::load(home.clone())?;
    let tool = config.tool(name)?.1;
    if tool.local().is_some() && new.iter().any(|grant| matches!(grant.kind, Kind::Network | Kind::PassEnv)) {
        page.fields("note", grants::injection_advice(home, name, &Grant::all_of(home, tool)));
    }
    page.print()?;
    Ok(new)
}

fn revoke(home: &Home, name: &str, named: &[Grant]) -> Result<Status> {
    let (gone, mut page) = (grants::revoke(home, name, named)?, Page::default());
    page.lines(gone.iter().map(|grant| format!("revoked {name} {grant}")));
    let held = Grant::all_of(home, Config::load(home.clone())?.tool(name)?.1);
    let mut is_revoked = true;
    for grant in named {
        if let Some(wider) = held.iter().find(|held| held.covers(grant)) {
            page.line(format_args!("{name} still has {grant}, through {wider}; revoke that"));
            is_revoked = false;
        } else if !gone.iter().any(|gone| gone.covers(grant)) {
            page.line(format_args!("{name} did not have {grant}"));
        }
    }
    page.print()?;
    Ok(Status::passed_if(is_revoked))
}

/// Lists what the tool was refused and still lacks, and returns what the person then agrees to.
fn offer_refused(config: &Config, name: &str, held: &[Grant], format: Format) -> Result<Vec<Grant>> {
    let (home, floor) = (&config.home, config.floor()?);
    let mut refusals = grants::refusals(home, name);
    refusals.retain(|refusal| !held.iter().any(|held| held.covers(&refusal.grant)));
    refusals.retain(|refusal| refusal.grant.check_floor(floor).is_ok());
    let (mut page, mut rows) = (Page::default(), Vec::new());
    page.line(format_args!("{name} lacks {} that it was refused", count(refusals.len(), "grant")));
    for grants::Refusal { grant, count: times, last, .. } in &refusals {
        let command = grants::command(home, name, std::slice::from_ref(grant));
        page.line(&command).field("refused", format_args!("{}, last at {last:.0}", count(*times, "time")));
        page.fields("warning", grant.warning());
        rows.push(json!({
            "kind": grant.kind, "value": grant.value, "count": times, "last": last.to_string(),
            "warning": grant.warning(), "command": command,
        }));
    }
    format.print(&page, &json!({"tool": name, "refused": rows}))?;
    if format == Format::Json || !io::stdin().is_terminal() {
        return Ok(Vec::new());
    }
    Ok(grants::offer(name, refusals.into_iter().map(|refusal| refusal.grant))?)
}
