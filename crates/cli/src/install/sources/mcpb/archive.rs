//! Unpacks an MCPB bundle, which is an untrusted ZIP file.

use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::{Digest, files};

use crate::base::unzip::{MAX_MIB, extract};
use crate::config::Config;
use crate::install::installer::progress;
use crate::store::Install;
use crate::tool::revocations;

/// Unpacks a bundle that is not revoked. Links are made, and never followed: the caller refuses
/// those that lead out of the tree.
pub fn install(config: &Config, bundle: &Path, install: &Install) -> Result<()> {
    let (digest, root) = (Digest::of_file(bundle)?, &install.tree());
    ensure!(
        !revocations::in_force(config)?.digests.contains(&digest),
        "the bundle {} is revoked",
        bundle.display()
    );
    install.set_bundle(digest)?;
    let _step = progress(format_args!("unpacking {}", bundle.display()));
    let open = || extract(BufReader::new(files::open_regular(bundle)?), root, MAX_MIB);
    open().with_context(|| format!("the bundle {} is refused", bundle.display()))
}
