//! Keeps each local server's answers to listings, in a folder that no tool can read or write.

use std::fs;
use std::path::PathBuf;

use mcp_verify_gateway::Recording;
use mcp_verify_policy::sanitize::{HiddenText, Sanitizer, Secrets};
use mcp_verify_policy::secrets::KnownSecrets;
use mcp_verify_verifier::{Digest, files};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::home::Home;
use crate::config::Config;
use crate::tool::grants::Grant;
use crate::tool::rules;

const MAX_MIB: u64 = 16;

/// The file of one server's recording, which holds only for the settings and the release that it was made with.
pub struct RecordingFile {
    path: PathBuf,
    /// The digest of all that the config, the lock and the environment give the server.
    pub settings: Digest,
    release: Option<Digest>,
    secrets: KnownSecrets,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    settings: Digest,
    release: Digest,
    recording: Recording,
}

impl RecordingFile {
    /// Returns `None` for a server that `serve` always starts at once.
    pub fn new(config: &Config, name: &str) -> Option<Self> {
        let (name, tool) = config.tool(name).ok()?;
        // A method outside the protocol may be a notification that the server must run to get.
        let local = tool.local().filter(|local| !local.eager && tool.guard.methods.is_empty())?;
        let passed: Vec<_> = rules::passed_variables(tool).collect();
        let is_set = |name| std::env::var(name).is_ok_and(|value| !value.trim().is_empty());
        let credentials =
            tool.credentials.iter().map(|(name, it)| (name, it.command.is_some() || is_set(name)));
        let approved = config.lock.as_ref().and_then(|lock| lock.tools.get(name)).map(|pin| &pin.approved);
        let settings = json!({
            "launch": [json!(local.args), json!(local.env), json!(local.cwd), json!(local.locale)],
            "runtime": local.runtime.as_ref().map(|runtime| runtime.to_string_lossy()),
            "state": local.state.as_str(),
            "layers": [&tool.sandbox.require, &tool.sandbox.waive],
            "grants": Grant::all_of(&config.home, tool),
            "passed": passed,
            "credentials": credentials.collect::<Vec<_>>(),
            "approved": approved.filter(|approved| !approved.is_empty()),
        });
        Some(Self {
            path: path(&config.home, name.as_str()),
            settings: Digest::of(settings.to_string()),
            release: None,
            secrets: rules::known_secrets(passed),
        })
    }

    /// Binds it to the release whose manifest has this digest.
    pub fn of_release(self, digest: Digest) -> Self {
        Self { release: Some(digest), ..self }
    }

    /// Reads the recording, with the digest of the release that it is of. It only saves a start, so a file that
    /// cannot be read counts as none.
    pub fn read(&self) -> Option<(Recording, Digest)> {
        let stored: Stored = serde_json::from_slice(&files::read(&self.path, MAX_MIB).ok()?).ok()?;
        (stored.format == 1 && stored.settings == self.settings).then_some((stored.recording, stored.release))
    }

    /// Returns the recording of the release that it is bound to, or an empty one.
    pub fn load(&self) -> Recording {
        self.read().filter(|(_, release)| self.release == Some(*release)).unzip().0.unwrap_or_default()
    }

    /// Replaces the recording. If that fails, or it holds a secret, the old one goes too, since it is out of date.
    pub fn save(&self, mut recording: Recording) {
        let save = || {
            let release = self.release.filter(|_| !self.finds_secret_in(&mut recording))?;
            let stored = Stored { format: 1, settings: self.settings, release, recording };
            let json = serde_json::to_vec(&stored).ok().filter(|json| json.len() as u64 <= MAX_MIB << 20)?;
            fs::create_dir_all(self.path.parent()?).ok()?;
            files::write_private(&self.path, &json).ok()
        };
        if save().is_none() {
            let _ = fs::remove_file(&self.path);
        }
    }

    /// Looks for all that the guard can take for a secret, whatever it is set to do with one.
    fn finds_secret_in(&self, recording: &mut Recording) -> bool {
        let sanitizer = Sanitizer::new(HiddenText::Strip, Secrets::Block).known_secrets(self.secrets.clone());
        recording.texts().any(|json| {
            self.secrets.is_in(json)
                || serde_json::from_str(json)
                    .map_or(true, |mut answer| sanitizer.value(&mut answer).is_blocked())
        })
    }
}

/// Keeps the answers of the trial launch of a release that has just been configured.
pub fn keep_trial(home: Home, name: &str, recording: Recording) {
    let Ok(config) = Config::load(home) else { return };
    let pin = config.lock.as_ref().and_then(|lock| lock.tools.get(name));
    let local = config.tool(name).ok().and_then(|(_, tool)| tool.local());
    // The lock of a shared config holds the digest of the release, and not that of this machine's manifest.
    let release = local.zip(pin).map(|(local, pin)| local.for_this_machine(pin).digest);
    if let Some((file, release)) = RecordingFile::new(&config, name).zip(release)
        && !recording.is_empty()
    {
        file.of_release(release).save(recording);
    }
}

pub fn forget(home: &Home, name: &str) {
    let _ = fs::remove_file(path(home, name));
}

fn path(home: &Home, name: &str) -> PathBuf {
    home.recordings().join(format!("{name}.json"))
}
