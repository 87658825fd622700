//! The folder that a tool starts in by default. It is writable and kept, as part of the tool's state, and
//! has a link for each name at the top of the tree, so that relative paths still find the signed files.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::AtFlags;
use rustix::io::Result;

use super::state::{State, flatten};

const FOLDER: &str = ".working";

/// The endings and names of what Python, Node, Bun, Deno or Java loads from a working folder without being asked.
const CODE_ENDINGS: [&str; 4] = ["py", "pyc", "so", "class"];
const CODE_NAMES: [&str; 7] =
    ["node_modules", "package.json", "tsconfig.json", "bunfig.toml", "deno.json", "deno.jsonc", ".hotspotrc"];

/// Links these `names` of the tree, sets aside what an earlier launch left that would be loaded as code, and
/// returns the folder's path.
pub fn prepare(state: &State<'_>, tree: &Path, names: &BTreeSet<&str>) -> Result<PathBuf> {
    let (folder, _lock) = (&folder_of(state), state.lock()?);
    // Runtimes look for these in the folders above too. A link to the person's own is there by their grant.
    for name in CODE_NAMES.map(Path::new) {
        let granted = state.profile.home.as_ref().map(|home| home.join(name));
        if state.has(name) && (granted.is_none() || state.target(name) != granted) {
            state.set_aside(name)?;
        }
    }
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
            _ if hides_node_module(&name, names) && state.open(&path).is_err() => state.set_aside(&path)?,
            _ => {}
        }
    }
    names.iter().try_for_each(|name| state.link(&folder.join(name), &tree.join(name)))?;
    Ok(state.path.join(folder))
}

/// Tools that share a state folder have different trees, so each needs links of its own.
fn folder_of(state: &State<'_>) -> PathBuf {
    let name = &state.profile.name;
    if state.profile.state.ends_with(name) {
        FOLDER.into()
    } else {
        flatten(format!("{FOLDER}-{name}").as_ref()).into()
    }
}

/// For `node main` or `--require ./main`, Node tries the file `main`, then `main.js`, and only then a folder.
fn hides_node_module(name: &OsStr, signed: &BTreeSet<&str>) -> bool {
    let name = name.to_string_lossy();
    signed.contains(&*format!("{name}.js"))
        || [".js", ".node"].iter().filter_map(|end| name.strip_suffix(end)).any(|stem| signed.contains(stem))
}

fn is_code(name: &OsStr) -> bool {
    let ending = Path::new(name).extension().unwrap_or_default();
    CODE_NAMES.iter().any(|code| name == *code) || CODE_ENDINGS.iter().any(|code| ending == *code)
}

fn is_python_package(state: &State<'_>, folder: &Path) -> bool {
    let is_start =
        |name: &OsStr| [b"__init__.", b"__main__."].iter().any(|it| name.as_encoded_bytes().starts_with(*it));
    match state.names(folder) {
        Ok(names) => names.iter().any(|name| is_start(name)),
        Err(cause) => cause == rustix::io::Errno::ACCESS,
    }
}
