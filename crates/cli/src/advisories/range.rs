//! An OSV range, and whether a version lies in it.

use serde::{Deserialize, Serialize};

use super::version::{Order, Version};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Kind {
    Semver,
    Ecosystem,
    /// A range of commits, which says nothing of a version.
    Git,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Introduced(String),
    Fixed(String),
    LastAffected(String),
    Limit(String),
}

impl Event {
    fn version(&self) -> &str {
        let (Self::Introduced(text) | Self::Fixed(text) | Self::LastAffected(text) | Self::Limit(text)) =
            self;
        text
    }

    /// Where the event lies. If that cannot be told, the range starts at the lowest version or does not end,
    /// so that a malformed record hides nothing.
    fn place(&self, order: Order) -> Option<Version> {
        match self {
            Self::Introduced(text) if text == "0" => Some(Version::Lowest),
            Self::Introduced(text) => order.place(text).or(Some(Version::Lowest)),
            Self::Limit(text) if text.contains('*') => None,
            _ => order.place(self.version()),
        }
    }
}

impl Range {
    /// Evaluates the range as the OSV schema does. `order` is that of the package's ecosystem. A version that
    /// has no place in it cannot be ruled out, and so counts as contained.
    pub fn contains(&self, order: Order, version: &str) -> bool {
        let is_semver = |text: &str| text == "0" || text.contains('*') || Order::Semver.parse(text).is_some();
        let order = match self.kind {
            Kind::Git => return false,
            Kind::Semver if self.events.iter().map(Event::version).chain([version]).all(is_semver) => {
                Order::Semver
            }
            Kind::Semver | Kind::Ecosystem => order,
        };
        let (written, Some(version)) = (version, order.place(version)) else { return true };
        let mut limits = self.events.iter().filter(|event| matches!(event, Event::Limit(_))).peekable();
        if limits.peek().is_some() && !limits.any(|limit| limit.place(order).is_none_or(|end| version < end))
        {
            return false;
        }
        let passed = self.events.iter().filter_map(|event| {
            let place = event.place(order)?;
            match event {
                Event::Introduced(_) if version >= place => Some((place, 1)),
                Event::Fixed(_) if version >= place => Some((place, -1)),
                // A local build, such as `1.0+cpu`, sorts after its release and still has the flaw.
                Event::LastAffected(last) if version > place && !order.names(last, written) => {
                    Some((place, -1))
                }
                _ => None,
            }
        });
        let mut passed: Vec<(Version, i64)> = passed.collect();
        passed.sort();
        // The latest event decides. A start and an end at one version cancel out, in whichever order they are
        // written: they either join two spans, or make a span that has been passed.
        let changes = passed.chunk_by(|a, b| a.0 == b.0).map(|same| same.iter().map(|it| it.1).sum::<i64>());
        changes.rev().find(|change| *change != 0).is_some_and(|change| change > 0)
    }

    pub fn fixes(&self) -> impl Iterator<Item = &str> {
        self.events.iter().filter(|event| matches!(event, Event::Fixed(_))).map(Event::version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks a range that is written as `introduced=1 fixed=2`, with its events in both directions.
    #[track_caller]
    fn check(kind: Kind, order: Order, events: &str, inside: &str, outside: &str) {
        let event = |text: &str| {
            let (name, version) = text.split_once('=').unwrap();
            serde_json::from_value(serde_json::json!({ name: version })).unwrap()
        };
        let mut range = Range { kind, events: events.split(' ').map(event).collect() };
        for _ in 0..2 {
            for (versions, expected) in [(inside, true), (outside, false)] {
                for version in versions.split_whitespace() {
                    assert_eq!(range.contains(order, version), expected, "{version} in {range:?}");
                }
            }
            range.events.reverse();
        }
    }

    #[test]
    fn every_kind_of_event_bounds_a_range() {
        for (events, inside, outside) in [
            ("introduced=0", "0.0.0-0 0.0.0 99.0.0", ""),
            ("introduced=1.0.16", "1.0.16 1.0.100", "1.0.2 1.0.16-rc.1"),
            ("introduced=0 fixed=1.10.0", "1.9.0 1.10.0-rc.1", "1.10.0 1.10.0+build 2.0.0"),
            ("introduced=1.0.0 last_affected=1.2.0", "1.0.0 1.2.0 1.2.0+build", "0.9.0 1.2.1-0"),
            ("introduced=1.0.0 last_affected=1.0.0", "1.0.0", "0.9.0 1.0.1"),
            ("introduced=3.0.0 fixed=1.0.2 introduced=1.0.0 fixed=3.2.5", "1.0.1 3.0.0", "2.0.0 3.2.5"),
            ("introduced=1.0.0 fixed=2.0.0 introduced=2.0.0 fixed=3.0.0", "1.0.0 2.0.0 2.5.0", "3.0.0"),
            ("introduced=1.0.0 fixed=1.0.0", "", "1.0.0 2.0.0"),
            ("introduced=0 limit=2.0.0", "1.9.9", "2.0.0"),
            ("introduced=0 limit=2.0.0 limit=3.0.0", "2.5.0", "3.0.0"),
            ("introduced=0 limit=2.0.0 limit=2.*", "9.0.0", ""),
        ] {
            check(Kind::Semver, Order::Semver, events, inside, outside);
            check(Kind::Ecosystem, Order::Semver, events, inside, outside);
        }
        check(Kind::Git, Order::Semver, "introduced=0", "", "1.0.0");
    }

    #[test]
    fn python_versions_follow_pep_440_unless_the_range_is_semver() {
        let events = "introduced=1.0rc1 fixed=1.0.post2";
        check(Kind::Ecosystem, Order::Pep440, events, "1.0.0RC1 1 1.0-1", "1.0.dev1 1.0b9 1.0.post2 1!0.1");
        check(Kind::Ecosystem, Order::Pep440, "introduced=0 fixed=1.0.0", "0.dev0", "1.0 1.0.0-1");
        check(Kind::Semver, Order::Pep440, "introduced=0 fixed=1.0.0", "1.0.0-1 1.0rc1", "1.0 1.0.post1");
        check(Kind::Ecosystem, Order::Pep440, "introduced=0 last_affected=1.0", "1.0+cpu", "1.0.post1");
        assert!(Order::Pep440.names("1.0", "1.0.0+cpu") && !Order::Pep440.names("1.0+gpu", "1.0+cpu"));
        assert!(!Order::Pep440.names("1.0", "1.0.post1"));
    }

    #[test]
    fn a_malformed_version_hides_nothing() {
        check(Kind::Ecosystem, Order::Semver, "introduced=1.2 fixed=2", "1.2.0 1.9.0 latest", "1.1.9 2.0.0");
        check(Kind::Ecosystem, Order::Pep440, "introduced=0 fixed=0.2.0-n653", "0.1.9", "0.2.1");
        check(Kind::Ecosystem, Order::Pep440, "introduced=first fixed=never", "0.1 99", "");
    }
}
