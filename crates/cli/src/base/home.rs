use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::{Digest, PublicKey};

use super::canonical;
use super::terminal::command_line;

/// What we keep in the data folder, apart from the installs and the copy of this program. No tool may see any of it.
const PRIVATE: &[&str] = &[
    "adopted",
    "advisories",
    "baselines",
    "keys",
    "log",
    "logins",
    "pending",
    "questions",
    "recordings",
    "refused",
    "registry",
    "reset",
    "scratch",
    "state",
    "synced",
    "withheld",
];

/// The places of our config and data. The working directory plays no part in them, because hosts start
/// servers inside repositories that nobody has vetted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    pub config: PathBuf,
    /// The folder that holds installs, keys, state and the log.
    data: PathBuf,
}

impl Home {
    pub fn locate(config: Option<&Path>, data: Option<&Path>) -> Result<Self> {
        let folder = |default: fn() -> Option<PathBuf>| {
            let folder = match std::env::var_os("MCP_VERIFY_HOME").filter(|value| !value.is_empty()) {
                Some(home) => PathBuf::from(home),
                None => default().context("there is no home folder; set MCP_VERIFY_HOME")?.join("mcp-verify"),
            };
            ensure!(
                folder.is_absolute(),
                "{} is relative; set MCP_VERIFY_HOME to a full path",
                folder.display()
            );
            Ok(folder)
        };
        let config = match config {
            Some(file) => std::path::absolute(file)?,
            None => folder(dirs::config_dir)?.join("mcp-verify.toml"),
        };
        let data = match data {
            Some(folder) => std::path::absolute(folder)?,
            None => folder(dirs::data_local_dir)?,
        };
        Ok(Self { config, data })
    }

    /// The flags, each after a space, that lead a command in a fresh shell to these places. A host may have
    /// set `MCP_VERIFY_HOME` for us alone, so that variable counts for nothing here.
    pub fn flags(&self) -> String {
        let usual = Self::usual();
        let places = [
            ("--config", &self.config, usual.as_ref().map(|it| &it.config)),
            ("--data", &self.data, usual.as_ref().map(|it| &it.data)),
        ];
        let unusual = places.into_iter().filter(|(_, place, usual)| *usual != Some(*place));
        unusual
            .map(|(flag, place, _)| format!(" {flag} {}", command_line(&[place.display().to_string()])))
            .collect()
    }

    pub fn data(&self) -> &Path {
        &self.data
    }

    /// Everything of ours in the data folder that no grant may reach, whether or not it exists yet.
    pub fn private_paths(&self) -> impl Iterator<Item = PathBuf> {
        PRIVATE.iter().map(|name| self.data.join(name))
    }

    fn private(&self, name: &str) -> PathBuf {
        debug_assert!(PRIVATE.contains(&name), "{name} must be listed, so that grants cannot reach it");
        self.data.join(name)
    }

    /// The places that are used with no flag, and with neither a flag nor `MCP_VERIFY_HOME`.
    pub fn defaults() -> impl Iterator<Item = Self> {
        Self::locate(None, None).into_iter().chain(Self::usual())
    }

    /// The files and folders whose content decides what runs, apart from the installs.
    pub fn trusted_paths(&self) -> [PathBuf; 5] {
        [self.config.clone(), self.lock(), self.program(), self.registry(), self.advisories()]
    }

    /// Whether a key is the local one, or was before its private half was lost.
    pub fn is_local_key(&self, key: &PublicKey) -> bool {
        self.local_keys().iter().any(|file| PublicKey::load(file).is_ok_and(|local| local == *key))
    }

    fn usual() -> Option<Self> {
        let (config, data) = (dirs::config_dir()?, dirs::data_local_dir()?);
        Some(Self { config: config.join("mcp-verify/mcp-verify.toml"), data: data.join("mcp-verify") })
    }

