//! Fetches a repository with the user's Git, so that their credentials and address rewrites apply.
//!
//! A clone brings no hooks and no settings, and filters are off, so nothing of the repository runs. Git is not
//! started in it again once a build has had the chance to write some.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::files;

use super::{CHECKOUT, InstalledTree, Task};
use crate::hosts::{Registry, Repository};
use crate::install::installer::{self, progress};
use crate::store::COMMIT_FILE;

pub(super) fn install(task: Task<'_>, repository: &Repository) -> Result<InstalledTree> {
    let wanted = repository.at(task.locked.and_then(|release| release.commit.as_deref()))?;
    let (folder, commit) = check_out(task, &wanted).with_context(|| format!("cannot fetch {repository}"))?;
    let mut tree = match repository.registry {
        Registry::Npm => super::npm::install_checkout(task, &folder)?,
        Registry::Pypi => super::pypi::install_checkout(task, &folder, repository)?,
    };
    fs::remove_dir_all(folder)?;
    // This fails if an install script has left a link there.
    files::create(&tree.root.join(COMMIT_FILE), format!("{commit} {}\n", repository.url).as_bytes(), 0o644)?;
    tree.notes.insert(0, format!("it is built from commit {commit}"));
    tree.commit = Some(commit);
    Ok(tree)
}

fn check_out(task: Task<'_>, repository: &Repository) -> Result<(PathBuf, String)> {
    let Task { programs, install, .. } = task;
    let _step = progress(format_args!("fetching {}", repository.url));
    let (program, folder) =
        (programs.find("git").context("git is not on PATH")?, install.folder().join(CHECKOUT));
    fs::create_dir(&folder)?;
    let git = |args: &[&str]| {
        let mut command = programs.command(&program)?;
        // Git sets these for its hooks, and they would point it at the user's own repository.
        command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        // A hooks folder that the user's settings give as a relative path would be the repository's own.
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).args(args);
        installer::run(install, command.env("GIT_TERMINAL_PROMPT", "0").current_dir(&folder))
    };
    // The build can write here, so no file may be a hard link to one of a local repository.
    git(&["clone", "--quiet", "--no-local", "--no-checkout", "--template=", "--", &repository.url, "."])?;
    // The repository's attributes could start any filter of the user's among its own files. This file outranks them.
    fs::create_dir_all(folder.join(".git/info"))?;
    fs::write(folder.join(".git/info/attributes"), "* -filter\n")?;
    git(&["checkout", "--quiet", "--force", repository.reference.as_deref().unwrap_or("HEAD"), "--"])?;
    ensure!(
        !git(&["ls-files", "--stage"])?.lines().any(|line| line.starts_with("160000")),
        "it has submodules, which would be fetched with your credentials from wherever it says; \
         clone and build it yourself, and add the folder"
    );
    let commit = git(&["rev-parse", "HEAD"])?.trim().into();
    Ok((folder, commit))
}
