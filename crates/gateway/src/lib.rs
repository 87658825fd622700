//! Guard, route and log the traffic of MCP servers.
//!
//! A [`Gateway`] stands between one host and its [`Server`]s. Each server's traffic is held to its
//! [`Rules`], and calls are held to the [`Routing`].
//!
//! | Module | Job |
//! |---|---|
//! | `protocol` | parses and writes messages |
//! | `session` | decides what becomes of each message, as a pure function of its inputs and the time |
//! | `io` | runs the threads that feed the session, and performs its effects |
//! | `report` | words the lines for the security log and standard error |
//! | `remote` | puts a remote server behind a pair of pipes |
#![forbid(unsafe_code)]

mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod io;
mod protocol;
mod remote;
mod report;
mod rules;
mod session;

pub use error::Error;
pub use io::{
    Connection, Gateway, Pipes, Process, Questions, SandboxEvents, Server, Stamp, capture_all, filter, refuse,
};
pub use protocol::Recording;
pub use remote::{Authorizer, AuthorizerError, Remote, Token};
pub use report::stderr::write as write_stderr;
pub use rules::{Contract, Permission, Refusal, Regrant, Routing, Rules, Standby};
pub use session::Signal;
