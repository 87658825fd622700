//! What a registry says of when a package's versions were published.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use super::versions::{Range, Version};
use crate::hosts::Registry;
use crate::install::registries::{self, File, Incomplete, Refused};

/// npm itself opens 15 connections to a registry.
const PARALLEL_REQUESTS: usize = 12;

/// The endings of the source releases that pip installs.
const SOURCE_ENDINGS: &str = ".tar.gz .tgz .tar .zip .tar.bz2 .tbz .tar.xz .txz .tlz .tar.lz .tar.lzma";

#[derive(Default)]
pub struct History {
    pub(super) releases: BTreeMap<Version, Release>,
    tags: BTreeMap<String, Version>,
}

#[derive(Default)]
pub(super) struct Release {
    /// When its first file was published.
    pub published: Option<Timestamp>,
    /// Whether it is deprecated or yanked, so that installers avoid it.
    pub is_withdrawn: bool,
    artifacts: Vec<Artifact>,
}

/// One file of a release. PyPI lets a publisher add a wheel to a release years later.
struct Artifact {
    hash: Option<String>,
    published: Option<Timestamp>,
}

/// Where histories are read from.
#[derive(Clone, Copy)]
pub enum Reader<'a> {
    Npm(&'a registries::Npm),
    Python(&'a registries::Python),
}

/// The histories that have been read, by package name, or why each could not be.
#[derive(Default)]
pub struct Histories(pub(super) BTreeMap<String, Result<History, Unread>>);

/// Why a history could not be read.
#[derive(Clone)]
pub(super) struct Unread {
    why: String,
    /// Whether the registry was reached and then failed, so that it may well have the times.
    is_fault: bool,
}

/// The parts of a packument that matter here. The rest, which is nearly all of it, is skipped and never stored.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Packument {
    versions: BTreeMap<String, Manifest>,
    time: Value,
    #[serde(rename = "dist-tags")]
    tags: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    deprecated: Value,
    dist: Dist,
}

#[derive(Default, Deserialize)]
struct Dist {
    integrity: Option<String>,
}

impl History {
    pub(super) fn from_packument(json: &[u8]) -> Result<Self> {
        let Packument { versions, time, tags } =
            serde_json::from_slice(json).ok().context("the registry's list of versions is malformed")?;
        let release = |(text, manifest): (String, Manifest)| {
            let published = time[&text].as_str().and_then(|time| time.parse().ok());
            let release = Release {
                published,
                is_withdrawn: manifest.deprecated == true
                    || manifest.deprecated.as_str().is_some_and(|why| !why.is_empty()),
                artifacts: vec![Artifact { hash: manifest.dist.integrity, published }],
            };
            Some((Version::parse(Registry::Npm, &text)?, release))
        };
        let tag = |(tag, text): (&String, &Value)| {
            Some((tag.clone(), Version::parse(Registry::Npm, text.as_str()?)?))
        };
        Ok(Self {
            releases: versions.into_iter().filter_map(release).collect(),
            tags: tags.as_object().into_iter().flatten().filter_map(tag).collect(),
        })
    }

    fn from_files(files: Vec<File>) -> Self {
        let mut releases = BTreeMap::<Version, Release>::new();
        for file in files {
            let written = match file.name.strip_suffix(".whl") {
                Some(stem) => stem.split('-').nth(1),
                None => {
                    SOURCE_ENDINGS.split(' ').find_map(|it| file.name.strip_suffix(it)?.rsplit('-').next())
                }
            };
            let Some(version) = written.and_then(|text| Version::parse(Registry::Pypi, text)) else {
                continue;
            };
            let first = || Release { published: file.uploaded, is_withdrawn: true, artifacts: Vec::new() };
            let release = releases.entry(version).or_insert_with(first);
            release.published = release.published.min(file.uploaded);
            release.is_withdrawn &= file.is_yanked;
            let hash = file.sha256.map(|hash| format!("sha256:{hash}"));
            release.artifacts.push(Artifact { hash, published: file.uploaded });
        }
        Self { releases, tags: BTreeMap::new() }
    }

    /// When the artifact with this hash was published. Where the hashes do not tell which one it is, the newest
    /// that it may be counts. An error says why the time is unknown.
    pub(super) fn published(&self, version: &Version, hash: Option<&str>) -> Result<Timestamp, &'static str> {
        let release = self.releases.get(version).ok_or("the registry does not list that version")?;
        let may_be_it = |artifact: &&Artifact| {
            artifact.hash.as_deref().zip(hash).is_none_or(|(listed, installed)| !differ(listed, installed))
        };
        let times: Option<Vec<_>> =
            release.artifacts.iter().filter(may_be_it).map(|it| it.published).collect();
        let times = times.ok_or("the registry serves no publish times")?;
        times.into_iter().max().ok_or("the registry lists other files for that version")
    }

    /// Lists, from low to high, the releases among which an installer chooses for a range. By PEP 592, a yanked
    /// one is taken only by its exact version.
    pub(super) fn candidates<'a>(
        &'a self,
        range: &'a Range,
    ) -> impl DoubleEndedIterator<Item = (&'a Version, &'a Release)> {
        self.releases.iter().filter(move |(version, release)| {
            self.admits(range, version) && !(release.is_withdrawn && matches!(range, Range::Pypi(_)))
        })
    }

    /// Whether a range has a release that is not known to be younger than the cutoff. A prerelease counts only
    /// in a range that has nothing else, as it does for pip and uv.
    pub(super) fn has_old(&self, range: &Range, cutoff: Timestamp) -> bool {
        let has_stable = self.candidates(range).any(|(version, _)| !version.is_prerelease());
        self.candidates(range).any(|(version, release)| {
            !(has_stable && version.is_prerelease()) && release.published.is_none_or(|time| time <= cutoff)
        })
    }

    /// Lists the versions that were published after the cutoff.
    pub(super) fn after(&self, cutoff: Timestamp) -> impl Iterator<Item = &Version> {
        self.releases.iter().filter(move |(_, release)| release.published > Some(cutoff)).map(|it| it.0)
    }

    /// npm takes a lower version in place of a tagged one that is too young.
    pub(super) fn admits(&self, range: &Range, version: &Version) -> bool {
        match range {
            Range::Tag(tag) => self
                .tags
                .get(tag)
                .is_some_and(|top| version == top || version < top && !version.is_prerelease()),
            _ => range.contains(version),
        }
    }
}

