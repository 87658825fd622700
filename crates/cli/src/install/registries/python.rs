//! Reads the lists of files that Python indexes serve.

use std::path::PathBuf;

use anyhow::{Context, Result};
use url::Url;

use super::client::{Client, Registry};
use super::netrc;
use super::project_page::{self, File};
use crate::base::http::{Transport, basic};
use crate::base::python::normal_name;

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
    /// `identity_file` holds a client certificate and its key.
    pub fn new(
        indexes: &[PythonIndex<'_>],
        identity_file: Option<PathBuf>,
        transport: &Transport,
        installer: PythonInstaller,
    ) -> Result<Self> {
        let passwords = netrc::read();
        let registry = |index: &PythonIndex<'_>| {
            let Registry { url, authorization, .. } = Registry::parse(index.address).ok()?;
            let authorization = authorization
                .or_else(|| from_variables(index.name?))
                .or_else(|| netrc::authorization(&passwords, url.host_str()?));
            Some(Registry { url, authorization, identity_files: identity_file.iter().cloned().collect() })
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
                .extend([&normal_name(package), ""]);
            if let Some((url, page)) = self.client.get_located(&url, ACCEPT, MAX_PAGE_MIB)? {
                files.extend(project_page::parse(&index, &url, &page)?);
            }
            if matches!(self.installer, PythonInstaller::Uv { first_only: true, .. }) && !files.is_empty() {
                break;
            }
        }
        Ok(files)
    }
}

fn from_variables(index: &str) -> Option<String> {
    let index = index.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let [user, password] =
        ["USERNAME", "PASSWORD"].map(|it| std::env::var(format!("UV_INDEX_{index}_{it}")).ok());
    (user.is_some() || password.is_some())
        .then(|| basic(&user.unwrap_or_default(), &password.unwrap_or_default()))
}
