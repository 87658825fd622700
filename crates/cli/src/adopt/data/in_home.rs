//! Decides which places in the user's home folder belong to a server.
//!
//! The code names the place, and a package's text must not be able to ask for another program's files.
//! So a place is proposed only if it bears the package's whole name; any other leaves the entry alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use mcp_verify_sandbox::is_autorun;

use crate::adopt::access::GrantPolicy;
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

/// Files of other programs, which servers mention in setup instructions and never keep their data in.
const OTHER_PROGRAMS: &str = ".bash_login .bash_logout .bash_profile .bashrc .profile .zlogin .zprofile .zshenv \
    .zshrc .git .gitconfig .gitignore .npm .npmrc .nvm .bun .yarn .yarnrc .vscode .claude .env .venv .DS_Store \
    bin node_modules Desktop Documents Downloads .config/git .config/fish .local/bin";

/// Lists the existing places that the code names. `names` holds the server's entry, module and package names.
pub fn places(
    used: &FileUse,
    names: &str,
    package: &str,
    policy: &GrantPolicy<'_>,
) -> Result<BTreeSet<PathBuf>> {
    let Some(home) = dirs::home_dir() else { return Ok(BTreeSet::new()) };
    let mut named: BTreeSet<_> = used.in_home.iter().filter_map(|path| place_of(path)).collect();
    // The home folder is often kept in a variable, or looked up by a library that adds `.config` itself.
    for name in used.names.iter().filter(|name| !name.trim_matches('.').is_empty()) {
        if name.starts_with('.') {
            named.extend(place_of(name.as_ref()));
        } else if words(name).any(|word| words(names).any(|own| word.contains(&own))) {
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
        let full = home.join(place);
        ensure!(
            is_named_after(place, package) && is_unused_by_others(place, &home, policy),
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

fn is_another_programs(place: &Path, home: &Path) -> bool {
    OTHER_PROGRAMS.split_ascii_whitespace().any(|known| place == Path::new(known))
        || hosts::user_configs().iter().any(|config| config.starts_with(home.join(place)))
}

/// Whether no other program is known to read a place, or to run what it holds.
pub fn is_unused_by_others(place: &Path, home: &Path, policy: &GrantPolicy<'_>) -> bool {
    let name = bare_name(place);
    !is_another_programs(place, home)
        && !is_autorun(place)
        && policy.write_risk(&home.join(place)).is_none()
        && (name.contains("mcp") || hosts::find_program(std::env::var_os("PATH"), &name).is_none())
}

/// Whether a place has the package's whole name. A part proves nothing, since servers are often named after
/// the program that they drive. Anyone can publish any name in their own scope, so a scoped name must contain
/// `mcp`.
fn is_named_after(place: &Path, package: &str) -> bool {
    let (scope, name) = package.rsplit_once('/').unwrap_or(("", package));
    bare_name(place) == bare_name(name.as_ref()) && (scope.is_empty() || name.contains("mcp"))
}

/// Whether a place's name is made only of words from the server's names.
pub fn has_server_name(place: &Path, names: &str) -> bool {
    let name = bare_name(place);
    words(&name).next().is_some() && words(&name).all(|word| words(names).any(|own| own == word))
}

/// Normalises a place's name: `.config/My_Notes.json` gives `my-notes`.
fn bare_name(place: &Path) -> String {
    let name = place.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    name.trim_start_matches('.').trim_end_matches("-nodejs").replace('_', "-")
}

/// The words of a name that tell one server from another.
fn words(name: &str) -> impl Iterator<Item = String> {
    const GENERIC: &[&str] = &["mcp", "server", "main", "index", "tool", "tools", "json", "data"];
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_ascii_lowercase);
    words.filter(|word| word.len() >= 3 && !GENERIC.contains(&word.as_str()))
}
