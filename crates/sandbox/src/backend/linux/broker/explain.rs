//! Names the paths that a tool wants and lacks. It only watches: the kernel still decides.

use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::{Broker, Call, probes};
use crate::backend::linux::mounts::open_exactly;
use crate::backend::linux::seccomp::calls::Purpose;
use crate::view::{Access, View};
use crate::{Event, paths, programs};

/// Returns the event to report if the kernel is going to refuse the path in argument `index`.
pub fn refusal(broker: &Broker, call: &Call<'_>, index: usize, purpose: Purpose) -> Option<Event> {
    let (view, named) = (&broker.view, call.glimpse_absolute_path(index)?);
    let writes = match purpose {
        Purpose::Open => call.int(index + 1) & (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT) != 0,
        other => other == Purpose::Change,
    };
    if let Some(program) = programs::wanted(view, &named) {
        return Some(Event::Read(program));
    }
    if is_plainly_shared(view, &named, writes) || !broker.reports_probes && probes::is_probe(view, &named) {
        return None;
    }

    let path = view.meaning(paths::resolve(&named).ok()?.path);
    if writes {
        // `mkdir -p` tries every folder on its way, and those that exist are no refusal.
        let is_allowed = purpose == Purpose::Change && path.is_dir() || view.allows(&path, Access::Write);
        let is_fixed = view.fixed.iter().chain(&view.hidden).any(|fixed| path.starts_with(fixed));
        return (!is_allowed).then_some(if is_fixed { Event::ReadOnly(path) } else { Event::Write(path) });
    }
    if let Some(personal) = in_persons_home(broker, &path) {
        return Some(Event::Read(personal));
    }
    let inside = Path::new(&format!("/proc/{}/root", call.thread)).join(named.strip_prefix("/").ok()?);
    let provided = match broker.processes.has_namespaces {
        true => inside.symlink_metadata().is_ok() && (purpose != Purpose::Open || !path.is_dir()),
        // Without private mounts, looking at a path is never refused.
        false => purpose == Purpose::Look,
    };
    let listable = path.is_dir() && view.shares.contains(&(path.clone(), Access::List));
    (!provided && !listable && is_lacking(view, &path)).then_some(Event::Read(path))
}

/// Whether a path is shared, as far as that shows without following it link by link. Nearly every lookup of an
/// honest tool ends here.
fn is_plainly_shared(view: &View, named: &Path, writes: bool) -> bool {
    if ["/proc", "/dev", "/sys"].iter().any(|kernel| is_within(named, kernel.as_ref())) {
        return true;
    }
    let wanted = if writes { Access::Write } else { Access::Read };
    let Some((_, access)) =
        view.shares.iter().find(|(shared, has)| *has >= wanted && is_within(named, shared))
    else {
        return false;
    };
    if named.as_os_str().as_encoded_bytes().windows(3).any(|part| part == b"/..") {
        return false;
    }
    if *access == Access::Read && !view.grants.iter().any(|grant| is_within(named, &grant.path)) {
        return true;
    }
    // A link may lead out of a grant, and what is missing in the tool's own home may be in the person's.
    let is_link = |cause: std::io::Error| Errno::from_io_error(&cause) == Some(Errno::LOOP);
    open_exactly(named).map_or_else(|cause| !is_link(cause) && (writes || *access != Access::Write), |_| true)
}

/// Compares bytes, which is much quicker than comparing components. An oddly spelt path takes the slow way.
fn is_within(path: &Path, folder: &Path) -> bool {
    let [path, folder] = [path, folder].map(|path| path.as_os_str().as_encoded_bytes());
    path.strip_prefix(folder).is_some_and(|rest| rest.first().is_none_or(|next| *next == b'/'))
}

/// What a tool has not found below its own `HOME`, and would have found in the person's.
fn in_persons_home(broker: &Broker, path: &Path) -> Option<PathBuf> {
    let (own, persons) = broker.homes.as_ref()?;
    let below = path.strip_prefix(own).ok().filter(|_| !path.exists())?;
    let is_wanted = broker.reports_probes || !probes::is_home_probe(below);
    Some(persons.join(below)).filter(|personal| is_wanted && is_lacking(&broker.view, personal))
}

/// Whether there is something at this path that a grant would show, or that is denied.
fn is_lacking(view: &View, path: &Path) -> bool {
    let is_hidden = view.hidden.iter().any(|hidden| path.starts_with(hidden));
    (!is_hidden || view.is_denied(path)) && !view.allows(path, Access::Read) && path.exists()
}
