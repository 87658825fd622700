//! A launch's `TMPDIR`. It is a folder on disk with the same path inside and outside the sandbox,
//! because tools hand out paths in it, such as that of a screenshot, for the host to open.
//!
//! ```text
//! scratch/TOOL-RANDOM/        locked while the launch runs, and out of the tool's reach
//!                     tmp/    the files
//!                     shm/    stands in for /dev/shm without namespaces, while the launch runs
//!                     roots/  the certificates that a tool with credentials trusts, while the launch runs
//!                     size    written when the launch has ended: the bytes that it left
//! /var/tmp/mcp-verify-RANDOM  a link to tmp/, by which the tool is told of it
//! ```
//!
//! The link is there because the path of a Unix socket may have only 107 bytes, and Chromium, for one,
//! adds 45 to `TMPDIR`.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use mcp_verify_verifier::Digest;

use super::folders::{hand_over, make_parent};
use crate::error::Context;
use crate::{Error, Profile};

/// How long the files of an ended launch are kept. Systems clear their own `/tmp` after about as long.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// What is kept for one tool at most, so that no tool can push out the files of another.
const KEPT_LAUNCHES: usize = 100;
const KEPT_BYTES: u64 = 1 << 30;

const CONTENT: &str = "tmp";
const SHARED_MEMORY: &str = "shm";
const ROOTS: &str = "roots";
const SIZE: &str = "size";
/// Unlike `/tmp`, this folder outlasts a restart, as the files do.
const LINKS: &str = "/var/tmp";
const LINK_PREFIX: &str = "mcp-verify-";

pub struct Scratch {
    /// The canonical path of the folder.
    pub path: PathBuf,
    /// The tool's `TMPDIR`: the link, or `path` where none could be made.
    pub short_path: PathBuf,
    pub lock: File,
    outer: PathBuf,
}

impl Scratch {
    pub fn new(profile: &Profile) -> Result<Self, Error> {
        let make = || {
            let (outer, lock) = locked_folder(&profile.scratch, profile)?;
            let path = outer.join(CONTENT);
            let mut scratch = Self { lock, short_path: path.clone(), path, outer };
            DirBuilder::new().mode(0o700).create(&scratch.path)?;
            let random = scratch.outer.to_string_lossy().rsplit('-').next().unwrap_or_default().to_owned();
            let link = Path::new(LINKS).join(format!("{LINK_PREFIX}{random}"));
            if symlink(&scratch.path, &link).is_ok() {
                scratch.short_path = link;
            }
            hand_over(&scratch.path, profile).map(|()| scratch)
        };
        make().context(format_args!("make a scratch folder in {}", profile.scratch.display()))
    }

    pub fn shared_memory(&self) -> PathBuf {
        self.outer.join(SHARED_MEMORY)
    }

    pub fn roots(&self) -> PathBuf {
        self.outer.join(ROOTS)
    }

    /// Makes the folder at [`Self::shared_memory`], and returns its path.
    pub fn make_shared_memory(&self, profile: &Profile) -> Result<PathBuf, Error> {
        let path = self.shared_memory();
        let made = DirBuilder::new().mode(0o700).create(&path).and_then(|()| hand_over(&path, profile));
        made.map(|()| path).context("make a folder for shared memory")
    }

    /// Makes a folder that lasts as long as the launch, and that only the launcher can write.
    pub fn make_beside(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.outer.join(name);
        fs::create_dir(&folder)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).map(|()| folder)
    }

    /// Marks the launch as ended. A folder with nothing in it is removed at once.
    pub fn release(&self) {
        leftover(&self.outer);
        remove_if_dangling(&self.short_path);
    }

    /// Removes what ended launches have left, where it is too old or its tool has left too much since.
    pub fn sweep(parent: &Path) {
        let Some(_alone) = File::open(parent).ok().filter(|parent| parent.try_lock().is_ok()) else { return };
        let mut ended: Vec<_> = (fs::read_dir(parent).into_iter().flatten().flatten())
            .filter(|entry| entry.file_type().is_ok_and(|found| found.is_dir()))
            .filter_map(|entry| {
                let _alone = lock_if_unused(&entry.path())?;
                Some((leftover(&entry.path())?, entry))
            })
            .collect();
        ended.sort_by_key(|(left, _)| Reverse(left.ended));
        let mut totals: HashMap<String, (usize, u64)> = HashMap::new();
        for (left, entry) in ended {
            let tool = entry.file_name().to_string_lossy().split('-').next().unwrap_or_default().to_owned();
            let (launches, bytes) = totals.entry(tool).or_default();
            (*launches, *bytes) = (*launches + 1, bytes.saturating_add(left.bytes));
            // The newest is kept whatever its size, since `scratch_mb` allowed it.
            let is_surplus = *launches > KEPT_LAUNCHES || *launches > 1 && *bytes > KEPT_BYTES;
            if is_surplus || left.ended.elapsed().is_ok_and(|age| age > KEPT_FOR) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let links = fs::read_dir(LINKS).into_iter().flatten().flatten();
        let links = links.filter(|link| link.file_name().to_string_lossy().starts_with(LINK_PREFIX));
        links.for_each(|link| remove_if_dangling(&link.path()));
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.release();
    }
}

