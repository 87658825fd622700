//! `[tools.NAME.oauth]`, which only a server that cannot register us by itself needs.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::base::http::Endpoint;

/// How to sign in to a remote server. The flags of `add` have the names of the keys.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "For a URL")]
pub struct OAuth {
    /// The ID of an OAuth client that you registered for the server
    #[arg(long, value_name = "ID")]
    pub client_id: Option<String>,
    /// The variable that holds that client's secret when you sign in; it needs --issuer
    #[arg(long, value_name = "VAR")]
    pub client_secret_env: Option<String>,
    /// The URL of a client metadata document that you host
    #[arg(long, value_name = "URL")]
    pub client_metadata_url: Option<String>,
    /// The client's redirect URI, if it must be an exact one, such as http://localhost:8976/callback
    #[arg(long, value_name = "URL")]
    pub redirect_uri: Option<String>,
    /// The only authorization server to sign in at, which may then have a private address
    #[arg(long, value_name = "URL")]
    pub issuer: Option<String>,
    /// A scope to ask for, in place of those that the server suggests
    #[arg(long = "scope", value_name = "SCOPE")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
}

impl OAuth {
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    pub(super) fn validate(&self) -> Result<()> {
        let holds = |url: &Option<String>, rule: fn(Endpoint) -> bool| {
            url.as_ref().is_none_or(|url| url.parse().is_ok_and(rule))
        };
        ensure!(
            self.client_secret_env.is_none() || self.client_id.is_some(),
            "`client_secret_env` needs a `client_id`"
        );
        let is_name = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure!(
            self.client_secret_env.iter().all(is_name),
            "`client_secret_env` takes the name of a variable"
        );
        ensure!(
            holds(&self.client_metadata_url, |it| it.url().scheme() == "https" && it.url().path() != "/"),
            "`client_metadata_url` must be an HTTPS URL with a path"
        );
        ensure!(
            holds(&self.redirect_uri, |it| it.url().scheme() == "http" && it.url().port().is_some()),
            "`redirect_uri` must be plain HTTP to a port of this machine, such as http://localhost:8976/callback"
        );
        ensure!(holds(&self.issuer, |_| true), "`issuer` must be an HTTPS URL");
        Ok(())
    }
}
