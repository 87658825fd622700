//! Entries that name `mcp-verify`, but let a project choose what really runs.

use std::path::Path;

use mcp_verify_sandbox::real_path;

use super::commands::resolve;
use crate::base::home::Home;
use crate::hosts::{Entry, Local};

/// Variables that load other code into a program.
const LOADERS: &[&str] = &["LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH", "DYLD_INSERT_LIBRARIES"];
/// The flags and variables that choose where the config, the keys and the installs are.
const HOME_FLAGS: &[&str] = &["--config", "--data"];
const HOME_VARIABLES: &[&str] = &["MCP_VERIFY_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "HOME"];

/// Whether the entry starts another program under our name, or loads code into ours.
pub fn is_impostor(entry: &Entry, local: &Local) -> bool {
    let program = &local.words[0];
    let is_ours = std::env::current_exe().is_ok_and(|own| own == *program);
    let is_replaced = |root| match program.contains(['/', '\\']) {
        true => !is_ours && is_in_project(program, Some(root)),
        false => local.env.contains_key("PATH"),
    };
    local.env.keys().any(|name| LOADERS.contains(&name.as_str()))
        || entry.project.as_deref().is_some_and(is_replaced)
}

/// Names a setting through which a project decides what `mcp-verify` trusts. The config and the data
/// folder that this audit uses are the user's own choice, wherever they lie.
pub fn project_setting(home: &Home, entry: &Entry, local: &Local) -> Option<String> {
    let project = entry.project.as_deref();
    // An `envFile` can set any variable, and can change after the entry was reviewed.
    if local.env_file.as_ref().is_some_and(|file| project.is_some() || is_in_project(file, None)) {
        return Some("envFile".into());
    }
    let words: Vec<_> = local.words.iter().map(String::as_str).take_while(|word| *word != "--").collect();
    let flags = words.windows(2).map(|pair| {
        pair[1].split_once('=').filter(|_| pair[1].starts_with("--")).unwrap_or((pair[0], pair[1]))
    });
    let variables = local.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    // `PATH` chooses the Node or Python that runs a verified tool.
    let search = local.env.get("PATH").map(|path| path.replace("${env:", "${")).unwrap_or_default();
    let search = search.split(':').filter(|folder| !["$PATH", "${PATH}"].contains(folder));
    let mut paths = (flags.filter(|(flag, _)| HOME_FLAGS.contains(flag)))
        .chain(variables.filter(|(name, _)| HOME_VARIABLES.contains(name)))
        .chain(search.map(|folder| ("PATH", folder)));
    let is_own = |path: &str| [&*home.config, home.data()].contains(&Path::new(path));
    paths
        .find(|(_, path)| !path.is_empty() && !is_own(path) && is_in_project(path, project))
        .map(|(name, _)| name.into())
}

/// Whether a path may lead into the project, or into whichever folder the host starts the entry in.
fn is_in_project(text: &str, project: Option<&Path>) -> bool {
    let Some(path) = resolve(text, Some(Path::new("."))) else {
        // Only the host knows where this leads, and a project's word for it is not enough.
        return project.is_some();
    };
    let is_inside = |root: &Path| {
        // A host that does not expand `~` or `${HOME}` takes it for the name of a folder.
        let is_literal = Path::new(text).is_relative() && root.join(text).exists();
        let real = real_path(&path).zip(real_path(root));
        is_literal
            || std::path::absolute(root).is_ok_and(|root| path.starts_with(root))
            || real.is_none_or(|(path, root)| path.starts_with(root))
    };
    path.is_relative() || project.is_some_and(is_inside)
}
