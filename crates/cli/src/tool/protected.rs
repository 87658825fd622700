//! Lists the files that hold credentials or decide what is trusted.

use std::path::PathBuf;

use crate::config::{Config, Kind};

/// Folders of the user's home that hold keys and tokens.
pub const CREDENTIALS: &[&str] =
    &[".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config/gcloud", ".config/gh"];

/// Lists the files whose content decides a verdict, or that run outside the sandbox.
pub fn trust_files(config: &Config) -> Vec<PathBuf> {
    let home = &config.home;
    let manifests = config.file.tools.values().flat_map(|tool| match &tool.kind {
        Kind::Local(local) => Some(&local.manifest),
        Kind::Remote(remote) => remote.ca.as_ref(),
    });
    let contracts = config.file.tools.values().flat_map(|tool| tool.guard.contract_files());
    let named = config.file.keys.values().chain(manifests).chain(contracts).map(|path| home.resolve(path));
    let credentials = config.file.tools.values().flat_map(|tool| tool.credentials.values());
    home.trusted_paths()
        .into_iter()
        .chain(named)
        .chain(config.file.log.programs(&config.home))
        .chain(credentials.flat_map(|credential| credential.programs(home)))
        .chain(std::env::current_exe())
        .collect()
}
