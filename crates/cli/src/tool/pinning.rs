//! Makes the pins that the lock records, from what is installed or configured now.

use anyhow::{Context, Result, ensure};
use mcp_verify_policy::surface::canonical;
use mcp_verify_verifier::{Code, Digest, Finding, Pin};

use super::local::LocalTool;
use super::remote::{self, RemoteTool};
use super::report::Verdict;
use super::surface::Definitions;
use crate::base::home::Home;
use crate::base::terminal::Page;
use crate::config::lockfile::Lock;
use crate::config::{Config, Edit, Tool, ToolName};

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub allow_downgrade: bool,
    /// Whether to pin the runtime too. With `None`, it is pinned if it was before.
    pub runtime: Option<bool>,
}

/// Returns the lock that an edit builds on. The first lock pins every configured tool, so if one of them is
/// refused, this prints why and returns `None`.
pub fn lock_in_force(edit: &Edit) -> Result<Option<Lock>> {
    let mut lock = edit.lock.clone().unwrap_or_default();
    let mut refusals = Page::default();
    for (name, tool) in edit.config.file.tools.iter().filter(|_| !edit.config.file.locked) {
        let pin = pin(&edit.config, (name, tool), lock.tools.get(name), Options::default(), &mut refusals)?;
        lock.tools.extend(pin.map(|pin| (name.clone(), pin)));
    }
    if refusals.is_empty() {
        return Ok(Some(lock));
    }
    refusals.line("The first lock pins every configured tool, so nothing was changed.").print_to_stderr();
    Ok(None)
}

/// Returns the pin to replace `old`, or `None` with the reason written to `refusals`.
pub fn pin(
    config: &Config,
    configured: (&ToolName, &Tool),
    old: Option<&Pin>,
    options: Options,
    refusals: &mut Page,
) -> Result<Option<Pin>> {
    let Some(settings) = configured.1.remote() else {
        return pin_local(&LocalTool::ignoring_lock(config, configured)?, old, options, refusals);
    };
    let remote = RemoteTool::new(config, configured.0, settings);
    match (remote.new_pin(), old) {
        (Err(refusal), _) => remote.verdict(&Err(refusal)).write(refusals),
        (Ok(pin), Some(old)) if old.version != pin.version && !options.allow_downgrade => {
            log_downgrade(config, configured.0);
            refusals.line(format_args!(
                "refused: {} is locked as a verified release, {}, and is now remote; if you mean it, pass --allow-downgrade",
                configured.0, old.version
            ));
        }
        (Ok(pin), old) => {
            return Ok(Some(old.filter(|old| old.digest == pin.digest).cloned().unwrap_or(pin)));
        }
    }
    Ok(None)
}

/// Whether a remote server that the lock refuses may still be contacted, in order to pin it again. Its token
/// goes only to a URL that the person has just typed, and replacing a verified release is a downgrade.
pub fn may_move_remote(remote: &RemoteTool<'_>, is_url_given: bool, allow_downgrade: bool) -> bool {
    is_url_given && (allow_downgrade || remote.pin().is_none_or(|pin| pin.version == remote::VERSION))
}

fn log_downgrade(config: &Config, name: &ToolName) {
    let refusal = Finding::new(Code::LockMismatch, "it is not later than the locked release").into();
    Verdict::refused(name.as_str(), &refusal).record_or_warn(&config.log());
}

/// Like [`pin`], for a local tool. Approvals are kept as long as the manifest is the same.
pub fn pin_local(
    local: &LocalTool<'_>,
    old: Option<&Pin>,
    options: Options,
    refusals: &mut Page,
) -> Result<Option<Pin>> {
    let tool = match local.verify() {
        Ok(tool) => tool,
        Err(refusal) => {
            Verdict::refused(local.name.as_str(), &refusal).write(refusals);
            return Ok(None);
        }
    };
    let mut pin = Pin::new(tool.manifest().version(), local.settings.pinned_digest(tool.digest()));
    if let Some(old) = old {
        if !old.may_advance_to(&pin.version) && !options.allow_downgrade {
            log_downgrade(local.config, local.name);
            refusals.line(format_args!(
                "refused: {} {} is not later than the locked {}; if you mean it, pass --allow-downgrade",
                local.name, pin.version, old.version
            ));
            return Ok(None);
        }
        if old.digest == pin.digest {
            pin.approved.clone_from(&old.approved);
        }
    }
    if options.runtime.unwrap_or(old.is_some_and(|old| old.runtime.is_some())) {
        let runtime = local.profile().runtime_of(&tool).with_context(|| local.name.clone())?;
        pin.runtime = runtime.as_deref().map(Digest::of_file).transpose()?;
    }
    Ok(Some(pin))
}

/// Adds approved definitions to the pin of the release with this digest. Returns `false` if that is refused.
pub fn approve(home: Home, name: &str, digest: Digest, fresh: &Definitions) -> Result<bool> {
    let edit = Edit::begin(home)?;
    let Some(mut lock) = lock_in_force(&edit)? else { return Ok(false) };
    let local = edit.config.tool(name)?.1.local();
    let pin = lock.tools.get_mut(name).with_context(|| format!("{name} was removed meanwhile"))?;
    ensure!(
        pin.digest == local.map_or(digest, |local| local.pinned_digest(digest)),
        "{name} changed meanwhile; run `mcp-verify approve {name}` again"
    );
    pin.approved.extend(fresh.iter().map(|(key, definition)| (key.clone(), canonical(definition))));
    edit.commit(&lock)?;
    Ok(true)
}
