//! Which system calls a tool may make, given what the other layers leave open.

pub(super) mod calls;
mod program;

use std::io;
use std::os::fd::OwnedFd;

use libc::*;
use program::Action::{Allow, Fail, Notify};
use program::Program;
use program::Test::{AtLeast, HasAny, Is, Masked, NotNull};

use super::{namespaces, sys};
use crate::Layer;
use crate::process::Plan;

/// Filters this process, and returns the descriptor for the broker.
pub fn install(plan: &Plan<'_>) -> io::Result<OwnedFd> {
    let mut filter = Program::new();
    let private = plan.has(Layer::Namespaces);
    dangerous_calls(&mut filter);
    processes(&mut filter, plan);
    peers(&mut filter, private);
    sockets(&mut filter, private);
    files(&mut filter);
    if plan.landlock_abi < 6 {
        signals_on_input(&mut filter);
    }
    if !private {
        // Landlock would refuse this way to open a terminal, and on `ENOSYS` callers use its path.
        filter.rule(&[SYS_ioctl], &[Is(1, TIOCGPTPEER as i32)], Fail(ENOSYS));
        outside_processes(&mut filter, plan.landlock_abi);
        file_metadata(&mut filter, plan.landlock_abi);
        devices(&mut filter);
    }
    let has_write_grant = plan.view.grants.iter().any(|grant| grant.is_writable);
    if has_write_grant || plan.profile.watches_paths {
        saves(&mut filter, plan);
        if has_write_grant {
            changes(&mut filter);
        }
        lookups(&mut filter, private);
    } else if !private {
        // The broker still has to open what private mounts would show, such as the resolver's settings.
        filter.rule(&calls::OPENS.iter().map(|(call, _)| *call).collect::<Vec<_>>(), &[], Notify);
    }
    sys::install_filter(&filter.build())
}

#[rustfmt::skip]
fn dangerous_calls(filter: &mut Program) {
    // A call newer than these rules could be a new way to do what they forbid. This covers x32 too.
    filter.rule(&[calls::MSEAL], &[], Allow);
    filter.range(337..424, Fail(ENOSYS));
    filter.range(457..u32::MAX, Fail(ENOSYS));
    // These hide their arguments from a filter, and callers fall back to older calls.
    filter.rule(&[SYS_clone3, SYS_openat2, SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register], &[], Fail(ENOSYS));
    filter.rule(&[
        SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_process_madvise, SYS_process_mrelease,
        SYS_pidfd_getfd, SYS_kcmp, SYS_migrate_pages, SYS_move_pages, SYS_perf_event_open, SYS_bpf, SYS_userfaultfd,
        SYS_setns, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree, SYS_move_mount, SYS_fsopen,
        SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_mount_setattr, SYS_open_by_handle_at, SYS_fanotify_init,
        SYS_add_key, SYS_request_key, SYS_keyctl, SYS_syslog, SYS_quotactl, SYS_quotactl_fd,
        SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
        SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
    ], &[], Fail(EPERM));
    // Once the launcher is gone, a listener of the tool's own could allow what this filter asks about.
    filter.rule(&[SYS_seccomp], &[HasAny(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as i32)], Fail(EPERM));
    // The broker refuses these too, and says why.
    filter.rule(&[SYS_clone, SYS_unshare], &[HasAny(0, namespaces::ALL)], Notify);
    filter.rule(&[SYS_unshare], &[HasAny(0, CLONE_NEWTIME)], Fail(EPERM));
    for request in [TIOCSTI, TIOCLINUX, TIOCSETD, TIOCCONS] {
        filter.rule(&[SYS_ioctl], &[Is(1, request as i32)], Fail(EPERM));
    }
}

fn processes(filter: &mut Program, plan: &Plan<'_>) {
    let limits = &plan.profile.limits;
    filter.rule(&[SYS_rt_sigaction], &[Is(0, SIGCHLD)], Notify);
    if limits.processes.is_some() {
        filter.rule(&[SYS_clone], &[HasAny(0, CLONE_THREAD)], Allow);
        filter.rule(calls::FORKS, &[], Notify);
    }
    if limits.memory_mb.is_some() {
        // The pages of a shared mapping or of a memory file need not be in any process's size.
        let shared = MAP_SHARED | MAP_ANONYMOUS;
        filter.rule(&[SYS_mmap], &[Masked(3, shared, shared)], Notify);
        filter.rule(&[SYS_memfd_create], &[], Notify);
        filter.rule(&[SYS_memfd_secret], &[], Fail(ENOSYS));
    }
    // A namespace shields its first process from signals, but not from having its limits lowered.
    filter.rule(&[SYS_prlimit64], &[Is(0, 1)], Fail(EPERM));
    // A process that is not dumpable would be hidden from the sampler, so this succeeds and does nothing.
    filter.rule(&[SYS_prctl], &[Is(0, PR_SET_DUMPABLE)], Fail(0));
}

