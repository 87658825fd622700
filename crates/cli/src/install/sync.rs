//! Installs on this machine the releases that a shared lock pins.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use mcp_verify_log::Event;
use mcp_verify_sandbox::Error;
use mcp_verify_verifier::{Code, Finding, Pin, Refusal, VerifiedTool};
use serde_json::json;

use super::candidate::Candidate;
use super::config_table::Change;
use super::programs::Programs;
use super::sources::{self, Differs};
use super::{Current, release};
use crate::advisories::refuse_malware;
use crate::base::log::record_or_warn;
use crate::base::terminal;
use crate::config::sharing::Record;
use crate::config::{Config, Edit, Local, Release, ToolName};
use crate::store::{self, Install};
use crate::tool::local::LocalTool;
use crate::tool::report::Verdict;
use crate::tool::revocations;

/// The faults that a fresh install does not mend.
const LASTING: &[Code] = &[
    Code::Revoked,
    Code::VersionRefused,
    Code::RuntimeMismatch,
    Code::PatternBlocked,
    Code::ExcludedPresent,
    Code::FloorRefused,
];

/// Lists what the lock newly asks of a tool's install besides other files: its options, its origin, a downgrade.
pub fn new_terms(config: &Config, name: &ToolName) -> Vec<String> {
    let tool = &config.file.tools[name];
    let unsynced = tool.local().and_then(|local| local.shared.as_ref()).filter(|shared| !shared.is_pinned);
    let release =
        unsynced.zip(config.lock.as_ref()).and_then(|(it, lock)| lock.release(name, &it.source).ok());
    let Some(new) = release else { return Vec::new() };
    let old = Install::of(&config.home, tool).and_then(|install| install.release().ok().flatten());
    // The config names no source for a tool from elsewhere, so a change of that shows only here.
    let copied = unsynced.filter(|shared| shared.is_from_elsewhere);
    let terms = |release: &Release| -> Vec<String> {
        let source = copied.map(|_| format!("source: {:?}", release.source));
        source.into_iter().chain(release.terms()).collect()
    };
    let (before, now) = (old.as_ref().map(terms).unwrap_or_default(), terms(new));
    let replaced = copied.filter(|shared| shared.placed.is_none());
    let replaced =
        replaced.map(|_| format!("! {name} is held to the lock, in place of its path, manifest and signers"));
    let only = |sign, these: &[String], those: &[String]| -> Vec<String> {
        let differing = these.iter().filter(|term| !those.contains(term));
        differing.map(|term| format!("{sign} installs.{name}.{term}")).collect()
    };
    let earlier = old.filter(|old| !Pin::new(&old.version, old.digest()).may_advance_to(&new.version));
    let downgrade = earlier.map(|old| format!("! {name} goes back from {} to {}", old.version, new.version));
    [only('-', &before, &now), only('+', &now, &before), downgrade.into_iter().chain(replaced).collect()]
        .concat()
}

/// Makes sure that a shared tool is installed as the lock says, and verifies it. The flag says whether it had
/// to be installed. A refusal is a [`mcp_verify_sandbox::Error::Refused`].
pub fn sync(config: &mut Config, name: &ToolName, runtime: Option<&Path>) -> Result<(VerifiedTool, bool)> {
    let configured = config.tool(name.as_str())?;
    let settings = LocalTool::settings_of(configured)?;
    let has_runtime = match runtime {
        Some(chosen) => settings.runtime.as_deref() == Some(chosen),
        None => settings.runtime.as_ref().is_none_or(|path| config.home.resolve(path).exists()),
    };
    if has_runtime && config.require_synced(name.as_str(), settings).is_ok() {
        match LocalTool::new(config, configured)?.verify_for_launch() {
            Ok(tool) => {
                refuse_malware(config, name, tool.root(), tool.manifest().packages())?;
                return Ok((tool, false));
            }
            Err(refusal) if refusal.findings().iter().any(|it| LASTING.contains(&it.code)) => {
                return Err(Error::Refused(refusal).into());
            }
            Err(refusal) => terminal::warn(format_args!("{name} is installed again: {refusal}")),
        }
    }
    let (candidate, pin) = fetch(config, name, runtime).map_err(|cause| match cause.downcast_ref() {
        Some(Differs(faults)) => {
            let findings = faults.iter().map(|fault| Finding::new(Code::PackageDiffers, fault));
            Refusal::of(findings.collect()).map_or(cause, |refusal| refused(config, name, refusal))
        }
        None => cause,
    })?;
    candidate.sign()?;
    let mut placed = candidate.placed(config, pin.digest)?;
    placed.listed = Some(candidate.release.digest()).filter(|listed| *listed != pin.digest);
    if placed.listed.is_some() {
        candidate.install.set_pin(pin.digest)?;
    }
    let edit = Edit::begin(config.home.clone())?;
    let is_current = edit.lock.as_ref().and_then(|lock| lock.tools.get(name)) == Some(&pin);
    ensure!(is_current, "the lock changed meanwhile; run `sync` again");
    config.place(name, placed.clone());
    // The floor knows a package only by a finished install. One that is then refused is retired below.
    candidate.finish()?;
    let switch = || {
        let local = LocalTool::new(config, config.tool(name.as_str())?)?;
        let tool = local.verify_for_launch().map_err(Error::Refused)?;
        // This is the one step that switches the tool.
        Record::place(config, name, &placed, true)?;
        anyhow::Ok(tool)
    };
    let switched = switch();
    store::retire_unused(&Config::load(config.home.clone())?, name);
    let tool = switched?;
    let approval = json!({"digest": pin.digest, "version": pin.version, "source": candidate.release.source, "synced": true});
    record_or_warn(&config.log(), Event::Approval, name.as_str(), approval);
    Ok((tool, true))
}

