//! Decides which grant to propose for a path that a server's arguments or variables name.

use std::path::{Path, PathBuf};

use crate::base::canonical;
use crate::hosts::{Local, is_secret_name};
pub use crate::tool::grants::excludes_home;
use crate::tool::grants::write_risk;

/// Words in a flag's or variable's name which say that its path is only read, or is written.
const READ: &[&str] = &["config", "cert", "schema", "template", "readonly", "read-only", "read_only"];
const WRITTEN: &[&str] = &["memory", "db", "database", "log", "cache", "output", "store"];
const DATABASES: &[&str] = &["db", "sqlite", "sqlite3", "duckdb"];

/// The rules that apply to every path of one entry.
#[derive(Clone, Copy, Default)]
pub struct GrantPolicy<'a> {
    pub is_read_only: bool,
    /// A host's config that the sandbox does not know, and so does not protect.
    exposed: Option<&'a Path>,
}

pub struct Access {
    pub path: PathBuf,
    pub is_write: bool,
    /// A warning to show before the user agrees.
    pub note: Option<String>,
}

impl<'a> GrantPolicy<'a> {
    pub fn new(local: &Local, exposed: Option<&'a Path>) -> Self {
        Self { exposed, ..Self::of(&local.words, &local.env) }
    }

    pub fn of<'v>(words: &[String], variables: impl IntoIterator<Item = (&'v String, &'v String)>) -> Self {
        let is_switch = |name: &str| name.to_ascii_lowercase().replace(['-', '_'], "").ends_with("readonly");
        let is_on = |value: &str| !["false", "0", "no", ""].contains(&&*value.to_ascii_lowercase());
        let by_flag = words.iter().enumerate().any(|(at, word)| {
            // With a path after it, the flag is about that path alone.
            let next = words.get(at + 1).filter(|next| !next.starts_with('-'));
            let (flag, value) = word.split_once('=').unwrap_or((word, next.map_or("true", |next| next)));
            flag.starts_with("--") && is_switch(flag) && is_on(value) && !value.contains('/')
        });
        let by_variable = variables.into_iter().any(|(name, value)| is_switch(name) && is_on(value));
        Self { is_read_only: by_flag || by_variable, exposed: None }
    }

    /// Whether a server is likely to change what is at `path`, the value of the flag or variable `name`.
    pub fn writes(&self, name: &str, path: &Path) -> bool {
        let is_data = is_database(path) || says(name, WRITTEN);
        !is_only_read(name) && (is_data || path.is_dir() && !self.is_read_only)
    }

    /// Proposes a grant for `path`, which is the value of the flag or variable `name` (empty for a bare
    /// argument). Returns `None` if nothing is there to grant.
    pub fn propose(&self, name: &str, path: &Path, may_be_new: bool) -> Option<Access> {
        let is_written = self.writes(name, path);
        let access = |path: &Path, is_write, note| Some(Access { path: path.into(), is_write, note });
        let shown = path.display();

        if path.is_dir() {
            return match self.write_risk(path) {
                Some(why) => {
                    access(path, false, Some(format!("{shown} {why}, so it is granted for reading only")))
                }
                None if !is_written => access(path, false, None),
                None => access(path, true, Some(format!("it may change or delete anything in {shown}"))),
            };
        }
        // A database's journal and a file that is saved by renaming both need the folder. A log is only
        // appended to.
        let needs_folder =
            is_written && if path.exists() { is_database(path) || !says(name, &["log"]) } else { may_be_new };
        if let Some(folder) =
            path.parent().filter(|it| needs_folder && it.is_dir() && self.write_risk(it).is_none())
        {
            let note = format!(
                "it may read, change or delete anything in {}, to save {shown}; a folder of its own is safer",
                folder.display()
            );
            return access(folder, true, Some(note));
        }
        let note = needs_folder
            .then(|| format!("only {shown} is granted; if it cannot save, give it a folder of its own"));
        access(path, is_written, note).filter(|_| path.exists())
    }

    /// Says why a `write` grant on this folder would reach beyond the sandbox, if it would.
    pub fn write_risk(&self, folder: &Path) -> Option<&'static str> {
        let holds_config =
            self.exposed.is_some_and(|config| canonical(config).starts_with(canonical(folder)));
        write_risk(folder).or(holds_config.then_some("holds this host config"))
    }
}

/// Whether a flag or variable of this name is given a path only to read it.
pub fn is_only_read(name: &str) -> bool {
    is_secret_name(name) || READ.iter().any(|part| name.to_ascii_lowercase().contains(part))
}

pub fn is_database(path: &Path) -> bool {
    path.extension().is_some_and(|own| DATABASES.iter().any(|it| own == *it))
}

fn says(name: &str, words: &[&str]) -> bool {
    name.to_ascii_lowercase().split(['-', '_']).any(|word| words.contains(&word))
}

/// Whether a flag or variable of this name, or an argument with none, may be given a folder.
pub fn names_folder(name: &str) -> bool {
    let endings = ["dir", "directory", "folder", "path", "root", "repo", "repository"];
    name.is_empty() || endings.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending))
}
