//! The names under which other programs look for code or commands to run.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The settings folders of MCP hosts and editors. People keep data in these too, so a grant that names a
/// path inside one is honoured, except for what [`FILES`] lists.
const FOLDERS: &str = ".agent .agents .amazonq .amp .augment .claude .claude-plugin .cline .codeium .codex \
    .continue .copilot .crush .cursor .devcontainer .devin .factory .fleet .gemini .goose .helix .idea .junie \
    .kilocode .kiro .opencode .qwen .roo .run .theia .trae .vs .vscode .windsurf .zed";

/// Files, and folders with all that they hold. A `*` stands for any part of one name.
const FILES: [&str; 5] = [
    // MCP hosts.
    ".mcp.json .claude.json .claude/settings.json .claude/settings.local.json .claude/hooks .cursor/hooks.json \
     .clinerules/hooks .github/hooks .github/copilot .github/mcp.json .github/agents .aider.conf.yml \
     .crush.json crush.json opencode.json opencode.jsonc",
    // Editors.
    ".vscode/settings.json .vscode/tasks.json .vscode/launch.json *.code-workspace *.sublime-project \
     .devcontainer.json .dir-locals.el .dir-locals-2.el .emacs .emacs.d .exrc .lazy.lua .nvim.lua .nvimrc \
     .lvimrc .vim .vimrc .config/nvim",
    // Version control, and the programs that manage Git's hooks. A repository's own files are in `git`.
    ".gitconfig .config/git commondir config.worktree .githooks .husky .huskyrc* .config/husky .lefthook \
     .lefthook-local .lefthook*.y*ml lefthook*.y*ml .lefthook*.toml lefthook*.toml .lefthook*.json \
     lefthook*.json .pre-commit-config.y*ml .hgrc .hg/hgrc .jj/repo/config.toml",
    // What a shell loads on entering a folder.
    ".envrc .envrc.* .direnv .direnvrc .config/direnv .autoenv* .mise.toml .mise.*.toml mise.toml mise.*.toml \
     .mise mise/config*.toml mise/conf.d .config/mise .config/mise*.toml .rtx.toml .tool-versions .rvmrc",
    // What a shell or a session loads when it starts.
    ".profile .bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases .bash_completion .zshenv \
     .zshrc .zprofile .zlogin .zlogout .oh-my-zsh .kshrc .mkshrc .cshrc .tcshrc .login .logout .xonshrc \
     .config/fish .config/nushell .config/powershell .tmux.conf .config/tmux .xinitrc .xprofile .xsession \
     .xsessionrc .pam_environment .config/environment.d .config/autostart .config/autostart-scripts \
     .config/plasma-workspace .config/systemd .local/bin .local/share/systemd .local/share/applications \
     .local/share/dbus-1 .local/share/bash-completion .ssh/config .ssh/rc .ssh/authorized_keys",
];

/// Hosts check out whole projects under this name in their settings folders.
pub const WORKTREES: &str = "worktrees";

struct Pattern {
    parts: Vec<String>,
    /// The path as it is spelled on disk.
    path: PathBuf,
    is_settings_folder: bool,
}

/// Patterns that match at any depth.
#[derive(Default)]
pub struct Names {
    /// By their first name, so that judging a path does not try every pattern.
    literal: HashMap<String, Vec<Pattern>>,
    /// Those with a `*` in their first name.
    wild: Vec<Pattern>,
}

impl Names {
    /// The built-in patterns, and these relative paths.
    pub fn new(more: &[PathBuf]) -> Self {
        let mut names = Self::default();
        FOLDERS.split_ascii_whitespace().for_each(|folder| names.push(folder.as_ref(), true));
        let files = FILES.iter().flat_map(|list| list.split_ascii_whitespace()).map(Path::new);
        files.chain(more.iter().map(PathBuf::as_path)).for_each(|file| names.push(file, false));
        names
    }

    /// Whether a path is, or lies in, something that a pattern names. Its first `granted` parts are the grant.
    pub fn cover(&self, path: &[String], granted: usize) -> bool {
        (0..path.len()).any(|start| {
            self.starting(&path[start]).any(|pattern| {
                let end = start + pattern.parts.len();
                let is_exempt = end < granted || path.get(end).is_some_and(|next| next == WORKTREES);
                path.get(start..end).is_some_and(|names| all_match(&pattern.parts, names))
                    && !(pattern.is_settings_folder && is_exempt)
            })
        })
    }

