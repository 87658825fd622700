//! Names the paths that a tool wants and lacks. It only watches: the kernel still decides.

use std::path::Path;

use super::{Broker, Call};
use crate::backend::linux::seccomp::calls::Purpose;
use crate::view::Access;
use crate::{Event, paths};

/// Returns the event to report if the kernel is going to refuse the path in argument `index`.
pub fn refusal(broker: &Broker, call: &Call<'_>, index: usize, purpose: Purpose) -> Option<Event> {
    let named = call.path(index).ok().filter(|path| !path.as_os_str().is_empty())?;
    let folder = if index == 0 || named.is_absolute() { libc::AT_FDCWD } else { call.int(index - 1) };
    let named = call.link_to(folder).read_link().ok()?.join(named);
    if ["/proc", "/dev", "/sys"].iter().any(|kernel| named.starts_with(kernel)) {
        return None;
    }
    let path = paths::resolve(&named).ok()?.path;
    let writes = match purpose {
        Purpose::Open => call.int(index + 1) & (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT) != 0,
        other => other == Purpose::Change,
    };
    if writes {
        // `mkdir -p` tries every folder on its way, and those that exist are no refusal.
        let harmless = purpose == Purpose::Change && path.is_dir();
        return (!harmless && !broker.view.allows(&path, Access::Write)).then_some(Event::Write(path));
    }
    let inside = Path::new(&format!("/proc/{}/root", call.thread)).join(named.strip_prefix("/").ok()?);
    let provided = broker.processes.has_namespaces
        && inside.symlink_metadata().is_ok()
        && (purpose != Purpose::Open || !path.is_dir());
    let granted = broker.view.allows(&path, Access::Read);
    let listable = path.is_dir() && broker.view.shares.contains(&(path.clone(), Access::List));
    (path.exists() && !provided && !granted && !listable).then_some(Event::Read(path))
}
