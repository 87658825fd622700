//! Unix sockets. A tool binds them in its own folders, and connects to those and to its `sockets` grants.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::super::credentials::as_tool;
use super::super::{Answer, Broker, Call, place, probes};
use super::{refuse, without_blocking};
use crate::backend::linux::mounts::open_exactly;
use crate::backend::linux::{landlock, namespaces, sys};
use crate::process::SHARED_MEMORY;
use crate::{Event, Profile, paths};

pub enum Address {
    Path(PathBuf),
    /// An empty name asks the kernel to choose one.
    Abstract(Vec<u8>),
}

impl Address {
    /// Reads the `sockaddr_un` of a `bind` or `connect`.
    pub fn read(call: &Call<'_>) -> io::Result<Self> {
        let length = usize::try_from(call.int(2)).ok().filter(|it| *it <= size_of::<libc::sockaddr_un>());
        let bytes = call.read(1, length.ok_or(Errno::INVAL)?)?;
        let family = (libc::AF_UNIX as u16).to_ne_bytes();
        Ok(match bytes.strip_prefix(&family).ok_or(Errno::INVAL)? {
            [] => Self::Abstract(Vec::new()),
            [0, name @ ..] => Self::Abstract(name.into()),
            path => {
                let path = path.split(|byte| *byte == 0).next().unwrap_or(path);
                Self::Path(OsStr::from_bytes(path).into())
            }
        })
    }
}

pub struct Unix {
    profile: Profile,
}

impl Unix {
    pub fn new(profile: &Profile) -> Self {
        Self { profile: profile.clone() }
    }

    pub fn connect(&self, broker: &Broker, call: &Call<'_>, socket: &OwnedFd) -> io::Result<Answer> {
        let connect = |address: SocketAddrUnix| {
            let connect = || as_tool(broker.account, || Ok(net::connect(socket, &address)?));
            without_blocking(socket, Errno::AGAIN, connect)
        };
        match Address::read(call)? {
            // The name is looked up in the socket's own network.
            Address::Abstract(name) if broker.processes.has_namespaces => {
                connect(SocketAddrUnix::new_abstract_name(&name)?)
            }
            Address::Abstract(name) => Err(refuse_abstract(broker, &name)),
            Address::Path(named) => {
                let file = self.open(broker, call, &named)?;
                connect(SocketAddrUnix::new(place::fd_path(&file))?)
            }
        }
    }