/// Whether two lists of hashes, as npm or pip writes them, disagree under an algorithm that both have.
fn differ(first: &str, second: &str) -> bool {
    let hashes = |list| str::split_whitespace(list).filter_map(|hash| hash.split_once(['-', ':']));
    hashes(first).any(|one| hashes(second).any(|other| one.0 == other.0 && one.1 != other.1))
}

impl Reader<'_> {
    fn read(self, name: &str) -> Result<History> {
        match self {
            Self::Npm(npm) => {
                History::from_packument(&npm.packument(name)?.context("the registry does not list it")?)
            }
            Self::Python(python) => Ok(History::from_files(python.files(name)?)),
        }
    }

    fn is_offline(self) -> bool {
        match self {
            Self::Npm(npm) => npm.setting("offline") == Some("true"),
            Self::Python(python) => python.is_offline(),
        }
    }
}

impl Unread {
    fn new(cause: &anyhow::Error) -> Self {
        let is_busy =
            |Refused(status): &Refused| status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS;
        let is_fault = cause.is::<Incomplete>()
            || cause.downcast_ref().is_some_and(is_busy)
            || cause.downcast_ref::<reqwest::Error>().is_some_and(|it| it.is_timeout() && !it.is_connect());
        Self { why: format!("{cause:#}"), is_fault }
    }
}

impl Histories {
    /// Reads the histories that are still missing, several at a time.
    pub(super) fn complete<'a>(&mut self, reader: Reader<'_>, names: impl Iterator<Item = &'a str>) {
        let missing: BTreeSet<_> = names.filter(|name| !self.0.contains_key(*name)).collect();
        let (workers, queue) = (missing.len().min(PARALLEL_REQUESTS), Mutex::new(missing));
        let found = Mutex::new(&mut self.0);
        // A registry that cannot be reached would otherwise cost a timeout for each package.
        let unreachable = Mutex::new(BTreeMap::<_, Unread>::new());
        let read = |name: &str| {
            if reader.is_offline() {
                return Err(Unread { why: "the installer is set to work offline".into(), is_fault: false });
            }
            let place = if let Reader::Npm(npm) = reader { Some(npm.registry_of(name)) } else { None };
            if let Some(why) = unreachable.lock().get(&place) {
                return Err(why.clone());
            }
            reader.read(name).map_err(|cause| {
                let why = Unread::new(&cause);
                if cause.downcast_ref::<reqwest::Error>().is_some_and(reqwest::Error::is_timeout) {
                    unreachable.lock().insert(place, why.clone());
                }
                why
            })
        };
        let next = || queue.lock().pop_first();
        std::thread::scope(|scope| {
            for _ in 0..workers {
                scope.spawn(|| {
                    while let Some(name) = next() {
                        let history = read(name);
                        found.lock().insert(name.into(), history);
                    }
                });
            }
        });
    }

    pub(super) fn get(&self, name: &str) -> Result<&History, &str> {
        self.0.get(name).ok_or("it was not looked up")?.as_ref().map_err(|unread| &*unread.why)
    }

    /// Says how the registry failed, if that is why a history is missing.
    pub(super) fn fault(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_ref().err().filter(|unread| unread.is_fault).map(|unread| &*unread.why)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_release_has_an_age_in_each_kind_of_archive() {
        let (url, time): (url::Url, _) = ("https://index.example/".parse().unwrap(), Timestamp::UNIX_EPOCH);
        for name in ["a-b-1.0.tar.gz", "a-b-1.0.zip", "a-b-1.0.tar.bz2", "a-b-1.0.tgz", "a-b-1.0.tar.xz"] {
            let (index, url, name, uploaded) = (url.clone(), url.clone(), name.into(), Some(time));
            let file = File { index, name, url, sha256: None, uploaded, provenance: None, is_yanked: false };
            let version = Version::parse(Registry::Pypi, "1.0").unwrap();
            assert_eq!(History::from_files(vec![file]).published(&version, None), Ok(time));
        }
    }

    #[test]
    fn npm_takes_any_true_value_for_a_deprecation() {
        let json = br#"{"versions": {"1.0.0": {"deprecated": true}, "2.0.0": {"deprecated": "why"},
            "3.0.0": {"deprecated": ""}, "4.0.0": {"deprecated": false}}}"#;
        let releases = History::from_packument(json).unwrap().releases;
        assert_eq!(Vec::from_iter(releases.values().map(|it| it.is_withdrawn)), [true, true, false, false]);
    }
}
