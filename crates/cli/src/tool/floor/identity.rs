//! Works out where a tool comes from, and which packages it holds.
//!
//! The config's names play no part. An install's record is believed only as far as the signed files bear it out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_verify_verifier::{Content, Digest, Ecosystem, Manifest, files};
use url::Url;

use crate::base::canonical;
use crate::config::floor::Identity;
use crate::hosts::Registry;
use crate::store::{COMMIT_FILE, Install, Recipe, Source};

/// Lists what a recipe asks for: its source, and then the packages of `--with`.
pub fn of_recipe(Recipe { source, options }: &Recipe) -> Result<Vec<Identity>> {
    let registry = match source {
        Source::Npm { .. } => Registry::Npm,
        Source::Pypi { .. } => Registry::Pypi,
        Source::Git(repository) => repository.registry,
        Source::Path { .. } | Source::Bundle(_) => return Ok(vec![of_source(source)?]),
    };
    let more = options.with.iter().map(|other| of_source(&Source::package(registry, other)?));
    [of_source(source)].into_iter().chain(more).collect()
}

fn of_source(source: &Source) -> Result<Identity> {
    Ok(match source {
        Source::Npm { name, .. } => Identity::Npm(name.clone()),
        Source::Pypi { name, .. } => Identity::Pypi(name.clone()),
        Source::Git(repository) => of_repository(&repository.url).context("its address is malformed")?,
        Source::Path { path, .. } => Identity::Path(canonical(path)),
        Source::Bundle(file) => Identity::Bundle(canonical(file)),
    })
}

fn of_repository(address: &str) -> Option<Identity> {
    let url: Url = address.parse().ok()?;
    Some(match url.scheme() {
        "file" => Identity::Path(canonical(cloned_from(url.to_file_path().ok()?))),
        _ => Identity::Repository(url),
    })
}

/// The folder that Git clones for a path. Where the path is no repository, Git adds `.git` to it.
fn cloned_from(path: PathBuf) -> PathBuf {
    let mut with_suffix = path.components().as_path().as_os_str().to_owned();
    with_suffix.push(".git");
    let is_repository = |folder: &PathBuf| [".git", "HEAD"].iter().any(|mark| folder.join(mark).exists());
    [path.clone(), with_suffix.into()].into_iter().find(is_repository).unwrap_or(path)
}

/// A tree whose files match this manifest.
pub struct Tree<'a> {
    /// The canonical path of the folder or file.
    pub root: &'a Path,
    pub manifest: &'a Manifest,
}

impl Tree<'_> {
    /// Lists the sources that the tree was installed from. Any tree that is not demonstrably an install is known
    /// only by its path, whatever its files call it.
    pub fn sources(&self, install: Option<&Install>) -> Vec<Identity> {
        let recorded = install.filter(|install| canonical(install.tree()) == self.root);
        let installed = recorded.and_then(|install| self.installed_from(&install.record().ok()?.recipe));
        installed.unwrap_or_else(|| vec![Identity::Path(self.root.into())])
    }

    fn installed_from(&self, recipe: &Recipe) -> Option<Vec<Identity>> {
        let mut sources = of_recipe(recipe).ok()?;
        let own = self.manifest.name();
        // A virtual environment's own metadata, and npm's folder for the package, are in no other kind of tree.
        let is_npm = self.manifest.entry(&format!("node_modules/{own}/package.json")).is_some();
        let is_pypi = self.manifest.entry("pyvenv.cfg").is_some();
        sources[0] = match &recipe.source {
            // A bundle's author chooses all its files, so none of them says where it comes from.
            Source::Bundle(_) => return Some(sources),
            _ if self.manifest.entry(COMMIT_FILE).is_some() => {
                // #[gamma::skip(string, reason = "The URL's parser drops a line end too.")]
                of_repository(self.text(COMMIT_FILE)?.trim_end().split_once(' ')?.1)?
            }
            Source::Npm { name, .. } if is_npm && name == own => Identity::Npm(own.into()),
            Source::Pypi { .. } if is_pypi => Identity::Pypi(own.into()),
            _ => return None,
        };
        // npm lists what it was asked for, which is the package and those of `--with`.
        if is_npm {
            let listing: serde_json::Value = serde_json::from_str(&self.text("package.json")?).ok()?;
            let others = listing["dependencies"].as_object()?.keys().filter(|name| *name != own);
            sources.extend(others.cloned().map(Identity::Npm));
        }
        Some(sources)
    }

    /// Lists every package that the tree holds or claims to be, with the place that says so. Only `deny` is
    /// matched with these, so a false claim harms only whoever makes it.
    pub fn contents(&self) -> Vec<(Identity, String)> {
        let own = self.manifest.name();
        let mut found =
            Vec::from([Identity::Npm, Identity::Pypi].map(|kind| (kind(own.into()), "its name".into())));
        for package in self.manifest.packages() {
            let kind = if package.ecosystem == Ecosystem::Npm { Identity::Npm } else { Identity::Pypi };
            found.push((kind(package.name.clone()), package.paths.first().cloned().unwrap_or_default()));
        }
        // A package's metadata need not give the name under which it was fetched.
        for entry in self.manifest.entries() {
            let path = entry.path.as_str();
            if let Some(folder) = path.strip_suffix("/package.json")
                && let Some((_, name)) = folder.rsplit_once("node_modules/")
                && name.matches('/').count() == usize::from(name.starts_with('@'))
            {
                found.push((Identity::Npm(name.into()), folder.into()));
            } else if let Some(folder) = path.strip_suffix(".dist-info/METADATA") {
                let name = folder.rsplit('/').next().and_then(|name| name.split('-').next());
                found.extend(name.map(|name| (Identity::Pypi(name.into()), path.into())));
            }
        }
        found.extend(self.projects());
        found
    }

    /// Lists the projects that the tree's top folder and its program lie in, as a source checkout or a bundle has them.
    fn projects(&self) -> Vec<(Identity, String)> {
        let programs = self.manifest.command().iter().filter(|word| self.manifest.entry(word).is_some());
        let folders: BTreeSet<_> = programs
            .flat_map(|program| Path::new(program).ancestors().skip(1))
            .chain([Path::new("")])
            .collect();
        let named = |folder: &Path, file: &str, name_in: fn(&str) -> Option<Identity>| {
            let path = folder.join(file).to_str()?.to_owned();
            Some((name_in(&self.text(&path)?)?, path))
        };
        let both =
            |folder| [named(folder, "package.json", npm_name), named(folder, "pyproject.toml", pypi_name)];
        folders.into_iter().flat_map(both).flatten().collect()
    }

    /// Reads a file of the tree, if it still has the bytes that were signed.
    fn text(&self, path: &str) -> Option<String> {
        let Content::File { sha256, .. } = &self.manifest.entry(path)?.content else { return None };
        let bytes = files::read(&self.root.join(path), 16).ok().filter(|it| Digest::of(it) == *sha256)?;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
    }
}

fn npm_name(text: &str) -> Option<Identity> {
    #[derive(serde::Deserialize)]
    struct Named {
        name: String,
    }
    Some(Identity::Npm(serde_json::from_str::<Named>(text).ok()?.name))
}

fn pypi_name(text: &str) -> Option<Identity> {
    crate::base::text_file::check_toml_size(text).ok()?;
    let table: toml::Table = text.parse().ok()?;
    let standard = table.get("project").and_then(|project| project.get("name"));
    let name = standard.or_else(|| table.get("tool")?.get("poetry")?.get("name"))?;
    Some(Identity::Pypi(name.as_str()?.into()))
}
