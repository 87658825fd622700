//! The lock that is held from a check to its change, so that two running tools cannot each do half of what
//! is refused. Tools whose grants do not overlap take different parts of it, so a suspended launcher does not
//! stall them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::backend::linux::sys;

/// The offsets of the lock's file that are used, which is one byte of offset for each of seven names.
const ALL: Range<i64> = 0..1 << 56;

pub struct GrantLock(File);

impl GrantLock {
    pub fn open(path: &Path) -> io::Result<Self> {
        File::options().append(true).create(true).open(path).map(Self)
    }

    /// Locks all of these grants, or none if another launcher holds one that overlaps.
    pub fn try_lock<'a>(&self, mut grants: impl Iterator<Item = &'a Path>) -> io::Result<bool> {
        match grants.try_for_each(|grant| sys::set_lock(self.0.as_fd(), libc::F_WRLCK, range_of(grant))) {
            Ok(()) => Ok(true),
            Err(cause) => {
                self.unlock()?;
                if cause.kind() == io::ErrorKind::WouldBlock { Ok(false) } else { Err(cause) }
            }
        }
    }

    pub fn unlock(&self) -> io::Result<()> {
        sys::set_lock(self.0.as_fd(), libc::F_UNLCK, ALL)
    }
}

/// Each name picks a 256th of its folder's range, so a folder's range holds those of all paths in it.
fn range_of(grant: &Path) -> Range<i64> {
    grant.iter().skip(1).take(7).fold(ALL, |folder, name| {
        let hash = name.as_bytes().iter().fold(0u8, |hash, byte| hash.wrapping_mul(31).wrapping_add(*byte));
        let length = (folder.end - folder.start) >> 8;
        let start = folder.start + i64::from(hash) * length;
        start..start + length
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::GrantLock;

    #[test]
    fn only_overlapping_grants_wait_for_each_other() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = [(); 2].map(|()| GrantLock::open(&folder.path().join("lock")).unwrap());
        let takes = |lock: &GrantLock, grants: &[&str]| lock.try_lock(grants.iter().map(Path::new)).unwrap();
        assert!(takes(&first, &["/home/me/code"]));
        for overlapping in ["/home/me", "/home/me/code", "/home/me/code/a/b/c/d/e/f"] {
            assert!(!takes(&second, &["/srv", overlapping]), "{overlapping}");
        }
        assert!(takes(&first, &["/srv"]));
        assert!(takes(&second, &["/home/me/notes"]));
        first.unlock().unwrap();
        assert!(takes(&second, &["/home/me"]));
    }
}
