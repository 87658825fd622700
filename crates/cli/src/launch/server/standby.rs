//! Verifies a server without starting it, so that `serve` can list it and start it at its first use.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use mcp_verify_gateway::{Recording, Rules, Stamp, Standby};
use mcp_verify_log::Event;
use mcp_verify_policy::surface::item_key;
use mcp_verify_verifier::{Digest, Refusal};
use serde_json::json;

use super::recordings::RecordingFile;
use crate::base::home::Home;
use crate::config::Config;
use crate::launch::Purpose;
use crate::launch::log::LaunchLog;
use crate::tool::grants::Grant;
use crate::tool::local::LocalTool;
use crate::tool::report::Verdict;
use crate::tool::surface::Reviewed;
use crate::tool::{credentials, floor, rules};

/// A server that waits for its first use, and the settings and the release that it was listed under.
pub struct Idle {
    stamp: Stamp,
    settings: Digest,
    /// The digest that the lock pinned for it, if a lock was in force.
    pinned: Option<Digest>,
    /// The digest of the demands under which it was last verified.
    demands: Option<Digest>,
}

impl Idle {
    /// Whether the server has been dropped or is now refused, or would be started with other settings.
    pub fn is_outdated(&mut self, home: &Home, name: &str, stamp: &Stamp) -> bool {
        if !self.stamp.advance_to(stamp) {
            return false;
        }
        let Ok(config) = Config::load(home.clone()) else { return false };
        config.require_accepted(name).is_err()
            || config.lock.as_ref().and_then(|lock| Some(lock.tools.get(name)?.digest)) != self.pinned
            || RecordingFile::new(&config, name).is_none_or(|now| now.settings != self.settings)
            || self.is_refused(&config, name)
    }

    /// Verifying reads the whole tree, so it is done again only if the demands have changed.
    fn is_refused(&mut self, config: &Config, name: &str) -> bool {
        let Ok(local) = config.tool(name).and_then(|tool| LocalTool::new(config, tool)) else { return true };
        let now = demands(&local);
        std::mem::replace(&mut self.demands, now) != now && local.verify_for_launch().is_err()
    }
}

/// Returns a digest of all that decides whether a release is trusted, or `None` if the floor cannot be read.
fn demands(local: &LocalTool) -> Option<Digest> {
    let floor = &local.config.floor().ok()?.written;
    Some(Digest::of(json!([local.trust().demands_digest(), floor]).to_string()))
}

/// Verifies a server that has a recording, and returns its rules. With `None` it must be started, either to be
/// asked, or so that the launch reports what is wrong with its settings.
pub fn verify(config: &Config, name: &str, stamp: Stamp) -> Result<Option<(Rules, Idle)>, Refusal> {
    static VERIFYING: AtomicUsize = AtomicUsize::new(0);
    VERIFYING.fetch_add(1, Ordering::SeqCst);
    let verified = verify_recorded(config, name, stamp);
    // Manifests and listings take many times the memory that an idle gateway needs.
    if VERIFYING.fetch_sub(1, Ordering::SeqCst) == 1 {
        #[cfg(unix)]
        mcp_verify_sandbox::release_free_memory();
    }
    verified.transpose()
}

fn verify_recorded(config: &Config, name: &str, stamp: Stamp) -> Option<Result<(Rules, Idle), Refusal>> {
    let file = RecordingFile::new(config, name)?;
    let (recording, release) = file.read()?;
    let local = LocalTool::new(config, config.tool(name).ok()?).ok()?;
    config.require_accepted(name).ok()?;
    credentials::seem_available(&local).then_some(())?;
    let mut rules = rules::for_server(config, name, local.tool).ok()?;
    let tool = match local.verify_for_launch() {
        Ok(tool) => Some(tool).filter(|tool| tool.digest() == release)?,
        Err(refusal) => return Some(Err(refusal)),
    };
    let reviewed = Reviewed::new(tool.manifest().surface(), local.pin).ok().filter(Reviewed::is_pinned)?;
    let profile = local.profile();
    profile.check_grants(tool.root(), Some(&tool)).ok()?;
    floor::check_layers(config.floor().ok()?).ok()?;
    profile.require.iter().try_for_each(|layer| layer.probe().map(drop)).ok()?;
    let log = LaunchLog::new(config, name, Purpose::Serve);
    log.require(Event::Verification, Verdict::passed(name, &tool).of(local.settings).log_fields()).ok()?;

    let has_no_data = Grant::all_of(&config.home, local.tool).is_empty()
        && local.settings.cwd.is_none()
        && profile.waive.is_empty()
        && !holds_files(&profile.state);
    rules.standby = Some(new(recording, &reviewed, has_no_data));
    rules.surface = reviewed.surface();
    let pinned = local.pin.map(|pin| pin.digest);
    Some(Ok((rules, Idle { stamp, settings: file.settings, pinned, demands: demands(&local) })))
}

pub fn new(recording: Recording, reviewed: &Reviewed, has_no_data: bool) -> Standby {
    let latest = reviewed.latest();
    let pinned = latest.keys().map(|key| item_key(key).into()).collect();
    Standby { recording, pinned, pins_digest: Digest::of(json!(latest).to_string()).to_string(), has_no_data }
}

/// Whether a state folder holds anything but a few empty folders.
fn holds_files(state: &Path) -> bool {
    const MAX_FOLDERS: usize = 64;
    let mut folders = Vec::from_iter(state.exists().then(|| state.to_owned()));
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = folders.pop() else { return false };
        let Ok(entries) = folder.read_dir() else { return true };
        for entry in entries.take(MAX_FOLDERS) {
            match entry {
                Ok(entry) if entry.file_type().is_ok_and(|kind| kind.is_dir()) => folders.push(entry.path()),
                _ => return true,
            }
        }
    }
    true
}