    /// Resolves a path from the config. A relative one starts beside the config, and `~` is the user's home.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        match (path.as_ref().strip_prefix("~"), dirs::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.config.with_file_name("").join(path),
        }
    }

    /// Whether the config is in the default place or in the data folder, and so is not meant to be shared.
    pub fn is_personal(&self) -> bool {
        let folder = canonical(self.resolve(""));
        let is_default = |default: Self| canonical(default.config.with_file_name("")) == folder;
        folder == canonical(&self.data) || Self::locate(None, Some(&self.data)).is_ok_and(is_default)
    }

    /// The folder of this machine's records of shared configs.
    pub fn synced(&self) -> PathBuf {
        self.private("synced")
    }

    /// The record of this config, however the path to its folder is spelt.
    pub fn sync_record(&self) -> PathBuf {
        self.record_of(&canonical(self.resolve("")).join(self.config.file_name().unwrap_or_default()))
    }

    /// The records that this config would have if links on the way to it were folders. A pull can make or change
    /// such a link, and must not turn a synced config into an unknown one that way.
    pub fn sync_records_before_links(&self) -> Vec<PathBuf> {
        let links = self.config.ancestors().skip(1).filter(|folder| folder.is_symlink());
        let spelled = |link: &Path| {
            let outer = link.parent()?;
            Some(self.record_of(&canonical(outer).join(self.config.strip_prefix(outer).ok()?)))
        };
        links.filter_map(spelled).collect()
    }

    fn record_of(&self, config: &Path) -> PathBuf {
        self.synced().join(format!("{:.32}.json", Digest::of(config.as_os_str().as_encoded_bytes())))
    }

    pub fn lock(&self) -> PathBuf {
        self.config.with_file_name("mcp-verify.lock")
    }

    /// The copy of this program that hosts start, if it was run from a package manager's cache.
    pub fn program(&self) -> PathBuf {
        self.data.join("bin/mcp-verify")
    }

    pub fn keys(&self) -> PathBuf {
        self.private("keys")
    }

    /// The public half of the key that signs what this user accepts, which may not exist yet. A key whose private
    /// half is gone, as in a home that was copied without it, stays for what it signed, and another follows it.
    pub fn local_key(&self) -> PathBuf {
        let has_lost_private_half = |file: &PathBuf| {
            file.with_file_name("").exists() && file.with_extension("key").try_exists().is_ok_and(|it| !it)
        };
        self.local_key_places().find(|file| !has_lost_private_half(file)).unwrap_or_default()
    }

    /// The public halves of the present local key and of those before it.
    pub fn local_keys(&self) -> Vec<PathBuf> {
        let made = self.local_key_places().take_while(|file| file.with_file_name("").exists());
        made.filter(|file| file.exists()).collect()
    }

    fn local_key_places(&self) -> impl Iterator<Item = PathBuf> {
        let folders =
            std::iter::once("local".to_owned()).chain((2..).map(|number| format!("local-{number}")));
        folders.map(|folder| self.keys().join(folder).join("local.pem"))
    }

    pub fn store(&self) -> PathBuf {
        self.data.join("store")
    }

    pub fn logs(&self) -> PathBuf {
        self.private("log")
    }

    pub fn states(&self) -> PathBuf {
        self.private("state")
    }

    /// The folder where `fetch` keeps each registry's last index and revocations. Verification depends on
    /// it.
    pub fn registry(&self) -> PathBuf {
        self.private("registry")
    }

    /// The folder of the local copy of OSV's records.
    pub fn advisories(&self) -> PathBuf {
        self.private("advisories")
    }

    /// The folder of definitions that a guard withheld, which are kept for `approve` to show.
    pub fn withheld(&self) -> PathBuf {
        self.private("withheld")
    }

    /// The folder of original host entries, which `adopt --undo` restores.
    pub fn adopted(&self) -> PathBuf {
        self.private("adopted")
    }

    /// The folder of the `add` commands that wait for a grant.
    pub fn pending(&self) -> PathBuf {
        self.private("pending")
    }

    /// The folder of the tokens for remote servers.
    pub fn logins(&self) -> PathBuf {
        self.private("logins")
    }

    /// The folder of the grants that each tool has lacked.
    pub fn refused(&self) -> PathBuf {
        self.private("refused")
    }

    /// The folder of what each tool usually does.
    pub fn baselines(&self) -> PathBuf {
        self.private("baselines")
    }

    /// The folder of each server's answers to listings, by which `serve` puts off its start.
    pub fn recordings(&self) -> PathBuf {
        self.private("recordings")
    }

    /// The folder of the questions that wait for `consent`.
    pub fn questions(&self) -> PathBuf {
        self.private("questions")
    }

    /// The file that `reset` writes to end every conversation.
    pub fn reset(&self) -> PathBuf {
        self.private("reset")
    }

    pub fn scratch(&self) -> PathBuf {
        self.private("scratch")
    }
}
