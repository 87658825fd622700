//! Finds a server's authorization server, by RFC 9728 and then RFC 8414 or OpenID Connect Discovery.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::{Position, Url};

use super::Account;
use super::challenge::Challenge;
use super::web::Web;
use crate::base::http::Endpoint;

/// Where and for what to sign in. Each part has been checked against the URL that led to it.
pub struct Discovered {
    /// The name by which tokens are bound to the server.
    pub resource: String,
    /// The scopes that the server suggests.
    pub scopes: Vec<String>,
    pub provider: Provider,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

/// The metadata of an authorization server. Some write `null` for what they lack.
#[derive(Deserialize)]
pub struct Provider {
    pub issuer: String,
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
    code_challenge_methods_supported: Option<Vec<String>>,
}

pub fn lists(list: &Option<Vec<String>>, item: &str) -> bool {
    list.iter().flatten().any(|listed| listed == item)
}

impl Account {
    pub(super) fn discover(&self, challenge: &Challenge) -> Result<Discovered> {
        let (url, pinned) = (self.url.url(), self.settings.issuer.as_ref());
        let (origin, path) = (self.url.origin(), url.path().trim_end_matches('/'));
        let root = format!("{origin}/.well-known/oauth-protected-resource");
        // A server behind a proxy that ends TLS may name its own document by a plain HTTP URL.
        let named = challenge.resource_metadata.clone().filter(|url| url.parse::<Endpoint>().is_ok());
        // RFC 9728 keeps a path's last slash and the query. Many servers have their document without them.
        let whole = &url[Position::BeforePath..Position::AfterQuery];
        let whole = if url.path() == "/" { &whole[1..] } else { whole };
        let places = named.into_iter().chain([format!("{root}{whole}"), format!("{root}{path}"), root]);
        let metadata = first_document(&self.web(), places.collect())?;
        // A server of revision 2025-03-26 has no such document, and is its own authorization server.
        let ResourceMetadata { resource, authorization_servers: issuers, scopes_supported } = metadata
            .unwrap_or_else(|| ResourceMetadata {
                resource: format!("{origin}{}", if path.is_empty() { "" } else { url.path() }),
                authorization_servers: vec![pinned.unwrap_or(&origin).clone()],
                scopes_supported: None,
            });
        ensure!(
            resource.parse().is_ok_and(|resource| covers(&resource, url)),
            "the server asks for a token for another resource, {resource:.200}; check its `url`"
        );

        let named = issuers.first().context("the server names no authorization server")?;
        let issuer = pinned.unwrap_or(named);
        ensure!(
            issuers.iter().any(|named| is_same_issuer(named, issuer)),
            "the server signs in at {named:.200}, and `oauth.issuer` allows only {issuer}"
        );
        let Some(provider) = provider(&self.web(), issuer)? else {
            bail!(
                "the server offers no OAuth sign-in; if it takes a token, send that in `headers`, or give `add` \
                 --header 'Authorization: Bearer ${{TOKEN}}' --pass-env TOKEN"
            );
        };
        Ok(Discovered { resource, scopes: scopes_supported.unwrap_or_default(), provider })
    }
}

fn provider(web: &Web<'_>, issuer: &str) -> Result<Option<Provider>> {
    let endpoint: Endpoint = issuer.parse().context("the server's authorization server is refused")?;
    let (origin, path) = (endpoint.origin(), endpoint.url().path().trim_end_matches('/'));
    let places = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    let Some(provider) = first_document::<Provider>(web, places)? else { return Ok(None) };
    ensure!(
        is_same_issuer(&provider.issuer, issuer),
        "the metadata of {issuer:.200} is that of another issuer, {:.200}",
        provider.issuer
    );
    ensure!(
        lists(&provider.code_challenge_methods_supported, "S256"),
        "{issuer:.200} does not offer PKCE with S256, without which a sign-in could be stolen"
    );
    // The browser is held to the same rules as we are.
    for (name, url) in
        [("authorization", &provider.authorization_endpoint), ("token", &provider.token_endpoint)]
    {
        let checked = url.parse().and_then(|endpoint| web.addresses(&endpoint));
        checked.with_context(|| format!("the {name} endpoint of {issuer:.200} is refused"))?;
    }
    Ok(Some(provider))
}

fn first_document<T: DeserializeOwned>(web: &Web<'_>, mut places: Vec<String>) -> Result<Option<T>> {
    places.dedup();
    places.iter().find_map(|place| web.document(place).transpose()).transpose()
}

/// Issuers must be identical. A bare origin with and without its slash has one and the same metadata URL, so
/// neither can pose as the other.
pub fn is_same_issuer(one: &str, other: &str) -> bool {
    let adds_slash = |short: &str, long: &str| {
        long.strip_suffix('/') == Some(short)
            && short.parse::<Url>().is_ok_and(|url| &url[Position::BeforePath..] == "/")
    };
    one == other || adds_slash(one, other) || adds_slash(other, one)
}

/// Whether a resource is the server's URL, or a folder above it. A query can name a tenant, so the resource may
/// have only parameters of the URL's own. RFC 8707 forbids a fragment.
fn covers(resource: &Url, url: &Url) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    resource.origin() == url.origin()
        && folder(url).starts_with(&folder(resource))
        && resource.query_pairs().all(|pair| url.query_pairs().any(|own| own == pair))
        && resource.fragment().is_none()
}
