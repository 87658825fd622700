//! Helper programs, such as `git` and `kubectl`, that lie outside the system's folders.
//!
//! A `read` grant on a program puts it on the tool's `PATH`, and shares what it needs in order to run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use mcp_verify_verifier::files;

use crate::Profile;
use crate::paths::{self, Resolved};
use crate::runtime::{self, SYSTEM_PATH};
use crate::shebang::{Interpreter, Shebang};
use crate::view::{Access, View};

#[derive(Default)]
pub(crate) struct Programs {
    /// Each program by the name that it has on the tool's `PATH`.
    pub named: BTreeMap<OsString, PathBuf>,
    /// Their interpreters and libraries.
    pub needed: Vec<PathBuf>,
}

impl Programs {
    pub fn granted(profile: &Profile) -> Self {
        let mut programs = Self::default();
        let is_trusted = |found: &Resolved| !profile.cwd.iter().any(|cwd| is_in_project(&found.path, cwd));
        for grant in &profile.read {
            let Some(found) = runtime::configured(profile, grant).ok().filter(is_trusted) else { continue };
            programs.add(grant, &found.path);
            // The person may have granted the file that a link on their `PATH` leads to.
            let entries = own_folders(profile).flat_map(std::fs::read_dir).flatten().flatten();
            let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            for link in links.filter(|link| link.path().canonicalize().is_ok_and(|real| real == found.path)) {
                programs.named.entry(link.file_name()).or_insert_with(|| found.path.clone());
            }
            programs.add_interpreter(profile, &found.path);
        }
        let is_fixed =
            |path: &PathBuf| runtime::require_unwritable(profile, std::slice::from_ref(path)).is_ok();
        programs.needed.retain(is_fixed);
        programs
    }

    fn add(&mut self, named: &Path, real: &Path) {
        self.named.extend(named.file_name().map(|name| (name.into(), real.into())));
        self.add_parts(real, runtime::libraries(real));
    }

    /// Shares parts of the installation whose `bin` holds `program`. A link among them could lead to any of the
    /// person's files, so it must stay inside.
    fn add_parts(&mut self, program: &Path, parts: impl IntoIterator<Item = PathBuf>) {
        let Some(prefix) = program.ancestors().nth(2).and_then(|it| it.canonicalize().ok()) else { return };
        let stays =
            |part: &PathBuf| part.canonicalize().is_ok_and(|it| it.starts_with(&prefix) && it != prefix);
        self.needed.extend(parts.into_iter().filter(stays));
    }

    /// Shares the known runtime that a script names, and the npm package or virtual environment that it starts.
    fn add_interpreter(&mut self, profile: &Profile, script: &Path) -> Option<()> {
        let mut start = Vec::new();
        files::open_regular(script).ok()?.take(Shebang::MAX_BYTES).read_to_end(&mut start).ok()?;
        let line = Shebang::parse(&start)?;
        let Interpreter { program, is_from_env, .. } = line.interpreter();
        let named = match is_from_env {
            true => profile.search_path().find_map(|folder| {
                Some(folder.join(program)).filter(|it| it.is_file() && !folder.ends_with("shims"))
            })?,
            false => Some(PathBuf::from(program)).filter(|path| path.is_absolute())?,
        };
        let interpreter = runtime::named_by_tool(profile, paths::resolve(&named).ok()?).ok()?;
        let environment = named.ancestors().nth(2).filter(|folder| folder.join("pyvenv.cfg").is_file());
        let parts = environment
            .into_iter()
            .flat_map(|folder| ["pyvenv.cfg", "lib", "lib64"].map(|part| folder.join(part)));
        self.add_parts(&named, parts);
        self.add_parts(&interpreter.path, runtime::libraries(&interpreter.path));
        self.needed.extend(runtime::package(script).map(Into::into));
        if is_from_env && !SYSTEM_PATH.iter().any(|system| named.starts_with(system)) {
            self.named.entry(named.file_name()?.into()).or_insert(interpreter.path);
        }
        self.needed.push(named);
        Some(())
    }
}

/// The folders on the person's `PATH`, less the system's, version managers' shims, and any in a project.
pub(crate) fn own_folders(profile: &Profile) -> impl Iterator<Item = PathBuf> {
    let projects: Vec<_> = profile.cwd.iter().cloned().chain(std::env::current_dir()).collect();
    profile.search_path().filter(move |folder| {
        let real = folder.canonicalize().unwrap_or_default();
        !folder.ends_with("shims")
            && !SYSTEM_PATH.iter().any(|system| folder == Path::new(system))
            && !projects.iter().any(|project| is_in_project(&real, project))
    })
}

/// The person's program that a tool lacks, if it is looking at `path` in a search of its `PATH` that will fail.
pub(crate) fn wanted(view: &View, path: &Path) -> Option<PathBuf> {
    let name =
        path.file_name().filter(|_| path.parent() == SYSTEM_PATH.last().map(Path::new) && !path.exists())?;
    let program =
        view.program_folders.iter().map(|folder| folder.join(name)).find(|program| program.is_file())?;
    (!view.allows(&program.canonicalize().ok()?, Access::Read)).then_some(program)
}

/// Hosts start servers in strangers' repositories, but also in the home folder or the root.
fn is_in_project(path: &Path, working: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_else(|| "/".into());
    working.canonicalize().is_ok_and(|working| path.starts_with(&working) && !home.starts_with(&working))
}
