//! Why a server's definitions could not be listed.

/// Each message completes a sentence about the server, and may quote it, so escape it before showing it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum Error {
    #[error("it answered {method} with an error: {message:.300}")]
    Refused { method: String, message: String },
    #[error("its answer to {method} is refused: {why}")]
    InvalidAnswer { method: String, why: &'static str },
    #[error("it did not answer {method} within a minute")]
    TimedOut { method: String },
    #[error("it ended before it answered {method}")]
    Ended { method: String },
    #[error("its {0} are larger than the limit of 16 MiB")]
    ListTooLarge(&'static str),
    #[error("the list of its {0} does not end")]
    EndlessList(&'static str),
    /// The connection to a remote server failed. The text holds nothing that the server wrote.
    #[error("{0}")]
    Remote(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
