//! The command by which hosts start this program. Its path must outlast an upgrade and a cleared `npx` or `uvx` cache.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_verify_verifier::{Error, files};
use semver::Version;

use super::home::Home;
use super::path_text;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MAX_MIB: u64 = 512;

/// Variables that move mcp-verify's files. If one is set here or in a host's entry, the entry gets the paths.
const RELOCATING: &[&str] = &["MCP_VERIFY_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"];

/// The command with which a host starts mcp-verify. It cannot rely on the current environment.
pub struct Invocation {
    program: String,
    path_flags: Vec<String>,
    is_relocated: bool,
}

impl Invocation {
    pub fn new(home: &Home) -> Result<Self> {
        let usual = Home::locate(None, None);
        let (program, file) = (path_text(&lasting_path(home)?)?, path_text(&home.config)?);
        Ok(Self {
            program,
            path_flags: vec!["--config".into(), file, "--data".into(), path_text(home.data())?],
            is_relocated: RELOCATING.iter().any(|name| std::env::var_os(name).is_some())
                || !usual.is_ok_and(|it| it == *home),
        })
    }

    /// Gives the command for an entry of a host's config that sets these `variables`.
    pub fn words<'a>(
        &self,
        subcommand: &str,
        tools: impl IntoIterator<Item = &'a str>,
        variables: impl IntoIterator<Item = &'a String>,
    ) -> Vec<String> {
        let needs_paths = self.is_relocated
            || variables.into_iter().any(|name| name == "HOME" || RELOCATING.contains(&name.as_str()));
        let start =
            [self.program.clone(), subcommand.into()].into_iter().chain(tools.into_iter().map(Into::into));
        start.chain(self.path_flags.iter().filter(|_| needs_paths).cloned()).collect()
    }
}

/// Returns this program's own path if that lasts, and otherwise that of a copy, which [`keep`] makes.
fn lasting_path(home: &Home) -> Result<PathBuf> {
    let own = std::env::current_exe()?;
    Ok(if is_temporary(&own) { home.program() } else { own })
}

/// Makes sure that this program, or a later release, is at the path that an [`Invocation`] names.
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
