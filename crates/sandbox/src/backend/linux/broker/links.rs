//! Keeps a `write` grant from leading into the folders that tools write unchecked.
//!
//! A tool may put anything in its state and scratch. Through a link to one of them, a planted `.envrc` or
//! repository would be part of the person's project.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use crate::Profile;
use crate::paths::{self, Resolved};
use crate::view::View;

pub struct Links {
    /// Tools' own folders, our secrets, and `/proc` and `/dev`, whose links lead anywhere.
    forbidden: Vec<PathBuf>,
    /// The paths below which any tool can write.
    writable: Vec<PathBuf>,
}

impl Links {
    pub fn new(profile: &Profile, view: &View) -> Self {
        let state = paths::resolve(&profile.state).map(|found| found.path);
        Self { forbidden: view.hidden.iter().cloned().chain(state).collect(), writable: profile.writable().0 }
    }

    /// Whether a new link at a canonical path may have this target.
    pub fn may_make(&self, link: &Path, target: &Path) -> bool {
        // A name can become a link later, and a `..` after it would then lead somewhere else.
        let mut rest = target.components().skip_while(|part| !matches!(part, Component::Normal(_)));
        rest.all(|part| part != Component::ParentDir) && self.may_lead(link, target)
    }

    /// The first link that moving `from` to `to` would point at a forbidden folder.
    pub fn redirected(&self, from: &Path, to: &Path) -> io::Result<Option<PathBuf>> {
        if from.parent() == to.parent() {
            return Ok(None);
        }
        let mut pending = vec![(from.to_owned(), to.to_owned(), from.symlink_metadata()?.file_type())];
        while let Some((from, to, kind)) = pending.pop() {
            if kind.is_symlink() {
                let target = from.read_link()?;
                if target.is_relative() && !self.may_lead(&to, &target) {
                    return Ok(Some(to));
                }
            } else if kind.is_dir() {
                for entry in fs::read_dir(&from)? {
                    let entry = entry?;
                    pending.push((entry.path(), to.join(entry.file_name()), entry.file_type()?));
                }
            }
        }
        Ok(None)
    }

    /// Whether no tool can decide which repository Git finds at a path. It must be a folder, since a file can
    /// name any other repository, and a tool may write a granted file or make a temporary one beside it.
    pub fn is_fixed(&self, path: &Path) -> bool {
        let is_inside =
            |place: &Path| self.writable.iter().any(|root| place != root && place.starts_with(root));
        path.is_absolute()
            && path.is_dir()
            && path.components().all(|part| part != Component::ParentDir)
            && paths::resolve(path)
                .is_ok_and(|found| self.is_allowed(&found) && !found.places().any(is_inside))
    }

    fn may_lead(&self, link: &Path, target: &Path) -> bool {
        // The link's own folders may not be in place yet, so they are climbed by name.
        let (mut start, mut rest) = (link.parent().unwrap_or(link), target.components().peekable());
        while let Some(part) = rest.next_if(|part| matches!(part, Component::CurDir | Component::ParentDir)) {
            start = start.parent().filter(|_| part == Component::ParentDir).unwrap_or(start);
        }
        // Links that loop lead nowhere.
        paths::resolve(&start.join(PathBuf::from_iter(rest))).ok().is_none_or(|found| self.is_allowed(&found))
    }

    fn is_allowed(&self, found: &Resolved) -> bool {
        let touches = |forbidden: &PathBuf| {
            forbidden.starts_with(&found.path) || found.places().any(|place| place.starts_with(forbidden))
        };
        found.path == Path::new("/dev/null") && found.links.is_empty() || !self.forbidden.iter().any(touches)
    }
}
