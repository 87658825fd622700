//! The Linux calls that `rustix` does not wrap.
#![allow(unsafe_code)]

use std::io;
use std::net::IpAddr;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use rustix::process::Pid;

pub fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Repeats a call on a filter's listener that a signal to the launcher has interrupted, which then had no effect.
fn uninterrupted(call: impl Fn() -> libc::c_int) -> io::Result<libc::c_long> {
    loop {
        match checked(call().into()) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Gives this thread its own mounts, or its own working folder and umask.
pub fn unshare(what: libc::c_int) -> io::Result<()> {
    // SAFETY: the call reads no memory, and the descriptor table, which Rust's types rely on, stays shared.
    checked(unsafe { libc::unshare(what & !libc::CLONE_FILES) }.into()).map(drop)
}

/// Sets and clears flags on a mount, and on all below it if `recursive`.
pub fn change_mount(mount: BorrowedFd<'_>, attr_set: u64, attr_clr: u64, recursive: bool) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
    let scope = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (fd, path, size) = (mount.as_raw_fd(), c"".as_ptr(), size_of_val(&attributes));
    // SAFETY: the kernel reads an empty string and `size` bytes of `attributes`, both alive here.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, fd, path, scope, &attributes, size) }).map(drop)
}

/// Brings `lo` up, with 127.0.0.2 as a second address: where glibc sees only 127.0.0.1, it answers
/// an `AI_ADDRCONFIG` lookup for IPv4 with nothing.
pub fn raise_loopback(socket: BorrowedFd<'_>) -> io::Result<()> {
    let set = |name: &[u8], what: libc::c_ulong, ifr_ifru| {
        let ifr_name = std::array::from_fn(|at| name.get(at).map_or(0, |byte| *byte as _));
        // SAFETY: both requests read one `ifreq`, and of its union only the field that is given for them.
        let result =
            unsafe { libc::ioctl(socket.as_raw_fd(), what as _, &libc::ifreq { ifr_name, ifr_ifru }) };
        checked(result.into()).map(drop)
    };
    let ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as _;
    set(b"lo", libc::SIOCSIFFLAGS, libc::__c_anonymous_ifr_ifru { ifru_flags })?;
    // The port comes before the address.
    let sa_data = [0, 0, 127, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0];
    let ifru_addr = libc::sockaddr { sa_family: libc::AF_INET as _, sa_data };
    set(b"lo:0", libc::SIOCSIFADDR, libc::__c_anonymous_ifr_ifru { ifru_addr })
}

/// Sets the key that signs a TCP socket's segments, for the peers that share `prefix` bits with `peer`.
pub fn set_tcp_key(socket: BorrowedFd<'_>, peer: IpAddr, prefix: u8, key: &[u8; 32]) -> io::Result<()> {
    const HAS_PREFIX: u8 = 1;
    // This is a `struct tcp_md5sig`: a `sockaddr_storage`, flags, the two lengths, a device and the key.
    let mut option = [0u8; 216];
    let mut put = |at: usize, bytes: &[u8]| option[at..][..bytes.len()].copy_from_slice(bytes);
    let (family, at, address) = match peer {
        IpAddr::V4(address) => (libc::AF_INET, 4, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6, 8, address.octets().to_vec()),
    };
    put(0, &(family as u16).to_ne_bytes());
    put(at, &address);
    put(128, &[HAS_PREFIX, prefix]);
    put(130, &(key.len() as u16).to_ne_bytes());
    put(136, key);
    let (fd, value, size) = (socket.as_raw_fd(), option.as_ptr().cast(), option.len() as _);
    // SAFETY: the kernel reads `size` bytes of `option`, which is alive here.
    checked(unsafe { libc::setsockopt(fd, libc::IPPROTO_TCP, libc::TCP_MD5SIG_EXT, value, size) }.into())
        .map(drop)
}

/// Locks or unlocks a range of a file for this open description, without waiting.
pub fn set_lock(file: BorrowedFd<'_>, kind: libc::c_int, range: Range<i64>) -> io::Result<()> {
    let (l_type, l_start, l_len) = (kind as _, range.start, range.end - range.start);
    let lock = libc::flock { l_type, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
    // SAFETY: this command reads one `flock`, which is alive here.
    checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &lock) }.into()).map(drop)
}

