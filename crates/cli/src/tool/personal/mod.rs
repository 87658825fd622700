//! What a tool gets of the person's own settings, so that it answers as it would unconfined: their
//! time zone and locale, and their Git identity.

mod git;
pub mod locale;

use std::path::Path;

use anyhow::{Context, Result};
use mcp_verify_sandbox::Profile;

pub use git::VARIABLES as GIT_VARIABLES;

/// Prepares the tool's state folder, which is its `HOME`, and passes on Git's identity variables.
pub fn pass_on_settings(profile: &mut Profile) -> Result<()> {
    for (name, value) in git::VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))) {
        profile.env.entry(name.into()).or_insert(value);
    }
    let Some(home) = dirs::home_dir() else { return Ok(()) };
    make_state(&profile.state)?;
    // The sandbox links a granted config in the place of ours.
    let config = home.join(".gitconfig");
    if profile.read.iter().chain(&profile.write).any(|grant| *grant == config) {
        return Ok(());
    }
    git::write_config(&profile.state, &home, &profile.write).context("cannot pass on your Git identity")
}

/// Makes a state folder ahead of the sandbox, with the modes that the sandbox would give it.
pub fn make_state(state: &Path) -> Result<()> {
    for (folder, _mode) in [(state.parent().unwrap_or(state), 0o711), (state, 0o700)] {
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, _mode);
        builder
            .recursive(true)
            .create(folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
    }
    Ok(())
}