    /// Opens the socket file that the tool names, if it may connect to it. The path that is judged is opened
    /// without following any link, so it cannot be redirected afterwards.
    fn open(&self, broker: &Broker, call: &Call<'_>, named: &Path) -> io::Result<OwnedFd> {
        let path = place::locate(broker, call, libc::AT_FDCWD, named, 0).ok_or(Errno::NOENT)?;
        if let (Ok(name), true) = (path.strip_prefix(SHARED_MEMORY), broker.processes.has_namespaces) {
            let (private, flags) = (broker.processes.memory.open_folder()?, OFlags::PATH | OFlags::CLOEXEC);
            return Ok(rustix::fs::openat2(private, name, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?);
        }
        if broker.view.own_folders().any(|folder| path.starts_with(folder)) {
            return Ok(open_exactly(&path)?.0);
        }
        // A private root lacks most of the host's links.
        let path = paths::resolve(&path)?.path;
        if !broker.view.is_denied(&path)
            && self.profile.sockets.iter().any(|grant| self.leads_to(grant, &path))
        {
            return Ok(open_exactly(&path)?.0);
        }
        // Libraries try well-known paths, and one where nothing is would fail outside the sandbox too.
        let is_reported = broker.reports_probes || !probes::is_socket_probe(&path);
        if is_reported && path.metadata().is_ok_and(|found| found.file_type().is_socket()) {
            broker.events.report(Event::UnixSocket(path));
        }
        Err(Errno::ACCESS.into())
    }

    /// Whether a grant leads to a canonical path now, by no link that a tool could have made.
    fn leads_to(&self, grant: &Path, path: &Path) -> bool {
        paths::resolve(grant)
            .is_ok_and(|found| found.path == path && self.profile.writable().link_to(&found).is_none())
    }
}

/// Names an address that the kernel is going to refuse.
pub fn check_bind(broker: &Broker, call: &Call<'_>, address: &Address) -> io::Result<()> {
    let Address::Path(named) = address else { return Ok(()) };
    let path = place::locate(broker, call, libc::AT_FDCWD, named, libc::AT_SYMLINK_NOFOLLOW);
    let path = path.ok_or(Errno::NOENT)?;
    let is_shared_memory = broker.processes.has_namespaces && path.starts_with(SHARED_MEMORY);
    if is_shared_memory || broker.view.own_folders().any(|folder| path.starts_with(folder)) {
        return Ok(());
    }
    let what = format!(
        "may not make a Unix socket at {}, since other programs could take it for one that they trust; \
         set the tool to use its TMPDIR or HOME",
        path.display()
    );
    Err(refuse(broker, what))
}

/// Binds without namespaces. The socket must keep the very address that was asked for, since programs pass
/// that on. So a thread takes on the caller's working folder and umask, and Landlock holds it to the tool's
/// own folders.
pub fn bind(broker: &Broker, call: &Call<'_>, socket: &OwnedFd) -> io::Result<()> {
    let address = Address::read(call)?;
    check_bind(broker, call, &address)?;
    let address = match address {
        Address::Path(path) => SocketAddrUnix::new(path)?,
        Address::Abstract(name) => return Err(refuse_abstract(broker, &name)),
    };
    let (cwd, umask) = (call.link_to(libc::AT_FDCWD), call.umask()?);
    let Broker { view, account, .. } = broker;
    let bind = || {
        sys::unshare(libc::CLONE_FS)?;
        rustix::process::chdir(cwd)?;
        rustix::process::umask(umask);
        landlock::restrict_new_sockets(view.own_folders())?;
        as_tool(*account, || Ok(net::bind(socket, &address)?))
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, bind)?.join().map_err(|_| Errno::ACCESS)?
    })
}

/// Listens without namespaces. The kernel gives an abstract name to an unbound socket that passes credentials,
/// so the address is checked here too.
pub fn listen(broker: &Broker, socket: &OwnedFd, backlog: i32) -> io::Result<()> {
    SocketAddrUnix::try_from(net::getsockname(socket)?)?.path_bytes().ok_or(Errno::INVAL)?;
    as_tool(broker.account, || Ok(net::listen(socket, backlog)?))
}

/// Answers `socketpair` for datagrams with a sequenced-packet pair. That keeps the bounds of messages too, but
/// cannot be aimed at another socket by an address in `sendmsg`, which no filter can read.
#[allow(unsafe_code)]
pub fn datagram_pair(broker: &Broker, call: &Call<'_>) -> io::Result<Answer> {
    let asked = SocketFlags::from_bits_retain(call.int(1) as u32);
    let flags = asked & SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let give = || {
        let (one, other) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        let add = |end: OwnedFd| call.add_descriptor(end.as_fd(), call.int(1)).map(i32::to_ne_bytes);
        let ([a, b, c, d], [e, f, g, h]) = (add(one)?, add(other)?);
        Ok([a, b, c, d, e, f, g, h])
    };
    // A socket belongs to the network in which it was made. One of the host's would show the host's addresses,
    // and take and probe its abstract names, by calls that the filter leaves to a private network.
    let numbers = match broker.processes.has_namespaces {
        // SAFETY: `give` only makes system calls.
        true => unsafe { namespaces::in_network_of(call.thread, give) }?,
        false => give()?,
    };
    call.write(3, &numbers).map(|()| Answer::Done)
}

fn refuse_abstract(broker: &Broker, name: &[u8]) -> io::Error {
    let what = format!(
        "may not use the abstract Unix socket @{}: without user namespaces such a name is shared with the whole \
         machine; `mcp-verify doctor` says how to enable them",
        String::from_utf8_lossy(name).trim_end_matches('\0')
    );
    refuse(broker, what)
}
