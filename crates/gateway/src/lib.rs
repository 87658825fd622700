//! Guard, route and log the traffic of MCP servers.
//!
//! A [`Gateway`] stands between one host and its [`Server`]s. Each server's traffic is held to its
//! [`Rules`], and calls are held to the [`Routing`].
#![forbid(unsafe_code)]

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod io;
mod protocol;
mod remote;
mod report;
mod rules;
mod session;

pub use io::{Connection, Gateway, Server, capture, capture_all, filter};
pub use remote::Remote;
pub use rules::{Contract, Routing, Rules};