/// Installs a tool's release, and holds it to the lock. Nothing trusts the result yet.
fn fetch(config: &Config, name: &ToolName, runtime: Option<&Path>) -> Result<(Candidate, Pin)> {
    let (home, configured) = (&config.home, config.tool(name.as_str())?);
    let (settings, lock) = (LocalTool::settings_of(configured)?, config.lock.clone().unwrap_or_default());
    let reviewed = lock.release(name, settings.shared.as_ref().map_or("", |shared| &shared.source))?;
    let pin = lock.tools[name].clone();
    let (listed, revoked) = (reviewed.digest(), revocations::in_force(config)?.digests);
    if let Some(digest) = [pin.digest, listed].into_iter().find(|digest| revoked.contains(digest)) {
        let finding = Finding::new(Code::Revoked, format!("the release {digest} is revoked"));
        return Err(refused(config, name, finding.into()));
    }
    let (mut recipe, before) = (release::recipe(home, reviewed)?, Install::of(home, configured.1));
    if let Some(own) = before.as_ref().and_then(|install| install.record().ok()).map(|it| it.recipe.options) {
        (recipe.options.index_of, recipe.options.system_certificates) =
            (own.index_of, own.system_certificates);
    }
    let mut programs = Programs::new(config);
    let runtime = runtime.map(Into::into).or_else(|| choose_runtime(config, &programs, settings, reviewed));
    let (install, tree) =
        sources::install_as(config, &mut programs, name, &recipe, runtime.as_deref(), Some(reviewed))?;
    let change = Change::Replace(settings.manifest.clone());
    let mut candidate = Candidate::scan(home, name.clone(), install, recipe, tree, change)?;
    candidate.check_floor(config)?;
    let found = release::for_sharing(candidate.release.clone(), &candidate.manifest)?;
    if (found.files, &found.command, &found.version) != (reviewed.files, &reviewed.command, &reviewed.version)
    {
        let advice = "it needs the same bytes, line ends included, and the same executable bits";
        let fault = format!("{} is not what was reviewed ({advice})", reviewed.source);
        return Err(Differs(vec![fault]).into());
    }
    ensure!(
        settings.shared.as_ref().is_some_and(|shared| shared.is_pin_of(listed, pin.digest)),
        "its entry in the lock does not have the digest beside it, as after a faulty merge; restore the lock"
    );
    candidate.manifest = release::with_definitions(candidate.manifest, reviewed)?;
    (candidate.release, candidate.previous) = (reviewed.clone(), before.as_ref().map(Install::name));
    Ok((candidate, pin))
}

/// Keeps the runtime that the tool has, or else looks for one like the reviewer's. With `None`, the one on `PATH`
/// is taken.
fn choose_runtime(config: &Config, programs: &Programs, local: &Local, release: &Release) -> Option<PathBuf> {
    let own = local.runtime.as_ref().map(|path| config.home.resolve(path)).filter(|path| path.exists());
    own.or_else(|| match release.runtime.as_deref()? {
        "bun" => programs.find("bun"),
        python => {
            let version = python.strip_prefix("python3.")?.parse::<u16>().ok()?;
            // A version manager has a shim for every version that it knows, and most of them fail.
            let named =
                programs.find(python).and_then(|it| programs.installer_runtime("python3", Some(&it)).ok());
            named.or_else(|| programs.python_from_uv(Some(&format!("3.{version}"))))
        }
    })
}

fn refused(config: &Config, name: &ToolName, refusal: Refusal) -> anyhow::Error {
    Verdict::refused(name.as_str(), &refusal).record_or_warn(&config.log());
    Error::Refused(refusal).into()
}

/// Rewrites a tool that `add` installed for this machine alone so that it can be shared. The files stay as they
/// were reviewed, and nothing is downloaded. Returns `false` for any other tool.
pub fn share(config: &Config, name: &ToolName) -> Result<bool> {
    let (home, configured) = (&config.home, config.tool(name.as_str())?);
    let Some(settings) = configured.1.local().filter(|local| local.shared.is_none()) else {
        return Ok(false);
    };
    let Some(install) = Install::of(home, configured.1) else { return Ok(false) };
    let Some(current) = Current::load(config, configured)? else { return Ok(false) };
    let tool = LocalTool::new(config, configured)?.verify().map_err(Error::Refused)?;
    let (record, kept) = (install.record()?, install.release()?.filter(Release::holds_files));
    let runtime = settings.runtime.as_ref().map(|path| home.resolve(path));
    let tree = sources::read_installed(config, name, &install, &record.recipe, &tool, runtime)?;
    let change = Change::Share(settings.manifest.clone());
    let mut candidate = Candidate::scan(home, name.clone(), install, record.recipe, tree, change)?;
    candidate.release = kept.unwrap_or(candidate.release);
    (candidate.manifest, candidate.previous) = (current.manifest, record.previous);
    candidate.commit().map(|()| true)
}
