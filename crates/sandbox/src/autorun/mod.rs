//! Which files other programs run without being asked to. A tool that could write one would be out of its
//! sandbox at the person's next `git status`, `cd` or start of an editor.

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod git;
mod git_config;
mod names;
mod targets;

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

pub use git::{Document, decides_repository};
use names::Names;
use targets::Targets;

/// The largest Git config or list of rebase steps that is read. Real ones are a few kilobytes.
const TEXT_LIMIT_MIB: u64 = 4;

/// What a tool may do at a path in a `write` grant. It may always make or remove an empty folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PathClass {
    Ordinary,
    /// A folder here gives meaning to the names in it, so none may be moved here or away, and no link made.
    Container,
    /// The file may only be replaced whole, by a text that adds no command.
    Checked(Document),
    /// Nothing here may be made, changed, moved or removed.
    Protected,
}

/// Whether a relative path is, or lies in, something that Git, a shell, an editor or a host runs unasked.
pub fn is_autorun(path: &Path) -> bool {
    static NAMES: std::sync::LazyLock<Names> = std::sync::LazyLock::new(|| Names::new(&[".git".into()]));
    NAMES.cover(&names::parts(path), 0)
}

pub struct Rules {
    names: Names,
    targets: Targets,
}

impl Rules {
    /// The built-in rules, with more relative paths to protect at any depth.
    pub fn new(more: &[PathBuf]) -> Self {
        Self { names: Names::new(more), targets: Targets::default() }
    }

    /// Whether a grant's own name is protected, so that it could give nothing.
    pub fn forbid_grant(&self, grant: &Path) -> bool {
        let parts = names::parts(grant);
        self.names.cover(&parts, parts.len())
    }

    /// Classifies a canonical path that `grant` covers.
    pub fn classify(&mut self, path: &Path, grant: &Path) -> PathClass {
        self.targets.update(&self.names, path, grant);
        let (parts, granted) = (names::parts(path), grant.iter().count());
        let name = parts.last().map_or("", String::as_str);
        let is_git_file = name == ".git" && !path.symlink_metadata().is_ok_and(|found| found.is_dir());
        if is_git_file || self.names.cover(&parts, granted) {
            return PathClass::Protected;
        }
        let in_repository = path.ancestors().zip(0..).skip(1).find_map(|(folder, below)| {
            let class = git::classify(&parts[parts.len() - below..]);
            (class != PathClass::Ordinary && git::is_repository(folder)).then_some(class)
        });
        if self.targets.cover(&parts, granted) {
            return PathClass::Protected;
        }
        let is_container =
            name.ends_with(".git") || self.names.begin_at(&parts) || self.targets.lie_below(&parts);
        in_repository.unwrap_or(if is_container { PathClass::Container } else { PathClass::Ordinary })
    }

    /// Whether a file is a hard link to a protected one. Ask for its path's [`Self::classify`] first.
    pub fn is_alias(&self, file: &Metadata) -> bool {
        self.targets.include(file)
    }
}

/// The bytes of a small regular file.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    // A tool can choose the path, and merely opening a device or a FIFO has effects.
    if !path.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    mcp_verify_verifier::files::read(path, TEXT_LIMIT_MIB).map_err(io::Error::other)
}

fn read_text(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read_bytes(path)?).into_owned())
}
