//! What `launch` and the back ends share on any Unix: the [`Plan`] of a launch, the raw process calls, the
//! socket on which forked processes report, and the tool's own folders.

pub mod copy;
pub mod folders;
pub mod home;
pub mod scratch;
pub mod setup;
pub mod state;
mod sys;
pub mod working;

use std::ffi::CString;
use std::net::TcpListener;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_verify_egress::Injector;
pub use sys::*;

use crate::view::View;
use crate::{Layer, Profile};

pub const TMP: &str = "/tmp";
/// Where the C library keeps shared memory and semaphores. A tool has its own.
pub const SHARED_MEMORY: &str = "/dev/shm";
/// Where pseudo-terminals appear. A tool can open only those that it made.
pub const TERMINALS: &str = "/dev/pts";
/// The whole machine has 4096 by default.
pub const MAX_TERMINALS: usize = 64;
/// The egress relay's port in a private network.
pub const RELAY_PORT: u16 = 3128;

/// All that the forked processes need, worked out beforehand.
pub struct Plan<'a> {
    pub profile: &'a Profile,
    pub layers: Vec<Layer>,
    /// This is 0 without Landlock.
    pub landlock_abi: u8,
    pub argv: Vec<CString>,
    pub env: Vec<CString>,
    pub cwd: PathBuf,
    pub view: View,
    pub tree: &'a Path,
    pub seal: Option<BorrowedFd<'a>>,
    pub copy: Option<Arc<copy::DiskCopy>>,
    /// See [`Running::aliases`](crate::Running::aliases).
    pub aliases: Vec<(PathBuf, PathBuf)>,
    pub scratch: scratch::Scratch,
    /// Whether the tool gets a `/tmp` of its own. It takes only files that have no name, as C's
    /// `tmpfile` makes them: a named one would seem to be saved where the host cannot find it.
    pub has_own_tmp: bool,
    pub has_relay: bool,
    /// The egress relay's socket on the host's loopback, where there is no private network.
    pub relay: Option<TcpListener>,
    /// What the relay needs to inject the tool's credentials, if it has any.
    pub injector: Option<Injector>,
}

impl Plan<'_> {
    pub fn has(&self, layer: Layer) -> bool {
        self.layers.contains(&layer)
    }
}
