//! Names the programs that a tool starts. It only watches, so a tool that races it can hide a name.

use std::cell::Cell;
use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::{Path, PathBuf};

use super::{Broker, Call};
use crate::view::Access;
use crate::{Activity, paths};

/// Returns what to report for an `execve` of the path in argument `index`, unless it is a miss in a search of `PATH`.
pub fn program(broker: &Broker, call: &Call<'_>, index: usize) -> Option<Activity> {
    // Links are followed in the tool's own root, since its private `/tmp` shows only from there.
    let inside = |path: &Path| {
        PathBuf::from(format!("/proc/{}/root", call.thread)).join(path.strip_prefix("/").unwrap_or(path))
    };
    // These paths mean something else in our process than in the tool's, and can lead to a file in memory.
    let is_plain = Cell::new(true);
    let read_link = |step: &Path| {
        is_plain.set(is_plain.get() && !step.starts_with("/proc") && !step.starts_with("/dev"));
        inside(step).read_link().ok()
    };
    let found =
        call.glimpse_absolute_path(index).and_then(|named| paths::resolve_with(&named, read_link).ok());
    let Some(real) = found.filter(|_| is_plain.get()).map(|found| found.path) else {
        return Some(Activity::Started(None));
    };
    if inside(&real).metadata().map_or_else(
        |cause| matches!(cause.kind(), NotFound | NotADirectory | PermissionDenied),
        |found| !found.is_file(),
    ) {
        return None;
    }
    let is_fixed = real.is_file() && !broker.view.allows(&real, Access::Write);
    Some(Activity::Started(real.file_name().filter(|_| is_fixed).map(|name| name.to_string_lossy().into())))
}
