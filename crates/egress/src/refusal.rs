//! Why the relay refused something, as its observer is told.

use std::io;

use mcp_verify_policy::network::RefusedHost;

/// Why a connection or a lookup was refused. Its text comes from the tool, so escape it before showing it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The grants do not allow this host.
    Network(RefusedHost),
    /// A granted connection was refused or failed, for this reason.
    Connection(String),
    /// A credential could not be used. The text says what the tool did, and what to change.
    Credential(String),
    /// The tool has made as many connections as it may.
    Limit {
        /// The config key that raises the limit.
        key: &'static str,
        /// The limit's value.
        limit: u64,
    },
}

/// Why a connection ended early.
pub(crate) enum Failure {
    Refused(Refusal),
    Broken(io::Error),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Broken(cause)
    }
}
