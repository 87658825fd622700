use reqwest::StatusCode;
use serde_json::Value;

use super::AuthorizerError;

/// Why a message got no answer.
pub enum Failure {
    Unreachable(reqwest::Error),
    /// The connection ended early, or stayed silent.
    Dropped,
    /// The server redirected. The text says where to, or what to change.
    Redirected(String),
    /// The server answered with an error status, and perhaps a JSON-RPC error.
    Status(StatusCode, Option<Value>),
    /// The access token was due, and could not be renewed.
    NoToken(AuthorizerError),
    /// The server answered 401 or 403, and there is no better token.
    Unauthorized(AuthorizerError),
    Expired,
    Malformed(&'static str),
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() { Self::Unreachable(error.without_url()) } else { Self::Dropped }
    }
}

impl Failure {
    /// The cause and the fix. The model may read it, so it holds nothing that the server chose.
    pub fn summary(&self, name: &str) -> String {
        let table = format!("[tools.{name}]");
        match self {
            Self::Unreachable(cause) if explain(cause).contains("certificate not valid for name") => {
                format!("its certificate is for another host; check `url` under {table}")
            }
            Self::Unreachable(cause) if explain(cause).contains("certificate") => format!(
                "its certificate is not trusted; if a private CA issued it, name the CA's PEM file in `ca` under {table}"
            ),
            Self::Unreachable(_) => {
                format!("it cannot be reached; check `url` under {table}, the network, and HTTPS_PROXY")
            }
            Self::Dropped => {
                "the connection ended before it answered, so the request may or may not have run".into()
            }
            Self::Redirected(_) => {
                format!(
                    "it redirects, and redirects are never followed; put the final address in `url` under {table}"
                )
            }
            Self::Status(status, _) => {
                let fix = match status.as_u16() {
                    401 | 403 => format!(
                        "give it a valid token under {table}, as in headers = {{ Authorization = \"Bearer ${{TOKEN}}\" }} \
                         with TOKEN in `pass_env`"
                    ),
                    404 | 405 => format!(
                        "check that `url` under {table} is its MCP endpoint, which often ends in /mcp or /sse"
                    ),
                    429 | 500.. => "try again later".into(),
                    _ => format!("check `url` and `headers` under {table}"),
                };
                format!("it answered HTTP {status}; {fix}")
            }
            Self::NoToken(cause) | Self::Unauthorized(cause) => cause.to_string(),
            Self::Expired => {
                "it ended the session, and did not keep a new one; restart the connection".into()
            }
            Self::Malformed(why) => format!("its answer is refused: {why}"),
        }
    }

    /// What only the operator is shown.
    pub fn detail(&self) -> Option<String> {
        match self {
            Self::Unreachable(cause) => Some(explain(cause)),
            Self::NoToken(cause) | Self::Unauthorized(cause) => cause.source().map(explain),
            Self::Redirected(advice) => Some(advice.clone()),
            _ => None,
        }
    }

    /// Whether any other request would fail the same way.
    pub fn affects_all_requests(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::Redirected(_) | Self::NoToken(_) | Self::Unauthorized(_) => true,
            Self::Status(status, _) => matches!(status.as_u16(), 401 | 403 | 407 | 429 | 502..=504),
            _ => false,
        }
    }

    /// Whether this is how a server that knows only the handshake refuses a modern request.
    pub fn means_legacy(&self) -> bool {
        let Self::Status(status, error) = self else { return false };
        let is_modern = |error: &Value| matches!(error["code"].as_i64(), Some(-32022..=-32020));
        status.is_client_error() && !self.affects_all_requests() && !error.as_ref().is_some_and(is_modern)
    }
}

/// An error with its causes, since reqwest's own text names none of them.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<_> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
