//! The arguments of the calls that open files and change folders, in one form for all their variants.

use libc::{AT_EMPTY_PATH, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{OFlags, RenameFlags};

use super::Call;
use crate::backend::linux::seccomp::calls::RENAMEAT;

/// A path that a call names.
#[derive(Clone, Copy)]
pub struct Name {
    /// The descriptor at which a relative path starts.
    pub folder: i32,
    /// The index of the argument that points to the path.
    pub index: usize,
    /// `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    pub flags: i32,
}

pub enum Request {
    Open(Name, OFlags, u32),
    /// Whether the caller may write, along with any other mode bits.
    MayWrite(Name, u32),
    MakeFolder(Name, u32),
    MakeNode(Name, u32),
    /// The link, whose target is the first argument.
    Symlink(Name),
    Link(Name, Name),
    Rename(Name, Name, RenameFlags),
    Remove(Name),
    RemoveFolder(Name),
}

impl Request {
    /// Reads only the call's registers. `None` if it is no such call.
    pub fn decode(call: &Call<'_>) -> Option<Self> {
        let at = |index: usize| Name { folder: call.int(index - 1), index, flags: AT_SYMLINK_NOFOLLOW };
        let word = |index: usize| call.args[index] as u32;
        let open = |name: Name, flags: u32, mode: u32| {
            let flags = OFlags::from_bits_retain(flags);
            let is_exact = flags.contains(OFlags::NOFOLLOW) || flags.contains(OFlags::CREATE | OFlags::EXCL);
            Self::Open(if is_exact { name } else { Name { flags: 0, ..name } }, flags, mode)
        };
        let access = |name: Name, mode: u32, flags: i32| {
            (mode & libc::W_OK as u32 != 0).then_some(Self::MayWrite(Name { flags, ..name }, mode))
        };
        Some(match call.number {
            libc::SYS_openat => open(at(1), word(2), word(3)),
            libc::SYS_faccessat => access(at(1), word(2), 0)?,
            libc::SYS_faccessat2 => access(at(1), word(2), call.int(3))?,
            libc::SYS_mkdirat => Self::MakeFolder(at(1), word(2)),
            libc::SYS_mknodat => Self::MakeNode(at(1), word(2)),
            libc::SYS_symlinkat => Self::Symlink(at(2)),
            libc::SYS_linkat => {
                let follows = call.int(4) & (AT_SYMLINK_FOLLOW | AT_EMPTY_PATH) != 0;
                let flags = if follows { call.int(4) & AT_EMPTY_PATH } else { AT_SYMLINK_NOFOLLOW };
                Self::Link(Name { flags, ..at(1) }, at(3))
            }
            RENAMEAT => Self::Rename(at(1), at(3), RenameFlags::empty()),
            libc::SYS_renameat2 => Self::Rename(at(1), at(3), RenameFlags::from_bits_retain(word(4))),
            libc::SYS_unlinkat if call.int(2) & AT_REMOVEDIR != 0 => Self::RemoveFolder(at(1)),
            libc::SYS_unlinkat => Self::Remove(at(1)),
            #[cfg(target_arch = "x86_64")]
            old => {
                let plain = |index| Name { folder: libc::AT_FDCWD, index, flags: AT_SYMLINK_NOFOLLOW };
                match old {
                    libc::SYS_open => open(plain(0), word(1), word(2)),
                    libc::SYS_creat => {
                        open(plain(0), (OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC).bits(), word(1))
                    }
                    libc::SYS_access => access(plain(0), word(1), 0)?,
                    libc::SYS_mkdir => Self::MakeFolder(plain(0), word(1)),
                    libc::SYS_mknod => Self::MakeNode(plain(0), word(1)),
                    libc::SYS_symlink => Self::Symlink(plain(1)),
                    libc::SYS_link => Self::Link(plain(0), plain(1)),
                    libc::SYS_rename => Self::Rename(plain(0), plain(1), RenameFlags::empty()),
                    libc::SYS_unlink => Self::Remove(plain(0)),
                    libc::SYS_rmdir => Self::RemoveFolder(plain(0)),
                    _ => return None,
                }
            }
            #[cfg(not(target_arch = "x86_64"))]
            _ => return None,
        })
    }
}

/// Whether an open with these flags can change the file.
pub fn changes(flags: OFlags) -> bool {
    !flags.contains(OFlags::PATH)
        && flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC)
}
