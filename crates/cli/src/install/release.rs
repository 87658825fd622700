//! Describes an install for the lock, and reads from the lock how to repeat one.

use anyhow::{Context, Result, ensure};
use mcp_verify_policy::surface::canonical;
use mcp_verify_verifier::{Digest, Manifest};

use super::provenance::Provenance;
use super::sources::InstalledTree;
use crate::base::home::Home;
use crate::base::path_text;
use crate::config::Release;
use crate::config::sharing::portable_path;
use crate::store::{Options, Recipe, Source};

/// The options that are about one machine or one command, and so stay out of the lock.
const UNSHARED: [&str; 3] = ["index_of", "system_certificates", "min_age"];

pub fn describe(home: &Home, recipe: &Recipe, tree: &InstalledTree) -> Result<Release> {
    let is_bun = tree.runtime.as_ref().is_some_and(|path| path.file_stem().is_some_and(|name| name == "bun"));
    Ok(Release {
        source: match &recipe.source {
            Source::Path { path, .. } | Source::Bundle(path) => portable_path(home, &path_text(path)?),
            Source::Git(repository) if !repository.extras.is_empty() => {
                repository.to_string().replacen(':', &format!(":{}{} @ ", tree.package, repository.extras), 1)
            }
            source => source.to_string(),
        },
        version: tree.version.clone(),
        commit: tree.commit.clone(),
        origin: tree.provenance.as_ref().and_then(Provenance::origin).cloned(),
        command: tree.command.clone(),
        platform: Release::this_platform(),
        runtime: tree.python.clone().or(is_bun.then(|| "bun".into())),
        options: given(&recipe.options)?,
        packages: tree.packages.clone(),
        ..Release::default()
    })
}

/// Adds what only a shared tool needs in the lock, since its manifest stays on this machine.
pub fn for_sharing(mut release: Release, manifest: &Manifest) -> Result<Release> {
    let spelled = |(key, definition): (&String, _)| (key.clone(), canonical(definition));
    release.definitions = manifest.surface().map(|surface| surface.iter().map(spelled).collect());
    if release.packages.is_empty() {
        release.files = Some(Digest::of(serde_json::to_vec(manifest.entries())?));
    }
    Ok(release)
}

/// Gives a manifest the definitions that were reviewed.
pub fn with_definitions(manifest: Manifest, release: &Release) -> Result<Manifest> {
    let Some(definitions) = &release.definitions else { return Ok(manifest) };
    let parse = |(key, json): (&String, &String)| {
        let definition =
            serde_json::from_str(json).with_context(|| format!("the lock's {key} is not JSON"))?;
        Ok((key.clone(), definition))
    };
    Ok(manifest.with_surface(definitions.iter().map(parse).collect::<Result<_>>()?))
}

/// Reads a release's source and options. A lock may come from anyone, so they are checked as `add` checks its own.
pub fn recipe(home: &Home, release: &Release) -> Result<Recipe> {
    let options: Options = release.options.clone().try_into().context("the lock's `options`")?;
    ensure!(
        given(&options)? == release.options,
        "the lock has `options` that this release does not write; upgrade mcp-verify"
    );
    let source = if ["npm:", "pypi:"].iter().any(|scheme| release.source.starts_with(scheme)) {
        match Source::parse(&release.source)? {
            repository @ Source::Git(_) => repository,
            package => package.at(Some(&release.version))?,
        }
    } else {
        let path = home.resolve(&release.source);
        ensure!(path.exists(), "it was added from {}, which is not on this machine", release.source);
        match Source::local(&path)? {
            Source::Path { path, .. } => Source::Path { path, command: release.command.clone() },
            bundle => bundle,
        }
    };
    Ok(Recipe { source, options })
}

fn given(options: &Options) -> Result<toml::Table> {
    let (mut table, defaults) = (toml::Table::try_from(options)?, toml::Table::try_from(Options::default())?);
    table.retain(|key, value| defaults.get(key) != Some(value) && !UNSHARED.contains(&key));
    Ok(table)
}
