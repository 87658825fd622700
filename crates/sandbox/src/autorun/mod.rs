//! Which files other programs run without being asked to. A tool that could write one would be out of its
//! sandbox at the person's next `git status`, `cd` or start of an editor.

mod git;
mod names;
mod targets;

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use git::{Document, decides_repository};
use names::Names;
use targets::Targets;

/// The largest Git config or list of rebase steps that is read. Real ones are a few kilobytes.
const TEXT_LIMIT: u64 = 4 << 20;

/// What a tool may do at a path in a `write` grant. It may always make or remove an empty folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Ordinary,
    /// A folder here gives meaning to the names in it, so none may be moved here or away, and no link made.
    Holder,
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

    /// Judges a canonical path that `grant` covers.
    pub fn standing(&mut self, path: &Path, grant: &Path) -> Standing {
        self.targets.update(&self.names, path, grant);
        let (parts, granted) = (names::parts(path), grant.iter().count());
        let name = parts.last().map_or("", String::as_str);
        let is_git_file = name == ".git" && !path.symlink_metadata().is_ok_and(|found| found.is_dir());
        if is_git_file || self.names.cover(&parts, granted) {
            return Standing::Protected;
        }
        let in_repository = path.ancestors().zip(0..).skip(1).find_map(|(folder, below)| {
            let standing = git::standing(&parts[parts.len() - below..]);
            (standing != Standing::Ordinary && git::is_repository(folder)).then_some(standing)
        });
        if self.targets.cover(&parts, granted) {
            return Standing::Protected;
        }
        let is_holder =
            name.ends_with(".git") || self.names.begin_at(&parts) || self.targets.lie_below(&parts);
        in_repository.unwrap_or(if is_holder { Standing::Holder } else { Standing::Ordinary })
    }

    /// Whether a file is a hard link to a protected one. Ask for its path's [`Self::standing`] first.
    pub fn is_alias(&self, file: &Metadata) -> bool {
        self.targets.include(file)
    }
}

/// The bytes of a small regular file.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a FIFO would wait for a writer.
    if !path.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(TEXT_LIMIT + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > TEXT_LIMIT { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

fn read_text(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read_bytes(path)?).into_owned())
}
