//! Puts a tool in user, mount, process, network, IPC, UTS and cgroup namespaces of its own.
#![allow(unsafe_code)]

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::net::{AddressFamily, SocketType};
use rustix::process::{DumpableBehavior, Pid, Signal, getegid, geteuid};
use rustix::thread::move_into_link_name_space;

use super::{mounts, sys};
use crate::Layer;
use crate::process::setup::{self, Failure, Item};
use crate::process::{self, Plan, RELAY_PORT};

pub const ALL: libc::c_int = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP;

/// Runs `init` as the first process of a full set of namespaces, and waits for it. When it
/// exits, the kernel kills every other process in them.
///
/// # Safety
/// The caller must have only one thread.
pub unsafe fn enter(plan: &Plan<'_>, setup: UnixStream, init: impl FnOnce(UnixStream)) {
    let mut held = Some(setup);
    let child = || {
        let Some(setup) = held.take() else { return };
        match set_up(plan, &setup) {
            Ok(()) => init(setup),
            Err(failure) => setup::fail(&setup, &failure),
        }
    };
    // SAFETY: the caller has one thread.
    match unsafe { spawn(ALL, child) } {
        Ok(init) => {
            drop(held);
            process::release_streams();
            process::reap(init);
        }
        Err(cause) => {
            let failure = Failure::of(Layer::Namespaces)(format!("no user namespace: {cause}"));
            held.iter().for_each(|setup| setup::fail(setup, &failure))
        }
    }
}

/// Runs `child` in new namespaces, with users mapped to themselves.
///
/// # Safety
/// The caller must have only one thread, since the C library is not told of this fork.
pub unsafe fn spawn(namespaces: libc::c_int, child: impl FnOnce()) -> io::Result<Pid> {
    let (mut mapped, tell) = io::pipe()?;
    let mut tell = Some(tell);
    let once_mapped = || {
        // With this end closed, a parent that died too early to send the signal ends the wait.
        tell = None;
        let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
        if mapped.read_exact(&mut [0]).is_ok() {
            child();
        }
    };
    let flags = libc::c_long::from(namespaces | libc::SIGCHLD);
    // SAFETY: with no stack and no shared memory this is a plain fork, and the child never returns.
    let pid =
        process::after_fork(unsafe { libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) } as _, once_mapped)?;
    let told = map_users(pid).and_then(|()| tell.iter_mut().try_for_each(|tell| tell.write_all(b"!")));
    told.map(|()| pid).inspect_err(|_| {
        let _ = rustix::process::kill_process(pid, Signal::KILL);
        process::reap(pid);
    })
}

/// Runs `action` in the network of one of the tool's threads, and returns its result. A process with several
/// threads cannot enter a user namespace, so a child does.
///
/// # Safety
/// As for [`process::fork`].
pub unsafe fn in_network_of<const N: usize>(
    thread: Pid,
    action: impl FnOnce() -> io::Result<[u8; N]>,
) -> io::Result<[u8; N]> {
    let open = |kind| fs::File::open(format!("/proc/{thread}/ns/{kind}"));
    let (namespaces, (mut result, mut tell)) = ([open("user")?, open("net")?], io::pipe()?);
    let child = move || {
        let entered = namespaces.iter().try_for_each(|it| move_into_link_name_space(it.as_fd(), None));
        let _ = entered.map_err(io::Error::from).and_then(|()| tell.write_all(&action()?));
    };
    // SAFETY: the caller vouches for `action`, and the rest only makes system calls.
    process::reap(unsafe { process::fork(child) }?);
    let mut bytes = [0; N];
    result.read_exact(&mut bytes).map(|()| bytes)
}

/// Sets up the namespaces from their first process, and sends the launcher the descriptors that it needs.
fn set_up(plan: &Plan<'_>, setup: &UnixStream) -> Result<(), Failure> {
    // This process is a copy of the launcher, with its environment, and the tool can see it.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    setup::send(setup, Item::SharedMemory, mounts::enter(plan)?.as_fd())?;
    if plan.has_relay {
        sys::raise_loopback(rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?.as_fd())
            .map_err(Failure::of(Layer::Namespaces))?;
        setup::send(setup, Item::Relay, TcpListener::bind((Ipv4Addr::LOCALHOST, RELAY_PORT))?.as_fd())?;
        setup::send(setup, Item::Resolver, UdpSocket::bind((Ipv4Addr::LOCALHOST, 53))?.as_fd())?;
    }
    Ok(())
}

/// Root maps every id that it has, so that it can drop to any. Others can map only their own.
fn map_users(child: Pid) -> io::Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{child}/{file}"), text);
    let whole = |file: &str| {
        let ours = fs::read_to_string(format!("/proc/self/{file}"))?;
        let ranges = ours.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [first, _, count] => Some(format!("{first} {first} {count}\n")),
            _ => None,
        });
        write(file, &ranges.collect::<String>())
    };
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    if uid != 0 || whole("uid_map").is_err() {
        write("uid_map", &format!("{uid} {uid} 1"))?;
    }
    if uid != 0 || whole("gid_map").is_err() {
        write("setgroups", "deny")?;
        write("gid_map", &format!("{gid} {gid} 1"))?;
    }
    Ok(())
}