    /// Whether a path is itself something that a pattern names.
    pub fn end_at(&self, path: &[String]) -> bool {
        (0..path.len()).map(|start| &path[start..]).any(|tail| {
            self.starting(&tail[0])
                .any(|pattern| tail.len() == pattern.parts.len() && all_match(&pattern.parts, tail))
        })
    }

    /// Whether a path ends with the beginning of a pattern, as `.config` begins `.config/autostart`.
    pub fn begin_at(&self, path: &[String]) -> bool {
        (0..path.len()).map(|start| &path[start..]).any(|tail| {
            self.starting(&tail[0])
                .any(|pattern| tail.len() < pattern.parts.len() && all_match(&pattern.parts, tail))
        })
    }

    /// What is left of each pattern that starts with this normalized name.
    pub fn after<'a>(&'a self, name: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
        self.starting(name).map(|pattern| pattern.path.iter().skip(1).collect())
    }

    /// Adds a relative path, unless it is among the patterns already.
    pub fn insert(&mut self, path: &Path) {
        let wanted = parts(path);
        if wanted.first().is_some_and(|first| self.starting(first).all(|known| known.parts != wanted)) {
            self.push(path, false);
        }
    }

    fn starting<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Pattern> {
        let wild = self.wild.iter().filter(move |pattern| matches(&pattern.parts[0], name));
        self.literal.get(name).into_iter().flatten().chain(wild)
    }

    fn push(&mut self, path: &Path, is_settings_folder: bool) {
        let parts = parts(path);
        let list = match parts.first() {
            Some(first) if first.contains('*') => &mut self.wild,
            Some(first) => self.literal.entry(first.clone()).or_default(),
            None => return,
        };
        list.push(Pattern { parts, path: path.into(), is_settings_folder });
    }
}

/// The normalized names that make up a path.
pub fn parts(path: &Path) -> Vec<String> {
    path.iter().map(normalize).collect()
}

/// One spelling for all the names that some file system takes for the same. Letter case and invisible
/// characters are ignored by several, and those from Windows drop trailing dots and have short names.
pub fn normalize(name: &OsStr) -> String {
    let name = name.to_string_lossy();
    let name = name.trim_end_matches(['.', ' ']);
    let is_visible = |letter: &char| {
        !matches!(letter, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
            && !matches!(letter, '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
    };
    let normalized = match name.is_ascii() {
        true => name.to_ascii_lowercase(),
        false => name.chars().filter(is_visible).collect::<String>().to_uppercase().to_lowercase(),
    };
    if normalized == "git~1" { ".git".into() } else { normalized }
}

fn all_match(patterns: &[String], names: &[String]) -> bool {
    patterns.iter().zip(names).all(|(pattern, name)| matches(pattern, name))
}

fn matches(pattern: &str, name: &str) -> bool {
    if !pattern.starts_with('*') && pattern.as_bytes().first() != name.as_bytes().first() {
        return false;
    }
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let Some(name) = name.strip_prefix(start) else { return false };
    if !rest.contains('*') {
        return name.ends_with(rest);
    }
    (0..=name.len()).any(|skipped| name.get(skipped..).is_some_and(|tail| matches(rest, tail)))
}

#[cfg(test)]
mod tests {
    use super::{Names, parts};

    #[test]
    fn a_name_is_known_at_any_depth_and_in_any_spelling() {
        let names = Names::new(&[]);
        let covers =
            |path: &str, grant: &str| names.cover(&parts(path.as_ref()), parts(grant.as_ref()).len());
        for path in
            [".envrc", "a/b/.EnvRC", ".envrc. ", ".v\u{17f}code/x", ".mc\u{200c}p.json", "mise.dev.toml"]
        {
            assert!(covers(&format!("/p/{path}"), "/p"), "{path}");
        }
        for path in
            ["envrc", ".env", "Makefile", ".config/app.toml", ".claude/worktrees/a/main.rs", "promise.toml"]
        {
            assert!(!covers(&format!("/p/{path}"), "/p"), "{path}");
        }
        assert!(covers("/p/.claude/worktrees/a/.envrc", "/p"));
        assert!(!covers("/p/.claude/notes/a", "/p/.claude/notes"));
        assert!(covers("/p/.claude/hooks/a", "/p/.claude/hooks/a"));
    }
}
