//! Links that make `~/notes` mean the same to a tool as to the person, once that path is granted.
//!
//! A link opens nothing by itself, since the sandbox judges the path that it leads to.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;
use std::path::{Component, Path};

use mcp_verify_sandbox::Profile;
use rustix::fs::{Mode, OFlags, mkdirat, openat, symlinkat};
use rustix::io::Errno;

/// Links in the state folder each grant that lies below `home`.
pub fn to_grants(profile: &Profile, home: &Path) -> io::Result<()> {
    let mut grants: Vec<_> = profile.read.iter().chain(&profile.write).collect();
    grants.sort();
    for grant in grants {
        let Ok(below) = grant.strip_prefix(home) else { continue };
        if below.components().all(|part| matches!(part, Component::Normal(_))) {
            match link(File::open(&profile.state)?.into(), below, grant, profile.account) {
                // What is in the way is an outer grant's link, or something that the tool has saved.
                Ok(()) | Err(Errno::EXIST | Errno::LOOP | Errno::NOTDIR | Errno::ACCESS) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
    }
    Ok(())
}

/// Makes a link at `path` below `folder`. The tool can write that folder, so no link on the way is followed.
fn link(mut folder: OwnedFd, path: &Path, target: &Path, account: Option<(u32, u32)>) -> Result<(), Errno> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    for part in parent {
        let is_new = mkdirat(&folder, part, Mode::RWXU).is_ok();
        folder =
            openat(&folder, part, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        if let Some((uid, gid)) = account.filter(|_| is_new) {
            fchown(&folder, Some(uid), Some(gid)).map_err(|_| Errno::PERM)?;
        }
    }
    symlinkat(target, &folder, name)
}
