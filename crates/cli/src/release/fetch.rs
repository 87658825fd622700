//! Brings a tool's manifest and the revocations up to date from the registry.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use mcp_verify_log::Event;
use mcp_verify_verifier::registry::{Failure, Store};
use mcp_verify_verifier::{Code, Envelope, Finding, Pin, Refusal, Revocations};
use serde_json::json;

use crate::base::log::record_or_warn;
use crate::base::terminal;
use crate::config::Config;
use crate::tool::local::LocalTool;
use crate::tool::report::Verdict;
use crate::tool::revocations;

pub enum Outcome {
    /// The registry's answer cannot be trusted, and nothing was stored.
    RegistryRefused(Failure),
    /// The release does not meet the tool's trust. Only the revocations were stored.
    ReleaseRefused(Refusal),
    UpToDate(Pin),
    KeptLater {
        held: Pin,
        offered: Pin,
    },
    Saved(Pin, PathBuf),
}

pub fn fetch(config: &Config, name: &str) -> Result<Outcome> {
    let registry = config.file.registry.as_ref();
    let registry = registry.context("the config has no [registry]; add one with `url` and `signers`")?;
    // The lock is moved afterwards, by someone who has reviewed what was fetched.
    let local = LocalTool::ignoring_lock(config, config.tool(name)?)?;
    let (name, tool) = (local.name.as_str(), local.settings);
    ensure!(!tool.flat, "{name} has a flat manifest, and a registry holds only those that `sign` writes");

    let (client, remembered) =
        (registry.client(config, &revocations::in_force(config)?)?, Store::new(config.home.registry()));
    let store = remembered.lock()?;
    let known = remembered.revocations()?;
    let package = tool.package.as_deref().unwrap_or(name);
    let resolution = match client.fetch(&store, package, tool.version.as_ref(), local.trust()) {
        Ok(resolution) => resolution,
        Err(Failure::Error(cause)) => return Err(cause.into()),
        Err(failure) => {
            Verdict::refused(name, &refusal_of(&failure)).record_or_warn(&config.log());
            return Ok(Outcome::RegistryRefused(failure));
        }
    };
    log_revocations(config, name, &known, &resolution.revoked);
    for finding in &resolution.withdrawn {
        terminal::warn(format_args!("passed over: {}", finding.message));
    }
    let (envelope, manifest) = match local.log_refusal(resolution.release) {
        Ok(release) => release,
        Err(refusal) => return Ok(Outcome::ReleaseRefused(refusal)),
    };

    let offered = Pin::new(manifest.version(), envelope.digest());
    let trust = local.trust().clone().revoke(&resolution.revoked);
    let as_pin = |held: Envelope| Some(Pin::new(trust.verify_manifest(&held).ok()?.version(), held.digest()));
    Ok(match Envelope::load(&local.manifest).ok().and_then(as_pin) {
        Some(held) if held.digest == offered.digest => Outcome::UpToDate(held),
        // Versions are ordered as the lock orders them, so one that is not semver is kept too.
        Some(held) if offered.may_advance_to(&held.version) && !held.may_advance_to(&offered.version) => {
            Outcome::KeptLater { held, offered }
        }
        _ => {
            envelope.save(&local.manifest)?;
            let fetched = json!({"change": "fetched", "version": offered.version, "digest": offered.digest});
            record_or_warn(&config.log(), Event::Trust, name, fetched);
            Outcome::Saved(offered, local.manifest.clone())
        }
    })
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
