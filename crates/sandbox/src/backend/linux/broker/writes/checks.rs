//! Decides which changes in a `write` grant are refused, since they would let the tool run code outside the
//! sandbox or widen the grant.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::FileType;
use rustix::io::Errno;

use crate::autorun::{self, Document, PathClass, Rules};
use crate::backend::linux::broker::Broker;
use crate::backend::linux::broker::links::Links;
use crate::backend::linux::broker::place::{Entry, Place, fd_path};
use crate::view::View;
use crate::{Event, Profile};

pub struct Checks {
    rules: Rules,
    links: Links,
    /// The Git configs that this launch made from nothing. No remote in them is the person's.
    own_configs: HashSet<FileVersion>,
}

/// A file's device, inode and time of modification.
type FileVersion = (u64, u64, i64, i64);

/// Why a change was not made.
pub(super) enum Denial {
    Reported(Event),
    Failed(io::Error),
}

impl<E: Into<io::Error>> From<E> for Denial {
    fn from(cause: E) -> Self {
        Self::Failed(cause.into())
    }
}

impl Denial {
    pub(super) fn report(self, broker: &Broker) -> io::Error {
        match self {
            Self::Failed(cause) => cause,
            Self::Reported(event) => {
                broker.events.report(event);
                Errno::ACCESS.into()
            }
        }
    }
}

impl Checks {
    pub(super) fn new(profile: &Profile, view: &View) -> Self {
        Self {
            rules: Rules::new(&profile.project_configs),
            links: Links::new(profile, view),
            own_configs: HashSet::new(),
        }
    }

    /// Refuses a change of a protected file's attributes. `mode` is the new mode, if that is what changes.
    pub fn check_attributes(
        &mut self,
        broker: &Broker,
        place: &Place,
        file: &Metadata,
        mode: Option<u32>,
    ) -> io::Result<()> {
        // What the launcher cannot read, it cannot search for pointers to other protected files.
        let needed = if file.is_dir() { 0o500 } else { 0o400 };
        let allowed = match self.classify(place) {
            PathClass::Ordinary => !self.rules.is_alias(file),
            PathClass::Container => mode.is_none_or(|mode| mode & needed == needed),
            // `git init` tries the executable bit on its config.
            PathClass::Checked(_) => mode.is_some_and(|mode| mode & needed == needed && mode & 0o002 == 0),
            PathClass::Protected => false,
        };
        require(allowed, place).map_err(|refusal| refusal.report(broker))
    }

    pub(super) fn classify(&mut self, place: &Place) -> PathClass {
        self.rules.classify(&place.path, &place.grant)
    }

    /// Refuses a new link that would lead to a forbidden folder.
    pub(super) fn check_target(&self, place: &Place, target: &Path) -> Result<(), Denial> {
        let allowed = self.links.may_make(&place.path, target);
        if allowed { Ok(()) } else { Err(Denial::Reported(Event::Link(place.path.clone()))) }
    }

    /// Refuses a move after which a relative link would lead to a forbidden folder.
    pub(super) fn check_links(&self, from: &Place, to: &Place) -> Result<(), Denial> {
        let redirected = self.links.redirected(&from.path, &to.path)?;
        redirected.map_or(Ok(()), |link| Err(Denial::Reported(Event::Link(link))))
    }

    /// Refuses a text that adds a command. Otherwise returns whether the file is this launch's own.
    pub(super) fn check_text(
        &self,
        document: Document,
        place: &Place,
        entry: &Entry<'_>,
        new: &[u8],
    ) -> Result<bool, Denial> {
        let old = entry.found.as_ref().map(|(file, _)| autorun::read_bytes(&fd_path(file))).transpose()?;
        let is_own = entry.found.as_ref().is_none_or(|(_, old)| self.own_configs.contains(&version_of(old)));
        // Each byte becomes one character, so that no two texts compare equal by mistake.
        let text = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
        let is_fixed = |path: &str| {
            let bytes: Vec<_> = path.chars().map(|letter| letter as u8).collect();
            self.links.is_fixed(Path::new(OsStr::from_bytes(&bytes)))
        };
        require(document.permits(&text(&old.unwrap_or_default()), &text(new), is_own, &is_fixed), place)?;
        Ok(is_own)
    }

    /// Notes a file that [`Self::check_text`] has found to be this launch's own, once it is written.
    pub(super) fn note_own(&mut self, file: &Metadata) {
        self.own_configs.insert(version_of(file));
    }

    /// Refuses a change to the bytes of a protected file, under any of its names.
    pub(super) fn check_content(&mut self, place: &Place, file: &Metadata) -> Result<(), Denial> {
        let is_free = matches!(self.classify(place), PathClass::Ordinary | PathClass::Container);
        require(is_free && !self.rules.is_alias(file), place)
    }

    /// Checks that something of this kind may be removed or moved away from a place.
    pub(super) fn check_remove(&mut self, place: &Place, kind: FileType) -> Result<(), Denial> {
        require(self.may_hold(place, kind) && !autorun::decides_repository(&place.path), place)
    }

    /// Checks that something of this kind may be made at a place, or moved there.
    pub(super) fn check_create(
        &mut self,
        broker: &Broker,
        place: &Place,
        entry: &Entry<'_>,
        kind: FileType,
    ) -> Result<(), Denial> {
        self.check_kind(broker, place, kind)?;
        let completes_repository = entry.found.is_none() && autorun::decides_repository(&place.path);
        require(self.may_hold(place, kind) && !completes_repository, place)
    }

    fn may_hold(&mut self, place: &Place, kind: FileType) -> bool {
        match self.classify(place) {
            PathClass::Ordinary => true,
            PathClass::Container => kind == FileType::RegularFile,
            PathClass::Checked(_) | PathClass::Protected => false,
        }
    }

    /// A granted file stays a file, and a grant never becomes a link, which the next launch would follow.
    pub(super) fn check_kind(&self, broker: &Broker, place: &Place, kind: FileType) -> io::Result<()> {
        let is_inside = place.path.parent().is_some_and(|parent| broker.view.is_brokered(parent));
        let may_be_folder = || broker.view.write_grant(&place.path).is_some_and(|grant| !grant.is_file);
        let fits =
            is_inside || kind == FileType::RegularFile || kind == FileType::Directory && may_be_folder();
        if fits { Ok(()) } else { Err(Errno::ACCESS.into()) }
    }
}

pub(super) fn require(allowed: bool, place: &Place) -> Result<(), Denial> {
    if allowed { Ok(()) } else { Err(Denial::Reported(Event::Protected(place.path.clone()))) }
}

fn version_of(file: &Metadata) -> FileVersion {
    (file.dev(), file.ino(), file.mtime(), file.mtime_nsec())
}
