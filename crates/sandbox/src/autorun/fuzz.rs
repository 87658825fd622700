//! The fuzz targets for a repository's config, and for the names of the files that other programs run.

use super::git::{Document, SAFE_KEYS};
use super::git_config::{expand, files_of_command, settings};
use super::is_autorun;

pub fn config_seeds() -> Vec<Vec<u8>> {
    let edits = [
        "[core]\n\thooksPath = a\\\n b\n|\tfilemode = true\n|[user]\r\n\tname = \"b\" # c\n|[alias] a = !b\n",
        "[remote \"a\"]\nurl = a:b\n[user]\n||[branch \"c\"]\nremote = a\n[user]\n|email = d\n; e\n",
    ];
    edits.map(Vec::from).into()
}

/// Takes `START|OLD|NEW|END`. An edit is judged by its lines, and here by the settings that Git reads from it.
pub fn config(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let [start, old, new, end] = text.splitn(4, '|').collect::<Vec<_>>().try_into().ok()?;
    let [old, new] = [old, new].map(|middle| [start, middle, end].concat());
    Document::Config.permits(&old, &new, false, &|_| false).then_some(())?;
    let has_remote = settings(&old).any(|(key, _)| key == "remote.url");
    let may_change = |key: &str| {
        key == "branch.remote"
            || key == "remote.url" && !has_remote
            || SAFE_KEYS.split_whitespace().any(|it| it == key)
    };
    let fixed = |text| Vec::from_iter(settings(text).filter(|(key, _)| !may_change(key)));
    assert_eq!(fixed(&old), fixed(&new));
    Some(())
}

pub fn command_seeds() -> Vec<Vec<u8>> {
    ["~/a/b --c 'd e'", "sh ~f/g", "h/i"].map(Vec::from).into()
}

/// A setting with a slash may be one path with spaces in it, and is protected as such however it splits into words.
pub fn command(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let files = files_of_command(text);
    assert!(!text.contains('/') || expand(text).iter().all(|whole| files.contains(whole)));
    Some(())
}

pub fn path_seeds() -> Vec<Vec<u8>> {
    ["a/.Config/mise.b.toml. ", "GIT~1/hooks", ".claude/worktrees/a/.en\u{200c}vrc"].map(Vec::from).into()
}

/// A protected path stays so in a folder, in other letter case and with an invisible character at its start.
pub fn path(input: &[u8]) -> Option<()> {
    let path = str::from_utf8(input).ok().filter(|path| path.len() <= 255 && is_autorun(path.as_ref()))?;
    for other in [format!("a/{path}"), path.to_ascii_uppercase(), format!("\u{feff}{path}")] {
        assert!(is_autorun(other.as_ref()), "{other:?}");
    }
    Some(())
}
