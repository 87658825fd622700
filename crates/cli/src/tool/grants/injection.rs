//! Finds the secrets that a tool holds itself, and that could be injected instead.

use mcp_verify_policy::credentials::{Credential, Origin};
use mcp_verify_policy::secrets::holds_secret;

use super::{Grant, Kind, command};
use crate::base::home::Home;
use crate::config::credential::is_variable;

/// A secret with one of these in its name signs, decrypts or is exchanged, and so is not sent in a header.
const NOT_SENT: [&str; 8] =
    ["AWS_", "PRIVATE_KEY", "CLIENT_SECRET", "SIGNING", "ENCRYPTION", "REFRESH", "WEBHOOK", "PASSPHRASE"];

/// Pairs each secret that these grants pass on with each HTTPS host that they name. That is never more than they
/// allow already, but it is only offered: a tool that sends its secret in a body would stop working.
pub fn injections(grants: &[Grant]) -> Vec<Grant> {
    injections_given(grants, |name| std::env::var(name).ok())
}

pub(super) fn injections_given(grants: &[Grant], value_of: impl Fn(&str) -> Option<String>) -> Vec<Grant> {
    let hosts: Vec<Origin> = grants.iter().filter_map(Grant::host).flat_map(str::parse).collect();
    let is_token = |name: &&String| {
        holds_secret(name)
            && is_variable(name)
            && !NOT_SENT.iter().any(|word| name.to_ascii_uppercase().contains(word))
            && value_of(name).is_none_or(|value| Credential::accepts(&value))
    };
    let tokens = grants.iter().filter(|it| it.kind == Kind::PassEnv).map(|it| &it.value).filter(is_token);
    super::without_covered(tokens.flat_map(|name| hosts.iter().map(|host| Grant::credential(name, host))))
}

/// Says how a tool with these grants could do without its secrets, if it could.
pub fn injection_advice(home: &Home, name: &str, grants: &[Grant]) -> Option<String> {
    let offered = Some(injections(grants)).filter(|offered| !offered.is_empty())?;
    Some(format!("to give it a stand-in in the place of its secret, run: {}", command(home, name, &offered)))
}
