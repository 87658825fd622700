//! Holds sources, installed trees and launches to the administrator's floor.

mod identity;
#[cfg(all(test, unix))]
mod tests;

use std::path::Path;

use anyhow::Result;
use mcp_verify_log::Event;
use mcp_verify_sandbox::{Layer, Profile};
use mcp_verify_verifier::{Code, Finding, Manifest, Refusal, VerifiedTool};
use serde_json::json;

use self::identity::Tree;
use crate::base::canonical;
use crate::base::log::record_or_warn;
use crate::config::floor::{self, Floor, Identity};
use crate::config::{Config, Remote, Tool};
use crate::store::{Install, Recipe};

/// Returns the floor. One that cannot be used refuses.
pub fn in_force(config: &Config) -> Result<&Floor, Refusal> {
    config.floor().map(AsRef::as_ref).map_err(|cause| floor::refusal(cause.to_string()))
}

/// Refuses a recipe before anything is downloaded for it.
pub fn check_source(config: &Config, recipe: &Recipe) -> Result<()> {
    let floor = config.floor()?;
    for identity in identity::of_recipe(recipe)? {
        floor.check_source(&identity)?;
        match &identity {
            Identity::Repository(url) => floor.check_host(url)?,
            Identity::Path(path) => floor.check_apart(path)?,
            _ => {}
        }
    }
    Ok(())
}

/// Refuses a tree that holds a denied package, however it got there.
pub fn check_contents(floor: &Floor, root: &Path, manifest: &Manifest) -> Result<(), Refusal> {
    let contents = floor.judges_sources().then(|| Tree { root, manifest }.contents());
    contents.iter().flatten().try_for_each(|(identity, place)| {
        let place = if place == "." { "package.json" } else { place };
        floor.check_not_denied(identity, format_args!("{identity} ({place})"))
    })
}

/// Refuses files that are run where they are, and belong to no configured tool.
pub fn check_folder(floor: &Floor, root: &Path, manifest: &Manifest) -> Result<(), Refusal> {
    check_contents(floor, root, manifest)?;
    floor.check_source(&Identity::Path(canonical(root)))
}

/// Refuses a configured tool by where its verified files come from, and by what they hold.
pub fn check_installed(config: &Config, tool: &Tool, verified: &VerifiedTool) -> Result<(), Refusal> {
    let (floor, root, manifest) = (in_force(config)?, verified.root(), verified.manifest());
    // #[gamma::skip(cond.always_false, reason = "It only saves time.")]
    if !floor.judges_sources() {
        return Ok(());
    }
    check_contents(floor, root, manifest)?;
    let sources = Tree { root, manifest }.sources(Install::of(&config.home, tool).as_ref());
    sources.iter().try_for_each(|identity| floor.check_source(identity))
}

pub fn check_remote(config: &Config, remote: &Remote) -> Result<(), Refusal> {
    let (floor, url) = (in_force(config)?, remote.url.url());
    floor.check_source(&Identity::Remote(url.clone()))?;
    floor.check_host(url)
}

/// Puts a profile under the floor. It refuses one whose tree, at `root`, or whose grants name a denied path.
pub fn confine(floor: &Floor, profile: &mut Profile, root: &Path) -> Result<(), Refusal> {
    // A `read` grant can show a folder less some of its content, and these cannot.
    for whole in profile.write.iter().map(AsRef::as_ref).chain([root, &profile.state]) {
        floor.check_apart(whole)?;
    }
    let cwd = profile.cwd.as_ref().map(|cwd| root.join(cwd));
    let others = cwd.iter().chain(&profile.runtime).chain([&profile.scratch]);
    profile
        .read
        .iter()
        .chain(&profile.sockets)
        .chain(others)
        .try_for_each(|path| floor.check_outside(path))?;
    profile.denied = floor.denied_paths().map(Into::into).collect();
    profile.network = floor.narrow(std::mem::take(&mut profile.network));
    for (layer, _) in floor.layers() {
        profile.waive.retain(|waived| !rests_on(layer, *waived));
        profile.require.push(layer);
        if layer == Layer::Seal {
            profile.limits.seal_mb = None;
        }
    }
    Ok(())
}

/// Refuses a waiver that the floor would override.
pub fn check_waiver(floor: &Floor, waived: Layer) -> Result<(), Refusal> {
    let found = floor.layers().into_iter().find(|(layer, _)| rests_on(*layer, waived));
    found.map_or(Ok(()), |(_, rule)| Err(floor::refusal(format!("{waived} cannot be waived, since {rule}"))))
}

/// Whether waiving one layer would take away another.
fn rests_on(layer: Layer, waived: Layer) -> bool {
    layer == waived
        || matches!((layer, waived), (Layer::Seal, Layer::Namespaces) | (Layer::Copy, Layer::Seal))
}

/// Refuses if this machine lacks a layer that the floor requires. Trying the layers takes time, so a launch
/// asks only once it has failed.
// #[gamma::skip(fn_value, reason = "It reads this machine, so tests/floor tests it.")]
pub fn check_layers(floor: &Floor) -> Result<(), Refusal> {
    floor.layers().into_iter().try_for_each(|(layer, rule)| {
        let missing = |why| floor::refusal(format!("the {layer} layer is not available ({why}), and {rule}"));
        layer.probe().map(drop).map_err(missing)
    })
}

/// Logs the error of an `action`, such as an install or a grant, if it is the floor that refused.
pub fn log_refusal(config: &Config, tool: &str, action: &str, cause: &anyhow::Error) {
    let findings = cause.downcast_ref::<Refusal>().into_iter().flat_map(Refusal::findings);
    for found in findings.filter(|found| found.code == Code::FloorRefused) {
        let fields = json!({"rule": found.code, "action": action, "reason": found.message});
        record_or_warn(&config.log(), Event::Denial, tool, fields);
    }
}

/// Adds the floor's rule to a refusal for a revocation that is the floor's.
pub fn name_revocation(config: &Config, refusal: Refusal) -> Refusal {
    let is_named = |item: &String| {
        refusal.findings().iter().any(|found| found.code == Code::Revoked && found.message.contains(item))
    };
    match config.floor().ok().and_then(|floor| floor.revoked.items().into_iter().find(is_named)) {
        Some(item) => refusal.and(Finding::new(Code::FloorRefused, floor::rule("[revoked]", item))),
        None => refusal,
    }
}
