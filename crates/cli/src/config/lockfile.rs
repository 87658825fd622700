//! `mcp-verify.lock`, which pins each tool and its approved definitions, and lists the packages of each install.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use mcp_verify_verifier::{Digest, Pin, files};
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item};

use crate::base::home::Home;
use crate::base::{canonical, children};
use crate::config::{Release, ToolName, parse_toml_up_to};

const MAX_MIB: u64 = 64;
const HEADER: &str = "# Written by mcp-verify. Review changes to it as you would changes to code.\n";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: u32,
    #[serde(default)]
    pub tools: BTreeMap<ToolName, Pin>,
    /// Format 2 added these. A lock without any is still written in format 1.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub installs: BTreeMap<ToolName, Release>,
}

impl Default for Lock {
    fn default() -> Self {
        Self { format: 1, tools: BTreeMap::new(), installs: BTreeMap::new() }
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

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let lock: Self = parse_toml_up_to(2, path, text)?;
        // A tool's approved definitions are JSON inside strings, which are all parsed at its launch.
        let reviewed = lock.installs.values().flat_map(|release| &release.definitions);
        for definitions in lock.tools.values().map(|pin| &pin.approved).chain(reviewed) {
            let approved: String = definitions.values().map(String::as_str).collect();
            mcp_verify_verifier::json_size::check(&approved)
                .map_err(|cause| anyhow!("{}: {cause}", path.display()))?;
        }
        Ok(lock)
    }

    /// Returns the release that is pinned for a shared tool, which the config says is from `source`.
    pub fn release(&self, name: &ToolName, source: &str) -> Result<&Release> {
        const ADVICE: &str =
            "get the lock that was committed with this config, or `remove` it and `add` it again";
        let found = self.tools.get(name).zip(self.installs.get(name));
        let (pin, release) = found.with_context(|| format!("the lock lists no install of it; {ADVICE}"))?;
        ensure!(
            release.source == source && release.version == pin.version && release.holds_files(),
            "the lock pins {source} {}, and lists an install of {} {}; {ADVICE}",
            pin.version,
            release.source,
            release.version
        );
        Ok(release)
    }

    /// Returns a tool's entry if that lists packages, which any machine can download.
    pub fn download(&self, name: &ToolName) -> Option<&Release> {
        self.installs.get(name).filter(|release| !release.packages.is_empty())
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
        let (lock, in_force) = (canonical(home.lock()), staged_path(home, config));
        for path in Self::staged_files(home) {
            if path == in_force {
                // A checkout can bring both a link and a staged file, which must replace nothing but a lock.
                if home.lock().is_symlink() && lock.exists() {
                    Self::parse(&lock, &files::read_text(&lock, MAX_MIB)?)?;
                }
                lock.metadata().iter().try_for_each(|old| fs::set_permissions(&path, old.permissions()))?;
                fs::rename(&path, &lock)?;
            } else {
                fs::remove_file(&path)?;
            }
        }
        Ok(())
    }

    /// Lists the staged locks that have not been renamed or removed yet.
    pub fn staged_files(home: &Home) -> Vec<PathBuf> {
        let start = canonical(home.lock()).with_added_extension("next");
        let paths = children(&start.with_file_name(""));
        paths.filter(|path| path.extension().is_some() && path.with_extension("") == start).collect()
    }

    fn write(&self, path: &Path) -> Result<()> {
        let mut lock = self.clone();
        lock.installs.retain(|name, _| self.tools.contains_key(name));
        lock.format = if lock.installs.is_empty() { 1 } else { 2 };
        let mut document: DocumentMut = toml::to_string(&lock)?.parse()?;
        for (name, _) in lock.installs.iter().filter(|(_, release)| !release.packages.is_empty()) {
            one_line_each(&mut document["installs"][name.as_str()]["packages"]);
        }
        let text = format!("{HEADER}{document}");
        // A lock past a limit would stop every tool.
        Self::parse(path, &text)?;
        Ok(files::write(path, text.as_bytes())?)
    }
}

/// Gives each package one line, and each of its other wheels one more, so that a diff names what changed.
fn one_line_each(packages: &mut Item) {
    let Some(packages) = packages.as_table_mut() else { return };
    for (mut place, package) in packages.iter_mut() {
        package.make_value();
        place.fmt();
        let wheels = package.as_inline_table_mut().and_then(|it| it.get_mut("other_wheels")?.as_array_mut());
        if let Some(wheels) = wheels {
            wheels.iter_mut().for_each(|hash| hash.decor_mut().set_prefix("\n    "));
            wheels.set_trailing_comma(true);
            wheels.set_trailing("\n");
        }
    }
}

/// A linked lock is staged beside its target, so whoever can write only the config's folder cannot replace that.
fn staged_path(home: &Home, config: &str) -> PathBuf {
    canonical(home.lock()).with_added_extension(format!("next.{:.32}", Digest::of(config.replace('\r', ""))))
}
