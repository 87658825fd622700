//! Builds every HTTP client. Only HTTPS is allowed, except to loopback and to the person's package registries.

use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use mcp_verify_policy::network::LOCALHOST;
use mcp_verify_verifier::files;
use reqwest::header::CACHE_CONTROL;
use reqwest::{Client, ClientBuilder, NoProxy, Proxy, StatusCode, Url, blocking, redirect};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use serde::{Deserialize, Deserializer};
use zeroize::Zeroizing;

use super::terminal;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// This is enough for a vanity name in front of a CDN in front of a bucket.
pub const MAX_REDIRECTS: usize = 5;

/// An `https` URL, or an `http` one to `localhost` or a loopback address. It holds no password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint(Url);

impl Endpoint {
    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    /// Of all names only `localhost` counts, which our clients never look up.
    pub fn is_loopback(&self) -> bool {
        let host = self.0.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let endpoint = Self(text.parse().map_err(|cause| anyhow!("the URL is malformed: {cause}"))?);
        if !endpoint.0.username().is_empty() || endpoint.0.password().is_some() {
            bail!("the URL holds a user name or password, which messages would show");
        }
        match endpoint.0.scheme() {
            "https" => Ok(endpoint),
            "http" if endpoint.is_loopback() => Ok(endpoint),
            _ => bail!("the URL must use HTTPS; plain HTTP is only for localhost, 127.0.0.1 or [::1]"),
        }
    }
}

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// A client for a remote server. It follows no redirect, so it may be given credentials.
pub fn client(endpoint: &Endpoint, ca: Option<&Path>) -> Result<Client> {
    builder(endpoint, ca, None)?.build().context("cannot set up HTTPS")
}

/// Like [`client`], but it blocks. With `addresses`, it looks for the endpoint's host only at those.
pub fn blocking_client(
    endpoint: &Endpoint,
    ca: Option<&Path>,
    addresses: Option<&[SocketAddr]>,
) -> Result<blocking::Client> {
    let mut builder = builder(endpoint, ca, None)?;
    if let Some((name, addresses)) = endpoint.0.domain().zip(addresses) {
        builder = builder.resolve_to_addrs(name, addresses);
    }
    blocking::ClientBuilder::from(builder).build().context("cannot set up HTTPS")
}

/// How an installer is set up to reach its registries. A proxy can hold a password, so this is not `Debug`.
#[derive(Default)]
pub struct Transport {
    /// Files of certificate authorities, which are trusted beside the system's.
    pub authority_files: Vec<PathBuf>,
    /// More authorities, as PEM.
    pub authorities: String,
    /// The proxy that replaces those of the usual variables.
    pub proxy: Option<String>,
    /// The hosts that are reached without that proxy, between commas.
    pub no_proxy: Option<String>,
}

impl Transport {
    /// Adds the files of authorities that these variables name.
    pub fn with_authorities_from(mut self, variables: &[&str]) -> Self {
        self.authority_files.extend(variables.iter().filter_map(std::env::var_os).map(PathBuf::from));
        self
    }
}

/// A client for a package registry, which follows no redirect. It uses plain HTTP if the person has told
/// their installer to. `identity_files` hold a client certificate and its key.
pub fn registry_client(
    url: &Url,
    identity_files: &[PathBuf],
    transport: &Transport,
) -> Result<blocking::Client> {
    // Installers pass over a file of authorities that is gone, and trusting fewer is safe.
    let mut roots: Vec<_> =
        transport.authority_files.iter().flat_map(|it| certificates(it)).flatten().collect();
    roots.extend(CertificateDer::pem_slice_iter(transport.authorities.as_bytes()).flatten());
    let (endpoint, own) = (Endpoint(url.clone()), identity_files.iter());
    let identity = Zeroizing::new(
        own.flat_map(|file| files::read_text(file, 1)).map(|pem| pem + "\n").collect::<String>(),
    );
    let mut builder = builder_with_roots(&endpoint, (roots, &identity), None)?;
    if let Some(proxy) = transport.proxy.as_ref().filter(|_| !endpoint.is_loopback()) {
        let direct = transport.no_proxy.as_deref().and_then(NoProxy::from_string).or_else(NoProxy::from_env);
        let proxy = Proxy::all(proxy).ok().context("the proxy in your installer's settings is no URL")?;
        builder = builder.proxy(proxy.no_proxy(direct));
    }
    blocking::ClientBuilder::from(builder).build().context("cannot set up HTTPS")
}

/// Downloads public files. It follows redirects to any HTTPS host, so it sends no credentials.
pub struct Downloader(blocking::Client);

