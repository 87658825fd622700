//! Lets an installer that is set to work offline use the person's cache without being able to change it.

use std::path::Path;
use std::{fs, io};

use walkdir::WalkDir;

/// The folders in which npm and uv keep packages' content, which they never change in place.
const CONTENT: [&str; 2] = ["content-v", "archive-v"];

/// The folders of a cache that no install reads.
const UNUSED: [&str; 6] = ["_npx", "_logs", "environments-v", "builds-v", "git-v", "binaries-v"];

/// Fills `own` with links to the content in `persons`, and with copies of the small files that index it.
/// Each file gets a link of its own, since uv takes a link to a folder for a file.
pub fn borrow(persons: &Path, own: &Path) -> io::Result<()> {
    let is_named = |path: &Path, start: &str| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
    };
    let mut walk = WalkDir::new(persons).min_depth(1).into_iter();
    while let Some(entry) = walk.next().transpose()? {
        let below = entry.path().strip_prefix(persons).map_err(io::Error::other)?;
        let is_unused = entry.depth() == 1 && UNUSED.iter().any(|start| is_named(below, start));
        let is_content = |folder: &Path| CONTENT.iter().any(|start| is_named(folder, start));
        if is_unused {
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
        } else if entry.path_is_symlink() {
            link(&entry.path().read_link()?, &own.join(below))?;
        } else if entry.file_type().is_dir() {
            fs::create_dir(own.join(below))?;
        } else if below.ancestors().skip(1).any(is_content) {
            link(entry.path(), &own.join(below))?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), own.join(below))?;
        }
    }
    Ok(())
}

pub fn link(target: &Path, link: &Path) -> io::Result<()> {
    cfg_select! {
        unix => std::os::unix::fs::symlink(target, link),
        _ => std::fs::hard_link(target, link),
    }
}
