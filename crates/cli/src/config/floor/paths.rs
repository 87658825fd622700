//! `path_deny`, which lists the paths that no tool may reach.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use mcp_verify_sandbox::real_path;
use mcp_verify_verifier::Refusal;

use super::{Floor, denied, entries, rule};

pub(super) struct DeniedPath {
    written: String,
    path: PathBuf,
}

impl DeniedPath {
    /// Reads the entries. `~` stands for the account's home, and also for the `variable` `HOME` where that is
    /// another folder.
    pub fn all(
        list: &[String],
        account: impl FnOnce() -> Result<PathBuf>,
        variable: Option<PathBuf>,
    ) -> Result<Vec<Self>> {
        let mut homes = Vec::new();
        if list.iter().any(|entry| Path::new(entry).starts_with("~")) {
            homes.push(account()?);
            homes.extend(variable.filter(|other| other.is_absolute() && *other != homes[0]));
        }
        let found = entries("path_deny", list, |entry| {
            ensure!(!entry.contains(['*', '$']), "name a file or folder, with no wildcard or variable");
            let paths = match Path::new(entry).strip_prefix("~") {
                Ok(rest) => homes.iter().map(|home| home.join(rest)).collect(),
                Err(_) if Path::new(entry).is_absolute() => vec![PathBuf::from(entry)],
                Err(_) => bail!("start it with / or ~/"),
            };
            Ok(Vec::from_iter(paths.into_iter().map(|path| Self { written: entry.into(), path })))
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}

impl Floor {
    pub fn denied_paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(|denied| denied.path.as_path())
    }

    /// Refuses a path that leads into a denied one.
    pub fn check_outside(&self, path: &Path) -> Result<(), Refusal> {
        let found = self.find(path, |real, denied| real.starts_with(denied));
        found.map_or(Ok(()), |rule| Err(denied(path.display(), rule)))
    }

    /// Also refuses a folder that holds a denied path, for where nothing can be left out of it.
    pub fn check_apart(&self, path: &Path) -> Result<(), Refusal> {
        self.check_outside(path)?;
        let found = self.find(path, |real, denied| denied.starts_with(real));
        found.map_or(Ok(()), |rule| Err(denied(format_args!("a part of {}", path.display()), rule)))
    }

    fn find(&self, path: &Path, conflicts: fn(&Path, &Path) -> bool) -> Option<String> {
        let resolve = |path: &Path| real_path(path).unwrap_or_else(|| path.into());
        let real = (!self.paths.is_empty()).then(|| resolve(path))?;
        let is_it = |it: &&DeniedPath| conflicts(&real, &it.path) || conflicts(&real, &resolve(&it.path));
        self.paths.iter().find(is_it).map(|found| rule("path_deny", &found.written))
    }
}