impl Downloader {
    pub fn new(endpoint: &Endpoint, ca: Option<&Path>) -> Result<Self> {
        let only_to_https = redirect::Policy::custom(|attempt| match attempt.url().scheme() {
            "https" => redirect::Policy::limited(MAX_REDIRECTS).redirect(attempt),
            _ => attempt.error("it leads to plain HTTP, and only HTTPS is followed"),
        });
        let builder = blocking::ClientBuilder::from(builder(endpoint, ca, Some(only_to_https))?);
        Ok(Self(builder.timeout(None).build().context("cannot set up HTTPS")?))
    }

    pub fn get(&self, url: Url, limit_mib: u64, timeout: Duration) -> Result<Vec<u8>> {
        // A cache would otherwise hold back revocations, and signatures that were added later.
        let request = self.0.get(url).header(CACHE_CONTROL, "no-cache").timeout(timeout);
        let response = request.send().map_err(reqwest::Error::without_url)?;
        ensure!(response.status() == StatusCode::OK, "the server answered {}", response.status());
        let (limit, declared, mut body) =
            (limit_mib << 20, response.content_length().unwrap_or(0), Vec::new());
        if declared <= limit {
            response.take(limit + 1).read_to_end(&mut body).context("the download broke off")?;
        }
        ensure!(declared.max(body.len() as u64) <= limit, "it is larger than the limit of {limit_mib} MiB");
        Ok(body)
    }
}

/// The settings that all clients share. Only connecting has a time limit, so each request needs its own.
/// Without a policy for `redirects`, none is followed.
fn builder(
    endpoint: &Endpoint,
    ca: Option<&Path>,
    redirects: Option<redirect::Policy>,
) -> Result<ClientBuilder> {
    builder_with_roots(endpoint, (ca.map(certificates).transpose()?.unwrap_or_default(), ""), redirects)
}

/// `identity` is the PEM of a client certificate and its key, or is empty.
fn builder_with_roots(
    endpoint: &Endpoint,
    (roots, identity): (Vec<CertificateDer<'static>>, &str),
    redirects: Option<redirect::Policy>,
) -> Result<ClientBuilder> {
    let builder = ClientBuilder::new()
        .tls_backend_preconfigured(
            tls(endpoint, roots, identity, redirects.is_some()).context("cannot set up HTTPS")?,
        )
        .user_agent(concat!("mcp-verify/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .referer(false)
        .redirect(redirects.unwrap_or_else(redirect::Policy::none));
    let localhost = LOCALHOST.map(|address| SocketAddr::new(address, 0));
    Ok(if endpoint.is_loopback() {
        builder.no_proxy().resolve_to_addrs("localhost", &localhost)
    } else {
        builder
    })
}

/// Trusts `roots` and the system's own roots, which `SSL_CERT_FILE` can replace. The system's are
/// loaded only if the endpoint uses HTTPS, or a redirect could lead there.
fn tls(
    endpoint: &Endpoint,
    roots: Vec<CertificateDer<'static>>,
    identity: &str,
    may_redirect: bool,
) -> Result<ClientConfig> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but spares a second C library")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let system = || Verifier::new_with_extra_roots(roots.clone(), provider.clone());
    let verifier = match endpoint.0.scheme() {
        "https" => Some(system()?),
        // Plain HTTP has to work on a machine that has no system roots.
        _ => may_redirect.then(system).and_then(Result::ok),
    };
    let config = if let Some(verifier) = verifier {
        // rustls calls every verifier but its own dangerous. This one is what reqwest uses by default.
        config.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    } else {
        let mut store = RootCertStore::empty();
        roots.into_iter().try_for_each(|root| store.add(root))?;
        config.with_root_certificates(store)
    };
    let chain = CertificateDer::pem_slice_iter(identity.as_bytes()).flatten().collect();
    let mut config = match PrivateKeyDer::from_pem_slice(identity.as_bytes()) {
        // The installer may take a kind of key that rustls does not, and the registry may demand none.
        Ok(key) => config.clone().with_client_auth_cert(chain, key).unwrap_or_else(|cause| {
            let origin = endpoint.origin();
            terminal::warn(format_args!("look-ups at {origin} go without your client certificate: {cause}"));
            config.with_no_client_auth()
        }),
        Err(_) => config.with_no_client_auth(),
    };
    config.alpn_protocols = vec!["http/1.1".into()];
    Ok(config)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let bundle: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(files::read_text(path, 4)?.as_bytes()).collect();
    let bundle = bundle.ok().filter(|bundle| !bundle.is_empty());
    bundle.with_context(|| format!("{} holds no PEM certificate", path.display()))
}

/// Returns the value of an `Authorization` header for Basic authentication.
pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_key_that_cannot_be_used_stops_no_install() {
        let (file, label) = (tempfile::NamedTempFile::new().unwrap(), "PRIVATE KEY");
        std::fs::write(&file, format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n")).unwrap();
        let url = "http://localhost/".parse().unwrap();
        registry_client(&url, &[file.path().into()], &Transport::default()).unwrap();
    }
}
