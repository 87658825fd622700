//! Guard, route and log the traffic of MCP servers.
//!
//! A [`Gateway`] stands between one host and its [`Server`]s. Each server's traffic is held to its
//! [`Rules`], and calls are held to the [`Routing`].
#![forbid(unsafe_code)]

mod capture;
mod connection;
mod filter;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gateway;
mod guard;
mod hub;
mod journal;
mod mcp;
mod pager;
mod remote;
mod rules;
mod wire;

pub use capture::{capture, capture_all};
pub use connection::{Connection, Server};
pub use filter::filter;
pub use gateway::Gateway;
pub use remote::Remote;
pub use rules::{Contract, Routing, Rules};
