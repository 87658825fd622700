//! The cool-down, which keeps a release out until it has been public for `min_age`.
//!
//! Installers have exemptions of their own, or no cutoff at all. So each source steers its installer as best it
//! can, and then has the tree judged here by the registry's own times, before any code of a package runs.

#[cfg(test)]
pub mod fuzz;
mod history;
mod verdict;
mod versions;

use std::collections::BTreeSet;

use anyhow::{Error, Result, anyhow};
use jiff::Timestamp;

pub use self::history::Reader;
use self::history::{Histories, History};
pub use self::verdict::Verdict;
pub use self::versions::{Range, Version};
use super::installer::progress;
use crate::base::terminal::count;
use crate::config::floor::refusal;
use crate::config::{Age, Config};
use crate::store::Options;

/// How old a release must be.
pub struct Rule {
    now: Timestamp,
    /// It is never below the floor's.
    min_age: Age,
    /// The administrator's age, from which nothing is exempt, and the words that name that rule.
    floor: Option<(Age, String)>,
}

/// A package that the person asks for.
pub struct Request {
    pub name: String,
    pub range: Range,
    /// The version to install whatever else the range has, which an update stays at.
    pub stays_at: Option<Version>,
    /// Whether its version is the person's own choice, and so exempt.
    pub is_named: bool,
}

/// A package that an installer chose.
pub struct Package {
    pub name: String,
    pub version: Option<Version>,
    pub hash: Option<String>,
    /// Whether it was downloaded from an address, of which no registry knows the age.
    pub is_from_address: bool,
    pub is_named: bool,
    pub wanted: Vec<Want>,
}

/// One reason for which a package is in a tree.
pub struct Want {
    /// The position of the package that depends on it. The person and a repository have none.
    pub by: Option<usize>,
    pub range: Range,
}

/// The rule for one install, and what the registries have said so far.
pub struct CoolDown<'a> {
    pub rule: Rule,
    reader: Reader<'a>,
    histories: Histories,
}

impl Rule {
    /// Returns `None` if no age is demanded. What a lock names was chosen earlier, so only the floor holds for it.
    pub fn new(config: &Config, options: &Options, is_locked: bool) -> Result<Option<Self>> {
        let floor = config.floor()?;
        let least = floor.min_age().unwrap_or_default();
        let own = options.min_age.unwrap_or(config.file.install.min_age);
        let min_age = if is_locked { least } else { own.max(least) };
        let floor = (least > Age::default()).then(|| (least, floor.min_age_rule()));
        Ok((min_age > Age::default()).then(|| Self { now: Timestamp::now(), min_age, floor }))
    }

    /// The latest time at which a release that is old enough was published.
    pub fn cutoff(&self) -> Timestamp {
        self.before(self.min_age)
    }

    /// Refuses, under the administrator's floor, something whose age cannot be known.
    pub fn refuse_under_floor(&self, what: &str) -> Result<()> {
        self.floor.as_ref().map_or(Ok(()), |(_, floor)| Err(refusal(format!("{what}, and {floor}")).into()))
    }

    /// The error for a package whose age should be known and is not.
    pub fn unchecked(&self, name: &str, why: &str) -> Error {
        let problem = format!("the age of {name} cannot be checked ({why})");
        match &self.floor {
            Some((_, floor)) => refusal(format!("{problem}, and {floor}")).into(),
            None => {
                anyhow!("{problem}. To install it unchecked, give `add` or `update` the flag --min-age 0d")
            }
        }
    }

    fn floor_cutoff(&self) -> Option<Timestamp> {
        self.floor.as_ref().map(|(age, _)| self.before(*age))
    }

    fn before(&self, age: Age) -> Timestamp {
        self.now.checked_sub(age.duration()).unwrap_or(Timestamp::MIN)
    }

    fn describe(&self, name: &str, version: &Version, published: Timestamp) -> String {
        let minutes = usize::try_from((self.now.as_second() - published.as_second()) / 60).unwrap_or(0);
        let age = match minutes / 60 {
            0 => count(minutes, "minute"),
            hours @ ..48 => count(hours, "hour"),
            hours => count(hours / 24, "day"),
        };
        format!("{name} {version} ({age} old)")
    }

    /// The error for releases that are needed and too young. `newest` is when the last of them was published.
    fn too_young(&self, releases: &str, newest: Option<Timestamp>) -> Error {
        match &self.floor {
            Some((_, floor)) if newest > self.floor_cutoff() => {
                let way = "Wait, or choose older releases. For a shared tool, run `update` under this floor, and commit";
                refusal(format!("too young to install: {releases}; {floor}. {way}")).into()
            }
            floor => anyhow!(
                "nothing older than min_age ({}) will do in place of {releases}. Wait, or give `add` or `update` \
                 the flag --min-age {}, or lower `min_age` under [install] in the config",
                self.min_age,
                floor.as_ref().map_or(Age::default(), |(age, _)| *age)
            ),
        }
    }
}

