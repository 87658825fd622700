//! Opens for reading what private mounts would show, for a tool that has none: its copy at the tree's own
//! path, its own processes in `/proc`, and the resolver's settings. Landlock refuses those paths, so a call that
//! is passed on gains nothing.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::{MemfdFlags, Mode, OFlags, ResolveFlags, SealFlags, fcntl_add_seals, memfd_create};

use super::credentials::as_tool;
use super::request::{self, Request};
use super::{Answer, Broker, Call, place};
use crate::backend::linux::mounts::open_exactly;
use crate::backend::linux::procfs;
use crate::paths;
use crate::view::RESOLVER;

/// What a process's folder tells about that process. Its other entries lead to files, memory or the network.
const OWN_ENTRIES: &str = "auxv cgroup cmdline comm cpuset environ fd io limits maps mountinfo mounts \
    oom_score oom_score_adj schedstat smaps smaps_rollup stat statm status children task";

pub(super) fn open(broker: &Broker, call: &Call<'_>, request: &Request) -> io::Result<Answer> {
    let &Request::Open(name, flags, _) = request else { return Ok(Answer::Proceed) };
    if broker.processes.has_namespaces || request::changes(flags) || flags.contains(OFlags::PATH) {
        return Ok(Answer::Proceed);
    }
    let whole = call.path(name.index).ok().and_then(|named| match named.is_absolute() {
        true => Some(named),
        false => Some(call.link_to(name.folder).read_link().ok()?.join(named)),
    });
    let found = whole.and_then(|path| match path.strip_prefix("/proc") {
        Ok(below) => own_process(broker, call, below).map(Ok),
        Err(_) => resolver_file(broker, &path).or_else(|| in_copy(broker, &path)),
    });
    let Some(file) = found.transpose()? else { return Ok(Answer::Proceed) };
    call.give(&as_tool(broker.account, || place::reopen(&file, flags))?, flags)
}

fn resolver_file(broker: &Broker, path: &Path) -> Option<io::Result<File>> {
    let (_, content) = RESOLVER.iter().find(|(name, _)| path == Path::new(name) && broker.relay.is_some())?;
    let make = || {
        let mut file = File::from(memfd_create("resolver", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.write_all(content.as_bytes())?;
        // The tool could open it again for writing, and fill memory that no limit counts.
        fcntl_add_seals(&file, SealFlags::GROW | SealFlags::WRITE)?;
        Ok(file)
    };
    Some(make())
}

fn in_copy(broker: &Broker, path: &Path) -> Option<io::Result<File>> {
    let moved = broker.view.relocation.as_ref()?;
    if !path.starts_with(&moved.tree) && !path.components().any(|part| part.as_os_str() == "..") {
        return None;
    }
    // A link in the copy can lead out of it, and the kernel judges those.
    let copy = paths::resolve(&moved.path(path)).ok()?.path;
    copy.starts_with(moved.path(&moved.tree)).then(|| Ok(open_exactly(&copy)?.0.into()))
}

fn own_process(broker: &Broker, call: &Call<'_>, below: &Path) -> Option<File> {
    let parts: Vec<_> = below.iter().map(|part| part.to_str()).collect::<Option<_>>()?;
    let caller = || procfs::sum(call.thread, "status", &["Tgid"]).map(|id| id as i32);
    let (id, rest) = match parts[..] {
        ["mounts"] => (caller()?, &parts[..]),
        ["self", ..] => (caller()?, &parts[1..]),
        ["thread-self", ..] => (call.thread.as_raw_pid(), &parts[1..]),
        [id, ..] => (id.parse().ok().filter(|id| *id > 0)?, &parts[1..]),
        // Chromium reaches its own entries from here. The list holds only ids, which `stat` reveals anyway.
        [] => return open_exactly("/proc".as_ref()).ok().map(|(folder, _)| folder.into()),
    };
    let entry = match rest {
        ["task", thread, entry @ ..] if thread.parse::<u32>().is_ok() => entry,
        entry => entry,
    };
    if entry.len() > 1
        || !entry.iter().all(|name| OWN_ENTRIES.split_ascii_whitespace().any(|own| own == *name))
    {
        return None;
    }
    // The folder stays with the process that it was opened for, even if the id is used again after the check.
    let folder = open_exactly(&Path::new("/proc").join(id.to_string())).ok()?.0;
    broker.check_target(id).ok()?;
    let (path, locate) = (format!("./{}", rest.join("/")), OFlags::PATH | OFlags::CLOEXEC);
    rustix::fs::openat2(folder, path, locate, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok().map(File::from)
}
