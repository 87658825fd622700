//! The back end of a system without confinement. On Unix, a tool runs under rlimits alone once the other
//! required layers are waived. Elsewhere it can be verified but never launched.

use std::io;

use crate::{Layer, Profile};

pub const LAYERS: &[Layer] = if cfg!(unix) { &[Layer::Rlimits] } else { &[] };
/// Two of these are always absent, so that an unconfined launch takes a waiver.
pub const REQUIRED_LAYERS: &[Layer] = &[Layer::Rlimits, Layer::Landlock, Layer::Seccomp];
pub const SYSTEM_PATHS: &str = "/usr /bin /sbin /lib";
pub const SAMPLES_MEMORY: bool = false;

pub fn missing_from_kernel(_: &Profile) -> Vec<(Layer, String)> {
    Vec::new()
}

pub fn landlock_abi(_: &Profile) -> io::Result<u8> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(unix)]
pub use unix::*;

#[cfg(unix)]
#[allow(unsafe_code)]
mod unix {
    use std::os::unix::net::UnixStream;
    use std::time::Duration;

    use crate::Breach;
    use crate::event::Events;
    use crate::process::Plan;
    use crate::process::setup::{Failure, Items};

    pub unsafe fn enter_namespaces(_: &Plan<'_>, _: UnixStream, _: impl FnOnce(UnixStream)) {}

    pub fn restrict_files(_: &Plan<'_>) -> Result<(), Failure> {
        Ok(())
    }

    pub fn restrict_calls(_: &Plan<'_>, _: &UnixStream) -> Result<(), Failure> {
        Ok(())
    }

    pub struct Monitor {
        pub sampler: Sampler,
    }

    impl Monitor {
        pub fn start(
            _: &mut Plan<'_>,
            _: rustix::process::Pid,
            _: Items,
            _: &Events,
        ) -> std::io::Result<Self> {
            Ok(Self { sampler: Sampler })
        }

        pub fn relay(&self) -> std::sync::Weak<mcp_verify_egress::Relay> {
            std::sync::Weak::new()
        }
    }

    /// Nothing is sampled here, so only rlimits and the timeout apply.
    pub struct Sampler;

    impl Sampler {
        pub fn sample(&mut self) -> Result<Duration, Breach> {
            Ok(Duration::from_secs(3600))
        }

        pub fn wakers(&self) -> Vec<std::os::fd::BorrowedFd<'_>> {
            Vec::new()
        }

        pub fn finish(&self) {}
    }
}
