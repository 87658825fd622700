//! Gives a tool shared memory and pseudo-terminals of its own, where no private mount does.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, MemfdFlags, Mode, OFlags};
use rustix::io::Errno;

use super::credentials::as_tool;
use super::request::{Name, Request};
use super::{Answer, Broker, Call, place};
use crate::backend::linux::procfs;
use crate::process::{MAX_TERMINALS, SHARED_MEMORY, TERMINALS};

/// Answers `memfd_create` with a nameless file among the tool's shared memory, where `memory_mb` counts it.
/// Such a file takes no seals. A program that asks for them is told that the call does not exist, which
/// sends it to `/dev/shm`.
pub fn memory_file(broker: &Broker, call: &Call<'_>) -> io::Result<Answer> {
    let asked = MemfdFlags::from_bits_retain(call.int(1) as u32);
    if !(MemfdFlags::CLOEXEC | MemfdFlags::EXEC).contains(asked) {
        return Err(Errno::NOSYS.into());
    }
    let (folder, flags) = (broker.processes.memory.open_folder()?, OFlags::RDWR | OFlags::TMPFILE);
    let create = || Ok(rustix::fs::openat(&folder, ".", flags | OFlags::CLOEXEC, Mode::RWXU)?);
    let kept = if asked.contains(MemfdFlags::CLOEXEC) { OFlags::CLOEXEC } else { OFlags::empty() };
    call.give(&as_tool(broker.account, create)?, kept)
}

/// Returns `None` if the request names neither shared memory nor a terminal. Only the C library's own
/// spelling of those paths is recognised, and Landlock refuses any other.
pub fn answer(broker: &Broker, call: &Call<'_>, request: &Request) -> Option<io::Result<Answer>> {
    if broker.processes.has_namespaces {
        return None;
    }
    let path = |name: &Name| call.path(name.index).ok();
    let in_memory = |name| Some(name_in(&path(name)?, SHARED_MEMORY)?.to_owned());
    let change = |action: &dyn Fn(&OwnedFd) -> rustix::io::Result<()>| {
        let folder = broker.processes.memory.open_folder()?;
        as_tool(broker.account, || Ok(action(&folder)?)).map(|()| Answer::Done)
    };
    match request {
        &Request::Open(name, flags, mode) => {
            let path = path(&name)?;
            let file = match name_in(&path, SHARED_MEMORY) {
                Some(name) => open_shared(broker, name, flags, mode),
                None if path == Path::new("/dev/ptmx") => new_terminal(broker, flags),
                None => open_terminal(broker, name_in(&path, TERMINALS)?.to_str()?.parse().ok()?, flags),
            };
            Some(file.and_then(|file| call.give(&file, flags)))
        }
        Request::Link(old, new) => {
            let (old, new) = (in_memory(old)?, in_memory(new)?);
            Some(change(&|folder| rustix::fs::linkat(folder, &old, folder, &new, AtFlags::empty())))
        }
        Request::Remove(name) => {
            let name = in_memory(name)?;
            Some(change(&|folder| rustix::fs::unlinkat(folder, &name, AtFlags::empty())))
        }
        _ => None,
    }
}

fn name_in<'a>(path: &'a Path, folder: &str) -> Option<&'a OsStr> {
    path.file_name().filter(|_| path.parent() == Some(folder.as_ref()))
}

fn open_shared(broker: &Broker, name: &OsStr, flags: OFlags, mode: u32) -> io::Result<OwnedFd> {
    // What is only written is meant to be saved, and the host could never find it.
    if flags.contains(OFlags::WRONLY) {
        return Err(Errno::ACCESS.into());
    }
    let folder = broker.processes.memory.open_folder()?;
    let flags = flags & (OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::TRUNC);
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mode = Mode::from_bits_truncate(mode) & Mode::RWXU;
    as_tool(broker.account, || Ok(rustix::fs::openat(&folder, name, flags, mode)?))
}

fn new_terminal(broker: &Broker, flags: OFlags) -> io::Result<OwnedFd> {
    if held_terminals(broker).len() >= MAX_TERMINALS {
        return Err(Errno::NOSPC.into());
    }
    let flags = flags & (OFlags::RWMODE | OFlags::NONBLOCK) | OFlags::NOCTTY | OFlags::CLOEXEC;
    as_tool(broker.account, || Ok(rustix::fs::open("/dev/ptmx", flags, Mode::empty())?))
}

/// Opens a terminal whose other end the tool holds. The device is located first: if its number has since
/// passed to the tool from someone else, it no longer opens.
fn open_terminal(broker: &Broker, number: u64, flags: OFlags) -> io::Result<OwnedFd> {
    let device =
        rustix::fs::open(format!("{TERMINALS}/{number}"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    if !held_terminals(broker).contains(&number) {
        return Err(Errno::ACCESS.into());
    }
    as_tool(broker.account, || place::reopen(&device.into(), flags & (OFlags::RWMODE | OFlags::NONBLOCK)))
}

/// The numbers of the terminals whose master end some process of the tool has open.
fn held_terminals(broker: &Broker) -> std::collections::BTreeSet<u64> {
    let threads = broker.processes.members().into_iter().map(procfs::live_thread);
    let descriptors = threads.flat_map(|thread| fs::read_dir(format!("/proc/{thread}/fdinfo"))).flatten();
    let details = descriptors.flatten().flat_map(|entry| fs::read(entry.path()));
    details.filter_map(|text| procfs::sum_in(&text, &["tty-index"])).collect()
}
