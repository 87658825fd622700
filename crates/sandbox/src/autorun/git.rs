//! What Git runs from a repository's own folder, and which changes there add no command.

use std::collections::HashSet;
use std::path::Path;

use super::PathClass;
use super::git_config::settings;
use super::names::normalize;

/// The entries of a repository's folder that can hold commands.
const COMMAND_ENTRIES: [&str; 7] =
    ["config", "hooks", "rebase-merge", "sequencer", "remotes", "branches", "worktrees"];

/// The keys that `init`, `clone`, `branch`, `config user.name`, `revert` and `cherry-pick` write. None of them
/// names a program.
pub const SAFE_KEYS: &str = "core.repositoryformatversion core.filemode core.logallrefupdates \
    core.ignorecase core.symlinks core.precomposeunicode core.autocrlf extensions.objectformat \
    extensions.refstorage user.name user.email branch.merge branch.rebase branch.description \
    branch.vscode-merge-base remote.fetch remote.tagopt pull.rebase pull.ff push.default init.defaultbranch \
    options.no-commit options.edit options.signoff options.record-origin options.allow-ff options.mainline \
    options.allow-empty options.allow-empty-message options.keep-redundant-commits options.drop-redundant-commits";

/// A tool may not make a config larger than this, which is far below the size at which it is no longer read.
const MAX_CONFIG_BYTES: usize = 1 << 20;

/// The steps of a rebase, less `exec`.
const SAFE_STEPS: &str = "pick p reword r edit e squash s fixup f drop d break b label l reset t merge m \
    update-ref u noop";

/// The hooks of githooks(5).
pub const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit \
    prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update \
    proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite \
    sendemail-validate fsmonitor-watchman post-index-change";

/// A file that Git replaces whole in ordinary work, and whose new text can therefore be checked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Document {
    Config,
    RebaseSteps,
}

impl Document {
    /// Whether replacing `old` with `new` leaves the commands that Git runs as they were. `is_own` says
    /// that the tool wrote all of `old`, and `is_fixed` whether no tool can swap the repository at a path.
    pub fn permits(self, old: &str, new: &str, is_own: bool, is_fixed: &dyn Fn(&str) -> bool) -> bool {
        match self {
            Self::Config => {
                // A changed address would redirect the person's next push, so only a first one may be set.
                let may_add = is_own || !settings(old).any(|(key, _)| key == "remote.url");
                let may_set = |address: &str| may_add && is_safe_address(address, is_fixed);
                let is_too_large = new.len() > old.len().max(MAX_CONFIG_BYTES);
                !is_too_large
                    && significant_lines(old, is_own, &may_set) == significant_lines(new, is_own, &may_set)
            }
            Self::RebaseSteps => new
                .lines()
                .filter_map(|line| line.split_ascii_whitespace().next())
                .all(|step| step.starts_with('#') || is_listed(SAFE_STEPS, step)),
        }
    }
}

/// Classifies a path that lies in a repository's own folder, given its normalized names from there on.
pub fn classify(inside: &[String]) -> PathClass {
    match inside.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["config"] | ["sequencer", "opts"] => PathClass::Checked(Document::Config),
        ["rebase-merge", "git-rebase-todo"] => PathClass::Checked(Document::RebaseSteps),
        ["hooks" | "rebase-merge" | "sequencer" | "remotes" | "branches"] => PathClass::Container,
        // A linked worktree takes its config from whatever folder lies two levels above its own.
        ["worktrees"] | ["worktrees", _] => PathClass::Container,
        ["hooks", name] if name.ends_with(".sample") => PathClass::Ordinary,
        // `remotes` and `branches` are older places for a remote's address.
        ["hooks" | "remotes" | "branches", ..] | ["rebase-merge", "strategy"] => PathClass::Protected,
        _ => PathClass::Ordinary,
    }
}

/// Whether Git would take a folder for a repository's own, now or once it is filled.
pub fn is_repository(folder: &Path) -> bool {
    is_named_as_repository(folder) || has_markers(|name| holds(folder, name))
}

/// Whether making or removing this entry would turn a folder with a config or hooks into a repository, or
/// back. Otherwise a tool could write those first, and complete the repository afterwards.
pub fn decides_repository(path: &Path) -> bool {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name().map(normalize)) else { return false };
    let is_with = |present| {
        has_markers(|marker| if marker.eq_ignore_ascii_case(&name) { present } else { holds(folder, marker) })
    };
    matches!(&*name, "head" | "objects" | "commondir")
        && !is_named_as_repository(folder)
        && is_with(true) != is_with(false)
        && COMMAND_ENTRIES.iter().any(|entry| holds(folder, entry))
}

/// Every line that is not plainly harmless, with the header above it. This does not try to parse all that
/// Git does: a line in any unusual form is significant, and so must stay exactly as it is.
fn significant_lines<'a>(
    text: &'a str,
    is_own: bool,
    may_set: &dyn Fn(&str) -> bool,
) -> Vec<(&'a str, &'a str)> {
    let (mut remotes, mut tracking) = (HashSet::from(["."]), Vec::new());
    let (mut header, mut is_continued, mut found) = ("", false, Vec::new());
    for written in text.lines() {
        // Spaces can be part of a value, or decide whether a backslash continues it, so a line is compared as written.
        let line = if is_continued { written } else { written.trim_matches([' ', '\t']) };
        let is_simple = !is_continued && !line.contains(['\\', '\r', '\0']);
        let is_harmless = if line.trim_start().starts_with('[') {
            header = if is_simple { line } else { "" };
            section_of(header).is_some()
        } else if let Some((key, value)) = setting_of(header, line).filter(|_| is_simple) {
            match &*key {
                "remote.url" => {
                    remotes.extend(header.split('"').nth(1));
                    may_set(value)
                }
                "branch.remote" => {
                    tracking.push((header, value));
                    true
                }
                // It decides where a relative `core.hooksPath` starts.
                "core.bare" => is_own,
                key => is_listed(SAFE_KEYS, key),
            }
        } else {
            is_simple && line.is_empty()
        };
        if !is_harmless {
            found.push((header, written));
        }
        is_continued = line.ends_with('\\');
    }
    // Git takes a name that is no remote's for an address or a path.
    let is_named = |remote: &str| {
        remotes.contains(remote) && !remote.starts_with('/') && !remote.contains(['#', ';', ' ', '\t'])
    };
    found.extend(tracking.into_iter().filter(|(_, remote)| !is_named(remote)));
    found
}