impl Request {
    pub fn new(name: String, range: Range) -> Self {
        Self { name, is_named: matches!(range, Range::Exact(_)), range, stays_at: None }
    }

    /// The one version that will do, if there is only one.
    pub fn exact(&self) -> Option<&Version> {
        if let Range::Exact(version) = &self.range { Some(version) } else { self.stays_at.as_ref() }
    }
}

impl Package {
    pub fn new(name: &str, version: Option<Version>, hash: Option<String>) -> Self {
        Self { name: name.into(), version, hash, is_from_address: false, is_named: false, wanted: Vec::new() }
    }

    /// Marks it as what the installer chose for one of the person's requests.
    pub fn answer(&mut self, request: &Request) {
        self.is_named |= request.is_named;
        self.wanted.insert(0, Want { by: None, range: request.range.clone() });
    }
}

impl<'a> CoolDown<'a> {
    pub fn new(rule: Rule, reader: Reader<'a>) -> Self {
        Self { rule, reader, histories: Histories::default() }
    }

    /// Looks up what the person asks for, and fails if nothing of that is old enough. An update of the first
    /// request stays at the `pinned` version while all that is newer is too young.
    pub fn plan(&mut self, requests: &mut [Request], pinned: Option<Version>) -> Result<()> {
        self.histories.complete(self.reader, requests.iter().map(|it| it.name.as_str()));
        let (rule, mut pinned) = (&self.rule, pinned);
        for request in requests {
            let pinned = pinned.take().filter(|_| !request.is_named);
            let Ok(history) = self.histories.get(&request.name) else { continue };
            if let Some(pinned) =
                pinned.filter(|it| has_only_young_after(history, request, it, rule.cutoff()))
            {
                // The person has accepted that version, young as it may be.
                request.is_named = history.after(rule.cutoff()).any(|young| *young == pinned);
                request.stays_at = Some(pinned);
            }
            let range = request.exact().cloned().map_or_else(|| request.range.clone(), Range::Exact);
            let cutoff = if request.is_named { rule.floor_cutoff() } else { Some(rule.cutoff()) };
            if cutoff.is_some_and(|cutoff| !history.has_old(&range, cutoff))
                && let Some((version, release)) = history.candidates(&range).next_back()
                && let Some(published) = release.published
            {
                return Err(
                    rule.too_young(&rule.describe(&request.name, version, published), Some(published))
                );
            }
        }
        Ok(())
    }

    /// The end of the time in which the named versions were released, if one of them is too young for the rest.
    pub fn young_release(&self, requests: &[Request]) -> Option<Timestamp> {
        let published = |request: &Request| {
            self.histories.get(&request.name).ok()?.releases.get(request.exact()?)?.published
        };
        let last = requests.iter().filter(|request| request.is_named).filter_map(published).max();
        last.filter(|time| *time > self.rule.cutoff())?.checked_add(verdict::SAME_RELEASE).ok()
    }

    /// Lists the young versions of the packages that were asked for by no exact version.
    pub fn exclusions(&self, requests: &[Request]) -> BTreeSet<(String, Version)> {
        let mut exclusions = BTreeSet::new();
        for Request { name, .. } in requests.iter().filter(|request| request.exact().is_none()) {
            let young = self.histories.get(name).into_iter().flat_map(|it| it.after(self.rule.cutoff()));
            exclusions.extend(young.map(|version| (name.clone(), version.clone())));
        }
        exclusions
    }

    pub fn judge<'b>(&'b mut self, packages: &'b [Package]) -> Verdict<'b> {
        let _step = progress(format_args!("checking the age of {}", count(packages.len(), "package")));
        let listed = packages.iter().filter(|package| !package.is_from_address);
        self.histories.complete(self.reader, listed.map(|package| package.name.as_str()));
        Verdict::new(&self.rule, &self.histories, packages)
    }
}

/// Whether the cool-down alone keeps an update from a version that is at least the pinned one.
fn has_only_young_after(history: &History, request: &Request, pinned: &Version, cutoff: Timestamp) -> bool {
    let is_young = |(_, release): &(_, &history::Release)| release.published > Some(cutoff);
    let later: Vec<_> = (history.candidates(&request.range))
        .filter(|(version, release)| {
            *version == pinned || *version > pinned && !version.is_prerelease() && !release.is_withdrawn
        })
        .collect();
    history.releases.contains_key(pinned)
        && later.iter().any(is_young)
        && later.iter().all(|it| is_young(it) || it.0 == pinned)
}
