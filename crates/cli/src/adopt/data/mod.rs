//! Keeps a server's data available after `adopt`, and again after `adopt --undo`.
//!
//! | Kept | Becomes |
//! |---|---|
//! | beside its code | a copy in the tool's saved files, which undo copies back |
//! | in `HOME` | a `write` grant on that place, which the launcher links into the tool's own `HOME` |
//! | in its working folder | a `write` grant on that folder |

mod beside;
mod in_home;
mod state;
mod transfer;

use std::path::PathBuf;

use anyhow::{Result, ensure};

pub use transfer::{Origin, StateOwner, Transfers};

use super::access::GrantPolicy;
use crate::base::python::without_extras;
use crate::install::{FileUse, OwnCode, Request};
use crate::store::Source;

/// What an entry says about where its server's data may be.
pub struct DataHints<'a> {
    pub entry: &'a str,
    pub policy: GrantPolicy<'a>,
    /// The folder of the runner's own copy of the code.
    pub cached: Option<PathBuf>,
    /// The folder that the host starts it in, if that is known.
    pub working_folder: Option<PathBuf>,
    /// Whether the host starts it in whichever project is open.
    pub follows_project: bool,
    /// Whether the entry sets a `HOME` other than the user's.
    pub has_own_home: bool,
}

/// The error for an entry that is left alone to protect its data. It does not count as a failure.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct WouldLoseData(pub anyhow::Error);

impl DataHints<'_> {
    /// Adds to `request` what the server needs to go on using its data, and returns the files to copy.
    pub fn provide_for(
        &self,
        request: &mut Request,
        own: &OwnCode,
        used: &FileUse,
        notes: &mut Vec<String>,
    ) -> Result<Option<Origin>> {
        self.working_folder(request, used, notes)?;
        if used.uses_home {
            ensure!(
                !self.has_own_home,
                "it keeps files in the HOME that its entry sets, and a tool has its own"
            );
            let code = own.code.file_name().unwrap_or_default().to_string_lossy();
            // A package is free to name its modules, but the registry gives out each package name once.
            let package = match &request.source {
                Source::Npm { name, .. } | Source::Pypi { name, .. } => without_extras(name),
                Source::Git(repository) => repository.path().rsplit('/').next().unwrap_or_default(),
                _ => &code,
            };
            let names = format!("{} {code} {package}", self.entry);
            for place in in_home::places(used, &names, package, &self.policy)? {
                let grants = &mut request.grants;
                if !grants.write.iter().any(|granted| place.starts_with(granted)) {
                    notes.push(format!("its code keeps files in {}, so that is granted", place.display()));
                    grants.write.push(place);
                }
            }
        }
        let origin = self.origin(&request.source, own, used)?;
        if let Some(origin) = origin.as_ref().filter(|origin| !origin.files.is_empty()) {
            request.saves_beside = Some(own.in_tree());
            notes.push(origin.describe());
        }
        Ok(origin)
    }

    /// The folder in which the unconfined server saves beside its code, with what it has saved there.
    fn origin(&self, source: &Source, own: &OwnCode, used: &FileUse) -> Result<Option<Origin>> {
        match (source, &self.cached) {
            _ if !used.locates_itself => Ok(None),
            (Source::Path { .. }, _) => beside::in_place(own, used),
            (_, Some(cached)) => beside::in_cache(cached, own, used),
            (_, None) => Ok(None),
        }
    }

    fn working_folder(&self, request: &mut Request, used: &FileUse, notes: &mut Vec<String>) -> Result<()> {
        let grants = &mut request.grants;
        let saved = used.in_working_folder.first().filter(|_| used.writes);
        let Some(folder) = &self.working_folder else {
            // A path in the entry usually takes the place of the server's default.
            let has_folder = grants.read.iter().chain(&grants.write).any(|path| path.is_dir());
            let looks_there = self.follows_project && used.uses_working_folder && used.reads;
            ensure!(
                has_folder || saved.is_none() && !looks_there,
                "it uses files in the folder that it starts in, which only the host knows; \
                 give the entry a `cwd`, or move it to a project's config"
            );
            return Ok(());
        };
        // A server that works with Git, and is given no other place, works on the project's repository.
        let commits =
            used.uses_git && grants.write.is_empty() && folder.join(".git").exists() && request.cwd.is_some();
        let saved = saved.map(String::as_str).or(commits.then_some("commits"));
        let Some(saved) = saved.filter(|_| !self.policy.is_read_only) else { return Ok(()) };
        ensure!(
            request.cwd.is_some() && self.policy.write_risk(folder).is_none(),
            "it saves {saved} in {}, which cannot be made writable; give the entry another `cwd`",
            folder.display()
        );
        if !grants.write.contains(folder) {
            grants.read.retain(|path| path != folder);
            grants.write.push(folder.clone());
            notes.push(format!("it may change or delete anything in {}, to save {saved}", folder.display()));
        }
        Ok(())
    }
}
