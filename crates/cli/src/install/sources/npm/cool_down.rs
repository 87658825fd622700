//! Has npm choose versions that are old enough.
//!
//! npm's `--before` holds for a whole tree or not at all. For a young version that the person names, npm first
//! resolves without that cutoff. Whatever is young and not needed is then taken out of its lock, and npm fills
//! the gaps under the cutoff.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Error, Result};
use jiff::{SignedDuration, Timestamp};
use mcp_verify_verifier::files;
use serde_json::Value;

use super::Npm;
use crate::base::{package, when};
use crate::hosts::Registry;
use crate::install::ages::{CoolDown, Package, Range, Reader, Request, Version, Want};
use crate::install::confined::Failed;

const LOCK: &str = "package-lock.json";
const ONLY_RESOLVE: &str = "--package-lock-only";
const DEPENDENCIES: [&str; 4] =
    ["dependencies", "optionalDependencies", "peerDependencies", "devDependencies"];

impl Npm<'_> {
    /// Works like `download`, under `min_age`. The requirements among `args` follow `--`.
    pub(super) fn download_aged(&self, folder: &Path, args: &[&str], what: &str) -> Result<Vec<String>> {
        let (flags, wanted) = args.split_at(args.iter().position(|arg| *arg == "--").unwrap_or(args.len()));
        let run = |more: &[String], wanted: &[String]| {
            let args = flags.iter().copied().chain(more.iter().map(String::as_str)).chain(["--"]);
            self.download(folder, &args.chain(wanted.iter().map(String::as_str)).collect::<Vec<_>>(), what)
        };
        let mut wanted: Vec<String> = wanted.iter().skip(1).copied().map(Into::into).collect();
        let Some(rule) = self.task.age_rule()? else { return run(&[], &wanted) };
        let mut cool_down = CoolDown::new(rule, Reader::Npm(&self.registries));
        let mut requests: Vec<_> = wanted.iter().filter_map(|it| request(it)).collect();
        cool_down.plan(&mut requests, self.task.pinned_version(Registry::Npm))?;
        if let Some(Request { name, stays_at: Some(version), .. }) = requests.first() {
            wanted[0] = format!("{name}@{version}");
        }

        let cutoff = self.cutoff_flags(cool_down.rule.cutoff());
        let resolve =
            |more: &[String], wanted: &[String]| run(&[more, &[ONLY_RESOLVE.into()]].concat(), wanted);
        let first = match cool_down.young_release(&requests) {
            // The person's own cutoff keeps its exemptions here.
            Some(_) if self.own_cutoff().is_some() => resolve(&[], &wanted).map(|_| None),
            Some(until) => resolve(&self.cutoff_flags(until), &wanted).map(|_| None),
            None => run(&cutoff, &wanted).map(Some),
        };
        let installed = match first {
            Err(cause) if found_no_version(&cause) => resolve(&[], &wanted).map(|_| None)?,
            other => other?,
        };

        let (places, packages) = read_tree(folder, &requests, installed.is_some())?;
        let verdict = cool_down.judge(&packages);
        let too_young = verdict.too_young();
        if let Some(notes) = installed.filter(|_| too_young.is_empty()) {
            return Ok([notes, verdict.notes()?].concat());
        }
        if !too_young.is_empty() {
            take_out(folder, &too_young.iter().map(|at| places[*at].as_str()).collect::<Vec<_>>())?;
            // npm would take the others anew, and so under the cutoff.
            wanted.retain(|it| request(it).is_none_or(|it| it.exact().is_none()));
            resolve(&cutoff, &wanted)
                .map_err(|cause| if found_no_version(&cause) { verdict.refusal() } else { cause })?;
        }
        let notes = run(&[], &[])?;
        Ok([notes, cool_down.judge(&read_tree(folder, &requests, true)?.1).notes()?].concat())
    }

    /// Our cutoff outranks the person's settings for npm, so it is made as early as theirs.
    fn cutoff_flags(&self, cutoff: Timestamp) -> Vec<String> {
        let cutoff = self.own_cutoff().map_or(cutoff, |own| own.min(cutoff));
        // No package has this name, and npm has no way to write an empty list.
        let exempt =
            self.registries.setting("min-release-age-exclude").map(|_| "--min-release-age-exclude=/".into());
        [format!("--before={cutoff:.3}")].into_iter().chain(exempt).collect()
    }

    fn own_cutoff(&self) -> Option<Timestamp> {
        let by_age = || {
            let days: f64 =
                self.registries.setting("min-release-age")?.parse().ok().filter(|days| *days > 0.0)?;
            Timestamp::now().checked_sub(SignedDuration::try_from_secs_f64(days * 86_400.0).ok()?).ok()
        };
        self.registries.setting("before").and_then(|text| when::parse(text).ok()).or_else(by_age)
    }
}

