//! `mcp-verify.lock`, which pins the manifest and the approved definitions of each tool.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use mcp_verify_verifier::{Digest, Pin, files};
use serde::{Deserialize, Serialize};

use crate::base::home::Home;
use crate::config::{ToolName, parse_toml};

const MAX_MIB: u64 = 64;
const HEADER: &str = "# Written by mcp-verify. Review changes to it as you would changes to code.\n";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: u32,
    #[serde(default)]
    pub tools: BTreeMap<ToolName, Pin>,
}

impl Default for Lock {
    fn default() -> Self {
        Self { format: 1, tools: BTreeMap::new() }
    }
}

impl Lock {
    /// Loads the lock that goes with a config of this text.
    pub fn load(home: &Home, config: &str) -> Result<Option<Self>> {
        let path = home.lock();
        let text = match files::read_text(&staged_path(home, config), MAX_MIB) {
            Err(_) if !path.try_exists()? => return Ok(None),
            staged => staged.or_else(|_| files::read_text(&path, MAX_MIB)),
        };
        text.map_err(Into::into).and_then(|text| Self::parse(&path, &text)).map(Some).map_err(|cause| {
            anyhow!("{cause}. Restore the lock, or delete it, review the tools and run `mcp-verify lock`")
        })
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let lock: Self = parse_toml(path, text)?;
        // A tool's approved definitions are JSON inside strings, which are all parsed at its launch.
        for pin in lock.tools.values() {
            let approved: String = pin.approved.values().map(String::as_str).collect();
            mcp_verify_verifier::json_size::check(&approved)
                .map_err(|cause| anyhow!("{}: {cause}", path.display()))?;
        }
        Ok(lock)
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        self.write(&home.lock())
    }

    /// Two files cannot be replaced in one step. So a new lock is first written under a name that
    /// holds the digest of the new config, and is in force exactly when the config has that text.
    pub fn stage(&self, home: &Home, config: &str) -> Result<()> {
        self.write(&staged_path(home, config))
    }

    /// Gives the lock that is in force its usual name, and removes any that never came into force.
    pub fn finish_staging(home: &Home, config: &str) -> Result<()> {
        let (lock, in_force) = (home.lock(), staged_path(home, config));
        for path in Self::staged_files(home)? {
            if path == in_force && !lock.is_symlink() {
                lock.metadata().iter().try_for_each(|old| fs::set_permissions(&path, old.permissions()))?;
                fs::rename(&path, &lock)?;
            } else {
                if path == in_force {
                    files::write(&lock, &files::read(&path, MAX_MIB)?)?;
                }
                fs::remove_file(&path)?;
            }
        }
        Ok(())
    }

    /// Lists the staged locks that have not been renamed or removed yet.
    pub fn staged_files(home: &Home) -> Result<Vec<PathBuf>> {
        let start = home.lock().with_added_extension("next");
        let paths = fs::read_dir(home.resolve(""))?.flatten().map(|entry| entry.path());
        Ok(paths.filter(|path| path.extension().is_some() && path.with_extension("") == start).collect())
    }

    fn write(&self, path: &Path) -> Result<()> {
        Ok(files::write(path, format!("{HEADER}{}", toml::to_string(self)?).as_bytes())?)
    }
}

fn staged_path(home: &Home, config: &str) -> PathBuf {
    home.lock().with_added_extension(format!("next.{:.32}", Digest::of(config.replace('\r', ""))))
}
