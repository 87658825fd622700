//! The authorization code flow, with PKCE.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use oauth2::{AuthUrl, AuthorizationCode, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Method, StatusCode};

use super::browser::{Callback, Parameters};
use super::challenge::Challenge;
use super::client::{self, Client};
use super::discovery::{Discovered, Provider, is_same_issuer, lists};
use super::logins::{Login, Revocation, Tokens};
use super::{Account, web};
use crate::base::{canonical, http, terminal};

/// OpenID providers give a refresh token only for this scope.
const OFFLINE: &str = "offline_access";

impl Account {
    /// Whether the server turns away a request that has only the configured `headers`. It is an error if it
    /// does, and there is no way to sign in.
    pub fn demands_sign_in(&self, headers: HeaderMap) -> Result<bool> {
        // A server that cannot be reached is reported by the connection that follows, which can say more.
        let Ok(Some(challenge)) = self.probe(headers) else { return Ok(false) };
        self.discover(&challenge).map(|_| true).context("it answered HTTP 401 Unauthorized")
    }

    /// Has the person sign in, and saves the tokens. An earlier sign-in stays in force until then.
    pub fn sign_in(&self, headers: HeaderMap, opens_browser: bool) -> Result<()> {
        let challenge = self.probe(headers)?.unwrap_or_default().after(self.logins.challenge());
        let found = self.discover(&challenge)?;
        // The server could otherwise name an issuer of its own, and be sent the secret.
        ensure!(
            self.settings.client_secret_env.is_none() || self.settings.issuer.is_some(),
            "a client's secret is sent only to an issuer that you name. The server signs in at {:.200}; if you \
             registered the client there, name that in `oauth.issuer`, or give `add` --issuer",
            found.provider.issuer
        );
        let scopes = self.scopes(challenge, &found, self.earlier_login(&found.provider)?);
        let Discovered { resource, provider, .. } = found;
        let (web, scope) = (self.web(), Vec::from_iter(scopes.iter().cloned()).join(" "));

        let callback = Callback::listen(self.settings.redirect_uri.as_deref())?;
        let client = Client::obtain(&web, &self.settings, &provider, &callback.uri, &scope)?;
        let protocol = (client.at(&provider.token_endpoint)?)
            .set_auth_uri(AuthUrl::new(provider.authorization_endpoint.clone())?)
            .set_redirect_uri(RedirectUrl::new(callback.uri.clone())?);
        let (pkce_challenge, pkce_verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state) = (protocol.authorize_url(CsrfToken::new_random))
            .add_scopes(scopes.iter().cloned().map(Scope::new))
            .add_extra_param("resource", &resource)
            .set_pkce_challenge(pkce_challenge)
            .url();
        let purpose = if scope.is_empty() { String::new() } else { format!(", for: {scope}") };
        terminal::note(format_args!("signing in to {} at {:.200}{purpose}", self.name, provider.issuer));
        let code = code_in(callback.visit(&url, state.secret(), opens_browser)?, &provider)?;

        let draft = self.logins.lock()?.reserve()?;
        let answer = (protocol.exchange_code(AuthorizationCode::new(code)))
            .add_extra_param("resource", &resource)
            .set_pkce_verifier(pkce_verifier)
            .request(&web);
        let answer = answer.map_err(client::describe).context("the authorization server gave no token")?;
        let Provider { issuer, token_endpoint, revocation_endpoint, .. } = provider;
        let revocation = revocation_endpoint.map(|endpoint| Revocation {
            endpoint,
            is_issuer_configured: self.settings.issuer.is_some(),
            ca: self.ca.as_ref().map(canonical),
        });
        let tokens = Tokens::new(&answer, None);
        draft.save(&Login { issuer, token_endpoint, resource, client, scopes, tokens, revocation })?;
        self.logins.clear_challenge();
        Ok(())
    }

    /// Asks for the tools with no token, and returns the challenge if the answer is 401.
    fn probe(&self, headers: HeaderMap) -> Result<Option<Challenge>> {
        let client = http::blocking_client(&self.url, self.ca.as_deref(), None)?;
        let request = |method| {
            let request = client.request(method, self.url.url().clone()).headers(headers.clone());
            request.header(ACCEPT, "application/json, text/event-stream").timeout(web::TIMEOUT)
        };
        let list = request(Method::POST).header(CONTENT_TYPE, "application/json");
        let response = match list.body(r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#).send() {
            // The URL of an HTTP+SSE server takes only GET.
            Ok(response) if matches!(response.status().as_u16(), 404 | 405) => request(Method::GET).send(),
            other => other,
        };
        let response = response.map_err(reqwest::Error::without_url);
        let response = response.with_context(|| format!("cannot reach {}", self.url.origin()))?;
        Ok((response.status() == StatusCode::UNAUTHORIZED).then(|| Challenge::parse(response.headers())))
    }

    /// Returns the sign-in in force, if it is from the same provider. A configured client belongs to the
    /// provider that it was first used with.
    fn earlier_login(&self, provider: &Provider) -> Result<Option<Login>> {
        // A damaged file is simply replaced.
        let Ok(Some(earlier)) = self.logins.load() else { return Ok(None) };
        if is_same_issuer(&earlier.issuer, &provider.issuer) {
            return Ok(Some(earlier));
        }
        let change = format!(
            "{} now signs in at {:.200}, and no longer at {:.200}",
            self.name, provider.issuer, earlier.issuer
        );
        ensure!(
            self.settings.issuer.is_some() || self.settings.client_id != Some(earlier.client.client_id),
            "{change}; if you expect that, set `client_id` and `issuer` under [tools.{}.oauth] for the new one",
            self.name
        );
        terminal::warn(change);
        Ok(None)
    }

    /// Chooses the least that the server asks for, and keeps what the `earlier` sign-in had.
    fn scopes(&self, challenge: Challenge, found: &Discovered, earlier: Option<Login>) -> BTreeSet<String> {
        let mut scopes = BTreeSet::from_iter(self.settings.scopes.iter().cloned());
        if scopes.is_empty() {
            scopes = if challenge.scopes.is_empty() {
                found.scopes.iter().cloned().collect()
            } else {
                challenge.scopes
            };
            scopes.extend(earlier.into_iter().flat_map(|login| login.scopes));
        }
        // Alone, this scope would take the place of the provider's default ones.
        if !scopes.is_empty() && lists(&found.provider.scopes_supported, OFFLINE) {
            scopes.insert(OFFLINE.into());
        }
        scopes
    }
}

/// Takes the code from the provider's answer. By RFC 9207, nothing in an answer from another issuer is used or
/// shown.
fn code_in(mut answer: Parameters, provider: &Provider) -> Result<String> {
    let must_name_issuer = provider.authorization_response_iss_parameter_supported == Some(true);
    ensure!(
        answer.get("iss").map_or(!must_name_issuer, |issuer| *issuer == provider.issuer),
        "the browser's answer does not name {:.200} as its issuer, so it is not used",
        provider.issuer
    );
    if let Some(error) = answer.get("error") {
        bail!("the sign-in was refused: {:.300}", answer.get("error_description").unwrap_or(error));
    }
    answer.remove("code").context("the browser's answer holds no code")
}
