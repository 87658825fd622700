//! What the tool's process does to itself before it executes the signed command.

use std::convert::Infallible;
use std::io;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::error::Context;
use crate::limits::mebibytes;
use crate::process::setup::Failure;
use crate::process::{self, Plan};
use crate::{Error, Layer, Limits, backend};

/// Node's module loader keeps hundreds of files open at once; no server measured nears this.
const MAX_OPEN_FILES: u64 = 4096;
/// This is the usual default. Where `RLIMIT_DATA` limits memory, an unlimited stack would get around it.
const STACK_MB: u64 = 8;
/// Linux ignores a limit of 0 where it pipes core dumps to a program. A limit of 1 stops those too.
const CORE_BYTES: u64 = if cfg!(target_os = "linux") { 1 } else { 0 };
const TEXT_BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub fn and_execute(plan: &Plan<'_>, setup: &UnixStream) -> Result<Infallible, Failure> {
    process::reset_signals();
    rustix::process::setsid().context("start a new session")?;
    backend::restrict_files(plan)?;
    if let Some((uid, gid)) = plan.profile.account {
        process::become_account(uid, gid).context(format_args!("drop to uid {uid} and gid {gid}"))?;
    }
    std::env::set_current_dir(&plan.cwd).context(format_args!("enter {}", plan.cwd.display()))?;
    backend::restrict_calls(plan, setup)?;
    if plan.has(Layer::Rlimits) {
        set_limits(&plan.profile.limits).map_err(Failure::of(Layer::Rlimits))?;
    }
    Ok(Err(execute(plan)).context(format_args!("run {}", plan.argv[0].to_string_lossy()))?)
}

/// A process that another thread forked while the sealed copy was being written holds its files
/// open for a moment, and until then they cannot be run.
fn execute(plan: &Plan<'_>) -> io::Error {
    let started = Instant::now();
    loop {
        let cause = process::execute(&plan.argv, &plan.env);
        if cause.kind() != io::ErrorKind::ExecutableFileBusy || started.elapsed() > TEXT_BUSY_TIMEOUT {
            return cause;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// `RLIMIT_AS` and `RLIMIT_NPROC` are left alone: Node reserves gigabytes of address space, and
/// the kernel counts threads as processes. `RLIMIT_DATA` also counts memory that is never touched,
/// so it is used only on systems where nothing samples the memory in use.
fn set_limits(limits: &Limits) -> Result<(), Error> {
    let unsampled_mb = limits.memory_mb.filter(|_| !backend::SAMPLES_MEMORY);
    for (resource, value, grace) in [
        (Resource::Core, Some(CORE_BYTES), 0),
        (Resource::Nofile, Some(MAX_OPEN_FILES), 0),
        (Resource::Stack, unsampled_mb.map(|_| mebibytes(STACK_MB)), 0),
        (Resource::Fsize, limits.file_size_mb.map(mebibytes), 0),
        // SIGXCPU comes first and names the cause; SIGKILL follows a second later.
        (Resource::Cpu, limits.cpu_seconds, 1),
        (Resource::Data, unsampled_mb.map(mebibytes), 0),
    ] {
        let Some(value) = value else { continue };
        let ceiling = getrlimit(resource).maximum.unwrap_or(u64::MAX);
        let [current, maximum] = [value, value.saturating_add(grace)].map(|limit| Some(limit.min(ceiling)));
        setrlimit(resource, Rlimit { current, maximum })
            .context(format_args!("set the {resource:?} limit"))?;
    }
    Ok(())
}
