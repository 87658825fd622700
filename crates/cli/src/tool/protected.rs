//! What trust rests on, which no grant may reach.

use std::path::PathBuf;

use mcp_verify_sandbox::Profile;

use crate::config::{Config, Kind};
use crate::hosts;

/// Folders of the user's home that hold keys and tokens.
pub const CREDENTIALS: &[&str] =
    &[".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config/gcloud", ".config/gh"];

pub fn apply(config: &Config, profile: &mut Profile) {
    let home = &config.home;
    // The config is among the secrets because `env` holds other tools' tokens.
    profile.secrets = vec![home.config.clone(), home.keys(), home.states(), home.scratch(), home.logs()];
    profile
        .secrets
        .extend(config.file.keys.values().map(|public| home.resolve(public).with_extension("key")));
    profile.protected = [
        trust_files(config),
        hosts::user_configs(),
        vec![home.store(), home.withheld(), home.reset(), home.adopted()],
    ]
    .concat();
    for tool in config.file.local_tools() {
        profile
            .protected
            .extend([&tool.path].into_iter().chain(&tool.runtime).map(|path| home.resolve(path)));
    }
    profile.project_configs = hosts::project_configs();
}

/// The files whose content decides a verdict.
pub fn trust_files(config: &Config) -> Vec<PathBuf> {
    let home = &config.home;
    let manifests = config.file.tools.values().flat_map(|tool| match &tool.kind {
        Kind::Local(local) => Some(&local.manifest),
        Kind::Remote(remote) => remote.ca.as_ref(),
    });
    let contracts = config.file.tools.values().flat_map(|tool| tool.guard.contract_files());
    let named = config.file.keys.values().chain(manifests).chain(contracts).map(|path| home.resolve(path));
    [home.config.clone(), home.lock(), home.registry()]
        .into_iter()
        .chain(named)
        .chain(config.file.log.programs())
        .chain(std::env::current_exe())
        .collect()
}
