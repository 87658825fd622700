//! Stands in for `linux` on other systems: every layer of it is reported absent.
#![cfg_attr(not(unix), allow(dead_code))]

use std::io;

use crate::{Layer, Profile};

const WHY: &str = "it needs Linux on x86-64 or AArch64";

pub(crate) fn known_absent(_: &Profile) -> Vec<(Layer, String)> {
    Layer::ALL[1..].iter().map(|layer| (*layer, WHY.into())).collect()
}

pub(crate) fn landlock_abi(_: &Profile) -> io::Result<u8> {
    Err(io::Error::other(WHY))
}

#[cfg(unix)]
pub(crate) use unix::*;

#[cfg(unix)]
mod unix {
    use std::ffi::OsString;
    use std::io;
    use std::net::TcpListener;
    use std::os::unix::net::UnixStream;
    use std::path::PathBuf;
    use std::time::Duration;

    use rustix::process::Pid;

    use crate::Breach;
    use crate::event::Events;
    use crate::process::Plan;
    use crate::process::setup::{Failure, Items};

    pub const SAMPLES_MEMORY: bool = false;

    pub type EgressSettings = (Vec<(&'static str, OsString)>, Vec<PathBuf>);

    pub fn egress_settings(_: Option<&TcpListener>, _: bool) -> io::Result<EgressSettings> {
        Err(io::Error::other(super::WHY))
    }

    pub fn enter_namespaces(_: &Plan<'_>, _: UnixStream, _: impl FnOnce(UnixStream)) {}

    pub fn restrict_files(_: &Plan<'_>) -> Result<(), Failure> {
        Ok(())
    }

    pub fn restrict_calls(_: &Plan<'_>, _: &UnixStream) -> Result<(), Failure> {
        Ok(())
    }

    /// Nothing is sampled here: only rlimits and the timeout hold.
    pub struct Monitor;

    impl Monitor {
        pub fn start(_: &mut Plan<'_>, _: Pid, _: Items, _: &Events) -> io::Result<Self> {
            Ok(Self)
        }

        pub fn sample(&mut self) -> Result<Duration, Option<Breach>> {
            Ok(Duration::from_secs(3600))
        }

        pub fn wakers(&self) -> Vec<std::os::fd::BorrowedFd<'_>> {
            Vec::new()
        }

        pub fn finish(self) {}
    }
}
