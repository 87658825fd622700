//! Where the access tokens of a remote server come from.

use std::sync::Arc;

use mcp_verify_policy::secrets::KnownSecrets;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderValue};

/// Its own text is for the host, so it must hold nothing that a server chose. Its sources are shown only to
/// the operator.
pub type AuthorizerError = Box<dyn std::error::Error + Send + Sync>;

/// Gives and renews access tokens. Its methods may block, and a call is never cancelled.
pub trait Authorizer: Send {
    /// Returns the token for the next request, if there is one.
    fn token(&mut self) -> Result<Option<Arc<Token>>, AuthorizerError>;

    /// Is told of an answer of 401 or 403, and returns another token to try. If that attempt was the last, it
    /// returns the error to report.
    fn refused(
        &mut self,
        sent: Option<&Token>,
        status: StatusCode,
        headers: &HeaderMap,
        is_last: bool,
    ) -> Result<Arc<Token>, AuthorizerError>;
}

/// An access token.
#[non_exhaustive]
pub struct Token {
    /// The value of `Authorization`.
    pub header: HeaderValue,
    /// This token and those before it, which are taken out of whatever the server sends back.
    pub secrets: KnownSecrets,
}

impl Token {
    /// Marks the header as one that is never printed.
    pub fn new(mut header: HeaderValue, secrets: KnownSecrets) -> Self {
        header.set_sensitive(true);
        Self { header, secrets }
    }
}
