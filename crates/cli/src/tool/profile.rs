//! The sandbox profile from which every launch starts.

#[cfg(all(test, unix))]
mod tests;

use std::path::PathBuf;

use mcp_verify_sandbox::Profile;

use super::protected::trust_files;
use crate::base::home::Home;
use crate::config::Config;
use crate::hosts;

/// Returns a profile with no grants, which names the paths that no grant may reach and those that any
/// configured tool can write. The program builds no profile in any other way, so none can lack these.
pub fn new(config: &Config, name: &str, state: PathBuf, scratch: PathBuf) -> Profile {
    let user = User {
        home: dirs::home_dir(),
        defaults: Home::defaults().collect(),
        host_configs: hosts::user_configs(),
    };
    protect(Profile::new(name, state, scratch), config, user)
}

/// The places that depend on who runs this program, and not on the config.
struct User {
    home: Option<PathBuf>,
    defaults: Vec<Home>,
    host_configs: Vec<PathBuf>,
}

fn protect(mut profile: Profile, config: &Config, user: User) -> Profile {
    let home = &config.home;
    let write_grants = config.file.tools.values().flat_map(|tool| &tool.sandbox.write);
    profile.writable_by_tools =
        write_grants.map(|path| home.resolve(path)).chain([home.states(), home.scratch()]).collect();

    let mut homes = vec![home.clone()];
    for default in user.defaults {
        profile.excluded.push(default.config.with_file_name(""));
        if !homes.contains(&default) {
            homes.push(default);
        }
    }
    for home in &homes {
        // A wide grant shows nothing of a data folder, so what a later release keeps there is hidden too.
        profile.excluded.extend([home.data().into(), home.store()]);
        // The config is among the secrets because `env` holds other tools' tokens.
        profile.secrets.extend(home.private_paths().chain([home.config.clone()]));
    }
    profile
        .secrets
        .extend(config.file.keys.values().map(|public| home.resolve(public).with_extension("key")));

    profile.protected = [trust_files(config), user.host_configs].concat();
    profile.protected.extend(homes[1..].iter().flat_map(Home::trusted_paths));
    profile.protected.extend(homes.iter().map(Home::store));
    let code = config.file.local_tools().flat_map(|tool| tool.runtime.iter().chain([&tool.path]));
    profile.protected.extend(code.map(|path| home.resolve(path)));
    profile.home = user.home;
    profile.project_configs = hosts::project_configs();
    profile
}
