//! The path by which hosts start this program. It must outlast an upgrade and a cleared `npx` or `uvx` cache.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_verify_verifier::{Error, files};
use semver::Version;

use super::home::Home;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MAX_MIB: u64 = 512;

/// Returns this program's own path if that lasts, and otherwise that of a copy, which [`keep`] makes.
pub fn lasting_path(home: &Home) -> Result<PathBuf> {
    let own = std::env::current_exe()?;
    Ok(if is_temporary(&own) { home.program() } else { own })
}

/// Makes sure that this program, or a later release, is at its [`lasting_path`].
pub fn keep(home: &Home) -> Result<()> {
    if is_temporary(&std::env::current_exe()?) && !home.program().exists() {
        // The record comes first, since a copy without one is never replaced.
        return copy(home, |path, bytes| {
            files::write(&record(home), VERSION.as_bytes())?;
            files::create(path, bytes, 0o755)
        });
    }
    Ok(())
}

/// Replaces the copy that hosts start, if there is one and this is a later release. A program without a record is
/// the person's own, as when the data folder is also the prefix of an install.
pub fn upgrade_copy(home: &Home) -> Result<()> {
    let kept = || files::read_text(&record(home), 1).ok()?.parse::<Version>().ok();
    if home.program().exists() && kept().is_some_and(|kept| Some(kept) < VERSION.parse().ok()) {
        return copy(home, |path, bytes| {
            files::write(path, bytes)?;
            files::write(&record(home), VERSION.as_bytes())
        });
    }
    Ok(())
}

fn copy(home: &Home, write: impl Fn(&Path, &[u8]) -> Result<(), Error>) -> Result<()> {
    let (own, copy) = (std::env::current_exe()?, home.program());
    let written = files::read(&own, MAX_MIB).and_then(|bytes| write(&copy, &bytes));
    written.with_context(|| format!("cannot keep a copy of mcp-verify for your hosts at {}", copy.display()))
}

/// The file that holds the copy's version.
fn record(home: &Home) -> PathBuf {
    home.program().with_extension("version")
}

/// Whether a package manager may delete or move this path. It keeps that of a global install.
fn is_temporary(program: &Path) -> bool {
    if program.iter().any(|part| part == "node_modules") {
        return !program.ancestors().any(|folder| folder.ends_with("lib/node_modules/mcp-verify"));
    }
    // uvx and `pipx run` make their environments in a cache. uv marks each environment itself as one too.
    let mut folders = program.ancestors().skip(2);
    folders.next().is_some_and(|environment| environment.join("pyvenv.cfg").exists())
        && folders.any(|folder| folder.join("CACHEDIR.TAG").exists())
}
