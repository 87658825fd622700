//! The Linux back end: Landlock, seccomp with a broker, and namespaces.

mod broker;
mod landlock;
mod machine;
mod monitor;
pub mod mounts;
pub mod namespaces;
pub mod procfs;
mod sampler;
mod seccomp;
mod sys;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

pub use landlock::abi as landlock_abi;
pub use monitor::Monitor;
pub use namespaces::enter as enter_namespaces;
use rustix::thread::{CapabilitySet, CapabilitySets};

use crate::process::setup::{self, Failure, Item};
use crate::process::{CHILDREN, Plan};
use crate::{Layer, Profile};

pub const LAYERS: &[Layer] = Layer::ALL;
/// Namespaces are optional, because stock Ubuntu and Docker forbid them.
pub const REQUIRED_LAYERS: &[Layer] = &[Layer::Rlimits, Layer::Landlock, Layer::Seccomp];
/// Programs, libraries, and the settings that they fail or misbehave without. None holds a secret.
pub const SYSTEM_PATHS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /sys/devices/system/cpu \
    /etc/alternatives /etc/ld.so.cache /etc/passwd /etc/group /etc/os-release /etc/mime.types /etc/fonts \
    /etc/gitconfig /etc/locale.alias /etc/services /etc/protocols /etc/ssl/certs /etc/ssl/cert.pem \
    /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/cert.pem /etc/pki/tls/openssl.cnf \
    /etc/pki/ca-trust/extracted /etc/ca-certificates/extracted /etc/crypto-policies \
    /etc/debian_version /etc/chromium /etc/chromium.d /etc/opt/chrome /opt/google/chrome";
pub const SAMPLES_MEMORY: bool = true;

pub fn missing_from_kernel(profile: &Profile) -> Vec<(Layer, String)> {
    let landlock = |cause| (Layer::Landlock, format!("the kernel lacks it or has it turned off: {cause}"));
    let limits = |cause| (Layer::Rlimits, format!("limits on children need {CHILDREN}: {cause}"));
    let (abi, children) = (landlock_abi(profile), std::fs::metadata(CHILDREN));
    children.err().map(limits).into_iter().chain(abi.err().map(landlock)).collect()
}

pub fn restrict_files(plan: &Plan<'_>) -> Result<(), Failure> {
    rustix::thread::set_no_new_privs(true)?;
    if plan.has(Layer::Landlock) {
        landlock::restrict(&plan.view, plan.landlock_abi, plan.has(Layer::Namespaces), plan.has_own_tmp)
            .map_err(Failure::of(Layer::Landlock))?;
    }
    Ok(())
}

pub fn restrict_calls(plan: &Plan<'_>, setup: &UnixStream) -> Result<(), Failure> {
    drop_capabilities()?;
    // This ends the tool if the reaper is killed. It comes last, since a change of credentials clears it.
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    if plan.has(Layer::Seccomp) {
        let listener = seccomp::install(plan).map_err(Failure::of(Layer::Seccomp))?;
        setup::send(setup, Item::Filter, listener.as_fd())?;
    }
    Ok(())
}

/// Leaves this thread no capability, so that even root is bound by file modes and cannot undo a layer.
fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}
