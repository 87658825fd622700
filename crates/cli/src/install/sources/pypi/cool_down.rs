//! Has uv or pip choose versions that are old enough.
//!
//! Most releases of pip have no cutoff, and uv's refuses every file of an index that serves no times. So both are
//! given constraints that rule out the young versions which they chose before, until they choose none.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_verify_verifier::files;

use crate::base::children;
use crate::base::python::{Requirement, extras_in, normal_name};
use crate::config::Packages;
use crate::hosts::Registry;
use crate::install::ages::{CoolDown, Package, Range, Reader, Request, Version, Want};
use crate::install::registries::{Python, PythonInstaller};
use crate::install::sources::Task;
use crate::install::sources::cool_down::UNCHECKED_BUILD;

/// The file in the install's folder that holds the constraints while an installer runs.
pub(super) const CONSTRAINTS: &str = "min-age.txt";

/// Each round rules out every young version of each package that it finds, so a third is rare.
const MAX_ROUNDS: usize = 8;

/// Calls `attempt`, which installs `wanted` into `site` with more flags, until its packages are old enough. `list`
/// names the packages of an attempt. Returns the last attempt's result, and notes on the ages.
pub(super) fn install_aged<T>(
    task: Task<'_>,
    registries: &Python,
    site: &Path,
    wanted: &[OsString],
    attempt: impl Fn(&[&str]) -> Result<T>,
    list: impl Fn(&T) -> Result<Packages>,
) -> Result<(T, Vec<String>)> {
    let Some(rule) = task.age_rule()? else { return Ok((attempt(&[])?, Vec::new())) };
    let wanted: Vec<_> = wanted.iter().map(|requirement| requirement.to_string_lossy()).collect();
    let builds = task.options.install_scripts || wanted.iter().any(|requirement| requirement.contains('@'));
    let build_note = builds.then(|| format!("min_age holds only for what is installed: {UNCHECKED_BUILD}"));
    let mut cool_down = CoolDown::new(rule, Reader::Python(registries));
    let roots = || wanted.iter().filter_map(|text| Requirement::parse(text));
    let mut requests: Vec<_> =
        roots().filter_map(|it| range_of(&it).map(|range| Request::new(it.name, range))).collect();
    cool_down.plan(&mut requests, task.pinned_version(Registry::Pypi))?;

    let file = task.install.folder().join(CONSTRAINTS);
    // uv splits a path at its spaces, and this flag takes the place of the person's own variable.
    let url = url::Url::from_file_path(&file).ok().context("the store's path is not absolute")?;
    let own =
        std::env::var("UV_CONSTRAINT").ok().filter(|_| !task.options.install_scripts).unwrap_or_default();
    let flags: Vec<_> =
        own.split_whitespace().chain([url.as_str()]).flat_map(|it| ["--constraint", it]).collect();
    let (mut exclusions, mut refusal, mut rounds) = (cool_down.exclusions(&requests), None, 0);
    loop {
        let kept = requests.iter().filter_map(|it| Some(format!("{}=={}\n", it.name, it.stays_at.as_ref()?)));
        let ruled_out = exclusions.iter().map(|(name, version)| format!("{name}!={version}\n"));
        let constraints: String = kept.chain(ruled_out).collect();
        fs::write(&file, &constraints)?;
        let outcome = attempt(if constraints.is_empty() { &[] } else { &flags });
        fs::remove_file(&file)?;
        // The round before succeeded, and only the constraints have changed since.
        let installed = outcome.map_err(|cause| refusal.take().unwrap_or(cause))?;
        let (listed, may_be_built) = (list(&installed)?, task.options.install_scripts);
        let packages = read_tree(site, &listed, roots().collect(), &requests, may_be_built);
        if let Some(name) =
            disguised(site, &listed, &packages, registries.installer).filter(|_| !may_be_built)
        {
            return Err(cool_down
                .rule
                .unchecked(&name, "its records do not match the wheel that was installed"));
        }
        let verdict = cool_down.judge(&packages);
        let more = verdict.exclusions();
        rounds += 1;
        if more.is_subset(&exclusions) || rounds == MAX_ROUNDS {
            return Ok((installed, verdict.notes()?.into_iter().chain(build_note).collect()));
        }
        refusal = Some(verdict.refusal());
        exclusions.extend(more);
        fs::remove_dir_all(site)?;
        fs::create_dir(site)?;
    }
}

