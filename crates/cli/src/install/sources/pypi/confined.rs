//! Works out what uv or pip needs of the person's settings in order to run in the sandbox.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use mcp_verify_verifier::files;
use url::Url;

use super::index::Index;
use super::logins;
use super::settings::{local_path, pip_files, uv_files, uv_is_offline, uv_no_proxy, uv_table, uv_text};
use crate::base::canonical;
use crate::base::python::name_in;
use crate::install::confined::{Installer, Needs, Printed, Proxies, Workspace};
use crate::install::registries::Python;
use crate::install::sources::{Task, build_network};

/// pip's settings that name files to read. All but the first two are lists.
const PIP_FILES: [&str; 5] = ["cert", "client-cert", "constraint", "build-constraint", "requirement"];
/// uv's variables that name files to read.
const UV_FILES: [&str; 4] = ["UV_CONSTRAINT", "UV_BUILD_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE"];
/// uv's secrets that no install needs.
const UV_SECRETS: [&str; 2] = ["UV_PUBLISH_", "UV_GITHUB_TOKEN"];

/// Artifactory sends only large files from its storage host, and nearly every server depends on this package.
const LARGE_PACKAGE: &str = "pydantic-core";

/// uv or pip, whichever installs from the index.
pub(super) struct Confined<'a> {
    task: Task<'a>,
    pub indexes: Python,
    requirement: &'a str,
    installer: Installer<'a>,
}

impl<'a> Confined<'a> {
    pub fn new(task: Task<'a>, python: &Path, index: &Index, requirement: &'a str) -> Result<Self> {
        // This also holds the indexes to the administrator's floor.
        let indexes = index.registries(task.programs, task.config.floor()?)?;
        let (workspace, granted) = (task.workspace()?, build_network(task.options)?);
        let mut needs = Needs {
            registries: index.places().flat_map(Url::parse).collect(),
            proxies: Proxies::from_variables(&["HTTPS_PROXY", "ALL_PROXY"], &["HTTP_PROXY", "ALL_PROXY"]),
            ..Needs::default()
        };
        needs.read.extend(index.places().filter_map(local_path));
        needs.pass(["XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"]);
        let (name, uses_keyring) = match task.programs.find("uv").filter(|_| index.suits_uv) {
            Some(uv) => ("uv", for_uv(task, &uv, python, index, &workspace, &mut needs)?),
            None => ("pip", for_pip(task, python, index, &workspace, &mut needs)?),
        };
        let mut netrc = String::new();
        if uses_keyring {
            netrc.extend(needs.registries.iter().filter_map(|url| logins::from_keyring(task.programs, url)));
        }
        netrc.push_str(&logins::from_netrc(&needs.hosts(&granted)?));
        needs.set("NETRC", workspace.write("netrc", netrc.as_bytes())?);
        Ok(Self { task, indexes, requirement, installer: Installer::new(name, workspace, needs, granted) })
    }

    /// Runs a command of the installer, which can write only `site`.
    pub fn run(&self, command: &Command, site: &Path) -> Result<Printed> {
        self.installer.run(command, site, || {
            let wanted =
                self.task.options.with.iter().map(String::as_str).chain([self.requirement, LARGE_PACKAGE]);
            let names = wanted.map(name_in);
            let last_of_each_index = |name: String| {
                let files = self.indexes.files(&name).into_iter().flatten();
                files.map(|file| (file.index, file.url)).collect::<BTreeMap<_, _>>().into_values()
            };
            names.flat_map(last_of_each_index).map(|url| self.indexes.client.leads_to(url)).collect()
        })
    }
}

/// Runs a script of ours on an installed tree, with no network and none of the person's settings.
pub(super) fn run_script(task: Task<'_>, command: &Command, root: &Path) -> Result<Printed> {
    let needs = Needs { program: vec![command.get_program().into()], is_offline: true, ..Needs::default() };
    Installer::new("python", task.workspace()?, needs, Vec::new()).run(command, root, Vec::new)
}

/// Adds what pip needs, and says whether it is set to ask a keyring.
fn for_pip(
    task: Task<'_>,
    python: &Path,
    index: &Index,
    workspace: &Workspace<'_>,
    needs: &mut Needs,
) -> Result<bool> {
    // pip may lie in the person's own site folder, of which it gets no more than itself.
    let question = "import importlib.util as u; print(u.find_spec('pip').submodule_search_locations[0])";
    let pip = task.programs.ask_for_path(python, ["-c", question]).with_context(|| {
        format!("there is no uv on PATH, and {} has no pip; install either", python.display())
    })?;
    workspace.link("modules/pip", &pip)?;
    needs.program = vec![python.into()];
    needs.read.extend(pip_files(python).into_iter().chain([pip]));
    let values = PIP_FILES.iter().filter_map(|key| index.pip_setting(key));
    needs
        .read
        .extend(values.flat_map(|value| value.split_whitespace().chain([value])).filter_map(local_path));

    needs.pass_where(|name| name.starts_with("PIP_"));
    needs.set("PYTHONPATH", workspace.path("modules"));
    needs.set("PIP_CACHE_DIR", workspace.path("cache"));
    needs.set("PIP_KEYRING_PROVIDER", "disabled");
    if index.pip_setting("log").is_some() {
        needs.set("PIP_LOG", workspace.path("log"));
    }
    let proxy = index.pip_setting("proxy");
    needs.proxies = needs.proxies.clone().with(proxy, proxy, None);
    Ok(index.pip_setting("keyring-provider").is_some_and(|it| ["import", "subprocess"].contains(&it)))
}

