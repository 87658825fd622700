//! The folder that a tool starts in by default. It is writable and kept, as part of the tool's state, and
//! has a link for each name at the top of the tree, so that relative paths still find the signed files.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::AtFlags;
use rustix::io::Result;

use super::state::State;

const FOLDER: &str = ".working";

/// The endings and names of what Python, Node, Bun, Deno or Java loads from a working folder without being asked.
const CODE_ENDINGS: [&str; 4] = ["py", "pyc", "so", "class"];
const CODE_NAMES: [&str; 7] =
    ["node_modules", "package.json", "tsconfig.json", "bunfig.toml", "deno.json", "deno.jsonc", ".hotspotrc"];

/// Links these `names` of the tree, sets aside what an earlier launch left that would be loaded as code, and
/// returns the folder's path.
pub fn prepare(state: &State<'_>, tree: &Path, names: &BTreeSet<&str>) -> Result<PathBuf> {
    let folder = Path::new(FOLDER);
    state.make(folder)?;
    for name in state.names(folder)? {
        let (path, is_signed) = (folder.join(&name), name.to_str().is_some_and(|name| names.contains(name)));
        match state.target(&path) {
            Some(target) if is_signed && target == tree.join(&name) => {}
            // Such a link leads into the tree of an earlier launch.
            Some(target) if target.is_absolute() && target.ends_with(&name) => {
                state.remove(&path, AtFlags::empty())?
            }
            // Under a plain name, a link could be a Python package that lies elsewhere.
            Some(_) if path.extension().is_none() => state.set_aside(&path)?,
            _ if is_code(&name) || is_python_package(state, &path) => state.set_aside(&path)?,
            _ => {}
        }
    }
    names.iter().try_for_each(|name| state.link(&folder.join(name), &tree.join(name)))?;
    Ok(state.path.join(folder))
}

fn is_code(name: &OsStr) -> bool {
    let ending = Path::new(name).extension().unwrap_or_default();
    CODE_NAMES.iter().any(|code| name == *code) || CODE_ENDINGS.iter().any(|code| ending == *code)
}

fn is_python_package(state: &State<'_>, folder: &Path) -> bool {
    let is_start = |name: &OsStr| name.as_encoded_bytes().starts_with(b"__init__.");
    match state.names(folder) {
        Ok(names) => names.iter().any(|name| is_start(name)),
        Err(cause) => cause == rustix::io::Errno::ACCESS,
    }
}
