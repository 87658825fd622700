//! Asks the registry that served a package for its attestations. No other host is asked.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use reqwest::Url;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::verify::Artifact;
use crate::install::registries::{self, Client, Refused};

/// An attestation takes about 10 KiB.
const MAX_MIB: u64 = 1;

const NOT_LISTED: &str = "its registry shows no attestation for it";

pub enum Answer {
    Attestations(Value),
    /// The registry answered that it has none, in this way.
    None(&'static str),
}

/// The little that is read of a packument, which can take many megabytes.
#[derive(Deserialize)]
struct Packument {
    #[serde(default)]
    versions: BTreeMap<String, Version>,
}

#[derive(Deserialize)]
struct Version {
    dist: Option<Dist>,
}

#[derive(Deserialize)]
struct Dist {
    attestations: Option<IgnoredAny>,
}

pub fn from_npm(npm: &registries::Npm, Artifact { name, version, .. }: &Artifact<'_>) -> Result<Answer> {
    if npm.setting("offline") == Some("true") {
        return Ok(Answer::None("npm is set to be offline, so its registry was not asked"));
    }
    let Some(packument) = if_served(npm.packument(name))?.flatten() else {
        return Ok(Answer::None(NOT_LISTED));
    };
    let Packument { versions } = serde_json::from_slice(&packument).context("its metadata is malformed")?;
    if versions.get(*version).and_then(|release| release.dist.as_ref()?.attestations).is_none() {
        return Ok(Answer::None(NOT_LISTED));
    }
    // A mirror passes on the address at the public registry, and a hostile registry could list any.
    let mut url = npm.registry_of(name).clone();
    let mut path = url.path_segments_mut().ok().context("the registry's address has no path")?;
    path.pop_if_empty().extend(["-", "npm", "v1", "attestations", &format!("{name}@{version}")]);
    drop(path);
    url.set_path(&url.path().replace("%2F", "%2f"));
    download(&npm.client, &url, "application/json")
}

pub fn from_pypi(python: &registries::Python, artifact: &Artifact<'_>) -> Result<Answer> {
    if python.is_offline() {
        return Ok(Answer::None("uv is set to be offline, so its index was not asked"));
    }
    let sha256 = artifact.digest.value().to_hex();
    let is_installed = |file: &&registries::File| match &file.sha256 {
        Some(listed) => *listed == sha256,
        None => Some(&*file.name) == artifact.wheel,
    };
    let mut answer = Answer::None(NOT_LISTED);
    for file in if_served(python.files(artifact.name))?.iter().flatten().filter(is_installed) {
        answer = match &file.provenance {
            Some(url) if url.origin() == file.index.origin() => {
                download(&python.client, url, "application/vnd.pypi.integrity.v1+json")?
            }
            Some(_) => Answer::None("its registry keeps attestations on another host, which is not asked"),
            None => continue,
        };
        if matches!(answer, Answer::Attestations(_)) {
            break;
        }
    }
    Ok(answer)
}

fn download(client: &Client, url: &Url, accept: &str) -> Result<Answer> {
    let Some(body) = if_served(client.get(url, accept, MAX_MIB))?.flatten() else {
        return Ok(Answer::None("its registry lists attestations and serves none"));
    };
    Ok(Answer::Attestations(serde_json::from_slice(&body).context("the answer is not JSON")?))
}

/// Gives `None` for the many ways in which mirrors say that they do not serve a path. Any other failure says
/// nothing about the package, and stays an error.
pub fn if_served<T>(outcome: Result<T>) -> Result<Option<T>> {
    let is_final = |Refused(status): &Refused| [400, 401, 403, 405, 406, 410, 501].contains(&status.as_u16());
    match outcome {
        Err(cause) if cause.downcast_ref().is_some_and(is_final) => Ok(None),
        other => other.map(Some),
    }
}
