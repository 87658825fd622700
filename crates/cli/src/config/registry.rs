//! `[registry]`, which says where `fetch` gets manifests and revocations.

use std::cell::LazyCell;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use mcp_verify_verifier::registry::Client;
use mcp_verify_verifier::{Error, Revocations, Trust};
use serde::Deserialize;

use super::Config;
use crate::base::http::{Downloader, Endpoint};

/// This lets the manifest of a large tool, some 10 MB, through a slow link.
const DEFAULT_TIMEOUT_MS: u32 = 60_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    url: Endpoint,
    signers: Vec<String>,
    ca: Option<PathBuf>,
    timeout_ms: Option<NonZeroU32>,
}

type Download = Result<Vec<u8>, Error>;

impl Registry {
    /// Gives the client that checks the registry's index, and the function with which it downloads a file.
    /// The time limit starts with the first download, and is for all of them together.
    pub fn client(
        &self,
        config: &Config,
        revoked: &Revocations,
    ) -> Result<(Client, impl Fn(&str, u64) -> Download + use<>)> {
        let keys: Vec<_> = self.signers.iter().map(|signer| config.key(signer)).collect::<Result<_>>()?;
        let ca = self.ca.as_ref().map(|ca| config.home.resolve(ca));
        let downloader = Downloader::new(&self.url, ca.as_deref())?;
        let timeout_ms = self.timeout_ms.map_or(DEFAULT_TIMEOUT_MS, NonZeroU32::get);
        let (timeout, started) = (Duration::from_millis(timeout_ms.into()), LazyCell::new(Instant::now));
        let mut base = self.url.url().clone();
        base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
        let client = Client::new(base.to_string(), Trust::new(keys).revoke(revoked));
        Ok((client, move |file: &str, limit_mib| {
            let mut url = base.clone();
            url.set_path(&format!("{}{file}", base.path()));
            // The query is left out of the message, since it may hold a token.
            let shown = format!("{}{}", url.origin().ascii_serialization(), url.path());
            let body = downloader.get(url, limit_mib, timeout.saturating_sub(started.elapsed()));
            body.map_err(|cause| Error::Invalid(format!("cannot fetch {shown}: {cause:#}")))
        }))
    }

    pub(super) fn validate(&self, config: &Config) -> Result<()> {
        ensure!(!self.signers.is_empty(), "`signers` is empty; name a key from [keys]");
        if let Some(unknown) = self.signers.iter().find(|signer| !config.file.keys.contains_key(*signer)) {
            bail!("the signer {unknown} is not under [keys]");
        }
        for flat in config.file.signers(true) {
            for signer in &self.signers {
                ensure!(
                    config.key(flat)? != config.key(signer)?,
                    "the key {flat} signs both a flat tool and the registry (as {signer}), and a flat signature \
                     can forge an index; use separate keys"
                );
            }
        }
        Ok(())
    }
}
