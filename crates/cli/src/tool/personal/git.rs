//! A copy of the person's global Git config that holds only settings which are known to be harmless.
//!
//! It is a file and not a set of variables, so that a repository's own config still outranks it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use mcp_verify_verifier::files;

/// These variables set Git's identity, and take precedence over every config file.
pub const VARIABLES: &[&str] =
    &["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL"];

/// Settings that decide what a commit holds or what Git answers. None is a credential or names a program.
const COPIED: &str = "user.name user.email user.useconfigonly author.name author.email committer.name \
    committer.email init.defaultbranch core.autocrlf core.eol core.safecrlf core.quotepath core.abbrev \
    core.filemode core.ignorecase safe.directory status.showuntrackedfiles status.renames diff.algorithm \
    diff.renames diff.context diff.noprefix diff.mnemonicprefix log.date branch.sort tag.sort pull.rebase \
    pull.ff merge.ff merge.conflictstyle push.default i18n.commitencoding i18n.logoutputencoding";

/// The launcher is not confined, so it starts Git only from folders that no tool can write.
const PROGRAMS: &[&str] = &["/usr/bin/git", "/usr/local/bin/git", "/run/current-system/sw/bin/git"];

const HEADER: &str = "# mcp-verify writes this file at each launch, from your own Git settings.\n";

/// Git stops at this depth too.
const MAX_DEPTH: usize = 10;
const MAX_FILES: usize = 100;

struct Copier<'a> {
    git: &'a str,
    state: &'a Path,
    home: &'a Path,
    files: usize,
    /// The real paths of the tool's `write` grants.
    writable: Vec<PathBuf>,
}

/// Writes `.gitconfig` in a tool's state folder, unless the tool or a grant has put another there.
pub fn write_config(state: &Path, home: &Path, write: &[PathBuf]) -> Result<()> {
    let Some(git) = PROGRAMS.iter().find(|git| Path::new(git).is_file()) else { return Ok(()) };
    let own = state.join(".gitconfig");
    let existing = own.symlink_metadata().ok();
    let is_ours = || files::read(&own, 1).is_ok_and(|text| text.starts_with(HEADER.as_bytes()));
    if existing.as_ref().is_some_and(|found| !found.is_file() || !is_ours()) {
        return Ok(());
    }
    let named = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = named("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git");
    let sources = named("GIT_CONFIG_GLOBAL")
        .map_or_else(|| vec![folder.join("config"), home.join(".gitconfig")], |file| vec![file]);

    let writable = write.iter().flat_map(|grant| grant.canonicalize()).collect();
    let mut copier = Copier { git, state, home, files: 0, writable };
    let mut text = copier.ignore_list(&folder.join("ignore"), false)?;
    for source in sources {
        text += &copier.settings(&source, 0, false)?;
    }
    if !text.is_empty() || existing.is_some() {
        replace(&own, format!("{HEADER}{text}").as_bytes())?;
    }
    Ok(())
}

impl Copier<'_> {
    /// Copies the harmless settings of one file, and of those that it includes, in their order.
    /// `is_tool_chosen` says that the tool could have chosen `source`.
    fn settings(&mut self, source: &Path, depth: usize, is_tool_chosen: bool) -> Result<String> {
        if !source.is_file() {
            return Ok(String::new());
        }
        self.files += 1;
        ensure!(
            depth <= MAX_DEPTH && self.files <= MAX_FILES,
            "{} includes too many files",
            source.display()
        );
        let is_tool_chosen = is_tool_chosen || self.is_writable(source, 0);
        let mut command = Command::new(self.git);
        command.args(["config", "--null", "--list", "--no-includes", "--file"]).arg(source);
        let output = command.env_clear().current_dir("/").stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "Git cannot read {}; mend that file", source.display());

        let (mut text, folder) = (String::new(), source.with_file_name(""));
        for setting in String::from_utf8_lossy(&output.stdout).split_terminator('\0') {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            let path =
                value.strip_prefix("~/").map_or_else(|| folder.join(value), |rest| self.home.join(rest));
            if let Some(condition) = key.strip_prefix("includeif.").and_then(|key| key.strip_suffix(".path"))
            {
                // This kind of condition holds an address, and an address can hold a token.
                if !condition.split_once("://").is_some_and(|(_, rest)| rest.contains('@')) {
                    let settings = self.settings(&path, depth + 1, is_tool_chosen)?;
                    text += &self.conditional(condition, &folder, &settings)?;
                }
            } else if key == "include.path" {
                text += &self.settings(&path, depth + 1, is_tool_chosen)?;
            } else if key == "core.excludesfile" {
                text += &self.ignore_list(&path, is_tool_chosen)?;
            } else if let Some((section, name)) = key.split_once('.')
                && COPIED.split_ascii_whitespace().any(|copied| copied == key)
            {
                text += &format!("[{section}]\n\t{name} = {}\n", quoted(value));
            }
        }
        Ok(text)
    }

    /// Copies an `includeIf` with its condition, since people keep a work and a home identity this way.
    fn conditional(&mut self, condition: &str, folder: &Path, settings: &str) -> Result<String> {
        let (kind, pattern) = condition.split_once(':').unwrap_or((condition, ""));
        let pattern = match pattern.split_once('/').filter(|_| kind.starts_with("gitdir")) {
            Some(("~", rest)) => self.home.join(rest),
            Some((".", rest)) => folder.join(rest),
            _ => pattern.into(),
        };
        let (condition, copy) = (format!("{kind}:{}", pattern.display()), self.save(settings.as_bytes())?);
        Ok(format!("[includeIf {}]\n\tpath = {copy}\n", quoted(&condition)))
    }

    /// Copies the global ignore list. Without it, `git add .` would commit the files that the person keeps
    /// out of every repository.
    fn ignore_list(&mut self, source: &Path, is_tool_chosen: bool) -> Result<String> {
        if !source.is_file() {
            return Ok(String::new());
        }
        // The tool could have made this path lead to a key. So it gets the path, and its sandbox decides.
        let list = if is_tool_chosen || self.is_writable(source, 0) {
            quoted(&source.canonicalize()?.to_string_lossy())
        } else {
            self.save(&files::read(source, 1)?)?
        };
        Ok(format!("[core]\n\texcludesfile = {list}\n"))
    }

    /// Whether the tool can write a file, or any folder or link on the way to it.
    fn is_writable(&self, path: &Path, depth: usize) -> bool {
        let is_granted = |real: PathBuf| self.writable.iter().any(|grant| real.starts_with(grant));
        depth > MAX_DEPTH
            || path.ancestors().any(|part| match part.read_link() {
                Ok(target) => self.is_writable(&part.with_file_name(target), depth + 1),
                Err(_) => part.canonicalize().is_ok_and(is_granted),
            })
    }

    /// Saves a new file in the state folder, and returns its path quoted for a Git config.
    fn save(&mut self, content: &[u8]) -> Result<String> {
        self.files += 1;
        let path = self.state.join(format!(".gitconfig-{}", self.files));
        replace(&path, content)?;
        Ok(quoted(&path.to_string_lossy()))
    }
}

/// Writes a file atomically. A link that the tool left at `path` is replaced, and never followed.
fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    draft.write_all(content)?;
    // The tool may run under another account. The state folder keeps everyone else out.
    #[cfg(unix)]
    draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    draft.persist(path)?;
    Ok(())
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
