//! Works out what `npx NAME` runs, which depends on its working folder and on npm's settings there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use mcp_verify_verifier::files;
use serde_json::{Map, Value};
use sha2::{Digest, Sha512};

use super::entry_context::EntryContext;
use crate::base::package;
use crate::hosts::{Package, Role};
use crate::install::{Programs, bin_entries};

/// The files in which runners other than npm name a registry.
const OTHER_SETTINGS: &[(&str, &[&str])] = &[
    ("bun", &["bunfig.toml", ".bunfig.toml", ".config/.bunfig.toml"]),
    ("yarn", &[".yarnrc.yml", ".yarnrc"]),
    ("pn", &["pnpm-workspace.yaml", ".config/pnpm/rc", ".config/pnpm/config.yaml"]),
];

pub enum Resolved {
    /// A program that is installed globally.
    Program(PathBuf),
    Registry {
        /// What npm asks for in the place of `latest`, if the entry names no version.
        tag: Option<String>,
        /// The package's folder in the runner's cache, if it has run before.
        cached: Option<PathBuf>,
    },
}

/// Finds what the entry runs. An error says why `add npm:NAME` would install something else.
pub fn resolve(
    package: &Package,
    node: Option<&Path>,
    context: &EntryContext<'_>,
    programs: &Programs,
) -> Result<Resolved> {
    let name = package.name.as_deref().unwrap_or(&package.specifier);
    // A host that names no folder starts the entry in the open project, which may well be this one.
    let start = context.base().map(Path::to_path_buf).or_else(|| std::env::current_dir().ok());
    let folders: Vec<_> = start.iter().flat_map(|start| start.ancestors()).collect();
    if !["pn", "yarn"].iter().any(|runner| package.runner.name.starts_with(runner)) {
        folders.iter().try_for_each(|folder| require_not_installed(package, name, folder))?;
    }
    let home = dirs::home_dir();
    for (_, names) in OTHER_SETTINGS.iter().filter(|(runner, _)| package.runner.name.starts_with(runner)) {
        for file in folders
            .iter()
            .copied()
            .chain(home.as_deref())
            .flat_map(|it| names.iter().map(|name| it.join(name)))
        {
            let text =
                if file.exists() { files::read_text(&file, 1)?.to_ascii_lowercase() } else { String::new() };
            ensure!(
                !text.contains("registr") && !text.contains("scopes"),
                "{} chooses its registry, and npm does not read that file",
                file.display()
            );
        }
    }

    let (npm, path_variables) = (programs.npm(node)?, path_variables(context));
    let ours = settings(programs.command(&npm)?.current_dir("/"))?;
    let ask = |folder: &Path| settings(programs.command(&npm)?.current_dir(folder).envs(&path_variables));
    let of_entry = if path_variables.is_empty() { ours.clone() } else { ask("/".as_ref())? };
    require_same_registry(&ours, &of_entry)?;
    let mut theirs = of_entry.clone();
    // A workspace uses the `.npmrc` of the project around it, so each one on the way up is checked.
    let others = folders.iter().rev().filter(|folder| Some(**folder) != home.as_deref());
    for file in others.map(|folder| folder.join(".npmrc")).filter(|file| file.exists()) {
        // npm reads a copy, because in the project itself a version manager's shim could run a stranger's
        // program.
        let copy = tempfile::tempdir()?;
        std::fs::write(copy.path().join(".npmrc"), files::read(&file, 1)?)?;
        std::fs::write(copy.path().join("package.json"), "{}")?;
        theirs = ask(copy.path())?;
        require_same_registry(&ours, &theirs)?;
        ensure!(
            ["userconfig", "globalconfig", "cache", "prefix"]
                .iter()
                .all(|key| theirs.get(*key) == of_entry.get(*key)),
            "{} moves npm's own files; pin the package with `mcp-verify add`",
            file.display()
        );
    }

    let text = |key: &str| theirs.get(key).and_then(Value::as_str);
    let is_ours = |registry: &str| {
        text("registry").is_some_and(|own| own.trim_end_matches('/') == registry.trim_end_matches('/'))
    };
    ensure!(
        package.runner.values(Role::Registry).all(is_ours),
        "its `--registry` changes where its package comes from; set that yourself, and use `mcp-verify add`"
    );
    let is_npm = package.runner.name.starts_with("np");
    let global = text("prefix").map(|prefix| Path::new(prefix).join("bin").join(&package.specifier));
    if let Some(program) = global.filter(|program| is_npm && package.bin.is_none() && program.is_file()) {
        return Ok(Resolved::Program(program));
    }
    // npx names the folder after the specifiers as they were written.
    let mut specifiers = package.runner.packages();
    specifiers.extend(package.bin.is_none().then_some(&*package.specifier));
    specifiers.sort_unstable();
    let hash: String =
        Sha512::digest(specifiers.join("\n"))[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    // For a bare name, npx takes the latest release whose `engines` allow this Node.
    let tag = text("tag").filter(|tag| *tag != "latest").or(is_npm.then_some("*"));
    let cached = text("cache").map(|cache| Path::new(cache).join("_npx").join(hash).join("node_modules"));
    // npx records there what a repository's package is called.
    let cached = cached.and_then(|modules| match &package.name {
        Some(name) => Some(modules.join(name)),
        None => {
            let listed = package::json(&modules.with_file_name("package.json")).ok()?;
            Some(modules.join(listed["dependencies"].as_object()?.keys().next()?))
        }
    });
    Ok(Resolved::Registry {
        tag: tag.filter(|_| package.specifier == name).map(Into::into),
        cached: cached.filter(|folder| is_npm && folder.is_dir()),
    })
}

fn require_same_registry(ours: &Map<String, Value>, theirs: &Map<String, Value>) -> Result<()> {
    let is_set = |key: &str| ours.get(key).is_some_and(|value| !value.is_null());
    // npm turns an age into a date, which differs between two runs.
    let chooses = |key: &&String| {
        key.ends_with("registry")
            || *key == "min-release-age"
            || *key == "before" && !is_set("min-release-age")
    };
    match ours.keys().chain(theirs.keys()).filter(chooses).find(|key| ours.get(*key) != theirs.get(*key)) {
        Some(key) => bail!(
            "npm has another `{key}` where it starts, from a project's .npmrc or its own variables; \
             set that yourself, and use `mcp-verify add`"
        ),
        None => Ok(()),
    }
}

/// Fails if `folder` has the package installed, since the runner prefers that to the registry's.
fn require_not_installed(package: &Package, name: &str, folder: &Path) -> Result<()> {
    let manifest = |folder: &Path| package::json(&folder.join("package.json")).unwrap_or_default();
    let program = package.bin.as_ref().unwrap_or(&package.specifier);
    let is_program = package.bin.is_none()
        && (folder.join("node_modules/.bin").join(program).exists()
            || bin_entries(&manifest(folder)).contains_key(program));
    let installed = manifest(&folder.join("node_modules").join(name));
    let is_dependency = match package.version.as_deref() {
        _ if installed.is_null() => false,
        None => package.specifier == name,
        Some(version) if package.is_exact() => installed["version"] == version,
        // A tag is always looked up in the registry, and a range is not.
        Some(version) => !version.starts_with(|first: char| first.is_ascii_alphabetic()),
    };
    ensure!(
        !is_program && !is_dependency,
        "{} runs the {name} that is installed in {}, and not the registry's; pin that with `mcp-verify add`",
        package.runner.name,
        folder.display()
    );
    Ok(())
}

/// Picks the entry's variables that move npm's files. npm gets no others, since a project's config may have
/// set them. Node and version managers load code from `HOME`, so another home becomes npm's paths within it.
fn path_variables(context: &EntryContext<'_>) -> BTreeMap<String, PathBuf> {
    let mut path_variables = BTreeMap::new();
    for (name, value) in context.variables() {
        let (lower, path) = (name.to_ascii_lowercase(), context.path(&value).unwrap_or_else(|| value.into()));
        if name == "HOME" && Some(&path) != dirs::home_dir().as_ref() {
            path_variables.insert("npm_config_userconfig".into(), path.join(".npmrc"));
            path_variables.entry("npm_config_cache".into()).or_insert_with(|| path.join(".npm"));
        } else if name == "PREFIX" {
            path_variables.insert(name.into(), path);
        } else if ["npm_config_cache", "npm_config_prefix"].contains(&&*lower) {
            path_variables.insert(lower, path);
        }
    }
    path_variables
}

fn settings(npm: &mut Command) -> Result<Map<String, Value>> {
    // A project's .npmrc must not send npm to its registry, or have it write or delete logs of its choosing.
    let flags =
        ["config", "list", "--json", "--no-update-notifier", "--no-workspaces", "--logs-dir=/dev/null"];
    let output = npm.args(flags).output().context("cannot start npm")?;
    let listed = serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success());
    listed.context("`npm config list` fails, so it is unknown which registry it uses")
}