/// Lists the installed packages, each with the requirements that lead to it from `roots`.
fn read_tree(
    site: &Path,
    installed: &Packages,
    roots: Vec<Requirement<'_>>,
    requests: &[Request],
    may_be_built: bool,
) -> Vec<Package> {
    let mut packages = Vec::new();
    for found in installed.values() {
        // A wheel can misstate its version, so one that was not seen to come from a listed file matches none.
        let hash = (!may_be_built).then(|| found.hash.clone().unwrap_or("sha256:unknown".into()));
        let version = Version::parse(Registry::Pypi, &found.version);
        packages.push(Package::new(&found.name, version, hash));
    }
    let metadata: Vec<_> = packages.iter().map(|package| metadata_of(site, &package.name)).collect();
    let mut pending: Vec<_> = roots.into_iter().map(|requirement| (None, requirement)).collect();
    let mut followed = BTreeSet::new();
    while let Some((by, requirement)) = pending.pop() {
        let (range, Requirement { name, extras, .. }) = (range_of(&requirement), requirement);
        let Some(at) = packages.iter().position(|package| package.name == name) else { continue };
        // A package can list its own address, under a marker that never applies.
        let is_believed = by.is_none_or(|by: usize| {
            let asker = &packages[by];
            has_address(site, &name) && (asker.is_from_address || !has_address(site, &asker.name))
        });
        let package = &mut packages[at];
        match (range, requests.iter().find(|request| by.is_none() && request.name == name)) {
            (None, _) => package.is_from_address |= is_believed,
            (_, Some(request)) => package.answer(request),
            // A requirement that the installed version does not meet is for another platform.
            (Some(range), None) if package.version.as_ref().is_some_and(|it| range.contains(it)) => {
                package.wanted.push(Want { by, range });
            }
            _ => {}
        }
        for extra in extras.into_iter().map(Some).chain([None]).filter(|it| followed.insert((at, it.clone())))
        {
            let applies = |it: &Requirement<'_>| match &extra {
                Some(extra) => extras_in(it.marker).any(|named| named == *extra),
                None => extras_in(it.marker).next().is_none(),
            };
            pending.extend(Requirement::all_in(&metadata[at]).filter(applies).map(|it| (Some(at), it)));
        }
    }
    packages
}

/// Names a package that has no age only because it wrote its own records. A wheel can replace its name and version
/// there, or claim to come from an address.
fn disguised(
    site: &Path,
    listed: &Packages,
    packages: &[Package],
    installer: PythonInstaller,
) -> Option<String> {
    let is_unexplained = |package: &&Package| {
        !package.is_from_address
            && listed.get(&package.name).is_some_and(|found| found.hash.is_none())
            // pip gives the hash of every wheel, and uv only those that an index lists.
            && (matches!(installer, PythonInstaller::Pip) || has_address(site, &package.name))
    };
    let renamed =
        records(site).find(|(name, folder)| !listed.contains_key(name) && folder.join("RECORD").exists());
    renamed.map(|(name, _)| name).or_else(|| Some(packages.iter().find(is_unexplained)?.name.clone()))
}

/// Lists the folders of records, each with the package that it is named after.
fn records(site: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    children(site).filter_map(|folder| {
        let (package, _) = folder.file_name()?.to_str()?.strip_suffix(".dist-info")?.rsplit_once('-')?;
        Some((normal_name(package), folder))
    })
}

fn has_address(site: &Path, name: &str) -> bool {
    records(site).any(|(package, folder)| package == name && folder.join("direct_url.json").exists())
}

fn metadata_of(site: &Path, name: &str) -> String {
    let own = records(site).find(|(package, _)| package == name);
    let metadata = own.and_then(|(_, folder)| files::read(&folder.join("METADATA"), 16).ok());
    String::from_utf8_lossy(metadata.as_deref().unwrap_or_default()).into_owned()
}

/// A requirement by address has no range.
fn range_of(requirement: &Requirement<'_>) -> Option<Range> {
    requirement.versions.map(|text| Range::parse(Registry::Pypi, text))
}
