//! Decides which advisories apply to a release.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use mcp_verify_policy::inspect::Severity;
use mcp_verify_verifier::Ecosystem;
use serde::Serialize;

use super::range::Range;
use super::record::{Advisory, Name};
use super::releases::Release;
use super::version::Order;
use crate::config::{KNOWN_MALWARE, Waiver};

/// One flaw in one release. Records that are aliases of each other make one match.
#[derive(Clone, Serialize)]
pub struct Match {
    pub id: String,
    /// Every other id of the flaw.
    pub aliases: BTreeSet<String>,
    pub ecosystem: Ecosystem,
    pub package: String,
    pub version: String,
    /// The lowest later version that a record names as fixed, and that none of them affects.
    pub fixed: Option<String>,
    pub summary: String,
    /// Where each copy of the release lies in the tree.
    pub paths: Vec<String>,
    #[serde(skip)]
    pub is_malware: bool,
    #[serde(skip)]
    rating: Option<Severity>,
}

pub fn matches(release: &Release, known: &[Advisory]) -> Vec<Match> {
    let (order, version) = (Order::of(release.name.ecosystem), &release.version);
    let installed = order.place(version);
    let mut found: Vec<_> = known.iter().filter(|advisory| advisory.affects(order, version)).collect();
    // The first of a group gives the match its id.
    found.sort_by_key(|advisory| (!advisory.id.starts_with("MAL-"), &advisory.id));
    let describe = |group: Vec<&Advisory>| {
        let id = &group[0].id;
        // A record can have several entries for one package, and a later one may take up where this one ends.
        let entries = || known.iter().filter(|entry| group.iter().any(|it| it.id == entry.id));
        let fixes = entries().flat_map(|entry| &entry.ranges).flat_map(Range::fixes);
        let mut later: Vec<_> =
            fixes.map(|fix| (order.place(fix), fix)).filter(|it| it.0 > installed).collect();
        later.sort();
        let fixed = later.into_iter().find(|(_, fix)| !entries().any(|entry| entry.affects(order, fix)));
        Match {
            id: id.clone(),
            aliases: group.iter().flat_map(|it| it.ids()).filter(|other| *other != id).cloned().collect(),
            ecosystem: release.name.ecosystem,
            package: release.name.text.clone(),
            version: version.clone(),
            fixed: fixed.map(|(_, fix)| fix.into()),
            summary: group
                .iter()
                .map(|it| &it.summary)
                .find(|it| !it.is_empty())
                .cloned()
                .unwrap_or_default(),
            paths: release.paths.clone(),
            is_malware: group.iter().any(|it| it.is_malware),
            rating: group.iter().filter_map(|it| it.severity).max(),
        }
    };
    grouped(&found).into_iter().map(describe).collect()
}

/// Groups the advisories that share an id or an alias, directly or through others. Their order is kept.
fn grouped<'a>(advisories: &[&'a Advisory]) -> Vec<Vec<&'a Advisory>> {
    let mut holders: HashMap<&String, Vec<usize>> = HashMap::new();
    for (index, advisory) in advisories.iter().enumerate() {
        advisory.ids().for_each(|id| holders.entry(id).or_default().push(index));
    }
    let group_from = |first: usize| {
        let (mut members, mut pending) = (BTreeSet::new(), vec![&advisories[first].id]);
        while let Some(id) = pending.pop() {
            for index in holders.remove(id).into_iter().flatten().filter(|index| members.insert(*index)) {
                pending.extend(advisories[index].ids());
            }
        }
        Vec::from_iter(members.into_iter().map(|index| advisories[index]))
    };
    (0..advisories.len()).map(group_from).filter(|group| !group.is_empty()).collect()
}

impl Match {
    pub fn code(&self) -> &'static str {
        if self.is_malware { KNOWN_MALWARE } else { "known-vulnerability" }
    }

    /// A flaw that no record rates is high, so that it is not passed unseen.
    pub fn severity(&self) -> Severity {
        self.rating.filter(|_| !self.is_malware).unwrap_or(Severity::High)
    }

    /// Whether a waiver's `advisory` and `package` fit. Its `path` must hold every copy of the release.
    pub fn fits(&self, waiver: &Waiver) -> bool {
        waiver.advisory.as_ref().is_none_or(|wanted| {
            self.aliases.iter().chain([&self.id]).any(|id| id.eq_ignore_ascii_case(wanted))
        }) && waiver.package.as_ref().is_none_or(|name| Name::new(self.ecosystem, name).text == self.package)
            && waiver.path.as_ref().is_none_or(|folder| {
                !folder.is_empty()
                    && self.paths.iter().all(|path| std::path::Path::new(path).starts_with(folder))
            })
    }
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { package, version, id, summary, .. } = self;
        let mut facts: Vec<_> =
            self.aliases.iter().filter(|id| id.starts_with("CVE-")).take(1).cloned().collect();
        facts.extend((self.rating.is_none() && !self.is_malware).then(|| "unrated".into()));
        facts.extend(match &self.fixed {
            Some(fixed) => Some(format!("fixed in {fixed}")),
            None => (!self.is_malware).then(|| "no fixed version is known".into()),
        });
        write!(f, "{package} {version} {} {id}", if self.is_malware { "is malware," } else { "has" })?;
        if !facts.is_empty() {
            write!(f, " ({})", facts.join(", "))?;
        }
        if summary.is_empty() { Ok(()) } else { write!(f, ": {summary}") }
    }
}
