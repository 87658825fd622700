//! Makes a package of a repository's files, as npm does for a git source, but with its scripts in the sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::files;
use walkdir::WalkDir;

use super::Npm;
use crate::base::{children, package};
use crate::install::installer::progress;

/// If a repository has one of these, npm installs its development dependencies before it packs it.
const BUILD_SCRIPTS: &[&str] = &["prepare", "prepack", "build", "preinstall", "install", "postinstall"];
const PACKED: &str = ".packed";

impl Npm<'_> {
    /// Builds and packs the checkout, and returns the archive.
    pub(super) fn pack(&self, folder: &Path) -> Result<PathBuf> {
        disarm(folder)?;
        let manifest = package::json(&folder.join("package.json")).context("it is no npm package")?;
        let scripts = &manifest["scripts"];
        if BUILD_SCRIPTS.iter().any(|name| scripts[name].is_string()) {
            self.download_aged(folder, &["--include=dev"], "its build's dependencies")?;
            let _step = progress("building it in the sandbox");
            self.complete(folder)?;
            // A build is often started from here. `npm pack` runs `prepack` and `prepare` itself.
            if scripts["postinstall"].is_string() {
                self.run_confined(folder, &["run", "postinstall"])?;
            }
        }
        self.run_confined(folder, &["pack", "--pack-destination", PACKED])?;
        // The archive is moved outside the sandbox, by a path that must not lead through a link.
        let packed = folder.canonicalize()?.join(PACKED);
        let archive =
            children(&packed).find(|it| it.is_file() && it.canonicalize().is_ok_and(|real| real == *it));
        archive.context("the build left no package")
    }
}

/// Takes out of a checkout whatever would steer the npm that downloads its dependencies.
fn disarm(folder: &Path) -> Result<()> {
    // Its files are read and written outside the sandbox too, and npm never packs a link.
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        if entry.path_is_symlink() {
            fs::remove_file(entry.path())?;
        }
    }
    // npm believes what it finds there about where packages lie.
    if folder.join("node_modules").is_dir() {
        fs::remove_dir_all(folder.join("node_modules"))?;
    }
    let settings = folder.join(".npmrc");
    if settings.exists() {
        let is_registry =
            |line: &&str| line.split('=').next().is_some_and(|key| key.trim().ends_with("registry"));
        ensure!(
            files::read_text(&settings, 1)?
                .lines()
                .filter(is_registry)
                .all(|line| line.contains("//registry.npmjs.org")),
            "its .npmrc chooses another registry; clone and build it yourself, and add the folder"
        );
        fs::remove_file(settings)?;
    }
    for file in ["package-lock.json", "npm-shrinkwrap.json"]
        .map(|name| folder.join(name))
        .iter()
        .filter(|it| it.exists())
    {
        // The format of npm 6 does not say where each package comes from.
        if !package::json(file)?["packages"].is_object() {
            fs::remove_file(file)?;
        }
    }
    Ok(fs::create_dir(folder.join(PACKED))?)
}
