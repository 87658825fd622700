//! Decides what a baseline learns, and what is new to it.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use mcp_verify_verifier::Digest;
use serde::{Deserialize, Serialize};

/// A first release is learned from for this many launches, or for this long, whichever ends first.
const LEARNING_LAUNCHES: u32 = 10;
const LEARNING_TIME: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A tool with this many hosts of its own choosing, as a browser has, is expected to reach others.
const MANY_HOSTS: usize = 20;
/// A tool decides what it does, so only this many behaviours of each kind and standing are kept.
const MAX_KEPT: usize = 100;
/// An amount is new if it is this many times the most that is known, and at least a few large requests.
const SENT_FACTOR: u64 = 10;
const SENT_FLOOR: u64 = 1 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    format: u32,
    /// The release that it was learned from, or whose behaviour the person last accepted.
    reviewed: Option<Digest>,
    /// When that learning began, and how many launches it has seen. It is absent once learning has ended.
    learning: Option<(Timestamp, u32)>,
    pub seen: Vec<Seen>,
}

/// The release that is running.
#[derive(Clone)]
pub struct Release {
    pub version: String,
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", content = "value", rename_all = "lowercase")]
pub enum Behaviour {
    Host(String),
    Program(String),
    /// The flag of the grant that it lacked, or else a few words on what it tried.
    Refusal(String),
    /// A number of bytes in one minute.
    Sent(u64),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    #[serde(flatten)]
    pub behaviour: Behaviour,
    pub standing: Standing,
    /// The version that first did it.
    pub version: String,
    pub first: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// A request named it, so it was not the tool's own idea.
    Requested,
    /// It was learned, or accepted.
    Usual,
    New,
    NewAfterUpdate,
}

impl Default for Baseline {
    fn default() -> Self {
        Self { format: 1, reviewed: None, learning: None, seen: Vec::new() }
    }
}

impl Baseline {
    pub fn is_learning(&self) -> bool {
        self.learning.is_some()
    }

    pub fn expects_any_host(&self) -> bool {
        let is_own_host =
            |seen: &&Seen| seen.standing == Standing::Usual && matches!(seen.behaviour, Behaviour::Host(_));
        self.seen.iter().filter(is_own_host).count() >= MANY_HOSTS
    }

    pub fn count_launch(&mut self, release: &Release, now: Timestamp) {
        self.advance(release, now);
        self.learning = self.learning.map(|(since, launches)| (since, launches.saturating_add(1)));
        self.learning.take_if(|(_, launches)| *launches > LEARNING_LAUNCHES);
    }

    /// Takes in one behaviour, and returns its standing unless it needs no record.
    pub fn observe(
        &mut self,
        behaviour: &Behaviour,
        is_requested: bool,
        release: &Release,
        now: Timestamp,
    ) -> Option<Standing> {
        self.advance(release, now);
        // One call that named a host must not excuse it for every later release, nor keep it from being learned.
        let is_excused = is_requested || !self.is_learning() && self.reviewed == Some(release.digest);
        let covers = |seen: &Seen| is_excused || seen.standing != Standing::Requested;
        let is_known = match behaviour {
            Behaviour::Host(_) if self.expects_any_host() => true,
            Behaviour::Sent(bytes) => {
                let usual = self.most_sent(|standing| !standing.is_new());
                let limit = if self.is_learning() { usual } else { SENT_FLOOR.max(usual * SENT_FACTOR) };
                *bytes <= limit.max(self.most_sent(Standing::is_new) * SENT_FACTOR)
            }
            _ => self.seen.iter().any(|seen| seen.behaviour == *behaviour && covers(seen)),
        };
        let standing = match () {
            () if is_requested => Standing::Requested,
            () if self.is_learning() => Standing::Usual,
            () if self.reviewed == Some(release.digest) => Standing::New,
            () => Standing::NewAfterUpdate,
        };
        let is_alike = |seen: &Seen| seen.standing == standing && seen.behaviour.kind() == behaviour.kind();
        if is_known || self.seen.iter().filter(|seen| is_alike(seen)).count() >= MAX_KEPT {
            return None;
        }
        if matches!(behaviour, Behaviour::Sent(_)) {
            self.seen.retain(|seen| !is_alike(seen));
        }
        self.seen.retain(|seen| seen.behaviour != *behaviour);
        self.seen.push(Seen {
            behaviour: behaviour.clone(),
            standing,
            version: release.version.clone(),
            first: now,
        });
        Some(standing)
    }

    /// Makes every new behaviour usual. What the installed release does next no longer follows an update.
    pub fn accept(&mut self, installed: Digest) {
        self.seen.iter_mut().for_each(|seen| seen.standing = seen.standing.min(Standing::Usual));
        if self.reviewed.replace(installed) != Some(installed) {
            self.learning = None;
        }
    }

    /// Begins learning with the first release that runs, and ends it with any other.
    fn advance(&mut self, release: &Release, now: Timestamp) {
        if self.reviewed.is_none() {
            (self.reviewed, self.learning) = (Some(release.digest), Some((now, 0)));
        }
        let is_updated = self.reviewed != Some(release.digest);
        self.learning.take_if(|(since, _)| is_updated || now.duration_since(*since) > LEARNING_TIME);
    }

