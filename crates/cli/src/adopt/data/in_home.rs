//! Which places in the person's home folder are a server's own.
//!
//! The code names the place, and a package's text must not be able to ask for another program's files.
//! So a place is proposed only if it also bears the server's name; any other leaves the entry alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::adopt::access::Policy;
use crate::hosts;
use crate::install::FileUse;

/// Folders in which each program has a place of its own, outermost last.
const SHARED_FOLDERS: &[&str] = &[
    ".local/share",
    ".local/state",
    "Library/Application Support",
    ".config",
    ".cache",
    ".local",
    "Library",
    "",
];

/// What servers name in order to set other programs up, and never keep their data in.
const OTHER_PROGRAMS: &str = ".bash_login .bash_logout .bash_profile .bashrc .profile .zlogin .zprofile .zshenv \
    .zshrc .git .gitconfig .gitignore .npm .npmrc .nvm .bun .yarn .yarnrc .vscode .claude .env .venv .DS_Store \
    bin node_modules Desktop Documents Downloads .config/git .config/fish .local/bin";

/// The existing places that the code names. `names` holds the words that the server goes by.
pub fn places(used: &FileUse, names: &str, policy: &Policy<'_>) -> Result<BTreeSet<PathBuf>> {
    let Some(home) = dirs::home_dir() else { return Ok(BTreeSet::new()) };
    let mut named: BTreeSet<_> = used.in_home.iter().filter_map(|path| place_of(path)).collect();
    // The home folder is often kept in a variable, or looked up by a library that adds `.config` itself.
    for name in used.names.iter().filter(|name| !name.trim_matches('.').is_empty()) {
        if name.starts_with('.') {
            named.extend(place_of(name.as_ref()));
        } else if is_namesake(name, names) {
            let spellings = [name.clone(), format!("{name}-nodejs")];
            let folders = SHARED_FOLDERS.iter().filter(|folder| !folder.is_empty()).map(Path::new);
            named.extend(folders.flat_map(|folder| spellings.iter().map(|name| folder.join(name))));
            for moved in [dirs::config_dir(), dirs::data_dir(), dirs::state_dir()].into_iter().flatten() {
                let is_usual = SHARED_FOLDERS.iter().any(|folder| home.join(folder) == moved);
                ensure!(
                    is_usual || !spellings.iter().any(|name| moved.join(name).exists()),
                    "it keeps files in {}, and a tool does not get your XDG variables; use `mcp-verify add`",
                    moved.display()
                );
            }
        }
    }
    named.retain(|place| home.join(place).exists() && !is_another_programs(place, &home));
    for place in &named {
        let (name, full) = (place.file_name().unwrap_or_default().to_string_lossy(), home.join(place));
        ensure!(
            is_namesake(&name, names) && policy.danger(&full).is_none(),
            "its code uses {}, which may be another program's; if it may have that, grant it with `mcp-verify add`",
            full.display()
        );
    }
    Ok(named.into_iter().map(|place| home.join(place)).collect())
}

/// The start of a path that belongs to one program: `.notes` or `.config/notes`.
pub fn place_of(path: &Path) -> Option<PathBuf> {
    let (folder, rest) =
        SHARED_FOLDERS.iter().find_map(|folder| Some((folder, path.strip_prefix(folder).ok()?)))?;
    Some(Path::new(folder).join(rest.iter().next().filter(|name| *name != "..")?))
}

pub fn is_another_programs(place: &Path, home: &Path) -> bool {
    OTHER_PROGRAMS.split_ascii_whitespace().any(|known| place == Path::new(known))
        || hosts::user_configs().iter().any(|config| config.starts_with(home.join(place)))
}

pub fn is_namesake(place: &str, names: &str) -> bool {
    const UNTELLING: &[&str] = &["mcp", "server", "main", "index", "tool", "tools", "json"];
    let place = place.to_ascii_lowercase();
    let words = names.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_ascii_lowercase);
    words
        .filter(|word| word.len() >= 3 && !UNTELLING.contains(&word.as_str()))
        .any(|word| place.contains(&word))
}
