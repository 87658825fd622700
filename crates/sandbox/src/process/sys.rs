//! The process calls that `rustix` does not wrap.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::process::{Pid, WaitOptions};

use crate::Usage;

/// Where Linux lists a thread's children, if it was built with `CONFIG_PROC_CHILDREN`.
pub const CHILDREN: &str = "/proc/thread-self/children";

/// Runs `child` in a new process, which exits when it returns.
///
/// # Safety
/// The child has only the calling thread, so it must take no lock that another thread could hold, such as
/// those of the environment and the standard streams. The C library makes its allocator safe across `fork`.
pub unsafe fn fork(child: impl FnOnce()) -> io::Result<Pid> {
    // SAFETY: the child runs only `child`, under the rule above, and never returns into the caller.
    after_fork(unsafe { libc::fork() }, child)
}

/// Runs `child` and exits if `pid`, the result of a fork, is 0. Otherwise returns the new process.
pub fn after_fork(pid: libc::pid_t, child: impl FnOnce()) -> io::Result<Pid> {
    if pid == 0 {
        let _ = catch_unwind(AssertUnwindSafe(child));
        exit();
    }
    Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)
}

/// Gives the memory that this process has freed back to the system, which the GNU C library does not do itself.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and locks each arena that it trims.
    let _ = unsafe { libc::malloc_trim(0) };
}

/// Ends a forked child. It reports on a socket, so its status says nothing.
pub fn exit() -> ! {
    // SAFETY: `_exit` runs none of the destructors or exit handlers, which are the parent's.
    unsafe { libc::_exit(0) }
}

pub fn reap(child: Pid) {
    let _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()));
}

/// Replaces the process, and returns only why it could not.
pub fn execute(argv: &[CString], env: &[CString]) -> io::Error {
    let pointers = |list: &[CString]| -> Vec<_> {
        list.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect()
    };
    // SAFETY: both arrays end in a null pointer, and they and their strings outlive the call.
    unsafe { libc::execve(argv[0].as_ptr(), pointers(argv).as_ptr(), pointers(env).as_ptr()) };
    io::Error::last_os_error()
}

/// Closes every descriptor above the standard three but `keep`.
///
/// # Safety
/// The owners of the others must never use or drop them again, which only a forked child can promise.
pub unsafe fn close_all_but(keep: &[BorrowedFd<'_>]) -> io::Result<()> {
    let listing = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let open: Vec<RawFd> = std::fs::read_dir(listing)?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for fd in open.into_iter().filter(|fd| *fd > 2 && keep.iter().all(|kept| kept.as_raw_fd() != *fd)) {
        // SAFETY: nothing in this process uses the descriptor again.
        unsafe { libc::close(fd) };
    }
    Ok(())
}

/// Closes this copy of standard input and output. A copy held here would hide from the other end that the
/// tool has closed its own.
pub fn release_streams() {
    if let Ok(null) = std::fs::File::open("/dev/null") {
        let _ = rustix::stdio::dup2_stdin(&null);
        let _ = rustix::stdio::dup2_stdout(&null);
    }
}

/// Undoes the launcher's handlers, ignored signals and mask.
pub fn reset_signals() {
    // SAFETY: default dispositions and an empty mask involve no code of ours; the set is initialised first.
    unsafe {
        for signal in 1..=64 {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
}

/// Makes a child's exit write a byte to `wake`, and lets only SIGKILL end this process.
pub fn wake_on_child_exit(wake: BorrowedFd<'_>) {
    static WAKE: AtomicI32 = AtomicI32::new(-1);

    extern "C" fn on_signal(_: libc::c_int) {
        // SAFETY: `write` is async-signal-safe, and the buffer is a static byte.
        unsafe { libc::write(WAKE.load(Ordering::Relaxed), c"!".as_ptr().cast(), 1) };
    }

    WAKE.store(wake.as_raw_fd(), Ordering::Relaxed);
    for signal in [libc::SIGCHLD, libc::SIGPIPE, libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT] {
        // SAFETY: the handler is async-signal-safe.
        unsafe { libc::signal(signal, on_signal as *const () as libc::sighandler_t) };
    }
}

/// Drops to an account, supplementary groups included.
pub fn become_account(uid: u32, gid: u32) -> io::Result<()> {
    // SAFETY: an empty group list is never read, and the other arguments are plain numbers.
    let dropped = unsafe {
        libc::setgroups(0, std::ptr::null()) == 0 && libc::setgid(gid) == 0 && libc::setuid(uid) == 0
    };
    if dropped { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// What the children that were reaped have used.
pub fn children_usage() -> Usage {
    // SAFETY: all zeros is a valid `rusage`, and the call writes only into it.
    let used = unsafe {
        let mut used: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut used);
        used
    };
    let milliseconds = |time: libc::timeval| time.tv_sec as u64 * 1000 + time.tv_usec as u64 / 1000;
    Usage {
        wall_ms: 0,
        cpu_ms: milliseconds(used.ru_utime) + milliseconds(used.ru_stime),
        peak_memory_kb: used.ru_maxrss as u64 / if cfg!(target_os = "macos") { 1024 } else { 1 },
    }
}
