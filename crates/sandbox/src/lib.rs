//! Confine and supervise one verified MCP tool.
//!
//! A [`Profile`] says what the operator grants. [`Sandbox::launch`] takes only a
//! [`VerifiedTool`](mcp_verify_verifier::VerifiedTool), and returns the layers that are really in force.

#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

#[cfg(unix)]
mod autorun;
mod backend;
mod command;
mod error;
mod event;
#[cfg(unix)]
mod launch;
mod layer;
mod limits;
mod paths;
#[cfg(unix)]
mod process;
mod profile;
mod runtime;
mod sandbox;
mod seal;
#[cfg(not(unix))]
mod unsupported;
mod view;

#[cfg(unix)]
use launch as os;
#[cfg(not(unix))]
use unsupported as os;

#[cfg(unix)]
pub use autorun::is_autorun;
pub use error::Error;
pub use event::Event;
pub use layer::Layer;
pub use limits::{Breach, Limits, Preset};
pub use paths::real_path;
pub use profile::Profile;
pub use sandbox::{Exit, Handle, Running, Sandbox, Streams, Usage};

/// A system without a sandbox has no list of the files that other programs run, so any file may be one.
#[cfg(not(unix))]
pub fn is_autorun(_: &std::path::Path) -> bool {
    true
}
