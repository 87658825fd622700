use std::sync::Arc;

use serde::Serialize;

use super::Route;

/// What to do with a call. The strictest is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Forward it.
    Allow,
    /// Forward it only if the person agrees. Where nobody can be asked, deny it.
    Ask,
    /// Do not forward it.
    Deny,
}

/// Why one source may or may not steer a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase", tag = "reason", content = "route")]
#[non_exhaustive]
pub enum Reason {
    /// This `allow` route clears it.
    Allowed(Route),
    /// It was carried into the source of this `allow` route.
    Carried(Route),
    /// The person agreed for the conversation.
    Consented,
    /// This `ask` route matches.
    Asked(Route),
    /// No route matches it.
    Unlisted,
}

/// The verdict on one call, with its grounds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// What to do.
    pub verdict: Verdict,
    /// The sources that are not cleared, sorted. An `ask` route can ask while there is none.
    pub sources: Vec<String>,
    /// Whether it is allowed only because unlisted routes are observed.
    pub observed: bool,
    pub(super) target: String,
    pub(super) action: String,
    pub(super) reasons: Vec<(Arc<str>, Reason)>,
}

impl Decision {
    /// The reason for each source. An `ask` route that matches with no source is listed under `*`.
    pub fn reasons(&self) -> impl Iterator<Item = (&str, &Reason)> {
        self.reasons.iter().map(|(source, reason)| (&**source, reason))
    }

    /// The `allow` routes that would clear its unlisted sources. None would overrule [`Self::asked_by`].
    pub fn missing(&self) -> Vec<Route> {
        let unlisted = self.reasons().filter(|(_, reason)| **reason == Reason::Unlisted);
        unlisted.filter_map(|(source, _)| Route::exact(source, &self.target, &self.action)).collect()
    }

    /// The `ask` routes that want the person's consent.
    pub fn asked_by(&self) -> Vec<&Route> {
        let asking = self.reasons().filter_map(|(_, reason)| match reason {
            Reason::Asked(route) => Some(route),
            _ => None,
        });
        asking.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// Whether consent to this decision is enough for a later one on the same call: no source has come
    /// up that the person was not shown.
    pub fn covers(&self, later: &Self) -> bool {
        (&self.target, &self.action) == (&later.target, &later.action)
            && self.verdict.max(later.verdict) != Verdict::Deny
            && later.sources.iter().all(|source| self.sources.contains(source))
    }
}
