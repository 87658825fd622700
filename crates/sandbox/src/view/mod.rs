//! Which paths a tool can see, and how. Landlock and the private mounts both enforce this one list.

mod grants;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use self::grants::refusal;
use crate::paths::{self, Resolved};
use crate::relocation::Relocation;
use crate::{Error, Profile, runtime};

/// `/dev/zero` is read-only, since mapping it for writing would give memory that nothing counts. A tool starts
/// in a session with no terminal, so `/dev/tty` is only ever one that it already has open.
const DEVICES: [(&str, Access); 6] = [
    ("/dev/tty", Access::Device),
    ("/dev/null", Access::Device),
    ("/dev/full", Access::Device),
    ("/dev/zero", Access::Read),
    ("/dev/random", Access::Read),
    ("/dev/urandom", Access::Read),
];

/// A private network's own files. Every name but `localhost` goes to the egress relay's resolver.
pub const RESOLVER: [(&str, &str); 3] = [
    ("/etc/hosts", "127.0.0.1 localhost\n"),
    ("/etc/resolv.conf", "nameserver 127.0.0.1\n"),
    ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
];

/// Whoever writes these controls the system's runtimes, or the kernel.
const UNWRITABLE: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix /etc /proc /sys /dev";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The names in a folder whose content is shared piece by piece.
    List,
    Read,
    /// Reading and writing a device, but not changing it.
    Device,
    Write,
    /// The kernel allows reading, and the broker makes the changes.
    Brokered,
}