/// Removes a link to a scratch folder that is gone.
fn remove_if_dangling(link: &Path) {
    if link
        .read_link()
        .is_ok_and(|target| target.ends_with(CONTENT) && target.try_exists().is_ok_and(|is| !is))
    {
        let _ = fs::remove_file(link);
    }
}

/// Makes a folder in `parent` that no sweep removes while the returned file is open.
pub fn locked_folder(parent: &Path, profile: &Profile) -> io::Result<(PathBuf, File)> {
    make_parent(parent)?;
    // Keeps a sweep away from a folder that is made but not yet locked.
    let parent_lock = File::open(parent)?;
    parent_lock.lock_shared()?;
    let tool = format!("{:.6}-", Digest::of(&profile.name));
    let folder = tempfile::Builder::new().prefix(&tool).tempdir_in(parent.canonicalize()?)?.keep();
    let lock = File::open(&folder)?;
    lock.lock_shared()?;
    parent_lock.unlock()?;
    // The tool can change the mode of its own folder, so this one is what keeps other users out.
    let mode = if profile.account.is_some() { 0o711 } else { 0o700 };
    fs::set_permissions(&folder, Permissions::from_mode(mode)).map(|()| (folder, lock))
}

pub fn lock_if_unused(folder: &Path) -> Option<File> {
    let lock = File::open(folder).ok().filter(|folder| folder.try_lock().is_ok())?;
    // Another launch may have removed the folder meanwhile, and a third put its own there.
    (lock.metadata().ok()?.ino() == folder.metadata().ok()?.ino()).then_some(lock)
}

/// The files that an ended launch has left.
struct Leftover {
    ended: SystemTime,
    bytes: u64,
}

/// Describes the folder of an ended launch, or removes it if it is empty. The size is recorded,
/// so that later launches need not measure it again.
fn leftover(outer: &Path) -> Option<Leftover> {
    let (content, record) = (outer.join(CONTENT), outer.join(SIZE));
    open_up_and_measure(&outer.join(SHARED_MEMORY));
    let _ = [SHARED_MEMORY, ROOTS].map(|name| fs::remove_dir_all(outer.join(name)));
    if fs::remove_dir(&content).err().is_none_or(|cause| cause.kind() == io::ErrorKind::NotFound) {
        let _ = fs::remove_dir_all(outer);
        return None;
    }
    let recorded = fs::read_to_string(&record).ok().and_then(|text| text.parse().ok());
    let bytes = recorded.unwrap_or_else(|| {
        let bytes = open_up_and_measure(&content);
        let _ = fs::write(&record, bytes.to_string());
        bytes
    });
    // On a full disk there may be no record.
    let ended = record.metadata().or_else(|_| outer.metadata()).and_then(|found| found.modified());
    Some(Leftover { ended: ended.ok()?, bytes })
}

/// The bytes in a folder. Each folder in it is made the owner's alone, which shuts out other users
/// and gives back a right to enter that the tool may have taken away.
fn open_up_and_measure(folder: &Path) -> u64 {
    let (mut folders, mut bytes) = (vec![folder.to_owned()], 0);
    while let Some(next) = folders.pop() {
        let _ = fs::set_permissions(&next, Permissions::from_mode(0o700));
        for entry in fs::read_dir(next).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            bytes += (found.blocks() * 512).max(4096);
            folders.extend(found.is_dir().then(|| entry.path()));
        }
    }
    bytes
}