/// The section of a line that is exactly `[section]` or `[section "name"]`.
fn section_of(header: &str) -> Option<&str> {
    let inside = header.strip_prefix('[')?.strip_suffix(']')?;
    let (section, name) = inside.split_once(" \"").unwrap_or((inside, "\""));
    let is_simple = !name.strip_suffix('"')?.contains('"');
    (is_simple && section.bytes().all(|byte| byte.is_ascii_alphabetic())).then_some(section)
}

/// The `section.key` of a line, in lower case, and its value as it is written.
fn setting_of<'a>(header: &str, line: &'a str) -> Option<(String, &'a str)> {
    let (key, value) = line.split_once('=')?;
    let key = format!("{}.{}", section_of(header)?, key.trim_end_matches([' ', '\t']));
    Some((key.to_ascii_lowercase(), value.trim_start_matches([' ', '\t'])))
}

/// Whether a push to an address runs nothing that a tool wrote. A push to a path runs the hooks there, and
/// `helper::address` starts a program.
fn is_safe_address(address: &str, is_fixed: &dyn Fn(&str) -> bool) -> bool {
    let is_remote = address.split_once(':').is_some_and(|(start, rest)| match rest.starts_with("//") {
        true => matches!(start, "https" | "http" | "ssh" | "git"),
        false => !start.contains('/') && !rest.starts_with(':'),
    });
    !address.contains(['"', '#', ';', '\t']) && (is_remote || is_fixed(address))
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

fn is_named_as_repository(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| normalize(name).ends_with(".git"))
}

fn has_markers(holds: impl Fn(&str) -> bool) -> bool {
    holds("HEAD") && (holds("objects") || holds("commondir"))
}

fn holds(folder: &Path, name: &str) -> bool {
    folder.join(name).symlink_metadata().is_ok()
}

#[cfg(test)]
mod tests {
    use super::Document;

    const OLD: &str = "[core]\n\tbare = false\n\thooksPath = /dev/null\n[remote \"origin\"]\n\turl = a:b\n\
                       [alias]\n\tx = !echo \\\n  hello\n";

    fn permits(old: &str, new: &str) -> bool {
        Document::Config.permits(old, new, false, &|path| path == "/fixed")
    }

    #[test]
    fn a_first_remote_is_another_machine_or_a_folder_that_no_tool_can_swap() {
        let with = |address: &str| permits("", &format!("[remote \"origin\"]\nurl = {address}\n"));
        for address in ["https://a.test/b", "ssh://a.test/b", "git@a.test:b/c", "/fixed"] {
            assert!(with(address), "{address}");
        }
        for address in ["", "folder", "/other", "./a:b", "file:///other", "ext::sh", "a #:b", "[a/b]:c"] {
            assert!(!with(address), "{address}");
        }
    }

    #[test]
    fn a_config_may_gain_and_lose_only_settings_that_name_no_program() {
        let with = |more: &str| permits(OLD, &format!("{OLD}{more}"));
        assert!(with("[branch \"a/b\"]\n\tremote = origin\n\tmerge = refs/heads/a\n[user]\r\n name = N\r\n"));
        for more in [
            "[core]\nfsmonitor = x\n",
            "[core] fsmonitor = x\n",
            "[user \"]\"] [core \"]\nname = x\n",
            "name = !x\n",
            "[user]\nname = a\\\n[user]\n",
            "[user]\nname = a\r[core]\rpager = x\n",
            "[include]\npath = x\n",
            "[remote \"origin\"]\nurl = c:d\n",
            "[branch \"main\"]\nremote = c:d\n",
            "[branch \"main\"]\nremote = folder\n",
            "[remote \"folder\"]\ntagopt = --tags\n[branch \"main\"]\nremote = folder\n",
        ] {
            assert!(!with(more), "{more}");
        }
        for (from, to) in
            [("\thooksPath = /dev/null\n", ""), ("\\\n", "\\\n[user]\n"), ("[alias]", "[pager]")]
        {
            assert!(!permits(OLD, &OLD.replace(from, to)), "{from}");
        }
    }

    #[test]
    fn only_the_tools_own_repository_may_become_bare_and_none_may_be_padded() {
        let bare = OLD.replace("bare = false", "bare = true");
        assert!(!permits(OLD, &bare) && Document::Config.permits(OLD, &bare, true, &|_| false));
        let padded = |lines: usize| format!("{OLD}{}", "\n".repeat(lines));
        assert!(permits(OLD, &padded(1000)) && !permits(OLD, &padded(1 << 20)));
    }

    #[test]
    fn white_space_hides_no_change() {
        let continued = "[core]\nhooksPath = a\\\nb\n";
        assert!(permits(continued, continued) && !permits(continued, &continued.replace("\nb", "\n b")));
        assert!(!permits(&continued.replace("\\\n", "\\ \n"), continued));
        let old = "[user]\n\r[alias]\n";
        assert!(
            permits(old, &format!("{old}[user]\nname = a\n")) && !permits(old, &format!("{old}name = !a\n"))
        );
    }
}
