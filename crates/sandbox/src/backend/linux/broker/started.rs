//! Names the programs that a tool starts. It only watches, so a tool that races it can hide a name.

use std::path::Path;

use super::{Broker, Call};
use crate::view::Access;
use crate::{Activity, paths};

/// Returns what to report for an `execve` of the path in argument `index`, unless it is a miss in a search of `PATH`.
pub fn program(broker: &Broker, call: &Call<'_>, index: usize) -> Option<Activity> {
    let named = call.glimpse_absolute_path(index);
    // These paths mean something else in our process than in the tool's, and can lead to a file in memory.
    let is_plain = |named: &Path| !named.starts_with("/proc") && !named.starts_with("/dev");
    let Some(named) = named.filter(|named| is_plain(named)) else { return Some(Activity::Started(None)) };
    let real = paths::resolve(&named).map(|found| found.path).ok();
    let Some(real) = real.filter(|real| real.is_file() && is_plain(real)) else {
        // The tool's private `/tmp` shows only from inside.
        let inside = Path::new(&format!("/proc/{}/root", call.thread)).join(named.strip_prefix("/").ok()?);
        return inside.is_file().then_some(Activity::Started(None));
    };
    let name = real.file_name().filter(|_| !broker.view.allows(&real, Access::Write));
    Some(Activity::Started(name.map(|name| name.to_string_lossy().into())))
}
