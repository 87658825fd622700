//! Verifies the attestations that npm and PyPI serve, and holds a release to the origin that the lock pins.

mod build;
mod crypto;
mod decision;
mod fetch;
mod formats;
#[cfg(test)]
pub mod fuzz;
#[cfg(test)]
#[path = "../../../../../tests/support/sigstore_data.rs"]
mod sigstore_data;
#[cfg(test)]
mod tests;
mod verify;

use anyhow::{Context, Error, Result, ensure};
use mcp_verify_log::Event;
use mcp_verify_verifier::files;
use serde_json::json;
use sigstore_verify::trust_root::SIGSTORE_PRODUCTION_TRUSTED_ROOT;
use sigstore_verify::types::{ArtifactDigest, HashAlgorithm, Sha256Hash, Sha512Hash};

pub use decision::Provenance;
use decision::{Demand, NONE};
use fetch::Answer;
use verify::{Artifact, Verifier};

use super::registries;
use crate::base::log::record_or_warn;
use crate::base::status::Refused;
use crate::config::{Config, Origin, Release, Resolved, ToolName};
use crate::hosts::Registry;
use crate::store::{Recipe, Source};

/// Holds the next release of one tool to its pinned origin, or to the one that the person named.
pub(super) struct Check<'a> {
    config: &'a Config,
    tool: &'a ToolName,
    pinned: Option<&'a Release>,
    named: Option<&'a str>,
}

/// Refuses to ignore `--origin` for a source that cannot have provenance.
pub(super) fn require_checkable(Recipe { source, options }: &Recipe) -> Result<()> {
    let is_package = matches!(source, Source::Npm { .. } | Source::Pypi { .. });
    ensure!(is_package || options.origin.is_none(), "--origin is for npm: and pypi: packages");
    Ok(())
}

impl<'a> Check<'a> {
    pub fn new(config: &'a Config, tool: &'a ToolName, named: Option<&'a str>) -> Self {
        // The lock can still hold a tool that was deleted from the config by hand.
        let pinned = (config.lock.as_ref().and_then(|lock| lock.installs.get(tool)))
            .filter(|_| config.file.tools.contains_key(tool));
        Self { config, tool, pinned, named }
    }

    fn waives_origin(&self) -> bool {
        self.named == Some(NONE)
    }

    pub fn demands_origin(&self) -> bool {
        self.demand().unknown(String::new()).is_err()
    }

    /// Whether an index lists an attested wheel of a package, and the person has not chosen to go without.
    pub fn may_find_wheel(&self, python: &registries::Python, name: &str) -> Result<bool> {
        if self.waives_origin() {
            return Ok(false);
        }
        let files = fetch::if_served(python.files(name)).with_context(|| cannot_get(name))?;
        Ok(files.iter().flatten().any(|file| file.provenance.is_some() && file.name.ends_with(".whl")))
    }

    pub fn npm(&self, npm: &registries::Npm, package: &Resolved) -> Result<Provenance> {
        // npm accepts a tarball that matches any one of several hashes, so only a lone one says what it got.
        let hash =
            package.hash.as_ref().and_then(|it| Sha512Hash::from_base64(it.strip_prefix("sha512-")?).ok());
        let Some(hash) = hash else {
            return self.unknown(package, "its registry gives no single SHA-512 hash for it");
        };
        let digest = ArtifactDigest::new(HashAlgorithm::Sha2512, hash.as_slice())?;
        let artifact = Artifact {
            registry: Registry::Npm,
            name: &package.name,
            version: &package.version,
            wheel: None,
            digest,
        };
        self.judge(package, &artifact, fetch::from_npm(npm, &artifact))
    }

    pub fn pypi(&self, python: &registries::Python, package: &Resolved) -> Result<Provenance> {
        let hash =
            package.hash.as_ref().and_then(|it| Sha256Hash::from_hex(it.strip_prefix("sha256:")?).ok());
        let Some(hash) = hash else { return self.unknown(package, "it is not a wheel that an index lists") };
        let (name, version, wheel) = (&package.name, &package.version, package.wheel.as_deref());
        let artifact = Artifact { registry: Registry::Pypi, name, version, wheel, digest: hash.into() };
        self.judge(package, &artifact, fetch::from_pypi(python, &artifact))
    }

    /// Judges an earlier install by the origin that was recorded for it.
    pub fn again(&self, version: &str, recorded: Option<&Origin>) -> Result<Provenance> {
        let outcome = match recorded {
            Some(origin) => self.demand().choose(&[origin.clone().into()]),
            None => self.demand().unknown("none was verified when it was installed".into()),
        };
        outcome.map_err(|why| self.refuse(version, &why))
    }

    fn judge(
        &self,
        package: &Resolved,
        artifact: &Artifact<'_>,
        answer: Result<Answer>,
    ) -> Result<Provenance> {
        let attestations = match answer {
            Ok(Answer::Attestations(attestations)) => attestations,
            Ok(Answer::None(why)) => return self.unknown(package, why),
            Err(cause) if self.waives_origin() => return self.unknown(package, &format!("{cause:#}")),
            Err(cause) => return Err(cause.context(cannot_get(&package.name))),
        };
        let builds = self.verifier()?.builds(artifact, &attestations);
        let builds = builds.map_err(|cause| format!("has a bad attestation: {cause:#}"));
        builds
            .and_then(|builds| self.demand().choose(&builds))
            .map_err(|why| self.refuse(&package.version, &why))
    }

    /// Judges a package of which nothing is proven now.
    pub fn unknown(&self, package: &Resolved, why: &str) -> Result<Provenance> {
        // A file that was verified before needs no attestation now, so a mirror can serve it again.
        let is_same = |it: &Resolved| {
            let has_same_bytes = match it.hash {
                Some(_) => it.hash == package.hash,
                None => it.files.is_some() && it.files == package.files,
            };
            (&it.name, &it.version) == (&package.name, &package.version) && has_same_bytes
        };
        let verified = (self.pinned.filter(|release| release.version == package.version))
            .filter(|release| release.packages.values().any(is_same));
        let outcome = match verified.and_then(|release| release.origin.clone()) {
            Some(origin) => self.demand().choose(&[origin.into()]),
            None => self.demand().unknown(why.into()),
        };
        outcome.map_err(|why| self.refuse(&package.version, &why))
    }

    fn demand(&self) -> Demand<'a> {
        Demand { pinned: self.pinned.and_then(|release| release.origin.as_ref()), named: self.named }
    }

    fn verifier(&self) -> Result<Verifier> {
        let Some(path) = &self.config.file.install.trusted_root else {
            return Verifier::new(SIGSTORE_PRODUCTION_TRUSTED_ROOT);
        };
        let path = self.config.home.resolve(path);
        let load = || Verifier::new(&files::read_text(&path, 1)?);
        load().with_context(|| format!("cannot use {} as the `trusted_root` of [install]", path.display()))
    }

    fn refuse(&self, version: &str, why: &str) -> Error {
        let reason = format!("{} {version} {why}", self.tool);
        let fields = json!({"rule": "provenance", "action": "install", "reason": reason});
        record_or_warn(&self.config.log(), Event::Denial, self.tool.as_str(), fields);
        Refused(vec![reason]).into()
    }
}

fn cannot_get(package: &str) -> String {
    format!("cannot get the provenance of {package} (try again, or go without it by passing --origin {NONE})")
}
