//! Files that a server saves beside its own code.
//!
//! A tool's tree is read-only and is replaced by `update`, so such files belong in its state folder.
//! For a tool with `saves_beside`, Node or Python loads a small module that redirects them there.
//! The module runs inside the sandbox and opens nothing; the tree stays read-only with or without it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use mcp_verify_sandbox::Profile;
use mcp_verify_verifier::files;
use regex::Regex;

use crate::base::home::Home;

/// The folder, within a state folder, that holds the saved files.
pub const FOLDER: &str = ".saved-files";

/// The relative paths that a runtime loads as code, or in which it finds code. They are never saved files,
/// which nothing verifies. Rust, JavaScript and Python all read this pattern, and ignore letter case.
const CODE_NAMES: &str = r"(\.([cm]?[jt]sx?|node|wasm|py[cdw]?|pth|so|dylib|sh|egg|egg-link|egg-info|dist-info)|(^|/)(node_modules|package\.json))(/|$)";

pub fn is_code(file: &Path) -> bool {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?i){CODE_NAMES}")).expect("the pattern is valid"));
    PATTERN.is_match(&file.to_string_lossy())
}

const MODULES: [(&str, &str); 2] =
    [("preload.cjs", include_str!("preload.cjs")), ("sitecustomize.py", include_str!("sitecustomize.py"))];

/// Has the tool's runtime redirect new files below a folder of its tree. The modules must have been
/// [written](write_modules).
pub fn redirect(profile: &mut Profile, home: &Home, tree: &Path, folder: impl AsRef<Path>) {
    // A runtime reports its files by their real paths.
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.components().collect());
    // The folder around a single file is named through that file, so that it moves with a copy of it.
    let code = if tree.is_file() { real(tree).join("..").join(folder) } else { real(&tree.join(folder)) };
    // Such a tool has saved what it names by a relative path with its other files, and must find it there.
    if code == real(tree) {
        profile.cwd.get_or_insert_with(|| code.clone());
    }
    let (modules, saved) = (modules(home), profile.state.join(FOLDER));
    let mut add = |name: &str, separator: &str, value: OsString| {
        let own = profile.env.remove(&OsString::from(name));
        let values: Vec<_> = [value].into_iter().chain(own).collect();
        profile.env.insert(name.into(), values.join(separator.as_ref()));
    };
    let preload = serde_json::Value::from(modules.join(MODULES[0].0).to_string_lossy());
    add("NODE_OPTIONS", " ", format!("--require {preload}").into());
    add("PYTHONPATH", ":", modules.clone().into());
    profile.env.extend([("MCP_TOOL_CODE".into(), code.into()), ("MCP_TOOL_SAVED".into(), saved.into())]);
    profile.env.insert("MCP_TOOL_CODE_NAMES".into(), CODE_NAMES.into());
    profile.read.push(modules);
}

/// Puts this release's modules in the store, where no tool can write.
pub fn write_modules(home: &Home) -> Result<()> {
    for (name, source) in MODULES {
        let path = modules(home).join(name);
        if !files::read(&path, 1).is_ok_and(|found| found == source.as_bytes()) {
            files::write(&path, source.as_bytes())?;
        }
    }
    Ok(())
}

fn modules(home: &Home) -> PathBuf {
    home.store().join(".preload")
}