/// The broker shows a relayed socket's peer as the tool named it. On the host's network it also stands in for UDP.
fn peers(filter: &mut Program, private: bool) {
    filter.rule(&[SYS_getpeername], &[], Notify);
    if private {
        return;
    }
    for family in [AF_INET, AF_INET6] {
        filter.rule(&[SYS_socket], &[Is(0, family), Masked(1, 0xf, SOCK_DGRAM)], Notify);
    }
    filter.rule(&[SYS_getsockname], &[], Notify);
    // Only the calls that name an address, or may ask for one as musl's resolver does, are slowed.
    filter.rule(&[SYS_sendto], &[NotNull(4), Masked(3, MSG_FASTOPEN, 0)], Notify);
    filter.rule(&[SYS_recvfrom], &[NotNull(4)], Notify);
    filter.rule(&[SYS_recvmsg], &[Is(2, 0)], Notify);
    // glibc gives up on a socket that lacks this option, so it succeeds and does nothing.
    filter.rule(&[SYS_setsockopt], &[Is(1, SOL_IP), Is(2, IP_RECVERR)], Fail(0));
    filter.rule(&[SYS_setsockopt], &[Is(1, SOL_IPV6), Is(2, IPV6_RECVERR)], Fail(0));
}

fn sockets(filter: &mut Program, private: bool) {
    let of_type = |kind| Masked(1, 0xf, kind);
    // A datagram socket can be aimed at any other in `sendmsg`. These two kinds need `connect`.
    for kind in [SOCK_STREAM, SOCK_SEQPACKET] {
        filter.rule(&[SYS_socket, SYS_socketpair], &[Is(0, AF_UNIX), of_type(kind)], Allow);
    }
    filter.rule(&[SYS_socket, SYS_socketpair], &[Is(0, AF_UNIX), of_type(SOCK_DGRAM)], Notify);
    for family in [AF_INET, AF_INET6] {
        let datagrams = [(SOCK_DGRAM, 0), (SOCK_DGRAM, IPPROTO_UDP)].into_iter().filter(|_| private);
        for (kind, protocol) in [(SOCK_STREAM, 0), (SOCK_STREAM, IPPROTO_TCP)].into_iter().chain(datagrams) {
            filter.rule(&[SYS_socket], &[Is(0, family), of_type(kind), Is(2, protocol)], Allow);
        }
    }
    if private {
        // Packages list the interfaces as they load. With no capability, this only reads the private network.
        filter.rule(&[SYS_socket], &[Is(0, AF_NETLINK), Is(2, NETLINK_ROUTE)], Allow);
    }
    // Elsewhere the broker stands in for that socket.
    filter.rule(&[SYS_socket], &[Is(0, AF_NETLINK), Is(2, NETLINK_ROUTE)], Notify);
    filter.rule(&[SYS_connect, SYS_bind, SYS_listen], &[], Notify);
    filter.rule(&[SYS_socket, SYS_socketpair], &[], Fail(EACCES));
    if !private {
        socket_options(filter);
    }
    // TCP Fast Open connects without `connect`.
    filter.rule(&[SYS_sendto, SYS_sendmmsg], &[HasAny(3, MSG_FASTOPEN)], Fail(EOPNOTSUPP));
    filter.rule(&[SYS_sendmsg], &[HasAny(2, MSG_FASTOPEN)], Fail(EOPNOTSUPP));
}

/// On the host's network, an option alone can send packets: a source route takes a connection by way of another
/// host, and joining a multicast group announces an address of the tool's choice, even on a TCP socket.
fn socket_options(filter: &mut Program) {
    for (level, harmless) in [
        (SOL_IP, &[IP_TOS, IP_TTL, IP_MTU_DISCOVER, IP_FREEBIND, IP_BIND_ADDRESS_NO_PORT][..]),
        (SOL_IPV6, &[IPV6_V6ONLY, IPV6_TCLASS, IPV6_UNICAST_HOPS, IPV6_MTU_DISCOVER]),
    ] {
        for option in harmless {
            filter.rule(&[SYS_setsockopt], &[Is(1, level), Is(2, *option)], Allow);
        }
        filter.rule(&[SYS_setsockopt], &[Is(1, level)], Fail(ENOPROTOOPT));
    }
    const TCP_AO_ADD_KEY: i32 = 38;
    for (level, options) in [
        (SOL_SOCKET, &[SO_BINDTODEVICE, SO_BINDTOIFINDEX][..]),
        // These would replace the key that keeps others out of the tool's listeners.
        (SOL_TCP, &[TCP_MD5SIG, TCP_MD5SIG_EXT, TCP_AO_ADD_KEY]),
    ] {
        for option in options {
            filter.rule(&[SYS_setsockopt], &[Is(1, level), Is(2, *option)], Fail(EPERM));
        }
    }
}

