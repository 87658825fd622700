//! Links that make `~/notes` mean the same to a tool as to the person, while that path is granted.
//!
//! A link opens nothing by itself, since the sandbox judges the path that it leads to.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::AtFlags;
use rustix::io::Result;

use super::state::{State, flatten};
use crate::{Profile, paths};

/// Has an empty folder for each link that was made, so that a later launch can take the link away.
const RECORD: &str = ".granted";

/// Brings the links in the state folder up to date. Returns each one, with the canonical path that it stands for.
pub fn link_grants(state: &State<'_>, profile: &Profile, home: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    let (wanted, _lock) = (granted(profile, home), state.lock()?);
    for record in state.names(RECORD.as_ref()).unwrap_or_default() {
        if let Some(link) = unflatten(&record).filter(|link| !wanted.contains(link)) {
            if state.target(&link) == Some(home.join(&link)) {
                state.remove(&link, AtFlags::empty())?;
                state.put_back(&link)?;
                link.ancestors().skip(1).for_each(|folder| _ = state.remove(folder, AtFlags::REMOVEDIR));
            }
            let _ = state.remove(&Path::new(RECORD).join(record), AtFlags::REMOVEDIR);
        }
    }
    let mut links = Vec::new();
    for link in wanted {
        state.make(&Path::new(RECORD).join(flatten(&link)))?;
        state.link(&link, &home.join(&link))?;
        links.extend(paths::resolve(&home.join(&link)).map(|real| (state.path.join(link), real.path)));
    }
    Ok(links)
}

/// The outermost granted paths below `home`, relative to it.
fn granted(profile: &Profile, home: &Path) -> BTreeSet<PathBuf> {
    let real_home = home.canonicalize().unwrap_or_else(|_| home.into());
    let mut paths = BTreeSet::new();
    for grant in profile.read.iter().chain(&profile.write) {
        if home.starts_with(grant) || real_home.starts_with(grant) {
            // The tool needs a `.cache` and the like that it can write, so a dot-folder takes a grant of its own.
            let names =
                std::fs::read_dir(home).into_iter().flatten().flatten().map(|entry| entry.file_name());
            paths.extend(names.filter(|name| !name.as_bytes().starts_with(b".")).map(PathBuf::from));
        } else if let Ok(below) = grant.strip_prefix(home).or_else(|_| grant.strip_prefix(&real_home)) {
            paths.extend(is_plain(below).then(|| below.components().collect()));
        }
    }
    let is_outermost = |path: &&PathBuf| !path.ancestors().skip(1).any(|above| paths.contains(above));
    // A name has at most 255 bytes.
    paths.iter().filter(is_outermost).filter(|path| flatten(path).len() < 250).cloned().collect()
}

/// The tool can forge a record, so only a path that stays in its state folder is believed.
pub fn unflatten(name: &OsString) -> Option<PathBuf> {
    let mut pieces = name.as_bytes().split(|byte| *byte == b'%');
    let mut path = pieces.next()?.to_owned();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        path.push(if code == b"2F" { b'/' } else { b'%' });
        path.extend(rest);
    }
    Some(PathBuf::from(OsString::from_vec(path))).filter(|path| is_plain(path))
}

fn is_plain(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}
