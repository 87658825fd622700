//! The publisher's key that a tool's releases are held to.

use std::fmt;

use anyhow::{Context, Error, Result};
use mcp_verify_verifier::PublicKey;
use serde::{Deserialize, Serialize};

use crate::base::{public_key, regex};

/// A public key that is stored as its PEM text, so that it means the same on every machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Publisher {
    pub key: PublicKey,
    pem: String,
}

impl Publisher {
    /// Reads the argument of `--signer`.
    pub fn from_argument(argument: &str) -> Result<Self, String> {
        let read = || Self::try_from(String::from_utf8_lossy(&public_key::read(argument)?.1).into_owned());
        read().map_err(|cause| format!("{cause:#}"))
    }
}

impl TryFrom<String> for Publisher {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        // Only the key's own block is kept, since the rest of its file may be anything.
        let block = regex(r"(?s)-----BEGIN (RSA )?PUBLIC KEY-----.*?-----END (RSA )?PUBLIC KEY-----");
        let block = block.find(&text).context("the publisher's key is not a PEM public key")?;
        let pem = format!("{}\n", block.as_str().replace('\r', ""));
        Ok(Self { key: PublicKey::from_pem(pem.as_bytes())?, pem })
    }
}

impl From<Publisher> for String {
    fn from(publisher: Publisher) -> Self {
        publisher.pem
    }
}

impl PartialEq for Publisher {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl fmt::Display for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key.fingerprint().fmt(f)
    }
}