/// Reads `NAME@RANGE`. A repository's archive is no request to a registry.
fn request(requirement: &str) -> Option<Request> {
    let (name, range) = requirement.rsplit_once('@').filter(|(_, range)| !is_address(range))?;
    Some(Request::new(name.into(), Range::parse(Registry::Npm, range)))
}

fn is_address(range: &str) -> bool {
    range.contains([':', '/'])
}

fn found_no_version(cause: &Error) -> bool {
    let stderr = cause.downcast_ref::<Failed>().map(|failed| &*failed.stderr).unwrap_or_default();
    ["code ETARGET", "code ENOVERSIONS"].iter().any(|code| stderr.contains(code))
}

/// Lists the packages of npm's lock, and the place of each. A bundled one is part of another's tarball. With
/// `is_installed`, those for other platforms are left out.
fn read_tree(folder: &Path, requests: &[Request], is_installed: bool) -> Result<(Vec<String>, Vec<Package>)> {
    let lock = package::json(&folder.join(LOCK))?;
    let listed = lock["packages"].as_object().context("npm listed no packages")?;
    let (mut places, mut packages) = (Vec::new(), Vec::new());
    for (place, entry) in
        listed.iter().filter(|(_, entry)| entry["inBundle"] != true && entry["link"] != true)
    {
        let Some((_, name)) = place.rsplit_once("node_modules/") else { continue };
        if !is_installed || folder.join(place).exists() {
            places.push(place.clone());
            packages.push(Package::new(
                entry["name"].as_str().unwrap_or(name),
                entry["version"].as_str().and_then(|text| Version::parse(Registry::Npm, text)),
                entry["integrity"].as_str().map(Into::into),
            ));
        }
    }
    let positions: BTreeMap<_, _> =
        places.iter().enumerate().map(|(at, place)| (Path::new(place), at)).collect();
    let (mut by_address, mut by_version) = (BTreeSet::new(), BTreeSet::new());
    for (place, entry) in listed {
        let (place, by) = (Path::new(place), positions.get(Path::new(place)).copied());
        for (name, range) in DEPENDENCIES.iter().filter_map(|key| entry[key].as_object()).flatten() {
            let found = place.ancestors().find_map(|it| positions.get(&*it.join("node_modules").join(name)));
            let (Some(at), Some(range)) = (found, range.as_str()) else { continue };
            let alias =
                range.strip_prefix("npm:").map(|it| it.rsplit_once('@').filter(|it| !it.0.is_empty()));
            let range = alias.map_or(range, |alias| alias.map_or("*", |(_, range)| range));
            if is_address(range) { &mut by_address } else { &mut by_version }.insert(*at);
            // npm has saved the version that it chose in place of what the person asked for.
            match requests.iter().find(|request| request.name == *name && place.as_os_str().is_empty()) {
                Some(request) => packages[*at].answer(request),
                None => packages[*at].wanted.push(Want { by, range: Range::parse(Registry::Npm, range) }),
            }
        }
    }
    // A package can depend on its own address, so one that anybody asks for by version is looked up.
    by_address.difference(&by_version).for_each(|at| packages[*at].is_from_address = true);
    // A shrinkwrap pins everything below its package.
    let has_shrinkwrap = |place: &&Path| {
        place.to_str().and_then(|it| listed.get(it)).is_some_and(|entry| entry["hasShrinkwrap"] == true)
    };
    for (place, package) in places.iter().zip(&mut packages) {
        let by = Path::new(place).ancestors().skip(1).find(has_shrinkwrap).and_then(|it| positions.get(it));
        let pin = |(by, version)| Want { by: Some(by), range: Range::Exact(version) };
        package.wanted.extend(by.copied().zip(package.version.clone()).map(pin));
    }
    Ok((places, packages))
}

/// Removes packages from npm's lock, with those below them, and whatever has been unpacked.
fn take_out(folder: &Path, places: &[&str]) -> Result<()> {
    let mut lock = package::json(&folder.join(LOCK))?;
    if let Some(Value::Object(listed)) = lock.get_mut("packages") {
        listed.retain(|place, _| !places.iter().any(|young| Path::new(place).starts_with(young)));
    }
    if folder.join("node_modules").exists() {
        fs::remove_dir_all(folder.join("node_modules"))?;
    }
    Ok(files::write(&folder.join(LOCK), format!("{lock:#}\n").as_bytes())?)
}
