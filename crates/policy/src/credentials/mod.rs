//! Secrets that a tool uses without holding them.
//!
//! The tool is given a stand-in. On the way to a declared host, [`Credential::inject`] puts the real value in
//! its place in one header, and on the way back a [`Scrubber`] does the reverse everywhere.

mod rules;
mod scrub;
mod stand_in;
#[cfg(test)]
mod tests;

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};

pub use rules::{Request, Rule};
pub use scrub::Scrubber;

use crate::network::{Grant, Host};
use crate::secrets::encodings;

/// A shorter value would match ordinary text in responses, and could be found by trying.
const MIN_BYTES: usize = 8;
/// Servers refuse a longer header.
pub const MAX_BYTES: usize = 16 << 10;
/// A variable may hold a whole header's value, which starts with one of these.
const SCHEMES: [&str; 4] = ["bearer ", "token ", "basic ", "bot "];
/// This leaves room for a scheme and a parameter or an account, as in `Token token=`.
const MAX_LEAD_BYTES: usize = 64;
/// The other half of a Basic login may be as long as a usual mail address.
const MAX_ACCOUNT_BYTES: usize = 96;

/// One host and port to which a real value may go. It is always reached over TLS, since nothing else proves
/// who is listening.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Origin {
    host: Host,
    port: u16,
    grant: Grant,
}

/// Where a secret may go, and what it may be used for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    /// The variable that the tool reads.
    pub variable: String,
    /// The config's table, for messages.
    pub setting: String,
    /// The hosts that are sent the real value.
    pub hosts: Vec<Origin>,
    /// The one header that carries it, in lower case.
    pub header: String,
    /// The requests that may be sent to those hosts. `None` allows any.
    pub allow: Option<Vec<Rule>>,
}

/// A secret and its stand-in. Its `Debug` form shows neither.
#[derive(Clone)]
pub struct Credential {
    scope: Scope,
    /// What the variable holds before the secret, such as `Bearer `.
    scheme: String,
    real: String,
    stand_in: String,
}

impl Origin {
    /// The host.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The network grant that reaches it.
    pub fn grant(&self) -> Grant {
        self.grant.clone()
    }

    /// Whether a connection to this host and port reaches it.
    pub fn is(&self, host: &Host, port: u16) -> bool {
        port == self.port && host.is_same_as(&self.host)
    }
}

impl std::str::FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The grant's own error may quote the text, which could be a token in the wrong place.
        let grant: Grant =
            text.parse().map_err(|_| "a credential's host looks like api.example.com or example.com:8443")?;
        let entry = grant.to_string();
        if entry.contains("://") {
            return Err(
                "a credential is sent only over HTTPS, since anything could be listening on a plain port, \
                        even on localhost; give the secret through `pass_env` instead"
                    .into(),
            );
        }
        let (host, port) = Host::with_port(&entry)
            .ok_or("a credential's hosts are named one by one, since `*` may cover somebody else's")?;
        Ok(Self { host, port: port.unwrap_or(443), grant })
    }
}

try_from_string!(Origin);

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.grant.fmt(f)
    }
}

impl Credential {
    /// Takes the variable's real value. The error says why that cannot be injected, and does not quote it.
    pub fn new(scope: Scope, value: &str) -> Result<Self, &'static str> {
        let (scheme, real) = Self::split(value)?;
        let stand_in = stand_in::of(&scope.variable, real);
        Ok(Self { scope, scheme: scheme.into(), real: real.into(), stand_in })
    }

    /// Whether [`Self::new`] would take this value.
    pub fn accepts(value: &str) -> bool {
        Self::split(value).is_ok()
    }

    /// Where it may go.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// What the tool finds in the variable.
    pub fn variable_value(&self) -> String {
        format!("{}{}", self.scheme, self.stand_in)
    }

    /// Whether these bytes hold the real value, as it is or in a usual encoding.
    pub fn is_revealed_by(&self, bytes: &[u8]) -> bool {
        let holds = |form: String| memchr::memmem::find(bytes, form.as_bytes()).is_some();
        encodings::of(&self.real).into_iter().chain(encodings::hexadecimal(&self.real)).any(holds)
    }

    /// Whether these bytes hold the stand-in as it is.
    pub fn stands_in(&self, bytes: &[u8]) -> bool {
        memchr::memmem::find(bytes, self.stand_in.as_bytes()).is_some()
    }

    /// Returns a header's value with the real value in the place of the stand-in. The stand-in must end the
    /// header as a word of its own, or be the whole user name or password of Basic authentication. A tool that
    /// could put it anywhere could choose which part of it a server's error message quotes.
    pub fn inject(&self, header: &[u8]) -> Option<Vec<u8>> {
        let (real, stand_in) = (self.real.as_bytes(), self.stand_in.as_bytes());
        let unquoted = header.strip_suffix(b"\"").unwrap_or(header);
        if let Some(lead) = unquoted.strip_suffix(stand_in) {
            let is_word = lead.len() <= MAX_LEAD_BYTES && lead.last().is_none_or(|it| b" =:\"".contains(it));
            return is_word.then(|| [lead, real, &header[unquoted.len()..]].concat());
        }
        let (scheme, encoded) =
            header.split_at_checked(6).filter(|it| it.0.eq_ignore_ascii_case(b"basic "))?;
        let login = BASE64_STANDARD.decode(encoded.trim_ascii()).ok()?;
        if login.len() > stand_in.len() + MAX_ACCOUNT_BYTES {
            return None;
        }
        let (user, password) = login.split_at(login.iter().position(|byte| *byte == b':')?);
        let login = match &password[1..] {
            given if given == stand_in => [user, b":", real].concat(),
            _ if user == stand_in => [real, password].concat(),
            _ => return None,
        };
        Some([scheme, BASE64_STANDARD.encode(login).as_bytes()].concat())
    }

    /// Splits a value into its scheme, if it has one, and the secret.
    fn split(value: &str) -> Result<(&str, &str), &'static str> {
        // A token that was read from a file often ends in a line break.
        let value = value.trim();
        let starts =
            |scheme: &&str| value.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme));
        let (scheme, real) = value.split_at(SCHEMES.into_iter().find(starts).map_or(0, str::len));
        if !real.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            Err("it holds a line break or another character that a header cannot carry")
        } else if real.starts_with("{\"") || real.starts_with("{ ") || real.contains("://") {
            Err("it is JSON or a URL, which the tool would take apart, and not one token")
        } else if !(MIN_BYTES..=MAX_BYTES).contains(&real.len()) {
            Err("it is shorter than 8 characters or longer than 16,384")
        } else {
            Ok((scheme, real))
        }
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("scope", &self.scope).finish_non_exhaustive()
    }
}
