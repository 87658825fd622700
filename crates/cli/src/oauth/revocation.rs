//! Ends a sign-in, here and at its authorization server, by RFC 7009.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::logins::{self, Login};
use super::web::Web;
use crate::base::home::Home;
use crate::base::terminal;
use crate::config::ToolName;

/// What became of a tool's tokens.
pub enum SignOut {
    NotSignedIn,
    Revoked,
    /// They are gone from this machine, and may still be valid.
    OnlyDeleted,
}

/// Sign-ins that are gone from the disk, and that their issuers still know. A damaged one is `None`.
#[must_use]
pub struct Forgotten<'a> {
    name: &'a ToolName,
    logins: Vec<Option<Login>>,
}

/// Deletes a tool's tokens, for every URL that it has had. This comes first, so that an issuer which does not
/// answer cannot keep them in use.
pub fn forget<'a>(home: &Home, name: &'a ToolName) -> Result<Forgotten<'a>> {
    Ok(Forgotten { name, logins: logins::take_all(home, name)? })
}

impl Forgotten<'_> {
    pub fn revoke(self) -> SignOut {
        let revoked = self.logins.iter().flatten().filter(|login| revoke_or_warn(self.name, login)).count();
        match self.logins.len() {
            0 => SignOut::NotSignedIn,
            all if all == revoked => SignOut::Revoked,
            _ => SignOut::OnlyDeleted,
        }
    }
}

/// Returns whether the issuer has revoked the tokens. One that offers no way to do so causes no warning.
pub(super) fn revoke_or_warn(name: &ToolName, login: &Login) -> bool {
    revoke(login).unwrap_or_else(|cause| {
        terminal::warn(format_args!(
            "the tokens of {name} may still be valid, because {:.200} did not revoke them ({cause:#}); \
             withdraw your consent in your account's connected apps",
            login.issuer
        ));
        false
    })
}

fn revoke(Login { revocation, resource, issuer, client, tokens, .. }: &Login) -> Result<bool> {
    let Some(revocation) = revocation else { return Ok(false) };
    // A resource has the origin of its server, so the same addresses are allowed as during the sign-in.
    let server = resource.parse().context("its sign-in is damaged")?;
    let issuer = issuer.parse().ok().filter(|_| revocation.is_issuer_configured);
    let web = Web { server: &server, issuer, ca: revocation.ca.as_deref() };
    // The refresh token goes first, since it could be used to replace the other. Revoking it need not end the
    // access token, so that is sent too, whatever the first answer is.
    let refresh = tokens.refresh.as_deref().map(|token| (token, "refresh_token"));
    let send = |(token, kind): (&str, &str)| {
        let answer =
            web.send(client.post(&revocation.endpoint, &[("token", token), ("token_type_hint", kind)])?)?;
        // The answer's own text is not shown, since it may repeat the token.
        let error: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        ensure!(
            error["error"] != "unsupported_token_type",
            "it cannot revoke the {}, which stays valid until it expires",
            kind.replace('_', " ")
        );
        // An issuer that has ended the access token along with the refresh token may now call it invalid.
        let has_ended = kind == "access_token" && refresh.is_some() && error["error"] == "invalid_token";
        ensure!(answer.status().is_success() || has_ended, "it answered HTTP {}", answer.status());
        Ok(())
    };
    let (first, second) = (refresh.map(send), send((&tokens.access, "access_token")));
    first.transpose().and(second).map(|()| true)
}
