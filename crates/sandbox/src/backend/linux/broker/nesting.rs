//! Says why a sandbox that a tool starts inside ours cannot work. The tool's own error would blame the machine.

use std::io;

use rustix::io::Errno;

use super::{Answer, Broker, Call};
use crate::Event;

const NAMESPACES: &str = "may not make namespaces, so a sandbox of its own cannot start inside this one";
const CHROMIUM: &str = "started Chromium with the browser's own sandbox, which cannot run inside this one. Add the \
    server's option to turn that off to its `args`, usually --no-sandbox or --chrome-arg=--no-sandbox; the browser \
    stays confined with the tool";

/// Browser drivers pass fewer than a hundred.
const MAX_ARGUMENTS: usize = 256;

pub fn refuse_namespaces(broker: &Broker) -> io::Result<Answer> {
    broker.events.report(Event::Unsupported(NAMESPACES.into()));
    Err(Errno::PERM.into())
}

/// Looks at an `execve` for the options by which a program drives Chromium. Under root, or inside Docker,
/// Chromium gives up before it makes any call that would tell us.
pub fn notice_chromium(broker: &Broker, call: &Call<'_>) {
    let Ok(table) = call.read(1, MAX_ARGUMENTS * 8) else { return };
    let places = table.as_chunks().0.iter().map(|place| u64::from_ne_bytes(*place));
    let places: Vec<_> = places.take_while(|place| *place != 0).collect();
    // Each read is a system call, and Chromium is never driven with so few arguments.
    if places.len() < 8 {
        return;
    }
    let starts: Vec<_> = places.into_iter().flat_map(|place| call.read_at(place, 20)).collect();
    let has = |option: &str| starts.iter().any(|start| start.starts_with(option.as_bytes()));
    if has("--remote-debugging-p") && has("--user-data-dir") && !has("--no-sandbox\0") {
        broker.events.report(Event::Unsupported(CHROMIUM.into()));
    }
}
