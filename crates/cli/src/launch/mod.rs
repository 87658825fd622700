//! Starts tools in the sandbox, and connects to remote servers.

pub mod launcher;
pub mod mask;
pub mod server;
pub mod signals;
pub mod trial;
