//! Looks at each file that a tool opens for writing, so that no write is lost without a word. This
//! is for the sake of honest tools: one that gets around it gains nothing.

use std::io;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::request::Request;
use super::{Broker, Call, place};
use crate::process::SHARED_MEMORY;

/// Refuses to save a file in the private `/dev/shm`, where the host could never find it. Shared
/// memory and semaphores still work, since what is to be mapped must be opened for reading too.
/// Any other file is noted, so that the sampler can tell when it reaches `file_size_mb`.
pub fn check(broker: &Broker, call: &Call<'_>, request: &Request) -> io::Result<()> {
    let &Request::Open(name, flags, _) = request else { return Ok(()) };
    let is_save = broker.processes.has_namespaces && flags.contains(OFlags::WRONLY | OFlags::CREATE);
    let is_limited = broker.limits.file_size_mb.is_some() && flags.intersects(OFlags::WRONLY | OFlags::RDWR);
    let locate = || place::locate(broker, call, name.folder, &call.path(name.index).ok()?, name.flags);
    match (is_save || is_limited).then(locate).flatten() {
        Some(path) if is_save && path.starts_with(SHARED_MEMORY) => return Err(Errno::ACCESS.into()),
        Some(path) if is_limited => broker.processes.written.note(path),
        _ => {}
    }
    Ok(())
}
