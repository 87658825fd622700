//! Confine and supervise one verified MCP tool.
//!
//! A [`Profile`] says what the operator grants. [`Sandbox::launch`] takes only a
//! [`VerifiedTool`](mcp_verify_verifier::VerifiedTool), and returns the layers that are really in force.
//! To follow a launch, read `sandbox`, then `launch`. `view` lists what the grants show, and `backend` enforces it.

#![cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    allow(unused)
)]

#[cfg(unix)]
mod autorun;
mod backend;
mod command;
mod error;
mod event;
#[cfg(all(any(test, fuzzing), target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod fuzz;
#[cfg(unix)]
mod launch;
mod layer;
mod limits;
mod name_services;
mod paths;
mod probe;
#[cfg(unix)]
mod process;
mod profile;
#[cfg(unix)]
mod programs;
#[cfg(unix)]
mod relocation;
mod running;
mod runtime;
mod sandbox;
mod seal;
mod shebang;
#[cfg(unix)]
mod socket_grants;
#[cfg(unix)]
mod view;

#[cfg(unix)]
pub use autorun::is_autorun;
pub use error::Error;
pub use event::{Activity, Event};
pub use layer::Layer;
pub use limits::{Breach, Limits, Preset};
pub use name_services::use_built_in_name_services;
pub use paths::real_path;
#[cfg(unix)]
pub use process::release_free_memory;
pub use profile::Profile;
pub use running::{Exit, Handle, Running, Streams, Usage};
pub use runtime::SYSTEM_PATH;
pub use sandbox::Sandbox;
pub use shebang::Shebang;

/// A system without a sandbox has no list of the files that other programs run, so any file may be one.
#[cfg(not(unix))]
pub fn is_autorun(_: &std::path::Path) -> bool {
    true
}
