//! Decides which packages of a tree are too young, and words what the person is told.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Error, anyhow};
use jiff::{SignedDuration, Timestamp};

use super::history::{Histories, History};
use super::versions::{Range, Version};
use super::{Package, Rule};
use crate::base::terminal::count;

/// A release pipeline may publish a package's dependencies this long after the package.
pub(super) const SAME_RELEASE: SignedDuration = SignedDuration::from_hours(1);

/// A longer list in a message is cut short.
const LISTED: usize = 8;

/// A tree's packages, each with what is known of its age.
pub struct Verdict<'a> {
    rule: &'a Rule,
    histories: &'a Histories,
    packages: &'a [Package],
    published: Vec<Result<Timestamp, &'a str>>,
    /// The packages that the person named by an exact version, and those that such a one cannot do without.
    needed: BTreeSet<usize>,
    /// The end of the time in which the named versions were released.
    named_until: Option<Timestamp>,
}

impl<'a> Verdict<'a> {
    pub(super) fn new(rule: &'a Rule, histories: &'a Histories, packages: &'a [Package]) -> Self {
        let published = |package: &'a Package| match &package.version {
            Some(version) if !package.is_from_address => {
                histories.get(&package.name)?.published(version, package.hash.as_deref())
            }
            _ => Err("it does not come from a registry"),
        };
        let published: Vec<_> = packages.iter().map(published).collect();
        let needed: BTreeSet<_> = (0..packages.len()).filter(|at| packages[*at].is_named).collect();
        let last = needed.iter().filter_map(|at| published[*at].ok()).max();
        let named_until = last.map(|time| time.checked_add(SAME_RELEASE).unwrap_or(time));
        let mut verdict = Self { rule, histories, packages, published, needed, named_until };
        loop {
            let is_new = |at: &usize| !verdict.needed.contains(at) && verdict.is_needed(*at);
            let more: Vec<_> = (0..packages.len()).filter(is_new).collect();
            if more.is_empty() {
                return verdict;
            }
            verdict.needed.extend(more);
        }
    }

    /// Lists the packages that may not be installed for being too young, by their positions.
    pub fn too_young(&self) -> Vec<usize> {
        let is_too_young = |at: &usize| {
            let cutoff =
                if self.needed.contains(at) { self.rule.floor_cutoff() } else { Some(self.rule.cutoff()) };
            self.published[*at].is_ok_and(|time| cutoff.is_some_and(|cutoff| time > cutoff))
        };
        (0..self.packages.len()).filter(is_too_young).collect()
    }

    /// Lists the versions to rule out, so that an installer with no cutoff of its own chooses an older one.
    pub fn exclusions(&self) -> BTreeSet<(String, Version)> {
        let mut exclusions = BTreeSet::new();
        for at in self.too_young() {
            let package = &self.packages[at];
            let kept_until = self.named_until.filter(|_| self.needs_young(at));
            let cutoff = kept_until.map_or(self.rule.cutoff(), |until| until.max(self.rule.cutoff()));
            let young = self.history(at).into_iter().flat_map(|history| history.after(cutoff));
            exclusions.extend(young.chain(&package.version).map(|it| (package.name.clone(), it.clone())));
        }
        exclusions
    }

    /// The error for a tree in which the packages that are too young could not be replaced. Those for which no
    /// older version would do are the cause, if there are any.
    pub fn refusal(&self) -> Error {
        let young = self.too_young();
        let has_no_older =
            |at: &usize| self.packages[*at].wanted.iter().any(|it| !self.has_old(*at, &it.range));
        let stuck: Vec<_> = young.iter().copied().filter(has_no_older).collect();
        let shown = if stuck.is_empty() { young } else { stuck };
        let newest = shown.iter().filter_map(|at| self.published[*at].ok()).max();
        self.rule.too_young(&list(shown.iter().map(|at| self.describe(*at))), newest)
    }

    /// Gives the notes on a tree that may be installed, or else the error.
    pub fn notes(&self) -> Result<Vec<String>, Error> {
        if !self.too_young().is_empty() {
            return Err(self.refusal());
        }
        let (all, min_age) = (0..self.packages.len(), self.rule.min_age);
        for (_, Package { name, .. }) in
            self.packages.iter().enumerate().filter(|it| !self.needed.contains(&it.0))
        {
            if let Some(why) = self.histories.fault(name) {
                return Err(self.rule.unchecked(name, why));
            }
        }
        let mut unknown = BTreeMap::<_, Vec<_>>::new();
        for (package, published) in self.packages.iter().zip(&self.published) {
            if let Err(why) = published {
                unknown.entry(*why).or_default().push(package.name.clone());
            }
        }
        let mut notes = Vec::new();
        for (why, names) in unknown {
            let names = list(names.into_iter());
            if let Some((_, floor)) = &self.rule.floor {
                return Err(anyhow!("the age of {names} is unknown ({why}), and {floor}"));
            }
            notes.push(format!("the age of {names} is unknown, so min_age could not be checked: {why}"));
        }
        let is_young = |at: &usize| self.published[*at].is_ok_and(|time| time > self.rule.cutoff());
        let (named, others): (Vec<_>, Vec<_>) = all.clone().partition(|at| self.packages[*at].is_named);
        if notes.is_empty() && !self.packages.is_empty() && !all.clone().any(|at| is_young(&at)) {
            notes.push(format!("no package is younger than min_age ({min_age})"));
        }
        for at in named.into_iter().filter(|at| self.published[*at].is_ok()) {
            let despite =
                format!(" is younger than min_age ({min_age}), which does not apply to this version");
            let despite = if is_young(&at) { &despite } else { " is the exact version" };
            notes.push(format!("{}{despite}", self.describe(at)));
        }
        let with_it = list(others.into_iter().filter(is_young).map(|at| self.describe(at)));
        if !with_it.is_empty() {
            notes.push(format!("it needs these exactly, or was published with them: {with_it}"));
        }
        let passed_over = list(all.filter_map(|at| self.passed_over(at)));
        if !passed_over.is_empty() {
            notes.push(format!("passed over as younger than min_age ({min_age}): {passed_over}"));
        }
        Ok(notes)
    }

    fn is_needed(&self, at: usize) -> bool {
        let is_pinned = self.ranges_of_needed(at).any(|range| matches!(range, Range::Exact(_)));
        let came_with_it =
            self.published[at].is_ok_and(|time| self.named_until.is_some_and(|end| time <= end));
        is_pinned || came_with_it && self.needs_young(at)
    }

    /// Whether a named version asks for this package in a range that has nothing old enough.
    fn needs_young(&self, at: usize) -> bool {
        self.ranges_of_needed(at).any(|range| !self.has_old(at, range))
    }

    fn ranges_of_needed(&self, at: usize) -> impl Iterator<Item = &Range> {
        let Package { wanted, version, .. } = &self.packages[at];
        let of_needed = wanted.iter().filter(|want| want.by.is_some_and(|by| self.needed.contains(&by)));
        of_needed
            .map(|want| &want.range)
            .filter(move |range| version.as_ref().is_some_and(|it| range.contains(it)))
    }

    fn has_old(&self, at: usize, range: &Range) -> bool {
        self.history(at).is_none_or(|history| history.has_old(range, self.rule.cutoff()))
    }

    /// Describes the highest version that would have done in this one's place, if it is too young.
    fn passed_over(&self, at: usize) -> Option<String> {
        let (Package { name, version, wanted, .. }, history) = (&self.packages[at], self.history(at)?);
        let (version, first) = (version.as_ref()?, wanted.first()?);
        let (newer, release) = history.candidates(&first.range).rev().find(|(other, release)| {
            !release.is_withdrawn
                && (!other.is_prerelease() || version.is_prerelease())
                && wanted.iter().all(|want| history.admits(&want.range, other))
        })?;
        let published = release.published.filter(|time| newer > version && *time > self.rule.cutoff())?;
        Some(self.rule.describe(name, newer, published))
    }

    fn history(&self, at: usize) -> Option<&'a History> {
        self.histories.get(&self.packages[at].name).ok()
    }

    fn describe(&self, at: usize) -> String {
        let Package { name, version, .. } = &self.packages[at];
        match version.as_ref().zip(self.published[at].ok()) {
            Some((version, published)) => self.rule.describe(name, version, published),
            None => name.clone(),
        }
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut seen = BTreeSet::new();
    let mut items: Vec<_> = items.filter(|item| seen.insert(item.clone())).collect();
    let more = items.len().saturating_sub(LISTED);
    items.truncate(LISTED);
    items.join(", ")
        + &if more > 0 { format!(" and {}", count(more, "other package")) } else { String::new() }
}
