use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::Answer;
use crate::backend::linux::{procfs, sys};

/// A system call that a thread of the tool is waiting in.
pub struct Call<'a> {
    listener: BorrowedFd<'a>,
    pub id: u64,
    pub thread: Pid,
    pub number: libc::c_long,
    pub args: [u64; 6],
}

impl<'a> Call<'a> {
    pub fn receive(listener: BorrowedFd<'a>) -> Option<Self> {
        let libc::seccomp_notif { id, pid, data, .. } = sys::receive_call(listener).ok()?;
        let thread = Pid::from_raw(pid as i32)?;
        Some(Self { listener, id, thread, number: data.nr.into(), args: data.args })
    }

    pub fn int(&self, index: usize) -> i32 {
        self.args[index] as i32
    }

    /// Returns something that was looked up by the caller's process id, unless that id may have been reused.
    pub fn confirm<T>(&self, found: T) -> io::Result<T> {
        if self.is_waiting() { Ok(found) } else { Err(Errno::SRCH.into()) }
    }

    /// Copies up to `length` bytes from where an argument points.
    pub fn read(&self, index: usize, length: usize) -> io::Result<Vec<u8>> {
        self.read_at(self.args[index], length)
    }

    pub fn read_at(&self, place: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let memory = File::open(format!("/proc/{}/mem", self.thread))?;
        let read = memory.read_at(&mut bytes, place).map_err(|_| Errno::FAULT)?;
        bytes.truncate(read);
        self.confirm(bytes)
    }

    pub fn write(&self, index: usize, bytes: &[u8]) -> io::Result<()> {
        self.write_at(self.args[index], bytes)
    }

    pub fn write_at(&self, place: u64, bytes: &[u8]) -> io::Result<()> {
        let memory = File::options().write(true).open(format!("/proc/{}/mem", self.thread))?;
        self.confirm(memory)?.write_all_at(bytes, place)
    }

    pub fn path(&self, index: usize) -> io::Result<PathBuf> {
        let mut bytes = self.read(index, libc::PATH_MAX as usize)?;
        bytes.truncate(bytes.iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?);
        Ok(OsString::from_vec(bytes).into())
    }

    /// Reads a path several times faster than [`Self::path`], but without proof of whose memory it was. It is for
    /// reports, and never for a decision.
    pub fn glimpse_path(&self, index: usize) -> Option<PathBuf> {
        let mut bytes = [0; 512];
        let length = sys::read_memory(self.thread, self.args[index], &mut bytes).unwrap_or(0);
        match std::ffi::CStr::from_bytes_until_nul(&bytes[..length]) {
            Ok(path) => Some(OsString::from_vec(path.to_bytes().into()).into()),
            Err(_) => self.path(index).ok(),
        }
    }

    /// Like [`Self::glimpse_path`], from the folder in the argument before it or else the working directory.
    pub fn glimpse_absolute_path(&self, index: usize) -> Option<PathBuf> {
        let named = self.glimpse_path(index).filter(|path| !path.as_os_str().is_empty())?;
        if named.is_absolute() {
            return Some(named);
        }
        let folder = if index == 0 { libc::AT_FDCWD } else { self.int(index - 1) };
        Some(self.link_to(folder).read_link().ok()?.join(named))
    }

    /// Reads a `sockaddr_in` or `sockaddr_in6`.
    pub fn address(&self, index: usize) -> io::Result<SocketAddr> {
        let (read, mut bytes) = (self.read(index, 24)?, [0; 24]);
        bytes[..read.len()].copy_from_slice(&read);
        let [family_0, family_1, port_0, port_1, a, b, c, d, six @ ..] = bytes;
        let port = u16::from_be_bytes([port_0, port_1]);
        match u16::from_ne_bytes([family_0, family_1]).into() {
            libc::AF_INET => Ok(([a, b, c, d], port).into()),
            libc::AF_INET6 => Ok((six, port).into()),
            _ => Err(Errno::ACCESS.into()),
        }
    }

    /// A copy of one of the caller's descriptors.
    pub fn descriptor(&self, fd: i32) -> io::Result<OwnedFd> {
        // A thread can have descriptors of its own, or outlive the first. Before Linux 6.9 only the first is asked.
        let thread =
            pidfd_open(self.thread, PidfdFlags::from_bits_retain(libc::PIDFD_THREAD)).or_else(|_| {
                let first =
                    procfs::sum(self.thread, "status", &["Tgid"]).and_then(|id| Pid::from_raw(id as i32));
                pidfd_open(first.ok_or(Errno::SRCH)?, PidfdFlags::empty())
            });
        Ok(pidfd_getfd(self.confirm(thread?)?, fd, PidfdGetfdFlags::empty())?)
    }

    /// Gives the caller a socket of ours in place of `fd`, with the same flags.
    pub fn replace_descriptor(&self, fd: i32, socket: BorrowedFd<'_>) -> io::Result<()> {
        let info = std::fs::read_to_string(format!("/proc/{}/fdinfo/{fd}", self.thread))?;
        let flags = octal_field(&info, "flags:").ok_or(Errno::BADF)? as i32;
        rustix::io::ioctl_fionbio(socket, flags & libc::O_NONBLOCK != 0)?;
        sys::add_descriptor(self.listener, self.id, socket, Some(fd), flags).map(drop)
    }

    /// Gives the caller one more descriptor, and returns its number there. Of `flags`, only `O_CLOEXEC` counts.
    pub fn add_descriptor(&self, file: BorrowedFd<'_>, flags: i32) -> io::Result<i32> {
        sys::add_descriptor(self.listener, self.id, file, None, flags)
    }

    /// Makes an open file the result of the call.
    pub(super) fn give(&self, file: &OwnedFd, flags: OFlags) -> io::Result<Answer> {
        self.add_descriptor(file.as_fd(), flags.bits() as i32).map(|fd| Answer::Value(fd.into()))
    }

    pub fn is_waiting(&self) -> bool {
        sys::is_waiting(self.listener, self.id)
    }

    pub fn umask(&self) -> io::Result<Mode> {
        // The first line holds a name whose bytes the caller chooses, with any newline escaped.
        let mut status = [0; 256];
        let length = File::open(format!("/proc/{}/status", self.thread))?.read_at(&mut status, 0)?;
        let umask = octal_field(&String::from_utf8_lossy(&status[..length]), "Umask:");
        self.confirm(Mode::from_bits_truncate(umask.ok_or(Errno::SRCH)?))
    }

    /// The link in `/proc` for a descriptor, or for the working directory.
    pub fn link_to(&self, fd: i32) -> PathBuf {
        match fd {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread).into(),
            _ => format!("/proc/{}/fd/{fd}", self.thread).into(),
        }
    }
}

fn octal_field(text: &str, label: &str) -> Option<u32> {
    text.lines().find_map(|line| u32::from_str_radix(line.strip_prefix(label)?.trim(), 8).ok())
}
