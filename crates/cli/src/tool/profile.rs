//! The sandbox profile from which every launch starts.

use std::path::PathBuf;

use mcp_verify_sandbox::Profile;

use super::protected::trust_files;
use crate::config::Config;
use crate::hosts;

/// Returns a profile with no grants, which names the paths that no grant may reach and those that any
/// configured tool can write. The program builds no profile in any other way, so none can lack these.
pub fn new(config: &Config, name: &str, state: PathBuf, scratch: PathBuf) -> Profile {
    let (home, mut profile) = (&config.home, Profile::new(name, state, scratch));
    let write_grants = config.file.tools.values().flat_map(|tool| &tool.sandbox.write);
    profile.writable_by_tools =
        write_grants.map(|path| home.resolve(path)).chain([home.states(), home.scratch()]).collect();

    // The config is among the secrets because `env` holds other tools' tokens.
    profile.secrets = vec![
        home.config.clone(),
        home.keys(),
        home.states(),
        home.scratch(),
        home.logs(),
        home.pending(),
        home.logins(),
    ];
    profile
        .secrets
        .extend(config.file.keys.values().map(|public| home.resolve(public).with_extension("key")));

    profile.secrets.extend([home.refused(), home.baselines(), home.questions(), home.synced()]);
    profile.secrets.push(home.recordings());

    let own_folders = vec![home.store(), home.withheld(), home.reset(), home.adopted()];
    profile.protected = [trust_files(config), hosts::user_configs(), own_folders].concat();
    let code = config.file.local_tools().flat_map(|tool| tool.runtime.iter().chain([&tool.path]));
    profile.protected.extend(code.map(|path| home.resolve(path)));
    profile.home = dirs::home_dir();
    profile.project_configs = hosts::project_configs();
    profile
}
