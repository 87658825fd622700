//! Brings a tool's manifest and the revocations up to date from the registry.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use mcp_verify_log::Event;
use mcp_verify_verifier::registry::{Failure, Store};
use mcp_verify_verifier::{Code, Envelope, Finding, Manifest, Pin, Refusal};
use serde_json::json;

use super::diff::Diff;
use crate::base::is_within;
use crate::base::log::record_or_warn;
use crate::base::package::unverified_manifest;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::Config;
use crate::tool::local::LocalTool;
use crate::tool::report::{Report, Verdict};
use crate::tool::revocations;

/// Fetches, and says what was stored. A manifest is saved only if it meets the tool's trust.
pub fn fetch(config: &Config, name: &str) -> Result<Status> {
    let registry = config.file.registry.as_ref();
    let registry = registry.context("the config has no [registry]; add one with `url` and `signers`")?;
    // The lock is moved afterwards, by someone who has reviewed what was fetched.
    let local = LocalTool::ignoring_lock(config, config.tool(name)?)?;
    let (name, tool) = (local.name.as_str(), local.settings);
    ensure!(!tool.flat, "{name} has a flat manifest, and a registry holds only those that `sign` writes");

    let (client, download) = registry.client(config, &revocations::in_force(config)?)?;
    let (remembered, mut page) = (Store::new(config.home.registry()), Page::default());
    let store = remembered.lock()?;
    let known = remembered.revocations()?;
    let package = tool.package.as_deref().unwrap_or(name);
    let fetched = match is_signed_here(&local)? {
        true => client.fetch_revocations(&store, download).map(|revoked| (revoked, None)),
        false => client
            .fetch(&store, package, tool.version.as_ref(), local.trust(), download)
            .map(|resolution| (resolution.revoked.clone(), Some(resolution))),
    };
    let (revoked, resolution) = match fetched {
        Ok(fetched) => fetched,
        Err(Failure::Error(cause)) => return Err(cause.into()),
        Err(failure) => {
            Verdict::refused(name, &refusal_of(&failure)).record_or_warn(&config.log());
            page.line(format_args!("refused: {failure}")).line("Nothing was stored.").print_to_stderr();
            return Ok(Status::REFUSED);
        }
    };
    let new = &revoked.items() - &known.items();
    if !new.is_empty() {
        record_or_warn(&config.log(), Event::Trust, name, json!({"change": "revoked", "revoked": new}));
    }
    let Some(resolution) = resolution else {
        drop(store);
        return check_after_fetch(config, name);
    };
    for finding in &resolution.withdrawn {
        terminal::warn(format_args!("passed over: {}", finding.message));
    }
    let (envelope, manifest) = match local.log_refusal(resolution.release) {
        Ok(release) => release,
        Err(refusal) => {
            Verdict::refused(name, &refusal).write(&mut page);
            page.line("The manifest is as it was. The registry's revocations were stored.").print_to_stderr();
            return Ok(Status::REFUSED);
        }
    };

    let offered = Pin::new(manifest.version(), envelope.digest());
    let trust = local.trust().clone().revoke(&resolution.revoked);
    let as_pin = |held: Envelope| Some(Pin::new(trust.verify_manifest(&held).ok()?.version(), held.digest()));
    let held = Envelope::load(&local.manifest).ok().and_then(as_pin);
    let (version, digest) = (&offered.version, offered.digest);
    let is_new = held.as_ref().is_none_or(|held| held.digest != digest);
    // Versions are ordered as the lock orders them, so one that is not semver is kept too.
    let is_later = |held: &Pin| offered.may_advance_to(&held.version) && !held.may_advance_to(version);
    if !is_new {
        page.line(format_args!("{name} {version} is up to date"));
    } else if let Some(Pin { version: held, .. }) = held.filter(is_later) {
        terminal::print(format_args!("kept {name} {held}, which is later than the registry's {version}"))?;
        return Ok(Status::PASSED);
    } else {
        let previous = keep_previous(&local)?;
        envelope.save(&local.manifest)?;
        let fetched = json!({"change": "fetched", "version": version, "digest": digest});
        record_or_warn(&config.log(), Event::Trust, name, fetched);
        page.line(format_args!("fetched {name} {version}"));
        page.field("manifest", local.manifest.display()).field("digest", digest);
        if let Some((file, old_envelope, old)) = &previous {
            page.field("previous", file.display()).print()?;
            page = Diff::new(old, &manifest).signed(old_envelope, &envelope).page(false);
        }
    }
    page.lines(next_steps(config, name, &offered, is_new)).print()?;
    Ok(Status::PASSED)
}

/// Whether `add` or `sync` made a tool's manifest on this machine, so that no published one can take its place.
fn is_signed_here(local: &LocalTool<'_>) -> Result<bool> {
    let home = &local.config.home;
    let signers = local.config.signers(local.settings)?;
    Ok(is_within(&local.path, &home.store()) || signers.iter().all(|key| home.is_local_key(key)))
}

/// Judges a tool under the revocations that were just stored.
fn check_after_fetch(config: &Config, name: &str) -> Result<Status> {
    let verdict = match LocalTool::new(config, config.tool(name)?)?.verify_for_launch() {
        Ok(tool) => Verdict::passed(name, &tool),
        Err(refusal) => Verdict::refused(name, &refusal),
    };
    let report = Report::new(vec![verdict]);
    let done =
        format!("The registry's revocations were stored. Only `update` changes the release of {name}.");
    report.page().line(done).print()?;
    Ok(report.status())
}

/// Copies the manifest that is about to be replaced, and returns the copy. A manifest whose files were never
/// installed does not displace an earlier copy, which is then still the one that works.
fn keep_previous(local: &LocalTool<'_>) -> Result<Option<(PathBuf, Envelope, Manifest)>> {
    let file = local.manifest.with_added_extension("previous");
    if let Ok((envelope, manifest)) = unverified_manifest(&local.manifest)
        && (!file.exists() || manifest.compare(&local.path).is_ok())
    {
        envelope.save(&file)?;
    }
    Ok(unverified_manifest(&file).ok().map(|(envelope, manifest)| (file, envelope, manifest)))
}

/// Says what is left to do before the release can run.
fn next_steps(config: &Config, name: &str, release: &Pin, is_new: bool) -> Vec<String> {
    let then = |command: String| format!("Install that release's files, then run `mcp-verify {command}`.");
    let pin = config.lock.as_ref().and_then(|lock| lock.tools.get(name));
    if !config.file.locked || pin.is_some_and(|pin| pin.digest == release.digest) {
        return Vec::from_iter(is_new.then(|| then(format!("check {name}"))));
    }
    let pinned = pin.map_or("no release".into(), |pin| format!("{} ({:.12})", pin.version, pin.digest));
    let is_downgrade = pin.is_some_and(|pin| !pin.may_advance_to(&release.version));
    let flag = if is_downgrade { " --allow-downgrade" } else { "" };
    vec![format!("The lock pins {pinned}, so {name} is refused for now."), then(format!("lock {name}{flag}"))]
}

fn refusal_of(failure: &Failure) -> Refusal {
    match failure {
        Failure::Index(refusal) => refusal.clone(),
        Failure::Swapped(finding) => finding.clone().into(),
        other => Finding::new(Code::Unreadable, other.to_string()).into(),
    }
}
