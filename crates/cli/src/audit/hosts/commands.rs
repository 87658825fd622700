//! Finds every command that an entry's command line leads to, through shells, wrappers and scripts.
//!
//! We cannot know every wrapper, so any word may start a command and any argument may be a script.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use mcp_verify_sandbox::Shebang;
use mcp_verify_verifier::files;

use super::runners::{file_name, is_runner, program};
use crate::hosts::{expand, has_placeholder};

const SHELLS: &[&str] =
    &["sh", "bash", "zsh", "dash", "ash", "ksh", "fish", "csh", "tcsh", "nu", "cmd", "powershell", "pwsh"];
const SCRIPT_ENDINGS: &[&str] = &[".sh", ".bash", ".zsh", ".fish", ".ps1", ".bat"];
const SEPARATORS: [char; 6] = [';', '|', '&', '`', '(', ')'];

/// The most words after a shell's name in which its script is looked for.
const MAX_SHELL_OPTIONS: usize = 8;
/// The deepest nesting of scripts that is followed. Real wrappers nest two or three deep.
const MAX_DEPTH: usize = 8;
/// The most script text that is followed for one config, which bounds the time that it takes.
const MAX_SCRIPT_BYTES: usize = 4 << 20;
/// What each command adds to that count beside its text, which leaves room for some 30,000.
const COMMAND_BYTES: usize = 128;

#[derive(Default)]
pub struct Commands {
    /// The words of each command. The first command is the entry's own.
    pub all: Vec<Vec<String>>,
    /// Whether a shell runs any of them.
    pub has_shell: bool,
    /// Whether the output of one goes to another.
    pub has_pipe: bool,
    /// Why a part could not be followed, in words that quote no value.
    pub unknown: Option<&'static str>,
}

/// Follows the commands of one config's entries.
#[derive(Default)]
pub struct Follower {
    bytes: usize,
    /// Where the current entry's relative paths start.
    base: Option<PathBuf>,
    scripts: HashSet<PathBuf>,
    found: Commands,
}

/// Where a command was written, which decides how much of it must be known.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// The entry, or the text that it gives a shell.
    Entry,
    /// Any other argument, which may not be a command at all.
    Argument,
    /// A script file, where programs are commonly held in variables.
    File,
}

impl Follower {
    pub fn follow(&mut self, words: &[String], base: Option<PathBuf>) -> Commands {
        (self.base, self.scripts) = (base, HashSet::new());
        self.command(words.to_vec(), Origin::Entry, 0);
        std::mem::take(&mut self.found)
    }

    fn command(&mut self, words: Vec<String>, origin: Origin, depth: usize) {
        // A placeholder's default is what runs unless the person sets the variable.
        let words: Vec<_> = words.into_iter().map(|word| expand(&word, |_| None).unwrap_or(word)).collect();
        let Some(first) =
            words.iter().find(|word| !is_assignment(word) && !["exec", "env"].contains(&word.as_str()))
        else {
            return;
        };
        if origin == Origin::File && ["echo", "printf"].contains(&first.as_str()) {
            return;
        }
        if origin == Origin::Entry && has_placeholder(file_name(first)) {
            self.found.unknown = Some("a variable chooses its program");
        }
        self.found.all.push(words.clone());
        // Elsewhere than at the start, `sh` or `cmd` may be a folder or some option's value.
        let is_given_code = |at: usize| {
            let mut flags =
                words[at + 1..].iter().take(MAX_SHELL_OPTIONS).map(|word| word.to_ascii_lowercase());
            flags.any(|word| is_code_flag(&word) || word.starts_with("-enc") || has_script_ending(&word))
        };
        let shell = (0..words.len()).find(|at| {
            SHELLS.contains(&&*program(&words[*at])) && (words[*at] == *first || is_given_code(*at))
        });
        self.found.has_shell |= shell.is_some() && origin == Origin::Entry;
        self.found.has_pipe |= origin == Origin::Entry && words.iter().any(|word| word == "|");
        let is_powershell = shell.is_some_and(|at| program(&words[at]).starts_with('p'));
        for (at, word) in words.iter().enumerate() {
            let follows_shell = shell.is_some_and(|shell| at > shell);
            let flag = at.checked_sub(1).map(|at| words[at].to_ascii_lowercase()).unwrap_or_default();
            let is_code = follows_shell && is_code_flag(&flag);
            let is_encoded = flag == "-ec" || flag.len() > 1 && "-encodedcommand".starts_with(&flag);
            if follows_shell && is_powershell && is_encoded {
                self.found.unknown = Some("its script is encoded");
            } else if is_code
                || word.contains([' ', '\t', '\n', ';', '|', '&', '`', '(']) && !self.is_file(word)
            {
                let inner = if is_code || origin == Origin::File { origin } else { Origin::Argument };
                // The value of `--stdio=npx pkg` is a command too.
                let text = word.split_once('=').filter(|_| word.starts_with('-')).map_or(&**word, |it| it.1);
                if depth == 0 || is_code || text.contains(char::is_whitespace) {
                    self.script(text, inner, depth + 1);
                }
            } else if word == first || shell == at.checked_sub(1) && follows_shell || has_script_ending(word)
            {
                let is_operand = follows_shell && shell == at.checked_sub(1) && !is_option(word);
                let must_read = is_operand || has_script_ending(word) && (word == first || follows_shell);
                self.file(word, must_read && origin == Origin::Entry, depth);
            }
        }
    }

