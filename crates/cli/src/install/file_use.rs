//! Estimates where a server keeps files: beside its code, in `HOME` or in its working folder.
//!
//! A trial launch calls no tool, so it does not show this. It is read from the text of the code, which
//! makes it an estimate. It decides what is proposed to the user, and never what the sandbox allows.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use mcp_verify_verifier::files;
use regex::bytes::Regex;
use walkdir::WalkDir;

use super::named_hosts::NamedHosts;
use crate::base::children;

/// A bundled server is one file of up to some tens of megabytes.
const MAX_FILE_MIB: u64 = 64;
/// How far an expression that builds a path is followed.
const MAX_EXPRESSION: usize = 200;

const SOURCES: &[&str] = &["js", "mjs", "cjs", "ts", "mts", "py"];
const NOT_OWN: &[&str] = &["node_modules", "test", "tests", "__tests__", "examples", ".git"];

static ITSELF: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"__dirname|__filename|import\.meta\.(url|dirname|filename)|__file__"));
static HOME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"homedir\b|Path\.home\b|expanduser|env\.HOME|["']HOME["']|["'`]~/|XDG_\w+_HOME|env-paths|user_\w+_(dir|path)\b"#,
    )
});
static WORKING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(process|Path)\.cwd\(\)|getcwd\(\)"));
static READS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"readFile|readdir|existsSync|\bopen\(|read_text|read_bytes|listdir|\.exists\(")
});
static WRITES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"writeFile|appendFile|createWriteStream|writeJ[Ss]|mkdir|makedirs|write_text|write_bytes|FileHandler\(|sqlite3\.connect|shelve\.open|new (Database|JSONFile)|JSONFilePreset|TinyDB\(|\bopen(Sync)?\(.{0,120}?["'][wax][bt+]*["']"#,
    )
});
static GIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"\b(import|from) (git|pygit2|dulwich)\b|["'](git|simple-git|isomorphic-git)["']"#)
});
static TILDE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"starts[Ww]ith\(["'`]~"#));
/// A string that could be a path, or the rest of one after an interpolated folder.
static LITERAL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"["'`}]([\w.~/-][\w.~/ -]{0,79})["'`]"#));
static DATA_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(\./)?[\w.-]*\w(/[\w.-]+)*\.(jsonl?|ndjson|db|sqlite3?|duckdb|txt|csv|log|md|ya?ml|pickle|pkl|dat)$",
    )
});
static DATA_FOLDER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(\./|\.)?(data|db|store|storage|state|notes|memory|cache|logs|sessions)/?$"));

#[derive(Default)]
pub struct FileUse {
    pub reads: bool,
    pub writes: bool,
    pub locates_itself: bool,
    pub uses_git: bool,
    expands_tilde: bool,
    pub uses_home: bool,
    pub uses_working_folder: bool,
    /// Full paths of data that the code may keep beside itself. They need not exist.
    pub beside: BTreeSet<PathBuf>,
    /// Relative paths that it joins to the home folder.
    pub in_home: BTreeSet<PathBuf>,
    /// Every part of a path that is written out in a file which also looks the home folder up.
    pub names: BTreeSet<String>,
    /// Relative paths of data that it may keep in its working folder.
    pub in_working_folder: BTreeSet<String>,
    pub hosts: NamedHosts,
}

impl FileUse {
    /// Scans a folder or a file. Dependencies, tests and virtual environments within it are skipped.
    pub fn of(code: &Path) -> Self {
        let is_own = |entry: &walkdir::DirEntry| {
            let is_other = NOT_OWN.iter().any(|name| entry.file_name() == *name)
                || entry.file_type().is_dir() && entry.path().join("pyvenv.cfg").exists();
            entry.depth() == 0 || !is_other
        };
        let mut found = Self::default();
        for entry in WalkDir::new(code).into_iter().filter_entry(is_own).flatten() {
            let is_source = entry.path().extension().map(|own| SOURCES.iter().any(|known| own == *known));
            if entry.file_type().is_file()
                && is_source != Some(false)
                && let Ok(text) = files::read(entry.path(), MAX_FILE_MIB)
                && (is_source == Some(true) || text.starts_with(b"#!"))
            {
                found.add(entry.path(), &text);
            }
        }
        found
    }

    pub fn saves_beside_itself(&self) -> bool {
        self.locates_itself && (self.writes || self.beside.iter().any(|path| is_new_file(path)))
    }

    /// Whether it needs `HOME` only to expand a `~` in the paths that it is given.
    pub fn only_expands_tilde(&self) -> bool {
        self.expands_tilde && !self.uses_git && self.in_home.iter().all(|path| path.as_os_str().is_empty())
    }

    /// Takes in the text of one file.
    pub fn add(&mut self, file: &Path, text: &[u8]) {
        let (itself, home, writes) = (ITSELF.is_match(text), HOME.is_match(text), WRITES.is_match(text));
        self.reads = self.reads || READS.is_match(text);
        self.writes |= writes;
        self.hosts.add(text);
        self.locates_itself |= itself;
        self.uses_git = self.uses_git || GIT.is_match(text);
        self.expands_tilde |= home && TILDE.is_match(text);
        self.uses_home |= home;
        self.uses_working_folder |= WORKING.is_match(text);

        let mut beside: Vec<_> = joined_to(&ITSELF, text).flatten().collect();
        let mut working: Vec<_> = joined_to(&WORKING, text).flatten().collect();
        for parts in joined_to(&HOME, text) {
            let parts = parts.iter().flat_map(|part| part.split('/'));
            self.in_home.insert(parts.filter(|part| !["", ".", "~", "HOME"].contains(part)).collect());
        }
        if home {
            self.names.extend(literals(text).flat_map(|path| path.split('/')).map(Into::into));
        }
        // A folder is often kept in a variable, far from the names that are joined to it.
        if writes && itself {
            beside.extend(literals(text));
        } else if writes && !home {
            working.extend(literals(text).filter(|path| DATA_FILE.is_match(path.as_bytes())));
        }
        // A call that is given a name directly saves in the working folder, whatever else the file does.
        for call in WRITES.find_iter(text) {
            let arguments = expression(text, call.start()).splitn(2, |byte| *byte == b'(').nth(1);
            let literal = arguments.filter(|it| matches!(it, [b'"' | b'\'', ..]));
            working.extend(literal.and_then(|it| literals(it).next()));
        }
        let beside = beside.into_iter().map(|name| name.trim_start_matches(['.', '/']));
        for name in beside.filter(|name| is_data(name)) {
            self.beside.extend(file.ancestors().skip(1).take(3).map(|folder| folder.join(name)));
        }
        self.in_working_folder.extend(working.into_iter().filter(|name| is_data(name)).map(Into::into));
    }
}

/// The server's own code within a tree, and the folder below which it would save beside that code.
pub struct OwnCode {
    pub code: PathBuf,
    pub folder: PathBuf,
    root: PathBuf,
}

impl OwnCode {
    /// The folder as the value of `saves_beside`. For a tree of one file, `.` is the folder around it.
    pub fn in_tree(&self) -> PathBuf {
        let below = self.folder.strip_prefix(&self.root).ok().filter(|below| !below.as_os_str().is_empty());
        below.unwrap_or(".".as_ref()).into()
    }

    pub fn of(root: &Path, command: &[String]) -> Self {
        let whole = |folder: &Path| Self { code: folder.into(), folder: folder.into(), root: root.into() };
        if root.is_file() {
            return Self { code: root.into(), ..whole(root.parent().unwrap_or(root)) };
        }
        let program = command.iter().rev().map(|word| root.join(word)).find(|path| path.is_file());
        let package = program.as_deref().and_then(|program| {
            let is_package = |folder: &&Path| {
                let parent = folder.parent().unwrap_or(folder);
                let is_scope =
                    parent.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
                if is_scope { parent.parent().unwrap_or(parent) } else { parent }.ends_with("node_modules")
            };
            program.ancestors().take_while(|folder| *folder != root).find(is_package)
        });
        package.map(whole).or_else(|| Self::in_environment(root, command)).unwrap_or_else(|| whole(root))
    }

    /// The module that `python -m`, or a launcher that pip made, starts from a virtual environment.
    fn in_environment(root: &Path, command: &[String]) -> Option<Self> {
        let folder = site_packages(root.join(command.first()?).ancestors().nth(2)?)?;
        let module = match command.iter().position(|word| word == "-m") {
            Some(at) => command.get(at + 1)?.clone(),
            None => {
                let launcher = root.join(command.last()?);
                let is_in_bin = launcher.with_file_name("").ends_with("bin");
                let text = files::read_text(&launcher, 1).ok().filter(|_| is_in_bin)?;
                text.lines()
                    .rev()
                    .find_map(|line| line.trim().strip_prefix("from ")?.split(' ').next())?
                    .into()
            }
        };
        let top = folder.join(module.split('.').next()?);
        let code = [top.with_extension("py"), top].into_iter().find(|path| path.exists())?;
        Some(Self { code, folder, root: root.into() })
    }
}

pub fn site_packages(environment: &Path) -> Option<PathBuf> {
    children(&environment.join("lib"))
        .map(|version| version.join("site-packages"))
        .find(|folder| folder.is_dir())
}

fn is_data(name: &str) -> bool {
    let is_shipped = ["package.json", "README.md", "manifest.json"].iter().any(|known| name.ends_with(known));
    !is_shipped && (DATA_FILE.is_match(name.as_bytes()) || DATA_FOLDER.is_match(name.as_bytes()))
}

/// Whether a path, which the code names, is one that the package does not ship.
fn is_new_file(path: &Path) -> bool {
    path.extension().is_some() && !path.exists()
}

/// For each place where `start` occurs, the strings of the expression that it begins.
fn joined_to<'a>(start: &'a Regex, text: &'a [u8]) -> impl Iterator<Item = Vec<&'a str>> {
    start.find_iter(text).map(|found| literals(expression(text, found.start())).collect())
}

/// The text up to the end of the statement. A line that ends in a comma or a bracket goes on.
fn expression(text: &[u8], from: usize) -> &[u8] {
    let rest = &text[from..text.len().min(from + MAX_EXPRESSION)];
    let goes_on = |at: usize| rest[..at].trim_ascii_end().last().is_some_and(|last| b",(".contains(last));
    let end = (0..rest.len()).find(|at| rest[*at] == b';' || rest[*at] == b'\n' && !goes_on(*at));
    &rest[..end.unwrap_or(rest.len())]
}

fn literals(text: &[u8]) -> impl Iterator<Item = &str> {
    LITERAL.find_iter(text).flat_map(|found| str::from_utf8(&text[found.start() + 1..found.end() - 1]))
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("the pattern is valid")
}
