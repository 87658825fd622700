//! OAuth for remote servers, as revision 2026-07-28 of the MCP specification describes it.
//!
//! Only [`Account::sign_in`] involves the person. A launch uses a [`Renewer`], which never does.

mod browser;
mod challenge;
mod client;
mod discovery;
#[cfg(test)]
pub mod fuzz;
mod logins;
mod renewal;
mod revocation;
mod sign_in;
mod web;

use std::path::PathBuf;

pub use renewal::Renewer;
pub use revocation::{SignOut, forget};

use crate::base::home::Home;
use crate::base::http::Endpoint;
use crate::config::{OAuth, Remote, ToolName};
use logins::Logins;
use web::Web;

/// The person's access to one remote server.
pub struct Account {
    name: ToolName,
    url: Endpoint,
    ca: Option<PathBuf>,
    settings: OAuth,
    logins: Logins,
    /// The flags that lead a command to this config and data folder.
    home_flags: String,
}

impl Account {
    /// Returns `None` for a server that is sent an `Authorization` header of the person's own.
    pub fn new(home: &Home, name: &ToolName, remote: &Remote) -> Option<Self> {
        (!remote.headers.has_authorization()).then(|| Self {
            name: name.clone(),
            url: remote.url.clone(),
            ca: remote.ca.as_ref().map(|ca| home.resolve(ca)),
            settings: remote.oauth.clone(),
            logins: Logins::new(home, name, remote.digest()),
            home_flags: home.flags(),
        })
    }

    pub fn is_signed_in(&self) -> bool {
        matches!(self.logins.load(), Ok(Some(_)))
    }

    /// Whether the server has asked a connection for a sign-in, and there is none.
    pub fn was_turned_away(&self) -> bool {
        !self.is_signed_in() && self.logins.challenge() != challenge::Challenge::default()
    }

    /// Deletes and revokes the tokens for this one URL.
    pub fn discard(&self) {
        let login = self.logins.load();
        self.logins.discard();
        if let Ok(Some(login)) = login {
            revocation::revoke_or_warn(&self.name, &login);
        }
    }

    fn command(&self, verb: &str) -> String {
        format!("`mcp-verify {verb} {}{}`", self.name, self.home_flags)
    }

    fn web(&self) -> Web<'_> {
        let issuer = self.settings.issuer.as_ref().and_then(|issuer| issuer.parse().ok());
        Web { server: &self.url, issuer, ca: self.ca.as_deref() }
    }
}
