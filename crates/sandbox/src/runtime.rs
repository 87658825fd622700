//! Finds the interpreter that runs a tool.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::error::Context;
use crate::paths::{self, Resolved};
use crate::profile::Writable;
use crate::{Error, Profile};

/// The folders from which every tool may run programs.
pub const SYSTEM_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// What a signed link or `#!` line may name outside the system's folders. The list keeps a
/// signed link from exposing any other file.
const INTERPRETERS: [&str; 9] = ["node", "nodejs", "python", "pypy", "deno", "bun", "ruby", "perl", "php"];

/// What programs read from a conda environment, where others read the system's. Its private keys are left out.
const CONDA_SETTINGS: &str = "ssl/openssl.cnf ssl/cacert.pem ssl/cert.pem etc/gitconfig lib/ossl-modules lib/icu \
    share/icu share/zoneinfo share/terminfo share/locale";

/// Returns the operator's `runtime`, or else the first usable program of that name on `PATH`.
pub(crate) fn find(profile: &Profile, name: &str) -> Result<(PathBuf, Resolved), Error> {
    if let Some(runtime) = &profile.runtime {
        return Ok((runtime.clone(), configured(profile, runtime)?));
    }
    let folders = profile.search_path().chain(SYSTEM_PATH.map(PathBuf::from));
    // A shim (pyenv, mise, asdf) picks its runtime by unverified files near the working directory.
    let mut candidates = folders.filter(|folder| !folder.ends_with("shims"));
    let found = candidates.find_map(|folder| {
        let program = folder.join(name);
        let resolved = usable(profile, paths::resolve(&program).ok()?).ok()?;
        Some((program, resolved))
    });
    found.ok_or_else(|| {
        Error::Failed(format!(
            "the runtime {name} is not on PATH (relative entries, shims and folders that a tool can write are \
             skipped); install it, or set `runtime` to its full path"
        ))
    })
}

impl Profile {
    /// The folders on `PATH` that are absolute and that no tool can write.
    pub fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        let folders: Vec<_> = std::env::var_os("PATH").iter().flat_map(std::env::split_paths).collect();
        let writable = self.writable();
        folders.into_iter().filter(move |folder| {
            folder.is_absolute()
                && paths::resolve(folder).is_ok_and(|found| writable.first_of(found.places()).is_none())
        })
    }

    /// Checks a program that is to run outside the sandbox, as an installer does. No tool may be able
    /// to write it, a link that leads to it, or the code that it loads from its own installation.
    pub fn check_unconfined(&self, program: &Path) -> Result<(), Error> {
        let found = configured(self, program)?;
        // A shim starts a runtime from its version manager's folder, and npm loads the rest of its package.
        let manager = program.parent().filter(|folder| folder.ends_with("shims")).and_then(Path::parent);
        let mut loaded = libraries(&found.path);
        loaded.extend(manager.into_iter().chain(package(&found.path)).map(Into::into));
        require_unwritable(self, &loaded)
    }
}

/// The npm package that holds a file.
pub(crate) fn package(file: &Path) -> Option<&Path> {
    let is_package = |path: &&Path| {
        let parent = path.parent().unwrap_or(path);
        let is_scope = parent.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
        parent.ancestors().nth(is_scope.into()).is_some_and(|folder| folder.ends_with("node_modules"))
    };
    file.ancestors().find(is_package)
}

pub(crate) fn configured(profile: &Profile, runtime: &Path) -> Result<Resolved, Error> {
    let resolved = paths::resolve(runtime).context(format_args!("resolve {}", runtime.display()))?;
    usable(profile, resolved)
}

/// Accepts a program outside the tree that signed content, not the operator, has named.
pub(crate) fn named_by_tool(profile: &Profile, program: Resolved) -> Result<Resolved, Error> {
    let configured = profile.runtime.as_ref().and_then(|path| path.canonicalize().ok());
    let allowed = ["/usr", "/bin"].iter().any(|system| program.path.starts_with(system))
        || INTERPRETERS.contains(&base_name(&program.path))
        || configured.as_ref() == Some(&program.path);
    if !allowed {
        return Err(Error::Unsafe(format!(
            "the launch command leads out of the tree to {}, which is no known runtime; \
             if it is one, set `runtime` to it",
            program.path.display()
        )));
    }
    usable(profile, program)
}

