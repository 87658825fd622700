//! Works out which wheels an environment was installed from, and writes the requirements that install them again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use mcp_verify_verifier::Digest;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde::Deserialize;

use crate::base::python::{is_wheel_of, wheel_tags};
use crate::base::regex;
use crate::config::{Packages, Release, Resolved};
use crate::install::sources::locked::{self, Differs};

/// Matches `NAME VERSION HASH...`. A lock may come from anyone, and a line of requirements can hold options.
static PLAIN: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^[a-z0-9][a-z0-9-]* \d[\w.+!-]*(?: sha256:[0-9a-f]{64})*$"));

/// Matches the wheels for CPython on the systems and processors that mcp-verify is built for.
static USABLE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"-(?:cp|py)[^-]*-[^-]+-(?:any|[^-]*(?:linux|macosx)[^-]*(?:x86_64|aarch64|arm64|universal2))\.whl$",
    )
});

/// What `environment.py describe` prints.
#[derive(Deserialize)]
pub struct Environment {
    pub python: String,
    /// Its whole version, such as `3.11.2`.
    pub python_version: String,
    packages: BTreeMap<String, Installed>,
}

#[derive(Deserialize)]
struct Installed {
    version: String,
    tags: BTreeSet<String>,
    files: Digest,
    /// Its address, if it did not come from an index.
    url: Option<String>,
}

/// The SHA-256 digests of wheels, by file name.
#[derive(Default, Deserialize)]
pub struct Wheels {
    /// Those that the installer read.
    opened: BTreeMap<String, Digest>,
    /// Those that the index offers.
    listed: BTreeMap<String, Digest>,
}

impl Wheels {
    /// Reads the line with which `pip_without_builds.py` ends its output.
    pub fn from_pip(output: &str) -> Result<Self> {
        serde_json::from_str(output.lines().last().unwrap_or_default()).context("pip named no wheels")
    }

    /// Reads a `pylock.toml`. The wheels that are chosen from it must then be installed by their hashes.
    pub fn from_pylock(text: &str) -> Result<Self> {
        let lock: toml::Value = toml::from_str(text).ok().context("uv wrote no pylock.toml")?;
        let list = |table: &toml::Value, key| table.get(key)?.as_array().cloned();
        let named = |wheel: toml::Value| {
            let place = ["name", "url", "path"].iter().find_map(|key| wheel.get(key)?.as_str())?;
            let name = percent_decode_str(place.split(['?', '#']).next()?.rsplit('/').next()?);
            Some((
                name.decode_utf8().ok()?.into(),
                wheel.get("hashes")?.get("sha256")?.as_str()?.parse().ok()?,
            ))
        };
        let packages = list(&lock, "packages").into_iter().flatten();
        let listed: BTreeMap<_, _> =
            packages.filter_map(|package| list(&package, "wheels")).flatten().filter_map(named).collect();
        Ok(Self { opened: listed.clone(), listed })
    }
}

impl Environment {
    /// Lists the packages, each with the hash of its wheel if that is among `wheels`.
    pub fn resolved(&self, wheels: &Wheels) -> Packages {
        let resolved = |(name, installed): (&String, &Installed)| {
            let is_own = |(file, _): &(&String, &Digest)| is_wheel_of(file, name, &installed.version);
            let opened: Vec<_> = wheels.opened.iter().filter(is_own).collect();
            let fit = |file: &str| {
                (wheel_tags(file) == installed.tags, !wheel_tags(file).is_disjoint(&installed.tags))
            };
            let chosen = opened.into_iter().max_by_key(|(file, _)| fit(file));
            let others = wheels.listed.iter().filter(is_own);
            let others = others.filter(|it| chosen.is_some_and(|own| own.0 != it.0) && USABLE.is_match(it.0));
            let package = Resolved {
                name: name.clone(),
                version: installed.version.clone(),
                hash: chosen.map(|(_, digest)| format!("sha256:{digest}")),
                files: Some(installed.files),
                wheel: chosen.map(|(file, _)| file.clone()),
                other_wheels: others.map(|(_, digest)| format!("sha256:{digest}")).collect(),
                ..Resolved::default()
            };
            (name.clone(), package)
        };
        self.packages.iter().map(resolved).collect()
    }