    fn script(&mut self, text: &str, origin: Origin, depth: usize) {
        if !self.is_within_limits(text.len(), depth) {
            return;
        }
        if origin == Origin::Entry {
            self.found.has_pipe |=
                text.replace("||", "").contains(['|', '`']) || text.contains("$(") || text.contains("<(");
        }
        let text = join_continued_lines(text);
        let lines = text.lines().filter(|line| origin != Origin::File || !line.trim_start().starts_with('#'));
        // A separator inside quotes splits too. That can add a false command, but hides no real one.
        for part in lines.flat_map(|line| line.split(SEPARATORS)) {
            if !self.is_within_limits(COMMAND_BYTES, depth) {
                return;
            }
            let loosely =
                || part.split_whitespace().map(|word| word.trim_matches(['"', '\'']).into()).collect();
            self.command(shlex::split(part).unwrap_or_else(loosely), origin, depth);
        }
    }

    fn is_within_limits(&mut self, bytes: usize, depth: usize) -> bool {
        self.bytes += bytes;
        let is_within = depth <= MAX_DEPTH && self.bytes <= MAX_SCRIPT_BYTES;
        if !is_within {
            self.found.unknown = Some("its scripts are too long or nested too deeply");
        }
        is_within
    }

    /// Follows `word` if it names a shell script.
    fn file(&mut self, word: &str, must_read: bool, depth: usize) {
        // A bare name is a program on `PATH`. Package runners are scripts too, and are known by name.
        if !must_read && !has_script_ending(word) && (!word.contains('/') || is_runner(word)) {
            return;
        }
        let path = resolve(word, self.base.as_deref());
        if path.as_ref().is_some_and(|path| self.scripts.contains(path)) {
            return;
        }
        if !self.is_within_limits(COMMAND_BYTES, depth) {
            return;
        }
        let is_script = |path: &&PathBuf| must_read || has_script_ending(word) || starts_a_shell(path);
        match path.as_ref().filter(is_script).and_then(|path| files::read(path, 1).ok()) {
            Some(bytes) if !bytes.contains(&0) => {
                self.scripts.extend(path);
                self.found.has_shell = true;
                // A shell runs a script in any encoding.
                let text = String::from_utf8_lossy(&bytes);
                self.script(text.trim_start_matches('\u{feff}'), Origin::File, depth + 1);
            }
            _ if must_read => self.found.unknown = Some("the script that starts it cannot be read"),
            _ => {}
        }
    }

    fn is_file(&self, word: &str) -> bool {
        resolve(word, self.base.as_deref()).is_some_and(|path| path.is_file())
    }
}

/// Resolves a word as a path. `base` is the folder that relative paths start from, if that is known.
pub fn resolve(word: &str, base: Option<&Path>) -> Option<PathBuf> {
    let text = expand(word, |name| match name {
        "HOME" | "userHome" => Some("~".into()),
        "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" | "CLAUDE_PLUGIN_ROOT"
        | "extensionPath" | "PWD" => Some(".".into()),
        "/" | "pathSeparator" => Some("/".into()),
        _ => None,
    })?;
    let path = Path::new(&text);
    match path.strip_prefix("~") {
        Ok(rest) => Some(dirs::home_dir()?.join(rest)),
        Err(_) if path.is_absolute() => Some(path.into()),
        Err(_) => Some(base?.join(path).components().collect()),
    }
}

/// Joins each line that ends in a backslash to the next, unless that backslash is escaped or in a comment.
fn join_continued_lines(text: &str) -> String {
    let has_comment = |line: &str| {
        // Only in a comment does one more word change nothing.
        let line = line.replace(SEPARATORS, " ");
        shlex::split(&line).is_some_and(|words| shlex::split(&format!("{line} a")) == Some(words))
    };
    let is_continued = |start: &&str| {
        (start.len() - start.trim_end_matches('\\').len()).is_multiple_of(2) && !has_comment(start)
    };
    let parts =
        |line| str::strip_suffix(line, '\\').filter(is_continued).map_or([line, "\n"], |start| [start, " "]);
    text.lines().flat_map(parts).collect()
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_'))
}

/// Whether a flag gives a shell its script: `-c`, a group such as `-lc`, or a Windows spelling.
fn is_code_flag(flag: &str) -> bool {
    ["/c", "/k", "-command"].contains(&flag)
        || flag.strip_prefix('-').is_some_and(|letters| letters.len() <= 4 && letters.contains('c'))
}

fn is_option(word: &str) -> bool {
    word.starts_with('-') || word.len() == 2 && word.starts_with('/')
}

fn has_script_ending(word: &str) -> bool {
    !word.contains("://") && SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn starts_a_shell(path: &Path) -> bool {
    use std::io::Read;
    let mut start = Vec::new();
    let read =
        files::open_regular(path).and_then(|file| file.take(Shebang::MAX_BYTES).read_to_end(&mut start));
    let line = read.ok().and_then(|_| Shebang::parse(&start));
    line.is_some_and(|line| line.names().any(|name| SHELLS.contains(&&*program(name))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backslash_continues_a_line_only_where_a_shell_would() {
        for (text, joined) in [
            ("a\\\nb", "a b\n"),
            ("a '#'\\\r\nb", "a '#' b\n"),
            ("a \"b #\\\nc\"", "a \"b # c\"\n"),
            ("# a\\\nb", "# a\\\nb\n"),
            ("a;# b\\\nc", "a;# b\\\nc\n"),
            ("a\\\\\nb", "a\\\\\nb\n"),
        ] {
            assert_eq!(join_continued_lines(text), joined);
        }
    }
}
