//! The state folder, which is a tool's `HOME` and persists between launches.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, lchown};
use std::path::{Path, PathBuf};

use crate::error::Context;
use crate::{Error, Profile};

/// Makes the state folder if it is new, and returns its canonical path.
pub fn state(profile: &Profile) -> Result<PathBuf, Error> {
    let make = || {
        make_parent(profile.state.parent().unwrap_or(&profile.state))?;
        DirBuilder::new().recursive(true).mode(0o700).create(&profile.state)?;
        hand_over(&profile.state, profile)?;
        profile.state.canonicalize()
    };
    make().context(format_args!("make the state folder {}", profile.state.display()))
}

/// Makes a folder that others cannot list. They may pass through it, since a tool can run under another account.
pub fn make_parent(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o711).create(path)
}

pub fn hand_over(path: &Path, profile: &Profile) -> io::Result<()> {
    profile.account.map_or(Ok(()), |(uid, gid)| lchown(path, Some(uid), Some(gid)))
}
