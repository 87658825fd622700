//! Turns a source, such as a package's name, into a pinned, signed and configured tool.
//!
//! [`prepare`] and [`prepare_update`] install and inspect, and change nothing that is trusted. Their
//! [`Candidate`] is shown to the user, and then committed or dropped.

pub mod access;
pub mod ages;
mod candidate;
mod compile_cache;
mod config_table;
mod confined;
mod file_use;
mod installer;
mod local_key;
mod named_hosts;
pub mod non_secret;
mod pending;
mod programs;
pub mod propose;
pub mod provenance;
mod publisher;

pub mod registries;
mod release;
pub mod remote;
mod removal;
mod source_lines;
pub mod sources;
pub mod sync;
mod update;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};

pub use candidate::{Candidate, Reach, TrialFailed, concerns};
pub use file_use::{FileUse, OwnCode, site_packages};
pub use pending::Pending;
pub use programs::Programs;
#[cfg(test)]
pub use publisher::fuzz as publisher_fuzz;
pub use removal::Removal;
pub use sources::npm::{bin_entries, command_for};
pub use update::{Current, Target, prepare_update};

use crate::config::{Config, ToolName};
use crate::store::{Options, Recipe, Source};
use crate::tool::grants::Grants;
use candidate::Download;
use config_table::Change;

pub struct Request {
    pub source: Source,
    pub options: Options,
    pub name: Option<ToolName>,
    pub grants: Grants,
    pub args: Vec<String>,
    /// Variables that are written to the config, and so must not be secret.
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    /// The folder of the tree below which new files go to the state folder. By default the code decides.
    pub saves_beside: Option<PathBuf>,
    /// Another tool's state folder, to share.
    pub state: Option<String>,
    /// The interpreter, in place of the one on `PATH`.
    pub runtime: Option<PathBuf>,
    pub trial: Trial,
}

/// What the trial launch gets beyond the config. None of it is stored.
#[derive(Default)]
pub struct Trial {
    /// Values for `pass_env` variables.
    pub env: BTreeMap<String, String>,
    /// Arguments that the host will pass after `run NAME --`.
    pub args: Vec<String>,
    /// The secrets among those values, which are kept out of what is printed.
    pub secrets: Vec<String>,
    pub explain: bool,
}

impl Request {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            options: Options::default(),
            name: None,
            grants: Grants::default(),
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            saves_beside: None,
            state: None,
            runtime: None,
            trial: Trial::default(),
        }
    }

    /// The name that the tool would get, if no other has it.
    pub fn free_name(&self, config: &Config) -> Result<ToolName> {
        let name = self.name.clone().map_or_else(|| self.source.default_name(), Ok)?;
        require_free(config, &name).map(|()| name)
    }
}

/// Installs a tool, and leaves its trial launch to the caller. `adjust` sees the installed code first. It can
/// change the request, and add notes.
pub fn prepare(
    config: &Config,
    programs: &mut Programs,
    request: &mut Request,
    adjust: impl FnOnce(&mut Request, &OwnCode, &FileUse, &mut Vec<String>) -> Result<()>,
) -> Result<Candidate> {
    let home = &config.home;
    let name = request.free_name(config)?;
    let recipe = Recipe { source: request.source.clone(), options: request.options.clone() };
    let floor = config.floor()?;
    request.grants.check_floor(floor)?;
    request.cwd.iter().try_for_each(|cwd| floor.check_outside(cwd))?;
    programs.add_writable(&request.grants.write);
    programs.waived.clone_from(&request.grants.waive);
    let kept = Pending::find(home, name.as_str()).and_then(|it| it.reuse(home, &recipe, &request.runtime));
    let (install, mut tree) = kept
        .map_or_else(|| sources::install(config, programs, &name, &recipe, request.runtime.as_deref()), Ok)?;
    let download = Download {
        runtime: request.runtime.clone(),
        tree: serde_json::to_value(&tree)?,
        ..Download::default()
    };
    request.args = tree.arguments.fill(std::mem::take(&mut request.args), &mut tree.notes);
    let own = OwnCode::of(&tree.root, &tree.command);
    let used = FileUse::of(&own.code);
    if used.saves_beside_itself() {
        request.saves_beside = Some(own.in_tree());
    }
    adjust(request, &own, &used, &mut tree.notes)?;
    programs.add_writable(&request.grants.write);
    // A server that expands `~` compares the result with the folders that it was given, so it needs the real
    // `HOME`.
    let granted = request.grants.read.iter().chain(&request.grants.write).flat_map(std::path::absolute);
    if let Some(own_home) = dirs::home_dir().filter(|_| used.only_expands_tilde())
        && granted.into_iter().any(|path| path.starts_with(&own_home))
    {
        tree.env.insert("HOME".into(), config_table::absolute(own_home)?);
    }
    let suggested = tree.env.iter().filter(|(variable, _)| !request.env.contains_key(*variable));
    tree.notes.extend(suggested.map(|(variable, value)| format!("`env` gets {variable}={value}")));
    let change = Change::Add(config_table::new_table(request, &mut tree)?);
    let mut candidate = Candidate::scan(home, name, install, recipe, tree, change)?;
    (candidate.download, candidate.named_hosts) = (download, used.hosts.ranked(candidate.manifest.name()));
    candidate.named_hosts.retain(|host| host.check_floor(floor).is_ok());
    if request.saves_beside.is_some() {
        crate::tool::saved_files::write_modules(home)?;
        candidate.notes.push("files that it saves beside its code go to its state folder".into());
    }
    if home.states().join(candidate.name.as_str()).exists() {
        candidate.notes.push("it inherits the state folder of an earlier tool of this name".into());
    }
    Ok(candidate)
}

fn require_free(config: &Config, name: &ToolName) -> Result<()> {
    ensure!(
        !config.file.tools.contains_key(name),
        "there is already a tool {name}; run `mcp-verify update {name}`, or choose another --name"
    );
    Ok(())
}
