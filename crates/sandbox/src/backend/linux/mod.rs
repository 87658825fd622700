//! The layers that only Linux has. `elsewhere` has the same interface for other systems.

mod broker;
mod landlock;
mod monitor;
pub mod mounts;
pub mod namespaces;
mod procfs;
mod sampler;
mod seccomp;
mod sys;

use std::ffi::OsString;
use std::io;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

pub(crate) use landlock::abi as landlock_abi;
use mcp_verify_egress as egress;
pub(crate) use monitor::Monitor;
pub(crate) use namespaces::enter as enter_namespaces;
use rustix::thread::{CapabilitySet, CapabilitySets};

use crate::process::CHILDREN;
use crate::process::Plan;
use crate::process::setup::{self, Failure, Item};
use crate::{Layer, Profile};

pub(crate) const SAMPLES_MEMORY: bool = true;

/// The layers that are known not to work before any is tried.
pub(crate) fn known_absent(profile: &Profile) -> Vec<(Layer, String)> {
    let landlock = |cause| (Layer::Landlock, format!("the kernel lacks it or has it turned off: {cause}"));
    let limits = |cause| (Layer::Rlimits, format!("limits on children need {CHILDREN}: {cause}"));
    let (abi, children) = (landlock_abi(profile), std::fs::metadata(CHILDREN));
    children.err().map(limits).into_iter().chain(abi.err().map(landlock)).collect()
}

/// The variables and the certificate files that a tool needs to use the gate.
type EgressSettings = (Vec<(&'static str, OsString)>, Vec<PathBuf>);

/// Only a brokered `connect` in a private network needs no proxy variables.
pub(crate) fn egress_settings(on_host: Option<&TcpListener>, brokered: bool) -> io::Result<EgressSettings> {
    let mut variables = match on_host {
        Some(listener) => egress::proxy_variables(listener.local_addr()?.port()),
        None if brokered => Vec::new(),
        None => egress::proxy_variables(namespaces::GATE_PORT),
    };
    let certificates = egress::certificate_variables();
    variables.extend(certificates.iter().map(|(name, path)| (*name, path.into())));
    // On the host, this is the only way to resolve `localhost`.
    let hosts = on_host.map(|_| "/etc/hosts".into()).filter(|path: &std::path::PathBuf| path.exists());
    Ok((variables, certificates.into_iter().map(|(_, path)| path).chain(hosts).collect()))
}

pub(crate) fn restrict_files(plan: &Plan<'_>) -> Result<(), Failure> {
    rustix::thread::set_no_new_privs(true)?;
    if plan.has(Layer::Landlock) {
        landlock::restrict(&plan.view, plan.landlock_abi, plan.has(Layer::Namespaces), plan.has_own_tmp)
            .map_err(Failure::of(Layer::Landlock))?;
    }
    Ok(())
}

pub(crate) fn restrict_calls(plan: &Plan<'_>, setup: &UnixStream) -> Result<(), Failure> {
    drop_capabilities()?;
    // Set last, since a change of credentials clears it. It covers a killed reaper.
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
    Ok(rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}
