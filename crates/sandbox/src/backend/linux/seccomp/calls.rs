//! Families of system calls. x86-64 keeps old forms that newer architectures never had.

use libc::*;

pub const FCHMODAT2: c_long = 452;
pub const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
pub const MSEAL: c_long = 462;
pub const F_SETOWN_EX: i32 = 15;
/// The first `fcntl` command that is newer than the filter's rules.
pub const F_GETDELEG: i32 = 1039;

/// A list with some items for every architecture, then some for x86-64 alone.
macro_rules! family {
    ($($everywhere:expr),* ; $($old:expr),* $(,)?) => {
        &[$($everywhere,)* $(#[cfg(target_arch = "x86_64")] $old,)*]
    };
}

pub const FORKS: &[c_long] = family![SYS_clone; SYS_fork, SYS_vfork];

/// The calls that open a file, each with the index of its flags. The mode is the next argument.
pub const OPENS: &[(c_long, u32)] = family![(SYS_openat, 2); (SYS_open, 1)];

/// The calls that set a mode, each with the index of that argument.
pub const MODES: &[(c_long, u32)] = family![
    (SYS_fchmod, 1), (SYS_fchmodat, 2), (FCHMODAT2, 2), (SYS_mknodat, 2);
    (SYS_chmod, 1), (SYS_creat, 1), (SYS_mknod, 1),
];

pub const METADATA: &[c_long] = family![
    SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat;
    SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
];

/// The calls, other than the opens, that add, move or remove a name.
pub const NAMINGS: &[c_long] = family![
    SYS_mkdirat, SYS_mknodat, SYS_symlinkat, SYS_linkat, RENAMEAT, SYS_renameat2, SYS_unlinkat;
    SYS_creat, SYS_mkdir, SYS_mknod, SYS_symlink, SYS_link, SYS_rename, SYS_unlink, SYS_rmdir,
];

/// The calls that add or remove a name of an existing file.
pub const LINKS: &[c_long] = family![SYS_linkat, SYS_unlinkat; SYS_link, SYS_unlink];

/// The calls that test access, each with the index of the mode that is asked about.
pub const ACCESS_CHECKS: &[(c_long, u32)] = family![(SYS_faccessat, 2), (SYS_faccessat2, 2); (SYS_access, 1)];

/// The calls that change an extended attribute.
pub const ATTRIBUTES: &[c_long] =
    &[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Look,
    Run,
    /// Reading or writing, by the flags that follow the path.
    Open,
    Change,
}

/// The calls that look up a path: the call, the index of its path (after a folder's descriptor if not 0), and its purpose.
pub const PATH_USES: &[(c_long, usize, Purpose)] = family![
    (SYS_openat, 1, Purpose::Open), (SYS_execve, 0, Purpose::Run), (SYS_chdir, 0, Purpose::Look),
    (SYS_newfstatat, 1, Purpose::Look), (SYS_statx, 1, Purpose::Look), (SYS_readlinkat, 1, Purpose::Look),
    (SYS_faccessat, 1, Purpose::Look), (SYS_faccessat2, 1, Purpose::Look),
    (SYS_mkdirat, 1, Purpose::Change), (SYS_unlinkat, 1, Purpose::Change), (SYS_renameat2, 3, Purpose::Change),
    (RENAMEAT, 3, Purpose::Change), (SYS_execveat, 1, Purpose::Run);
    (SYS_open, 0, Purpose::Open), (SYS_stat, 0, Purpose::Look), (SYS_lstat, 0, Purpose::Look),
    (SYS_access, 0, Purpose::Look), (SYS_readlink, 0, Purpose::Look), (SYS_mkdir, 0, Purpose::Change),
    (SYS_unlink, 0, Purpose::Change), (SYS_rename, 0, Purpose::Change),
];

/// The calls that look up a path, but whose failure is not worth a report.
pub const OTHER_LOOKUPS: &[c_long] =
    &[SYS_statfs, SYS_getxattr, SYS_lgetxattr, SYS_listxattr, SYS_llistxattr, SYS_inotify_add_watch];