/// What a program loads from its own installation: shared libraries, a standard library such as
/// `lib/python3.13`, and parts such as `libexec/git-core`.
/// The folder around them may be a home folder, so it is never listed whole.
pub(crate) fn libraries(runtime: &Path) -> Vec<PathBuf> {
    let prefix = runtime.parent().filter(|folder| folder.ends_with("bin") && !folder.starts_with("/usr"));
    let Some(prefix) = prefix.and_then(Path::parent) else { return Vec::new() };
    let entries =
        ["lib", "lib64"].iter().flat_map(|lib| std::fs::read_dir(prefix.join(lib))).flatten().flatten();
    let is_library = |path: &PathBuf| {
        let is_shared_object =
            path.file_name().and_then(OsStr::to_str).is_some_and(|name| name.contains(".so"));
        let is_standard = !base_name(path).is_empty()
            && base_name(path) == base_name(runtime)
            && (base_name(path) != "python" || path.join("os.py").exists());
        is_standard || is_shared_object && path.is_file()
    };
    let name = base_name(runtime);
    // `share/NAME` is left out, since in `~/.local` it holds the program's data and tokens.
    let parts = [format!("libexec/{name}"), format!("libexec/{name}-core"), format!("share/{name}-core")];
    let is_conda = prefix.join("conda-meta").is_dir();
    let settings = CONDA_SETTINGS.split_ascii_whitespace().filter(|_| is_conda);
    let parts = parts.iter().map(String::as_str).filter(|_| !name.is_empty()).chain(settings);
    let parts = parts.map(|part| prefix.join(part)).filter(|part| part.exists());
    entries.map(|entry| entry.path()).filter(is_library).chain(parts).collect()
}

/// Distributions move Java's settings to `/etc`. Those for remote management can hold passwords.
pub(crate) fn java_settings() -> impl Iterator<Item = PathBuf> {
    let inside = |folder| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let folders = inside(PathBuf::from("/etc")).filter(|folder| base_name(folder) == "java");
    folders.flat_map(inside).filter(|path| path.is_file() || path.ends_with("security"))
}

/// Another tool's grant is judged against that tool's runtime, so it may reach into this one's libraries.
pub(crate) fn require_unwritable(profile: &Profile, libraries: &[PathBuf]) -> Result<(), Error> {
    let Writable(roots) = profile.writable();
    for library in libraries.iter().flat_map(|library| paths::resolve(library)) {
        let overlaps = |root: &&PathBuf| root.starts_with(&library.path) || library.path.starts_with(root);
        if let Some(root) = roots.iter().find(overlaps) {
            let why = format!("a tool can write the runtime's libraries at {}", root.display());
            return Err(Error::Unsafe(format!("{why}; narrow that `write` grant")));
        }
    }
    Ok(())
}

/// A program's name without its version: `python` for `python3.13t`.
pub(crate) fn base_name(program: &Path) -> &str {
    let name = program.file_name().and_then(OsStr::to_str).unwrap_or_default();
    name.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default().trim_end_matches('-')
}

/// Accepts a runtime that is executable and that no tool can replace.
fn usable(profile: &Profile, runtime: Resolved) -> Result<Resolved, Error> {
    let may_run = |file: std::fs::Metadata| {
        cfg_select! {
            unix => file.is_file() && std::os::unix::fs::MetadataExt::mode(&file) & 0o111 != 0,
            _ => file.is_file(),
        }
    };
    if !runtime.path.metadata().is_ok_and(may_run) {
        let shown = runtime.path.display();
        return Err(Error::Failed(format!(
            "the runtime {shown} is not an executable file; install it again"
        )));
    }
    if let Some(place) = profile.writable().first_of(runtime.places()) {
        let why = format!("a tool can write the runtime at {}; narrow that `write` grant", place.display());
        return Err(Error::Unsafe(why));
    }
    Ok(runtime)
}
