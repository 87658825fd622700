//! Admits the `read` and `write` grants into a view, and refuses those that would undo the sandbox.

use std::cell::LazyCell;
use std::path::Path;

use super::{Grant, View};
use crate::error::Context;
use crate::paths::{self, Resolved};
use crate::profile::Writable;
use crate::{Error, Profile};

impl View {
    pub(super) fn grant_reading(
        &mut self,
        profile: &Profile,
        writable: &Writable,
        unreadable: &[&Path],
    ) -> Result<(), Error> {
        for grant in &profile.read {
            let found = resolve_grant(writable, "read", grant)?;
            if let Some(secret) = unreadable.iter().find(|secret| found.path.starts_with(secret)) {
                let why = format!("lies in {}, which no tool may read", secret.display());
                return Err(refusal("read", grant, why));
            }
            self.grant_own_link(grant, &found, false);
            self.grant(found, false);
        }
        Ok(())
    }

    /// `protected` lists what no tool may change. That is slow, so it is called only if there is a grant.
    pub(super) fn grant_writing(
        &mut self,
        profile: &Profile,
        writable: &Writable,
        protected: impl FnOnce() -> Vec<Resolved>,
    ) -> Result<(), Error> {
        let protected = LazyCell::new(protected);
        for grant in &profile.write {
            let found = resolve_grant(writable, "write", grant)?;
            let mut may_replace_link = true;
            for item in protected.iter() {
                let mut links = found.links.iter().map(|(link, _)| link);
                may_replace_link &= !links
                    .any(|link| link.starts_with(&item.path) || item.places().any(|place| place == link));
                if found.path.starts_with(&item.path)
                    || item.places().any(|place| place.starts_with(&found.path))
                {
                    let why =
                        format!("would let the tool change {}, which trust rests on", item.path.display());
                    return Err(refusal("write", grant, why));
                }
            }
            self.grant_own_link(grant, &found, may_replace_link);
            self.grant(found, true);
        }
        Ok(())
    }

    fn grant(&mut self, found: Resolved, is_writable: bool) {
        let is_folder = found.path.is_dir();
        let is_file = !is_folder && found.path.exists();
        self.links.extend_from_slice(&found.links);
        self.grants.push(Grant { path: found.path, is_writable, is_file, is_folder, links: found.links });
    }

    /// Where a grant names a link to a file, saving by rename puts a file in the link's place. That place is
    /// granted too, and shows nothing while it is still a link.
    fn grant_own_link(&mut self, named: &Path, found: &Resolved, is_writable: bool) {
        let place =
            named.parent().and_then(|parent| Some(parent.canonicalize().ok()?.join(named.file_name()?)));
        if let Some(path) = place.filter(|place| place.is_symlink() && found.path.is_file()) {
            self.grants.push(Grant { path, is_writable, is_file: true, is_folder: false, links: Vec::new() });
        }
    }
}

fn resolve_grant(writable: &Writable, kind: &str, grant: &Path) -> Result<Resolved, Error> {
    // A tool may create what it is granted to write, so there only the folder above must exist.
    let found = paths::resolve(grant).and_then(|found| {
        let needed = found.path.parent().filter(|_| kind == "write").unwrap_or(&found.path);
        needed.metadata().map(drop).map(|()| found)
    });
    let found = found.context(format_args!("use the `{kind}` grant {}", grant.display()))?;
    let Some(link) = writable.link_to(&found) else { return Ok(found) };
    Err(refusal(kind, grant, format!("leads through {}, a link that a tool can rewrite", link.display())))
}

pub fn refusal(kind: &str, grant: &Path, why: String) -> Error {
    Error::Unsafe(format!("the `{kind}` grant {} {why}; grant a narrower path", grant.display()))
}
