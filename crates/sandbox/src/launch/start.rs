use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::{reaper, supervisor};
use crate::backend::Monitor;
use crate::event::Events;
use crate::process::setup::{self, Failure, Item, Items};
use crate::process::{self, Plan};
use crate::{Handle, Layer, Running, Streams};

/// Starts the plan's processes, and returns once the tool's program is running under every layer of it.
#[allow(unsafe_code)]
pub fn start(mut plan: Plan<'_>, streams: Streams, events: &Events) -> Result<Running, Failure> {
    let pipe = |wanted: bool| wanted.then(io::pipe).transpose().map(Option::unzip);
    let (tool_stdin, stdin) = pipe(streams == Streams::PipeAll)?;
    let (stdout, tool_stdout) = pipe(streams != Streams::Inherit)?;
    let (stderr, tool_stderr) = pipe(streams != Streams::Inherit)?;
    let tool_streams = [tool_stdin.map(Into::into), tool_stdout.map(Into::into), tool_stderr.map(Into::into)];

    let (control, reaper_control) = UnixStream::pair()?;
    let (setup, reaper_setup) = UnixStream::pair()?;
    // SAFETY: the new child has one thread, and `reaper::run` works from the plan alone, so it takes no lock.
    let reaper = unsafe {
        process::fork(|| reaper::run(&plan, &{ tool_streams }, &{ reaper_control }, reaper_setup))
    }?;

    // The broker must be serving before the tool's `execve`, which it may be asked about.
    let mut items = Items::default();
    let monitor = setup::receive(&setup, &mut items, plan.has(Layer::Seccomp).then_some(Item::Filter))
        .and_then(|()| Ok(Monitor::start(&mut plan, reaper, items, events)?))
        .and_then(|monitor| setup::receive(&setup, &mut Items::default(), None).map(|()| monitor));
    let relay = monitor.as_ref().map(Monitor::relay).unwrap_or_default();
    let handle = Handle { control: Arc::new(control), relay };
    let monitor = monitor.inspect_err(|_| {
        handle.kill();
        process::reap(reaper);
    })?;

    let (control, limits, scratch) = (handle.clone(), plan.profile.limits, plan.scratch);
    let (scratch_path, copy) = (scratch.short_path.clone(), plan.copy);
    let supervisor = std::thread::spawn(move || {
        let _kept_until_exit = (scratch, copy);
        supervisor::supervise(&control, reaper, &limits, monitor)
    });
    Ok(Running {
        on_exit: None,
        stdin,
        stdout,
        stderr,
        scratch: scratch_path,
        aliases: plan.aliases,
        layers: plan.layers,
        absent: Vec::new(),
        handle,
        supervisor: Some(supervisor),
    })
}