pub fn landlock_abi() -> io::Result<u8> {
    const VERSION: libc::c_uint = 1;
    // SAFETY: asked for its version, the call reads no memory.
    checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) })
        .map(|abi| abi as u8)
}

/// Installs a filter, and returns the descriptor on which its questions arrive.
pub fn install_filter(program: &[libc::sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog {
        len: program.len().try_into().map_err(io::Error::other)?,
        filter: program.as_ptr().cast_mut(),
    };
    let install = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: the kernel copies the program, which is alive here, and writes nothing.
        checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
    };
    // Since 5.19, a signal need not interrupt a call that is being answered.
    let listener = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as _) })
}

pub fn receive_call(listener: BorrowedFd<'_>) -> io::Result<libc::seccomp_notif> {
    // SAFETY: all zeros is a valid `seccomp_notif`, which is what this request fills.
    unsafe {
        let mut call: libc::seccomp_notif = std::mem::zeroed();
        checked(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).into())
            .map(|_| call)
    }
}

/// Copies from another process's memory, and returns how many bytes it could.
pub fn read_memory(process: Pid, place: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: place as *mut _, iov_len: buffer.len() };
    // SAFETY: the kernel writes only within `buffer`, and `remote` is an address in the other process.
    let read = unsafe { libc::process_vm_readv(process.as_raw_pid(), &local, 1, &remote, 1, 0) };
    checked(read as libc::c_long).map(|read| read as usize)
}

/// Whether the caller still waits, and so whether its process id still names it.
pub fn is_waiting(listener: BorrowedFd<'_>, id: u64) -> bool {
    // SAFETY: this request reads one `u64`.
    uninterrupted(|| unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) })
        .is_ok()
}

/// A failure means that the caller has gone, so it is not reported.
pub fn answer_call(listener: BorrowedFd<'_>, answer: &libc::seccomp_notif_resp) {
    // SAFETY: this request reads one `seccomp_notif_resp`.
    let _ = uninterrupted(|| unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, answer)
    });
}

/// Asks that the broker and its caller take turns on one CPU, which makes a round trip several times faster.
/// Kernels before 6.6 refuse, and work without it.
pub fn wake_in_turn(listener: BorrowedFd<'_>) {
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    // SAFETY: this request takes its flags by value.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

/// Gives the waiting caller a copy of `source`, in place of `replaced` or else under a new number, and returns
/// its number there.
///
/// `SECCOMP_ADDFD_FLAG_SEND` would answer the call too. But if the launcher is signalled or stopped meanwhile,
/// Linux 6.18 and earlier withdraw the descriptor and keep the answer, so the caller's `open` returns 0.
pub fn add_descriptor(
    listener: BorrowedFd<'_>,
    id: u64,
    source: BorrowedFd<'_>,
    replaced: Option<i32>,
    flags: i32,
) -> io::Result<i32> {
    let request = libc::seccomp_notif_addfd {
        id,
        flags: replaced.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
        srcfd: source.as_raw_fd() as u32,
        newfd: replaced.unwrap_or(0) as u32,
        newfd_flags: (flags & libc::O_CLOEXEC) as u32,
    };
    // SAFETY: this request reads one `seccomp_notif_addfd`.
    uninterrupted(|| unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) })
        .map(|fd| fd as i32)
}

/// How the kernel names a process's scheduler clock.
pub fn cpu_clock(process: Pid) -> libc::clockid_t {
    (!process.as_raw_pid() << 3) | 2
}

/// The CPU time of another process, to the nanosecond and without opening a file.
pub fn cpu_time(process: Pid) -> Option<Duration> {
    // SAFETY: all zeros is a valid `timespec`, and the call writes only into it.
    unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (libc::clock_gettime(cpu_clock(process), &mut time) == 0)
            .then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}
