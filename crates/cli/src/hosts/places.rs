//! Turns the places in the table of hosts into paths.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::table::EDITOR;

/// The absolute paths that a place stands for on this machine. They may still hold `*`.
pub fn patterns(place: &str) -> Vec<PathBuf> {
    alternatives(&place.replace("EDITOR", EDITOR)).iter().flat_map(|place| locate(place)).collect()
}

/// Each text that `{a,b}` stands for. Braces may be nested.
pub fn alternatives(place: &str) -> Vec<String> {
    let Some((before, after)) = place.split_once('{') else { return vec![place.into()] };
    let (mut choices, mut depth, mut from) = (Vec::new(), 0, 0);
    for (at, character) in after.char_indices() {
        match character {
            ',' | '}' if depth == 0 => {
                choices.push(&after[from..at]);
                from = at + 1;
                if character == '}' {
                    break;
                }
            }
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
    }
    choices.iter().flat_map(|choice| alternatives(&format!("{before}{choice}{}", &after[from..]))).collect()
}

fn locate(place: &str) -> Vec<PathBuf> {
    let (start, rest) = place.split_once('/').unwrap_or((place, ""));
    let variable = |name: &str| std::env::var_os(name).map(PathBuf::from);
    let bases = match start {
        "~" => vec![dirs::home_dir()],
        // A host that the desktop starts lacks the shell's variables, so the default counts as well.
        "APP" => vec![
            dirs::config_dir(),
            variable("XDG_CONFIG_HOME"),
            dirs::home_dir().map(|home| home.join(".config")),
        ],
        "" => vec![Some("/".into())],
        name => vec![name.strip_prefix('$').and_then(variable)],
    };
    let bases = bases.into_iter().flatten().filter(|base| base.is_absolute());
    let mut paths: Vec<_> = bases.map(|base| if rest.is_empty() { base } else { base.join(rest) }).collect();
    paths.dedup();
    paths
}

/// Replaces each `*` with the names that are there. A folder that cannot be listed is given
/// itself, so that the attempt to read it reports the cause.
pub fn matches(pattern: &Path) -> Vec<PathBuf> {
    matches_below(Path::new(""), pattern)
}

fn matches_below(base: &Path, pattern: &Path) -> Vec<PathBuf> {
    let Some((folder, name, rest)) = at_wildcard(pattern) else {
        return vec![base.join(pattern).components().collect()];
    };
    let (folder, (start, end)) = (base.join(folder), name.split_once('*').unwrap_or_default());
    let children = match folder.read_dir() {
        Ok(children) => children.flatten().map(|child| child.file_name()),
        Err(cause) if is_not_found(&cause) => return Vec::new(),
        Err(_) => return vec![folder],
    };
    let mut names: Vec<_> = children
        .filter(|name| name.to_string_lossy().strip_prefix(start).is_some_and(|rest| rest.ends_with(end)))
        .collect();
    names.sort();
    names.iter().flat_map(|name| matches_below(&folder.join(name), rest)).collect()
}

/// What must stay unwritable so that no file which matches `pattern` can be made.
pub fn path_to_protect(pattern: &Path) -> PathBuf {
    match at_wildcard(pattern) {
        Some((folder, _, rest)) if !rest.as_os_str().is_empty() => folder.into(),
        // A grant of the folder is refused for any file in it, even one that is named `*`.
        _ => pattern.into(),
    }
}

/// Whether an error says that nothing is there, as opposed to something that cannot be seen.
pub fn is_not_found(cause: &std::io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// The folder above the first name with a `*`, that name, and the path below it.
fn at_wildcard(pattern: &Path) -> Option<(&Path, &str, &Path)> {
    let is_wild = |path: &&Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'*'));
    let first = pattern.ancestors().filter(is_wild).last()?;
    Some((first.parent()?, first.file_name()?.to_str()?, pattern.strip_prefix(first).ok()?))
}
