//! Reads the lists of files that Python indexes serve.

use std::path::PathBuf;

use anyhow::{Context, Result};
use mcp_verify_verifier::files;
use url::Url;

use super::client::{Client, Registry, basic};
use super::project_page::{self, File};
use crate::base::http::Transport;

/// The largest pages of PyPI have about 20 MiB.
const MAX_PAGE_MIB: u64 = 128;
const ACCEPT: &str =
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1";

/// An index as the settings give it. It can hold a password, so this is not `Debug`.
pub struct PythonIndex<'a> {
    pub address: &'a str,
    /// The name that uv knows it by, and looks its credentials up with.
    pub name: Option<&'a str>,
}

/// The installer that uses the indexes.
#[derive(Clone, Copy)]
pub enum PythonInstaller {
    Pip,
    Uv {
        /// Whether a package comes only from the first index that has it. pip merges them all.
        first_only: bool,
        is_offline: bool,
    },
}

pub struct Python {
    pub client: Client,
    pub installer: PythonInstaller,
}

impl Python {
    /// An index that is a folder of this machine is left out, since it has no metadata to read.
    pub fn new(
        indexes: &[PythonIndex<'_>],
        transport: &Transport,
        installer: PythonInstaller,
    ) -> Result<Self> {
        let netrc =
            std::env::var_os("NETRC").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".netrc")));
        let netrc = netrc.and_then(|file| files::read_text(&file, 1).ok()).unwrap_or_default();
        let registry = |index: &PythonIndex<'_>| {
            let Registry { url, authorization } = Registry::parse(index.address).ok()?;
            let authorization = authorization
                .or_else(|| from_variables(index.name?))
                .or_else(|| from_netrc(&netrc, url.host_str()?));
            Some(Registry { url, authorization })
        };
        Ok(Self { client: Client::new(indexes.iter().filter_map(registry).collect(), transport)?, installer })
    }

    pub fn urls(&self) -> Vec<Url> {
        self.client.urls()
    }

    pub fn is_offline(&self) -> bool {
        matches!(self.installer, PythonInstaller::Uv { is_offline: true, .. })
    }

    /// Lists the files of a package, among which the installer chooses.
    pub fn files(&self, package: &str) -> Result<Vec<File>> {
        let mut files = Vec::new();
        for index in self.urls() {
            let mut url = index.clone();
            (url.path_segments_mut().ok().context("the index's URL has no path")?)
                .pop_if_empty()
                .extend([&Self::normal_name(package), ""]);
            if let Some((url, page)) = self.client.get_located(&url, ACCEPT, MAX_PAGE_MIB)? {
                files.extend(project_page::parse(&index, &url, &page)?);
            }
            if matches!(self.installer, PythonInstaller::Uv { first_only: true, .. }) && !files.is_empty() {
                break;
            }
        }
        Ok(files)
    }

    /// Spells a package's name as PEP 503 does, without the extras that may follow it.
    pub fn normal_name(name: &str) -> String {
        let words = name.split('[').next().unwrap_or_default().split(['-', '_', '.']);
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_ascii_lowercase()
    }
}

fn from_variables(index: &str) -> Option<String> {
    let index = index.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let [user, password] =
        ["USERNAME", "PASSWORD"].map(|it| std::env::var(format!("UV_INDEX_{index}_{it}")).ok());
    (user.is_some() || password.is_some())
        .then(|| basic(&user.unwrap_or_default(), &password.unwrap_or_default()))
}

/// Finds the entry that names a host. A `default` entry is configured for no index, and is not used.
pub(super) fn from_netrc(text: &str, host: &str) -> Option<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut words = lines.flat_map(str::split_whitespace).map(|word| word.trim_matches('"'));
    let (mut is_found, mut user, mut password) = (false, "", "");
    while let Some(word) = words.next() {
        match word {
            "machine" | "default" if is_found => break,
            "machine" => is_found = words.next()?.eq_ignore_ascii_case(host),
            "login" | "password" | "account" if !is_found => _ = words.next(),
            "login" => user = words.next()?,
            "password" => password = words.next()?,
            _ => {}
        }
    }
    is_found.then(|| basic(user, password))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_netrc_entry_of_the_host_is_used() {
        let text = "# machine c.example\nmachine a.example login x password machine\r\n\
                    machine b.example\n  login a\n  password \"b\"\ndefault login y password z";
        assert_eq!(from_netrc(text, "b.example").as_deref(), Some("Basic YTpi"));
        assert_eq!(from_netrc(text, "c.example"), None);
    }
}