fn files(filter: &mut Program) {
    // A lease makes whoever opens the file wait, and that includes the broker.
    filter.rule(&[SYS_fcntl], &[Is(1, F_SETLEASE)], Fail(EINVAL));
    // So does a delegation. Like a new call, any later command could be another way to do what is forbidden.
    filter.rule(&[SYS_fcntl], &[AtLeast(1, calls::F_GETDELEG)], Fail(EINVAL));
    // A set-user-id file left in a grant would hand the tool's account to anyone who can run it.
    for &(call, mode) in calls::MODES {
        filter.rule(&[call], &[HasAny(mode, S_ISUID as i32)], Fail(EPERM));
    }
    for &(call, flags) in calls::OPENS {
        let creates = HasAny(flags, O_CREAT | (O_TMPFILE & !O_DIRECTORY));
        filter.rule(&[call], &[creates, HasAny(flags + 1, S_ISUID as i32)], Fail(EPERM));
        // Both bits together open a file for ioctls alone. Landlock asks no right for that, at any path.
        filter.rule(&[call], &[Masked(flags, O_WRONLY | O_RDWR, O_WRONLY | O_RDWR)], Fail(EACCES));
    }
}

/// Without private mounts, the broker stands in for `/dev/shm` and `/dev/pts`.
fn devices(filter: &mut Program) {
    for &(call, flags) in calls::OPENS {
        filter.rule(&[call], &[HasAny(flags, O_RDWR | O_NOFOLLOW | O_NOCTTY)], Notify);
    }
    filter.rule(calls::LINKS, &[], Notify);
}

/// The broker keeps saved files out of the private `/dev/shm`, and notes those that `file_size_mb` may cut.
fn saves(filter: &mut Program, plan: &Plan<'_>) {
    for &(call, flags) in calls::OPENS {
        if plan.profile.limits.file_size_mb.is_some() {
            filter.rule(&[call], &[HasAny(flags, O_WRONLY | O_RDWR)], Notify);
        } else if plan.has(Layer::Namespaces) {
            filter.rule(&[call], &[Masked(flags, O_WRONLY | O_CREAT, O_WRONLY | O_CREAT)], Notify);
        }
    }
}

/// The broker makes the changes in a `write` grant. Opens reach it as [`lookups`].
fn changes(filter: &mut Program) {
    filter.rule(&[calls::NAMINGS, calls::METADATA, calls::ATTRIBUTES, &[SYS_truncate]].concat(), &[], Notify);
    for &(call, mode) in calls::ACCESS_CHECKS {
        filter.rule(&[call], &[HasAny(mode, W_OK)], Notify);
    }
}

/// Before a path is looked up, the broker brings the grants up to date and notes what is going to be refused.
fn lookups(filter: &mut Program, private: bool) {
    // This is how the C library spells `fstat`.
    filter.rule(&[SYS_newfstatat], &[HasAny(3, AT_EMPTY_PATH)], Allow);
    filter.rule(&[SYS_statx], &[HasAny(2, AT_EMPTY_PATH)], Allow);
    filter.rule(&calls::PATH_USES.iter().map(|(call, ..)| *call).collect::<Vec<_>>(), &[], Notify);
    if private {
        filter.rule(calls::OTHER_LOOKUPS, &[], Notify);
    }
}

/// A terminal that is asked to signal on input signals its foreground job, even one outside the tool's namespaces.
fn signals_on_input(filter: &mut Program) {
    filter.rule(&[SYS_fcntl], &[Is(1, F_SETFL), HasAny(2, O_ASYNC)], Fail(EPERM));
    filter.rule(&[SYS_ioctl], &[Is(1, FIOASYNC as i32)], Fail(EPERM));
}

/// With no private process ids, any of the user's processes can be named.
fn outside_processes(filter: &mut Program, landlock_abi: u8) {
    let tuning =
        [SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setattr, SYS_sched_setparam, SYS_sched_setscheduler];
    filter.rule(&tuning, &[Is(0, 0)], Allow);
    filter.rule(&tuning, &[], Notify);
    for (call, one_process) in [(SYS_setpriority, PRIO_PROCESS as i32), (SYS_ioprio_set, 1)] {
        filter.rule(&[call], &[Is(0, one_process)], Notify);
        filter.rule(&[call], &[], Fail(EPERM));
    }
    if landlock_abi >= 6 {
        return;
    }
    filter.rule(&[SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo], &[], Notify);
    filter.rule(&[SYS_pidfd_open, SYS_pidfd_send_signal], &[], Fail(ENOSYS));
    // A descriptor's owner is sent SIGIO and SIGURG.
    for command in [F_SETOWN, calls::F_SETOWN_EX] {
        filter.rule(&[SYS_fcntl], &[Is(1, command)], Fail(EPERM));
    }
}

/// Landlock does not guard a file's mode, owner, times or attributes, nor its length before ABI 3.
fn file_metadata(filter: &mut Program, landlock_abi: u8) {
    filter.rule(calls::METADATA, &[], Notify);
    filter.rule(calls::ATTRIBUTES, &[], Fail(EOPNOTSUPP));
    // File systems change flags through ioctls of their own, so only the terminal's family is left.
    filter.rule(&[SYS_ioctl], &[Masked(1, 0xff00, i32::from(b'T') << 8)], Allow);
    filter.rule(&[SYS_ioctl], &[], Fail(ENOTTY));
    if landlock_abi < 3 {
        filter.rule(&[SYS_truncate], &[], Notify);
        for &(call, flags) in calls::OPENS {
            filter.rule(&[call], &[Masked(flags, O_WRONLY | O_RDWR | O_TRUNC, O_TRUNC)], Fail(EACCES));
        }
    }
}
