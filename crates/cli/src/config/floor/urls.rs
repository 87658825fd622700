//! Patterns of URLs. The host and the path are matched apart, so that no wildcard reaches from one to the other.

use anyhow::{Context, Result, anyhow, ensure};
use mcp_verify_policy::network::{Host, Hosts};
use percent_encoding::percent_decode_str;
use url::Url;

pub(super) struct UrlRule {
    scheme: String,
    hosts: Hosts,
    port: Port,
    path: String,
}

#[derive(Clone, Copy)]
enum Port {
    Unnamed,
    Any,
    Only(u16),
}

impl UrlRule {
    pub fn parse(text: &str, schemes: &[&str]) -> Result<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        ensure!(schemes.contains(&&*scheme), "its URL must start with {}://", schemes.join(":// or "));
        let rest = rest.strip_prefix("git@").filter(|_| scheme == "ssh").unwrap_or(rest);
        ensure!(!rest.contains(['?', '#', ' ']), "only a host and a path are matched; leave out the rest");
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (hosts, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((hosts, "*")) => (hosts, Port::Any),
            Some((hosts, port)) => (hosts, Port::Only(port.parse().ok().context("its port is no number")?)),
            None => (authority, Port::Unnamed),
        };
        let path = if path.len() > 1 { path.trim_end_matches('/') } else { "/*" };
        Ok(Self { scheme, hosts: hosts.parse().map_err(|why| anyhow!("{why}"))?, port, path: path.into() })
    }

    pub fn allows(&self, url: &Url) -> bool {
        self.allows_at(url, &self.path, url.path())
    }

    pub fn allows_repository(&self, url: &Url) -> bool {
        self.allows_at(url, without_git(&self.path), without_git(url.path()))
    }

    fn allows_at(&self, url: &Url, glob: &str, path: &str) -> bool {
        let is_port = match self.port {
            Port::Unnamed => port_of(url) == default_port(url),
            Port::Any => true,
            Port::Only(port) => port_of(url) == Some(port),
        };
        // Parsing has resolved the plain dot segments. A server may find more by decoding, or before a `;`.
        let decoded = percent_decode_str(path).decode_utf8_lossy();
        let may_climb = decoded.contains(['\\', '%']) || decoded.contains("/..");
        url.scheme() == self.scheme
            && host_of(url).is_some_and(|host| self.hosts.covers(&host))
            && is_port
            && !may_climb
            && matches_path(glob, path)
    }

    /// A denial holds for every scheme, and for every port unless it names one.
    pub fn denies(&self, url: &Url) -> bool {
        let is_other_port = matches!(self.port, Port::Only(port) if port_of(url) != Some(port));
        // Folding can take away the very text that a pattern names, so the path as it is written counts too.
        let (glob, path) = (self.path.as_str(), url.path());
        let is_path = matches_path(&fold(glob), &fold(path))
            || matches_path(glob, path)
            || matches_path(without_git(glob), without_git(path));
        host_of(url).is_none_or(|host| self.hosts.denies(&host)) && !is_other_port && is_path
    }
}

/// Whether `text` matches a pattern in which `*` stands for any text.
pub(super) fn matches_glob(glob: &str, text: &str) -> bool {
    let Some((start, rest)) = glob.split_once('*') else { return glob == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|inner| inner.strip_suffix(end));
    middle.split('*').fold(inner, |inner, part| Some(inner?.split_once(part)?.1)).is_some()
}

/// A final slash makes no difference, so `/mcp/*` takes in `/mcp`.
fn matches_path(glob: &str, path: &str) -> bool {
    let path = path.trim_end_matches('/');
    matches_glob(glob, path) || matches_glob(glob, &format!("{path}/"))
}

fn host_of(url: &Url) -> Option<Host> {
    url.host_str()?.parse().ok()
}

fn port_of(url: &Url) -> Option<u16> {
    url.port().or(default_port(url))
}

/// The `url` crate knows no default for Git's own schemes.
fn default_port(url: &Url) -> Option<u16> {
    let ports = [("https", 443), ("http", 80), ("ssh", 22), ("git", 9418)];
    ports.into_iter().find(|(scheme, _)| *scheme == url.scheme()).map(|(_, port)| port)
}

fn without_git(path: &str) -> &str {
    path.trim_end_matches('/').trim_end_matches(".git")
}

/// Gives one spelling to all the paths that some server takes for the same.
fn fold(path: &str) -> String {
    let (decoded, mut segments) = (percent_decode_str(path).decode_utf8_lossy().to_lowercase(), Vec::new());
    for segment in decoded.split(['/', '\\']) {
        match segment.split(';').next().unwrap_or(segment) {
            "" | "." => {}
            ".." => _ = segments.pop(),
            name => segments.push(name),
        }
    }
    without_git(&format!("/{}", segments.join("/"))).into()
}
