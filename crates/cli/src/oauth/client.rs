//! Our identity at an authorization server, and the requests for tokens that are made under it.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use oauth2::basic::{BasicClient, BasicErrorResponseType, BasicRequestTokenError};
use oauth2::http::Request;
use oauth2::{
    AuthType, ClientId, ClientSecret, EndpointNotSet, EndpointSet, HttpRequest, RequestTokenError, TokenUrl,
};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::form_urlencoded;

use super::discovery::{Provider, lists};
use super::web::Web;
use crate::base::http::basic;
use crate::config::OAuth;

const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

/// Its fields have the names that they have in the answer to a registration.
#[derive(Clone, Deserialize, Serialize)]
pub struct Client {
    pub client_id: String,
    pub client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

/// A provider's answer to a registration that it does not accept.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Rejected(String);

type Protocol = BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

impl Client {
    /// Takes the configured client, else the configured metadata document, else registers a new client.
    ///
    /// A registration serves one sign-in. A provider that has dropped an older one would say so only in the
    /// browser, and the port of the redirect URI differs each time.
    pub fn obtain(
        web: &Web<'_>,
        settings: &OAuth,
        provider: &Provider,
        redirect_uri: &str,
        scope: &str,
    ) -> Result<Self> {
        let methods = &provider.token_endpoint_auth_methods_supported;
        let secret_method = if lists(methods, POST) && !lists(methods, BASIC) { POST } else { BASIC };
        let takes_document = provider.client_id_metadata_document_supported == Some(true);
        let document = settings.client_metadata_url.as_ref().filter(|_| takes_document);
        let mut client = if let Some(id) = settings.client_id.as_ref().or(document) {
            let client_secret = settings.client_secret_env.as_deref().map(secret_in).transpose()?;
            Self { client_id: id.clone(), client_secret, token_endpoint_auth_method: None }
        } else {
            let is_public = methods.is_none() || lists(methods, "none");
            let attempt = |method| register(web, provider, redirect_uri, method, scope);
            // A provider that lists no methods has only `client_secret_basic` by RFC 8414, yet many take `none`.
            attempt(if is_public { "none" } else { secret_method })
                .or_else(|cause| {
                    if methods.is_none() && cause.is::<Rejected>() { attempt(BASIC) } else { Err(cause) }
                })
                .with_context(|| {
                    format!(
                        "cannot register with {:.200}; register a client there yourself, and name it in \
                     `oauth.client_id`, or give `add` --client-id",
                        provider.issuer
                    )
                })?
        };
        let method = client.token_endpoint_auth_method.get_or_insert(secret_method.into());
        client.client_secret.take_if(|secret| secret.is_empty() || method == "none");
        Ok(client)
    }

    pub fn at(&self, token_endpoint: &str) -> Result<Protocol> {
        let in_body = self.token_endpoint_auth_method.as_deref() == Some(POST);
        let client = BasicClient::new(ClientId::new(self.client_id.clone()))
            .set_auth_type(if in_body { AuthType::RequestBody } else { AuthType::BasicAuth })
            .set_token_uri(TokenUrl::new(token_endpoint.into())?);
        let secret = self.client_secret.clone().map(ClientSecret::new);
        Ok(secret.into_iter().fold(client, Protocol::set_client_secret))
    }

    /// Prepares a form for another endpoint of the provider's, authenticated as a request for a token is.
    pub fn post(&self, endpoint: &str, fields: &[(&str, &str)]) -> Result<HttpRequest> {
        let mut request = Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(fields);
        match &self.client_secret {
            Some(secret) if self.token_endpoint_auth_method.as_deref() != Some(POST) => {
                let encoded =
                    |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
                request = request.header(AUTHORIZATION, basic(&encoded(&self.client_id), &encoded(secret)));
            }
            secret => {
                form.append_pair("client_id", &self.client_id);
                form.extend_pairs(secret.iter().map(|secret| ("client_secret", secret)));
            }
        }
        Ok(request.body(form.finish().into())?)
    }
}

fn secret_in(variable: &str) -> Result<String> {
    let secret = std::env::var(variable).unwrap_or_default().trim().to_owned();
    ensure!(
        !secret.is_empty(),
        "the variable that `client_secret_env` names is unset or empty; set it to the client's secret"
    );
    Ok(secret)
}

/// Registers a client by RFC 7591.
fn register(
    web: &Web<'_>,
    provider: &Provider,
    redirect_uri: &str,
    method: &str,
    scope: &str,
) -> Result<Client> {
    let endpoint = provider.registration_endpoint.as_ref().context("it takes no registrations")?;
    let mut metadata = json!({
        "client_name": "mcp-verify",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    });
    if !scope.is_empty() {
        metadata["scope"] = scope.into();
    }
    let request =
        Request::post(endpoint).header(CONTENT_TYPE, "application/json").header(ACCEPT, "application/json");
    let answer = web.send(request.body(metadata.to_string().into())?)?;
    if !answer.status().is_success() {
        let error: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        let why =
            error["error_description"].as_str().or(error["error"].as_str()).unwrap_or("no reason given");
        bail!(Rejected(format!("it answered HTTP {}: {why:.300}", answer.status())));
    }
    serde_json::from_slice(answer.body()).ok().context("its answer names no client")
}

/// Whether the provider has refused for good, so that only a new sign-in helps.
pub fn is_final(error: &BasicRequestTokenError<std::io::Error>) -> bool {
    let RequestTokenError::ServerResponse(answer) = error else { return false };
    !["server_error", "temporarily_unavailable", "slow_down"].contains(&answer.error().as_ref())
}

/// Describes a failed request for a token. It quotes no free text of the provider's, since some repeat there
/// the secret that they were sent.
pub fn describe(error: BasicRequestTokenError<std::io::Error>) -> Error {
    match error {
        RequestTokenError::Request(cause) => cause.into(),
        RequestTokenError::ServerResponse(answer) => match answer.error() {
            BasicErrorResponseType::Extension(_) => anyhow!("it answered with an error"),
            code => anyhow!("it answered {code}"),
        },
        _ => anyhow!("its answer holds no token"),
    }
}