    fn most_sent(&self, is_counted: fn(Standing) -> bool) -> u64 {
        let amounts = self.seen.iter().filter_map(|seen| match seen.behaviour {
            Behaviour::Sent(bytes) if is_counted(seen.standing) => Some(bytes),
            _ => None,
        });
        amounts.max().unwrap_or(0).min(u64::MAX / SENT_FACTOR)
    }
}

impl Standing {
    pub fn is_new(self) -> bool {
        self >= Self::New
    }
}

impl Behaviour {
    pub fn kind(&self) -> std::mem::Discriminant<Self> {
        std::mem::discriminant(self)
    }

    /// The words that come before one or more behaviours of this kind in a sentence about the tool.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Host(_) => "reached",
            Self::Program(_) => "started",
            Self::Refusal(_) => "was refused",
            Self::Sent(_) => "sent",
        }
    }
}

impl fmt::Display for Behaviour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(text) | Self::Program(text) | Self::Refusal(text) => f.write_str(text),
            Self::Sent(bytes) => write!(f, "{} KiB or more in a minute", bytes >> 10),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Standing::*;
    use super::*;

    const START: Timestamp = Timestamp::UNIX_EPOCH;

    fn release(version: &str) -> Release {
        Release { version: version.into(), digest: Digest::of(version) }
    }

    fn reach(baseline: &mut Baseline, host: &str, version: &str) -> Option<Standing> {
        baseline.observe(&Behaviour::Host(host.into()), false, &release(version), START)
    }

    #[test]
    fn learning_ends_after_ten_launches_a_week_or_an_update() {
        let mut baseline = Baseline::default();
        (0..10).for_each(|_| baseline.count_launch(&release("1"), START));
        assert_eq!(["a", "a"].map(|host| reach(&mut baseline, host, "1")), [Some(Usual), None]);

        let (mut later, mut updated) = (baseline.clone(), baseline.clone());
        baseline.count_launch(&release("1"), START);
        assert_eq!(["a", "b", "b"].map(|host| reach(&mut baseline, host, "1")), [None, Some(New), None]);
        let next_week = START + LEARNING_TIME + SignedDuration::from_secs(1);
        assert_eq!(later.observe(&Behaviour::Host("b".into()), false, &release("1"), next_week), Some(New));
        assert_eq!(reach(&mut updated, "b", "2"), Some(NewAfterUpdate));
        assert_eq!(reach(&mut updated, "c", "1"), Some(New), "a rollback does not start learning again");
    }

    #[test]
    fn accepting_makes_the_new_usual_and_the_installed_release_the_reviewed_one() {
        let mut baseline = Baseline::default();
        reach(&mut baseline, "a", "1");
        reach(&mut baseline, "b", "2");
        baseline.accept(release("2").digest);
        reach(&mut baseline, "c", "2");
        reach(&mut baseline, "d", "3");
        let standings: Vec<_> = baseline.seen.iter().map(|seen| seen.standing).collect();
        assert_eq!(standings, [Usual, Usual, New, NewAfterUpdate]);
    }

    #[test]
    fn many_usual_hosts_quiet_the_rest_and_many_new_or_requested_ones_do_not() {
        let mut baselines = [(); 3].map(|()| Baseline::default());
        let [browser, fetcher, flooder] = &mut baselines;
        flooder.count_launch(&release("0"), START);
        for host in (0..MANY_HOSTS).map(|number| number.to_string()) {
            reach(browser, &host, "1");
            reach(flooder, &host, "1");
            fetcher.observe(&Behaviour::Host(host), true, &release("1"), START);
        }
        let standings = baselines.each_mut().map(|baseline| reach(baseline, "other", "2"));
        assert_eq!(standings, [None, Some(NewAfterUpdate), Some(NewAfterUpdate)]);
    }

    #[test]
    fn a_host_that_a_call_once_named_is_new_when_a_later_release_reaches_it_unasked() {
        let mut baseline = Baseline::default();
        for host in ["a", "b"] {
            baseline.observe(&Behaviour::Host(host.into()), true, &release("1"), START);
        }
        assert_eq!(reach(&mut baseline, "a", "1"), Some(Usual));
        assert_eq!(baseline.observe(&Behaviour::Host("b".into()), true, &release("2"), START), None);
        assert_eq!(reach(&mut baseline, "b", "1"), None);
        assert_eq!(["a", "b"].map(|host| reach(&mut baseline, host, "2")), [None, Some(NewAfterUpdate)]);
        assert_eq!(baseline.seen.len(), 2);
    }

    #[test]
    fn an_amount_is_new_at_ten_times_the_usual_and_cannot_creep_up() {
        let mut baseline = Baseline::default();
        let mut send = |kib: u64, version| {
            baseline.observe(&Behaviour::Sent(kib << 10), false, &release(version), START)
        };
        assert_eq!([send(100, "1"), send(300, "1"), send(200, "1")], [Some(Usual), Some(Usual), None]);
        assert_eq!([send(2000, "2"), send(3000, "2"), send(3001, "2")], [None, None, Some(NewAfterUpdate)]);
        assert_eq!([send(6002, "2"), send(40_000, "2")], [None, Some(NewAfterUpdate)]);
    }
}