    /// The addresses of the packages that did not come from an index.
    pub fn addresses(&self) -> BTreeMap<String, String> {
        self.packages.iter().filter_map(|(name, it)| Some((name.clone(), it.url.clone()?))).collect()
    }

    /// Holds it to the lock. A wheel for another platform or Python is held by its hash alone.
    pub fn compare(&self, release: &Release, wheels: &Wheels) -> Result<(), Differs> {
        locked::compare(release, &self.resolved(wheels), |reviewed, found| {
            let is_other = |wheel: &String| wheel_tags(wheel).is_disjoint(&self.packages[&found.name].tags);
            !reviewed.other_wheels.is_empty() && reviewed.wheel.as_ref().is_some_and(is_other)
        })?;
        // A wheel writes the metadata that was compared above, so each one that pip read must be known by itself.
        let is_locked = |(file, digest): &(&String, &Digest)| {
            release.packages.values().any(|package| match package.hash {
                Some(_) => package.hashes().any(|hash| *hash == format!("sha256:{digest}")),
                None => is_wheel_of(file, &package.name, &package.version),
            })
        };
        let unknown = wheels.opened.iter().filter(|wheel| !is_locked(wheel));
        let faults: Vec<_> =
            unknown.map(|(file, _)| format!("{file} has a hash that is not in the lock")).collect();
        if faults.is_empty() { Ok(()) } else { Err(Differs(faults)) }
    }
}

/// Gives one requirement for each package: its address if it has one, or else its exact version.
pub fn requirements(
    packages: &Packages,
    addresses: &BTreeMap<String, String>,
    with_hashes: bool,
) -> Result<Vec<String>> {
    let line = |package: &Resolved| {
        let Resolved { name, version, .. } = package;
        let words: Vec<_> = [name, version].into_iter().chain(package.hashes()).map(String::as_str).collect();
        let is_plain = PLAIN.is_match(&words.join(" ")) && !words.iter().any(|word| word.contains(' '));
        ensure!(is_plain, "{name} {version} is no package of an index");
        if let Some(url) = addresses.get(name) {
            return Ok(format!("{name} @ {}", url::Url::parse(url)?));
        }
        let hashes = package.hashes().filter(|_| with_hashes).map(|hash| format!(" --hash={hash}"));
        Ok(format!("{name}=={version}{}", hashes.collect::<String>()))
    };
    packages.values().map(line).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wheel_cannot_pass_for_another_platforms_by_its_own_metadata() {
        let hash = |text: &str| format!("sha256:{}", Digest::of(text));
        let deep = Resolved {
            name: "deep".into(),
            version: "1.0".into(),
            hash: Some(hash("reviewed")),
            files: Some(Digest::of("reviewed")),
            wheel: Some("deep-1.0-cp311-cp311-linux_x86_64.whl".into()),
            other_wheels: vec![hash("listed")],
            ..Resolved::default()
        };
        let release = Release { packages: [("deep".into(), deep)].into(), ..Release::default() };
        for (file, content, version, passes) in [
            ("deep-1.0", "listed", "1.0", true),
            ("deep-1.0", "changed", "1.0", false),
            ("deep-1.0", "changed", "9.0", false),
            ("other-1.0", "changed", "1.0", false),
        ] {
            let installed =
                json!({"version": version, "tags": ["py3-none-any"], "files": Digest::of(content)});
            let found: Environment = serde_json::from_value(
                json!({"python": "python3.12", "python_version": "3.12.1", "packages": {"deep": installed}}),
            )
            .unwrap();
            let opened = [(format!("{file}-py3-none-any.whl"), Digest::of(content))].into();
            let verdict = found.compare(&release, &Wheels { opened, ..Wheels::default() });
            assert_eq!(verdict.is_ok(), passes, "{file} {content} {version}");
        }
    }
}
