//! What the sanitiser did, in counts and kinds.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

/// This starts the last sentence of a notice about stand-ins. They recognise the notice by its end.
pub(super) const EXPLANATION: &str = "Stand-ins in [[ ]] mark the places";

/// What was changed or found. It never holds any of the text, so it is safe to log.
///
/// As JSON: `{"blocked": false, "removed": {"terminal escape": 2}}`, and likewise `redacted`,
/// `renamed`, `escaped` and `found`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    blocked: bool,
    /// Whether what was taken out left stand-ins, which can be sent back.
    #[serde(skip)]
    pub(super) has_stand_ins: bool,
    #[serde(flatten)]
    counts: BTreeMap<Action, BTreeMap<&'static str, u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Removed,
    Redacted,
    Renamed,
    Escaped,
    Found,
}

impl Report {
    /// Whether nothing was changed or found.
    pub fn is_clean(&self) -> bool {
        self.counts.is_empty()
    }

    /// Whether something was found that is set to `block`. The caller then withholds the output.
    pub fn is_blocked(&self) -> bool {
        self.blocked
    }

    /// Adds another report to this one.
    pub fn merge(&mut self, other: Self) {
        self.combine(other, |ours, theirs| ours + theirs);
    }

    /// Adds the report on a copy of the same text, such as `structuredContent` is, without counting twice.
    pub fn merge_copy(&mut self, other: Self) {
        self.combine(other, u64::max);
    }

    fn combine(&mut self, other: Self, total: fn(u64, u64) -> u64) {
        self.blocked |= other.blocked;
        self.has_stand_ins |= other.has_stand_ins;
        for (action, kinds) in other.counts {
            for (kind, theirs) in kinds {
                let ours = self.count(action, kind);
                *ours = total(*ours, theirs);
            }
        }
    }

    pub(super) fn add(&mut self, action: Action, kind: &'static str) {
        *self.count(action, kind) += 1;
    }

    /// Counts findings by their kinds, and returns whether the text must change.
    pub(super) fn record(
        &mut self,
        kinds: impl IntoIterator<Item = &'static str>,
        action: Action,
        blocks: bool,
    ) -> bool {
        let is_any = kinds.into_iter().map(|kind| self.add(action, kind)).count() > 0;
        self.blocked |= blocks && is_any;
        is_any && action != Action::Found
    }

    /// Drops the count of what was left in place, since every pass finds that again.
    pub(super) fn without_warnings(mut self) -> Self {
        self.counts.remove(&Action::Found);
        self
    }

    fn count(&mut self, action: Action, kind: &'static str) -> &mut u64 {
        self.counts.entry(action).or_default().entry(kind).or_default()
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_clean() {
            return f.write_str("mcp-verify found nothing to remove.");
        }
        if self.blocked {
            return write!(
                f,
                "mcp-verify withheld output that held {}.",
                list(self.counts.values().flatten())
            );
        }
        let clauses = self.counts.iter().map(|(action, kinds)| match action {
            Action::Removed => format!("removed {}", list(kinds)),
            Action::Redacted if self.has_stand_ins => format!("redacted {}", list(kinds)),
            Action::Redacted => format!("redacted {} (do not write a placeholder back)", list(kinds)),
            Action::Renamed => format!("renamed {}", list(kinds)),
            Action::Escaped => format!("escaped {}", list(kinds)),
            Action::Found => format!("found, and left in place, {}", list(kinds)),
        });
        write!(f, "mcp-verify {}.", clauses.collect::<Vec<_>>().join("; "))?;
        if self.has_stand_ins {
            write!(f, " {EXPLANATION}: keep them as they are, and this server gets the original text back.")?;
        }
        Ok(())
    }
}

fn list<'a>(kinds: impl IntoIterator<Item = (&'a &'static str, &'a u64)>) -> String {
    let counted = |(kind, &count)| format!("{count} {kind}{}", if count == 1 { "" } else { "s" });
    kinds.into_iter().map(counted).collect::<Vec<_>>().join(", ")
}
