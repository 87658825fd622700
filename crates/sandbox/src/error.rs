use std::fmt::Display;

use mcp_verify_verifier::Refusal;

/// Why a tool was not launched. No byte of it has run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The tool cannot be trusted to run here.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The launch would be less confined than the profile demands.
    #[error("{0}")]
    Unsafe(String),
    /// The profile is unusable, or the system failed.
    #[error("{0}")]
    Failed(String),
}

/// Turns a failed call into an error that names the action, as in "cannot ACTION: CAUSE".
pub(crate) trait Context<T> {
    fn context(self, action: impl Display) -> Result<T, Error>;
}

impl<T, E: Into<std::io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: impl Display) -> Result<T, Error> {
        self.map_err(|cause| Error::Failed(format!("cannot {action}: {}", cause.into())))
    }
}
