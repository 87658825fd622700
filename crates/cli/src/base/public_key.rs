//! Reads a public key that is named on the command line.

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::{PublicKey, files};

/// Reads the key in a PEM file or in `env:VAR`, and returns it with the text that it came from.
pub fn read(argument: &str) -> Result<(PublicKey, Vec<u8>)> {
    ensure!(!argument.contains("-----"), "give a key as a file or as env:VAR, not as its text");
    let pem = match argument.strip_prefix("env:") {
        Some(variable) => {
            let value = std::env::var_os(variable).filter(|value| !value.is_empty());
            value.with_context(|| format!("the variable {variable} is not set"))?.into_encoded_bytes()
        }
        None => files::read(argument.as_ref(), 1)?,
    };
    Ok((PublicKey::from_pem(&pem).with_context(|| argument.to_owned())?, pem))
}
