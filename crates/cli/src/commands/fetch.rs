use anyhow::{Context, Result, ensure};
use mcp_verify_log::Event;
use mcp_verify_verifier::registry::{Failure, Store};
use mcp_verify_verifier::{Code, Envelope, Finding, Pin, Refusal, Revocations};
use serde_json::json;

use crate::base::home::Home;
use crate::base::log::record_or_warn;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::Config;
use crate::tool::local::LocalTool;
use crate::tool::report::{Report, Verdict};
use crate::tool::revocations;

#[derive(clap::Args)]
pub struct Args {
    /// The configured tool
    name: String,
}

pub fn run(home: Home, args: &Args) -> Result<Status> {
    let config = Config::load(home)?;
    let registry = config.file.registry.as_ref();
    let registry = registry.context("the config has no [registry]; add one with `url` and `signers`")?;
    // The lock is moved afterwards, by someone who has reviewed what was fetched.
    let local = LocalTool::ignoring_lock(&config, config.tool(&args.name)?)?;
    let (name, tool) = (local.name.as_str(), local.settings);
    ensure!(!tool.flat, "{name} has a flat manifest, and a registry holds only those that `sign` writes");

    let (client, remembered) =
        (registry.client(&config, &revocations::in_force(&config)?)?, Store::new(config.home.registry()));
    let store = remembered.lock()?;
    let known = remembered.revocations()?;
    let package = tool.package.as_deref().unwrap_or(name);
    let resolution = match client.fetch(&store, package, tool.version.as_ref(), local.trust()) {
        Ok(resolution) => resolution,
        Err(Failure::Error(cause)) => return Err(cause.into()),
        Err(failure) => {
            Verdict::refused(name, &refusal_of(&failure)).record_or_warn(&config.log());
            terminal::note(format_args!("refused: {failure}"));
            terminal::note("Nothing was stored.");
            return Ok(Status::REFUSED);
        }
    };
    log_revocations(&config, name, &known, &resolution.revoked);
    for finding in &resolution.withdrawn {
        terminal::warn(format_args!("passed over: {}", finding.message));
    }
    let (envelope, manifest) = match local.log_refusal(resolution.release) {
        Ok(release) => release,
        Err(refusal) => {
            let mut page = Report::new(vec![Verdict::refused(name, &refusal)]).page();
            page.line("The manifest is as it was. The registry's revocations were stored.").print_to_stderr();
            return Ok(Status::REFUSED);
        }
    };

    let path = local.manifest.clone();
    let trust = local.trust().clone().revoke(&resolution.revoked);
    let held =
        Envelope::load(&path).ok().and_then(|held| Some((trust.verify_manifest(&held).ok()?, held.digest())));
    let pin = config.lock.as_ref().and_then(|lock| lock.tools.get(name));
    let moves_lock = config.file.locked && pin.is_none_or(|pin| pin.digest != envelope.digest());
    let mut page = Page::default();
    match held {
        Some((held, digest)) if digest == envelope.digest() => {
            page.line(format_args!("{name} {} is up to date", held.version()));
        }
        // Versions are ordered as the lock orders them, so one that is not semver is kept too.
        Some((held, digest))
            if Pin::new(manifest.version(), digest).may_advance_to(held.version())
                && !Pin::new(held.version(), digest).may_advance_to(manifest.version()) =>
        {
            page.line(format_args!(
                "kept {name} {}, which is later than the registry's {}",
                held.version(),
                manifest.version()
            ))
            .print()?;
            return Ok(Status::PASSED);
        }
        _ => {
            envelope.save(&path)?;
            let fetched =
                json!({"change": "fetched", "version": manifest.version(), "digest": envelope.digest()});
            record_or_warn(&config.log(), Event::Trust, name, fetched);
            page.line(format_args!("fetched {name} {}", manifest.version()));
            page.field("manifest", path.display()).field("digest", envelope.digest());
            if !moves_lock {
                page.line(format_args!("Install that release's files, then run `mcp-verify check {name}`."));
            }
        }
    }
    if moves_lock {
        let pinned = pin.map_or("no release".into(), |pin| format!("{} ({:.12})", pin.version, pin.digest));
        let back = pin.is_some_and(|pin| !pin.may_advance_to(manifest.version()));
        let flag = if back { " --allow-downgrade" } else { "" };
        page.line(format_args!("The lock pins {pinned}, so {name} is refused for now."));
        page.line(format_args!("Install that release's files, then run `mcp-verify lock {name}{flag}`."));
    }
    page.print()?;
    Ok(Status::PASSED)
}

fn refusal_of(failure: &Failure) -> Refusal {
    match failure {
        Failure::Index(refusal) => refusal.clone(),
        Failure::Swapped(finding) => finding.clone().into(),
        other => Finding::new(Code::Unreadable, other.to_string()).into(),
    }
}

/// Logs the revocations that this fetch was the first to bring.
fn log_revocations(config: &Config, name: &str, known: &Revocations, now: &Revocations) {
    let new = &now.items() - &known.items();
    if !new.is_empty() {
        record_or_warn(&config.log(), Event::Trust, name, json!({"change": "revoked", "revoked": new}));
    }
}