/// A `read` or `write` grant.
#[derive(Clone, Debug)]
pub struct Grant {
    /// The canonical path.
    pub path: PathBuf,
    pub is_writable: bool,
    /// What it was at launch. A path that did not exist yet is neither.
    pub is_file: bool,
    pub is_folder: bool,
    /// The links that led here at launch, with their targets.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// What a tool is shown at one path.
#[derive(Clone, Debug, PartialEq)]
pub enum Share {
    /// A file, or a folder with all that it holds. `id` is its device and inode.
    Whole { is_folder: bool, id: (u64, u64) },
    /// A folder with something hidden below it. Landlock cannot subtract, so each entry is a share of its own.
    Listed,
    /// A link in such a folder, with its target.
    Link(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct View {
    /// Canonical paths, outermost first.
    pub shares: Vec<(PathBuf, Access)>,
    /// The links on the way to them.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub grants: Vec<Grant>,
    /// What the grants led to at launch.
    pub granted: BTreeMap<PathBuf, Share>,
    /// The shares that come from no grant, and so stay as they were at launch.
    pub fixed: Vec<PathBuf>,
    /// Whether a broker answers the tool's calls on files.
    pub has_broker: bool,
    /// The granted Unix sockets. A private root has a placeholder for each, and the broker makes the connection.
    pub sockets: Vec<PathBuf>,
    /// What no share shows.
    pub hidden: Vec<PathBuf>,
    /// The canonical paths of the profile's `excluded`, which no share of a folder above them shows.
    excluded: Vec<PathBuf>,
    /// The canonical paths of the profile's `denied`, which are hidden too.
    pub denied: Vec<PathBuf>,
    /// The links in the state folder that stand for grants in the person's home, with the canonical path of each.
    pub home_links: Vec<(PathBuf, PathBuf)>,
    /// The folders on the person's `PATH` from which a program can be granted.
    pub program_folders: Vec<PathBuf>,
    pub relocation: Option<Relocation>,
}

impl View {
    /// Shares the system's paths, the runtime and the grants. [`Self::add`] adds the tool's own folders.
    /// The `replaced` paths are hidden, since the tool is given its own in their place.
    pub fn new(
        profile: &Profile,
        system: &str,
        tree: &Path,
        runtimes: &[Resolved],
        extra: &[PathBuf],
        replaced: &[&Path],
        has_broker: bool,
    ) -> Result<Self, Error> {
        let (mut view, writable) = (Self { has_broker, ..Self::default() }, profile.writable());
        let secrets: Vec<_> = profile
            .secrets
            .iter()
            .chain(&profile.denied)
            .chain([&profile.scratch, &profile.copies])
            .flat_map(|path| paths::resolve(path))
            .collect();
        view.denied = profile.denied.iter().flat_map(|path| paths::resolve(path)).map(|it| it.path).collect();
        view.excluded =
            profile.excluded.iter().flat_map(|path| paths::resolve(path)).map(|it| it.path).collect();
        let mut hidden: Vec<_> = secrets.iter().map(|secret| secret.path.as_path()).collect();
        hidden.extend(["/proc", "/dev"].map(Path::new));
        let unreadable = hidden.clone();
        hidden.extend(replaced);
        view.hidden = hidden.into_iter().map(PathBuf::from).collect();

        let system = system.split_ascii_whitespace().map(PathBuf::from).chain(runtime::java_settings());
        let libraries: Vec<_> =
            runtimes.iter().flat_map(|runtime| runtime::libraries(&runtime.path)).collect();
        let needed = system.chain(libraries.iter().cloned()).chain(extra.iter().cloned());
        for found in needed.flat_map(|path| paths::resolve(&path)).chain(runtimes.iter().cloned()) {
            if found.path.exists() && writable.link_to(&found).is_none() {
                let mut shares = BTreeMap::new();
                view.survey_path(&found.path, &mut shares);
                view.share_all(&shares);
                let whole = shares.into_iter().filter(|(_, share)| *share != Share::Listed);
                view.fixed.extend(whole.map(|(path, _)| path));
                view.links.extend(found.links);
            }
        }
        DEVICES.iter().for_each(|(device, access)| view.add(device.as_ref(), *access));

        view.grant_reading(profile, &writable, &unreadable)?;
        view.grant_writing(profile, &writable, || {
            let fixed = UNWRITABLE.split(' ').map(Path::new).chain([tree, &profile.state]);
            let listed = profile.protected.iter().chain(&libraries).map(PathBuf::as_path);
            fixed
                .chain(listed)
                .flat_map(paths::resolve)
                .chain(secrets.iter().chain(runtimes).cloned())
                .collect()
        })?;
        view.granted = view.survey(&[]);
        for grant in
            view.grants.clone().into_iter().filter(|grant| grant.is_writable && !grant.path.is_symlink())
        {
            view.share(&grant.path, if has_broker { Access::Brokered } else { Access::Write });
        }
        view.share_all(&view.granted.clone());
        runtime::require_unwritable(profile, &libraries)?;
        Ok(view)
    }

    pub fn add(&mut self, path: &Path, access: Access) {
        self.fixed.push(path.into());
        self.insert(path, access);
    }

    pub fn is_denied(&self, path: &Path) -> bool {
        self.denied.iter().any(|denied| path.starts_with(denied))
    }

    pub fn allows(&self, path: &Path, wanted: Access) -> bool {
        self.shares.iter().any(|(shared, access)| *access >= wanted && path.starts_with(shared))
    }

    /// The folders on the host that the tool changes without the broker, such as its state and scratch.
    pub fn own_folders(&self) -> impl Iterator<Item = &Path> {
        let own =
            self.shares.iter().filter(|(path, access)| *access == Access::Write && !path.starts_with("/dev"));
        own.map(|(path, _)| path.as_path())
    }

    /// Has the tool find its tree, and what it is shown around it, below the copy's prefix.
    pub fn relocate(&mut self, moved: Relocation) {
        let shares = self.shares.iter().map(|(path, _)| path).chain(self.links.iter().map(|(link, _)| link));
        moved.link_surroundings(shares.chain(self.grants.iter().map(|grant| &grant.path)));
        self.relocation = Some(moved);
    }

    /// What a tool means by a canonical path: a link in its `HOME` is the granted file itself, and so is
    /// what lies beside the copy of its tree.
    pub fn meaning(&self, path: PathBuf) -> PathBuf {
        let linked = self.home_links.iter().find(|(link, _)| *link == path).map(|(_, real)| real.clone());
        linked.or_else(|| self.relocation.as_ref()?.beside(&path)).unwrap_or(path)
    }

    /// The innermost `write` grant that covers a canonical path.
    pub fn write_grant(&self, path: &Path) -> Option<&Grant> {
        let covers = |grant: &&Grant| path == grant.path || !grant.is_file && path.starts_with(&grant.path);
        let grants = self.grants.iter().filter(|grant| grant.is_writable).filter(covers);
        grants.max_by_key(|grant| grant.path.as_os_str().len()).filter(|_| !self.is_own(path))
    }

    /// Whether the kernel lets the tool write at a canonical path, as it does in its state and scratch.
    pub fn is_own(&self, path: &Path) -> bool {
        self.shares.iter().any(|(own, access)| *access == Access::Write && path.starts_with(own))
    }

    pub fn is_brokered(&self, path: &Path) -> bool {
        self.write_grant(path).is_some()
    }

    /// What the grants, and these files beside them, lead to now.
    pub fn survey(&self, beside: &[PathBuf]) -> BTreeMap<PathBuf, Share> {
        let grants = self.grants.iter().map(|grant| (&grant.path, grant.is_file));
        let mut roots: Vec<_> = grants.chain(beside.iter().map(|path| (path, true))).collect();
        roots.sort();
        let mut shares = BTreeMap::new();
        for (path, is_file) in roots {
            // A grant does not widen by becoming a link, or a folder where it was a file.
            let fits =
                path.symlink_metadata().is_ok_and(|now| !(now.is_symlink() || is_file && now.is_dir()));
            let nearest =
                path.ancestors().find(|above| shares.contains_key(*above) || self.is_excluded(above));
            if fits && !nearest.is_some_and(|above| shares.contains_key(above)) {
                self.survey_path(path, &mut shares);
            }
        }
        shares
    }

    /// Adds the shares that show `path`, less what is hidden or would be once it exists.
    fn survey_path(&self, path: &Path, shares: &mut BTreeMap<PathBuf, Share>) {
        let Ok(found) = path.symlink_metadata() else { return };
        if self.hidden.iter().any(|secret| path.starts_with(secret)) {
            return;
        }
        let is_below = |inner: &PathBuf| inner != path && inner.starts_with(path);
        if found.is_symlink() {
            shares.extend(path.read_link().map(|target| (path.into(), Share::Link(target))));
        } else if found.is_dir() && self.hidden.iter().chain(&self.excluded).any(is_below) {
            shares.insert(path.into(), Share::Listed);
            let children = fs::read_dir(path).into_iter().flatten().flatten().map(|child| child.path());
            for child in children.filter(|child| !self.is_excluded(child)) {
                self.survey_path(&child, shares);
            }
        } else {
            shares.insert(
                path.into(),
                Share::Whole { is_folder: found.is_dir(), id: (found.dev(), found.ino()) },
            );
        }
    }

    fn is_excluded(&self, path: &Path) -> bool {
        self.excluded.iter().any(|folder| folder == path)
    }

    fn share_all(&mut self, shares: &BTreeMap<PathBuf, Share>) {
        for (path, share) in shares {
            match share {
                Share::Whole { .. } => self.share(path, Access::Read),
                Share::Listed => self.share(path, Access::List),
                Share::Link(target) => self.links.push((path.clone(), target.clone())),
            }
        }
    }

    /// A listed folder is recorded even inside another, since a private root has to make each one.
    fn share(&mut self, path: &Path, access: Access) {
        if !self.allows(path, access.max(Access::Read)) {
            self.insert(path, access);
        }
    }

    fn insert(&mut self, path: &Path, access: Access) {
        let index = self.shares.partition_point(|(other, _)| other.as_path() <= path);
        self.shares.insert(index, (path.into(), access));
    }
}