/// Adds what uv needs, and says whether it is set to ask a keyring.
fn for_uv(
    task: Task<'_>,
    uv: &Path,
    python: &Path,
    index: &Index,
    workspace: &Workspace<'_>,
    needs: &mut Needs,
) -> Result<bool> {
    needs.program = vec![behind_shim(task, uv, python)?];
    // uv looks for settings in every folder above its own, and the store is usually below the home folder.
    needs.cwd = Some("/usr".into());
    needs.read.push(python.into());
    let files = uv_files();
    for file in &files {
        // A relative path in a file starts beside that file.
        let relative = index.places().filter(|place| !place.contains(':'));
        needs.read.extend(relative.map(|place| canonical(file.with_file_name(place))));
    }
    needs.read.extend(files);
    let lists: Vec<_> = UV_FILES.iter().flat_map(std::env::var).collect();
    needs.read.extend(lists.iter().flat_map(|list| list.split_whitespace()).filter_map(local_path));
    needs.read.extend(std::env::var_os("SSL_CLIENT_CERT").map(Into::into));

    needs.pass_where(|name| name.starts_with("UV_") && !UV_SECRETS.iter().any(|it| name.starts_with(it)));
    needs.pass(["SSL_CLIENT_CERT"]);
    needs.set("UV_CACHE_DIR", workspace.path("cache"));
    needs.set("UV_KEYRING_PROVIDER", "disabled");
    needs.set("UV_CREDENTIALS_DIR", workspace.path(""));
    if let Some(saved) = logins::saved_by_uv() {
        workspace.write("credentials.toml", &saved)?;
    }

    let (https, http) = (uv_text("https-proxy"), uv_text("http-proxy"));
    if https.is_some() || http.is_some() {
        needs.proxies =
            needs.proxies.clone().with(https.as_deref(), http.as_deref(), uv_no_proxy().as_deref());
        give_settings_without_proxy(index, workspace, needs)?;
    }
    if uv_is_offline() {
        let cache =
            task.programs.ask_for_path(uv, ["cache", "dir"]).context("`uv cache dir` names no folder")?;
        workspace.borrow_cache(&cache, needs)?;
    }
    let provider = std::env::var("UV_KEYRING_PROVIDER").ok();
    Ok(provider.or(uv_text("keyring-provider")).as_deref() == Some("subprocess"))
}

/// No variable or flag outranks a proxy in uv's files, and uv would reach any host through it. So uv gets copies
/// of them without it, and the sandbox's relay uses the proxy.
fn give_settings_without_proxy(index: &Index, workspace: &Workspace<'_>, needs: &mut Needs) -> Result<()> {
    let mut files = uv_files();
    for (variable, folder) in [("XDG_CONFIG_HOME", "user"), ("XDG_CONFIG_DIRS", "system")] {
        let mut table = toml::Table::new();
        if let Some(file) = files.pop() {
            table = uv_table(&file)?;
            table.retain(|key, _| !key.ends_with("-proxy"));
            table.iter_mut().for_each(|(_, value)| make_absolute(value, index, &file));
        }
        workspace.write(&format!("{folder}/uv/uv.toml"), table.to_string().as_bytes())?;
        needs.set(variable, workspace.path(folder));
    }
    needs.env.remove(OsStr::new("UV_CONFIG_FILE"));
    Ok(())
}

/// Respells the folders of packages that a setting names from beside its file.
fn make_absolute(value: &mut toml::Value, index: &Index, file: &Path) {
    match value {
        toml::Value::String(text) if !text.contains(':') && index.places().any(|place| place == text) => {
            *text = canonical(file.with_file_name(&text)).to_string_lossy().into_owned();
        }
        toml::Value::Array(items) => items.iter_mut().for_each(|item| make_absolute(item, index, file)),
        toml::Value::Table(table) => table.iter_mut().for_each(|(_, item)| make_absolute(item, index, file)),
        _ => {}
    }
}

/// Gives uv's own file. The uv on `PATH` may be a version manager's shim, which cannot start in the sandbox.
fn behind_shim(task: Task<'_>, uv: &Path, python: &Path) -> Result<PathBuf> {
    let (real, mut start) = (canonical(uv), [0; 2]);
    files::open_regular(&real)?.read_exact(&mut start)?;
    if real.ends_with("uv") && start != *b"#!" {
        return Ok(real);
    }
    // uv tells the programs that it starts where it is.
    let python = python.to_string_lossy();
    let flags = "run --no-project --no-config --no-cache --no-env-file --offline --python".split(' ');
    let question = flags.chain([&python, "--", &python, "-ISc", "import os; print(os.environ['UV'])"]);
    let found = task.programs.ask_for_path(uv, question);
    found.with_context(|| format!("{} is not uv itself; put uv 0.7 or later on PATH", uv.display()))
}
