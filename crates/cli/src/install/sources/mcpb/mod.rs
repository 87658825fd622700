//! Reads the launch command and settings in an MCPB `manifest.json`.

pub mod archive;
mod arguments;
mod environment;
#[cfg(test)]
pub mod fuzz;
mod variables;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub use arguments::Arguments;

use super::{InstalledTree, Task};
use crate::base::package;
use variables::{expand, scalar};

pub fn is_bundle(root: &Path) -> bool {
    package::json(&root.join("manifest.json")).is_ok_and(|manifest| manifest["server"].is_object())
}

pub(super) fn read(task: Task<'_>, root: &Path) -> Result<InstalledTree> {
    let manifest = package::json(&root.join("manifest.json")).context("a bundle needs a manifest.json")?;
    let text = |value: &Value, name: &str| {
        let found = value.as_str().map(str::to_owned);
        found.with_context(|| format!("the bundle's manifest.json has no `{name}`"))
    };
    let server = &manifest["server"];
    ensure!(
        server["type"] != "uv",
        "a bundle of type uv lacks its dependencies; unpack it, run `uv sync` there, and add the folder"
    );
    let platform = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
    let (general, special) = (&server["mcp_config"], &server["mcp_config"]["platform_overrides"][platform]);
    let setting = |key: &str| if special[key].is_null() { &general[key] } else { &special[key] };
    let mut words = match setting("command") {
        Value::Null => {
            let runtime = server["type"].as_str().filter(|kind| ["node", "python"].contains(kind));
            let entry_point = text(&server["entry_point"], "entry_point")?;
            runtime.map(Into::into).into_iter().chain([entry_point]).collect()
        }
        command => vec![text(command, "command")?],
    };
    if !setting("args").is_null() {
        let args =
            setting("args").as_array().and_then(|args| args.iter().map(scalar).collect::<Option<Vec<_>>>());
        words.extend(args.context("`args` in the bundle's manifest.json is not a list of strings")?);
    }
    let settings = &manifest["user_config"];
    let (command, arguments) = arguments::split(&words, settings)?;
    let mut tree = InstalledTree {
        root: root.into(),
        package: text(&manifest["name"], "name")?,
        version: text(&manifest["version"], "version")?,
        arguments,
        ..InstalledTree::default()
    };
    // A platform's variables are added to the general ones, where its command and arguments replace them.
    let env: BTreeMap<_, _> =
        [general, special].into_iter().filter_map(|part| part["env"].as_object()).flatten().collect();
    for (name, value) in env {
        environment::set(&mut tree, name, scalar(value).map(|value| expand(&value, settings)));
    }
    if root.join(&command[0]).is_file() && !Path::new(&command[0]).is_absolute() {
        make_executable(root, &command[0])?;
    } else if !command[0].contains('/') {
        tree.runtime = Some(task.programs.launch_runtime(&command[0], task.runtime)?);
    }
    tree.command = command;
    Ok(tree)
}

/// Makes the bundle's program executable, since bundles that were packed on Windows have no file modes.
fn make_executable(root: &Path, program: &str) -> Result<()> {
    let path = root.join(program).canonicalize()?;
    ensure!(path.starts_with(root.canonicalize()?), "the bundle's program {program} is outside of it");
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(())
}
