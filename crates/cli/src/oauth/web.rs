//! Requests to URLs that a server supplied, which must not lead into the person's own network.

use std::io::Read;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use mcp_verify_policy::network::is_public;
use oauth2::{HttpRequest, HttpResponse, SyncHttpClient, http::Request};
use reqwest::header::{ACCEPT, LOCATION};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::base::http::{self, Endpoint};
use crate::config::floor::Floor;

/// The largest tokens in use, which list a person's groups, take a quarter of this.
pub const MAX_ANSWER_BYTES: usize = 64 << 10;
/// This covers a whole request, up to the last byte of its answer.
pub const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 3;

pub struct Web<'a> {
    /// The URL that the person configured. Its origin is reached wherever it is.
    pub server: &'a Endpoint,
    /// The issuer that the person configured, of which the same holds.
    pub issuer: Option<Endpoint>,
    pub ca: Option<&'a Path>,
}

impl Web<'_> {
    /// Returns the only addresses at which a URL may be reached, so that a second lookup cannot give others.
    /// A name that does not resolve has none, and can then be reached only through a proxy.
    pub fn addresses(&self, endpoint: &Endpoint) -> Result<Option<Vec<SocketAddr>>> {
        let url = endpoint.url();
        Floor::load()?.check_host(url)?;
        let mut configured = self.issuer.iter().chain([self.server]);
        if self.server.is_loopback() || configured.any(|it| it.url().origin() == url.origin()) {
            return Ok(None);
        }
        let addresses = url.socket_addrs(|| None).unwrap_or_default();
        ensure!(
            !endpoint.is_loopback() && addresses.iter().all(|address| is_public(address.ip())),
            "the server points to {}, which has a private address; if that is your own authorization server, \
             name it in `oauth.issuer`, or give `add` --issuer",
            endpoint.origin()
        );
        Ok(Some(addresses))
    }

    /// Gets a public JSON document, or `None` if there is none of that shape at the URL.
    pub fn document<T: DeserializeOwned>(&self, url: &str) -> Result<Option<T>> {
        let mut url = url.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let answer =
                self.send(Request::get(&url).header(ACCEPT, "application/json").body(Vec::new())?)?;
            let status = answer.status();
            match answer.headers().get(LOCATION).filter(|_| status.is_redirection()) {
                Some(next) => url = url::Url::parse(&url)?.join(next.to_str()?)?.into(),
                None if status.is_server_error() || status == 429 => {
                    bail!("{} answered HTTP {status}; try again later", url.parse::<Endpoint>()?.origin())
                }
                None => {
                    return Ok(serde_json::from_slice(answer.body()).ok().filter(|_| status.is_success()));
                }
            }
        }
        Ok(None)
    }

    /// Makes one request, and follows no redirect.
    pub fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        let endpoint: Endpoint = request.uri().to_string().parse()?;
        let client = http::blocking_client(&endpoint, self.ca, self.addresses(&endpoint)?.as_deref())?;
        let mut request = reqwest::blocking::Request::try_from(request)?;
        *request.timeout_mut() = Some(TIMEOUT);
        let unreachable = || format!("cannot reach {}", endpoint.origin());
        let response =
            client.execute(request).map_err(reqwest::Error::without_url).with_context(unreachable)?;

        let mut answer = HttpResponse::default();
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        response
            .take(MAX_ANSWER_BYTES as u64 + 1)
            .read_to_end(answer.body_mut())
            .with_context(unreachable)?;
        // Many sites answer an unknown path with a large page, which only means that nothing is there.
        ensure!(
            answer.body().len() <= MAX_ANSWER_BYTES || !answer.body().trim_ascii_start().starts_with(b"{"),
            "the answer of {} is larger than the limit of 64 KiB",
            endpoint.origin()
        );
        Ok(answer)
    }

    /// Asks for a token. A refresh token is spent by the time of the answer, so the fields that providers
    /// write in their own ways must not make it unreadable.
    fn exchange(&self, request: HttpRequest) -> Result<HttpResponse> {
        let mut answer = self.send(request)?;
        let status = answer.status();
        ensure!(!status.is_server_error() && status != 429, "it answered HTTP {status}");
        if let Ok(mut fields) = serde_json::from_slice::<Map<String, Value>>(answer.body()) {
            fields.remove("scope");
            let life = fields.remove("expires_in");
            let life = life.and_then(|life| life.as_f64().or_else(|| life.as_str()?.parse().ok()));
            fields.extend(life.map(|seconds| ("expires_in".into(), (seconds as u64).into())));
            *answer.body_mut() = serde_json::to_vec(&fields)?;
        }
        Ok(answer)
    }
}

impl SyncHttpClient for Web<'_> {
    type Error = std::io::Error;

    fn call(&self, request: HttpRequest) -> Result<HttpResponse, Self::Error> {
        self.exchange(request).map_err(|cause| std::io::Error::other(format!("{cause:#}")))
    }
}
