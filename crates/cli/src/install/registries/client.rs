//! Sends requests to the configured registries, each with the credential that is configured for it.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, HeaderValue, LOCATION};
use reqwest::{StatusCode, Url, blocking};

use crate::base::http::{self, MAX_REDIRECTS, Transport, basic};
use crate::config::floor::Floor;

/// The largest packuments take some seconds on a slow line.
const TIMEOUT: Duration = Duration::from_secs(120);

/// A registry's answer that is neither a success nor "not found".
#[derive(Debug, thiserror::Error)]
#[error("the registry answered {0}")]
pub struct Refused(pub StatusCode);

/// An answer that the registry began to send, and that could not be read to its end.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Incomplete(String);

/// A configured registry. Its address holds no credential, and its path ends in a slash.
pub(super) struct Registry {
    pub url: Url,
    /// The value of the `Authorization` header.
    pub authorization: Option<String>,
    /// The files with the client certificate and its key.
    pub identity_files: Vec<PathBuf>,
}

/// It holds credentials, so this is not `Debug`.
pub struct Client(Vec<(Registry, blocking::Client)>);

impl Registry {
    /// Reads an address as a setting gives it. An error does not quote it, since it may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        let url = Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.context("the address of a registry in your settings is no HTTP or HTTPS URL")?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        let authorization = (!url.username().is_empty() || url.password().is_some())
            .then(|| basic(&decoded(url.username()), &decoded(url.password().unwrap_or_default())));
        // Neither fails for an HTTP URL.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self { url, authorization, identity_files: Vec::new() })
    }

    fn holds(&self, url: &Url) -> bool {
        url.origin() == self.url.origin() && url.path().starts_with(self.url.path())
    }
}

impl Client {
    /// Every install begins here, so this refuses a registry that the administrator's floor does not admit.
    pub(super) fn new(registries: Vec<Registry>, transport: &Transport) -> Result<Self> {
        let floor = Floor::load()?;
        let connect = |registry: Registry| {
            floor.check_registry(&registry.url)?;
            let client = http::registry_client(&registry.url, &registry.identity_files, transport)?;
            Ok((registry, client))
        };
        registries.into_iter().map(connect).collect::<Result<_>>().map(Self)
    }

    pub fn urls(&self) -> Vec<Url> {
        self.0.iter().map(|(registry, _)| registry.url.clone()).collect()
    }

    /// Downloads a document, or gives `None` if the registry has no such one.
    pub fn get(&self, url: &Url, accept: &str, limit_mib: u64) -> Result<Option<Vec<u8>>> {
        Ok(self.get_located(url, accept, limit_mib)?.map(|(_, body)| body))
    }

    /// Like [`Self::get`], and gives the address that redirects led to as well.
    pub(super) fn get_located(
        &self,
        url: &Url,
        accept: &str,
        limit_mib: u64,
    ) -> Result<Option<(Url, Vec<u8>)>> {
        let follow = || {
            let mut url = url.clone();
            for _ in 0..=MAX_REDIRECTS {
                let response = self.send(&url, accept)?;
                match (response.status(), redirect_of(&response)) {
                    (StatusCode::OK, _) => return Ok(Some((url, body(response, limit_mib)?))),
                    (StatusCode::NOT_FOUND, _) => return Ok(None),
                    (_, Some(next)) if next.origin() == url.origin() => url = next,
                    (_, Some(_)) => bail!("the registry redirects to another host"),
                    (status, None) => bail!(Refused(status)),
                }
            }
            bail!("the registry redirects more than {MAX_REDIRECTS} times")
        };
        // Some registries have a token in their path, so only the origin is named.
        follow().with_context(|| format!("cannot read from {}", url.origin().ascii_serialization()))
    }

    /// Follows a download's redirects until they end or leave the configured registries, and gives the last address.
    pub fn leads_to(&self, mut url: Url) -> Url {
        for _ in 0..MAX_REDIRECTS {
            let Some(next) = self.send(&url, "*/*").ok().as_ref().and_then(redirect_of) else { break };
            url = next;
        }
        url
    }

    fn send(&self, url: &Url, accept: &str) -> Result<blocking::Response> {
        ensure!(url.username().is_empty() && url.password().is_none(), "the address holds a password");
        let of_origin = self.0.iter().filter(|(registry, _)| registry.url.origin() == url.origin());
        let closest = of_origin.max_by_key(|(registry, _)| (registry.holds(url), registry.url.path().len()));
        let (registry, client) = closest.context("that host is none of your configured registries")?;
        let mut request = client.get(url.clone()).timeout(TIMEOUT);
        if let Some(text) = registry.authorization.as_ref().filter(|_| registry.holds(url)) {
            let mut value = HeaderValue::from_str(text).context("its credential is not one line of text")?;
            value.set_sensitive(true);
            request = request.header(AUTHORIZATION, value);
        }
        let response = request.header(ACCEPT, accept).header(ACCEPT_ENCODING, "gzip").send();
        Ok(response.map_err(reqwest::Error::without_url)?)
    }
}

fn redirect_of(response: &blocking::Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

/// The limit holds for the unpacked size.
fn body(response: blocking::Response, limit_mib: u64) -> Result<Vec<u8>> {
    let is_packed = response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
    let reader: Box<dyn Read> =
        if is_packed { Box::new(GzDecoder::new(response)) } else { Box::new(response) };
    let (limit, mut body) = (limit_mib << 20, Vec::new());
    // The cause would name the whole address.
    reader
        .take(limit + 1)
        .read_to_end(&mut body)
        .ok()
        .context(Incomplete("the download broke off".into()))?;
    ensure!(
        body.len() as u64 <= limit,
        Incomplete(format!("the answer is larger than the limit of {limit_mib} MiB"))
    );
    Ok(body)
}
