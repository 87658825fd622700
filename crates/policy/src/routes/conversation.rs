use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::index::Matching;
use super::{ANY, Decision, Reason, Routes, Unlisted, Verdict, server_of};

/// What the model has read since the last reset, and what the person has agreed to.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    /// Each source, with the servers that it has been carried into.
    sources: BTreeMap<Arc<str>, BTreeSet<String>>,
    consents: HashSet<Consent>,
}

/// A consent names a source and a target, and also the action if an `ask` route asked for it.
type Consent = (Arc<str>, String, Option<String>);

/// The routes that bear on one call.
struct MatchingRoutes<'a> {
    target: &'a str,
    allow: Matching<'a>,
    ask: Matching<'a>,
    unlisted: Unlisted,
}

impl Conversation {
    /// Decides a call, and changes nothing.
    pub fn decide(&self, routes: &Routes, target: &str, action: &str) -> Decision {
        let (allow, ask) = (routes.allow.matching(target, action), routes.ask.matching(target, action));
        let matching = MatchingRoutes { target, allow, ask, unlisted: routes.unlisted };
        let reason_for = |(source, carriers): (&Arc<str>, _)| {
            Some((Arc::clone(source), matching.reason(source, carriers)?))
        };
        let mut reasons: Vec<_> = self.sources.iter().filter_map(reason_for).collect();
        if reasons.is_empty() {
            reasons.extend(matching.ask.from(ANY).map(|route| (ANY.into(), Reason::Asked(route.clone()))));
        }

        let (mut verdict, mut sources) = (Verdict::Allow, Vec::new());
        for (source, reason) in &mut reasons {
            let own = match (&*reason, routes.unlisted) {
                (Reason::Asked(_), _) | (Reason::Unlisted, Unlisted::Ask) => Verdict::Ask,
                (Reason::Unlisted, Unlisted::Deny) => Verdict::Deny,
                (Reason::Unlisted, Unlisted::Observe) => Verdict::Allow,
                _ => continue,
            };
            if own == Verdict::Ask && self.consents.contains(&consent(source, reason, target, action)) {
                *reason = Reason::Consented;
                continue;
            }
            verdict = verdict.max(own);
            sources.extend((&**source != ANY).then(|| source.to_string()));
        }
        let observed = verdict == Verdict::Allow && !sources.is_empty();
        Decision { verdict, sources, observed, target: target.into(), action: action.into(), reasons }
    }

    /// Notes that a call was forwarded. Its target becomes a source, or `target/action` if it is
    /// `untrusted`. If anything was recorded since the decision, decide again first.
    pub fn record(&mut self, decision: &Decision, untrusted: bool) {
        let Decision { target, action, .. } = decision;
        for (source, reason) in decision.reasons() {
            if matches!(reason, Reason::Allowed(route) | Reason::Carried(route) if route.source() != ANY)
                && let Some(carriers) = self.sources.get_mut(source)
            {
                carriers.insert(target.clone());
            }
        }
        if untrusted {
            self.sources.get_mut(target.as_str()).into_iter().for_each(BTreeSet::clear);
            self.add_source(&format!("{target}/{action}"));
        } else {
            self.add_source(target);
        }
    }

    /// Notes that a source put text before the model some other way. That text has been carried nowhere.
    pub fn add_source(&mut self, source: &str) {
        self.sources.insert(source.into(), BTreeSet::new());
    }

    /// Keeps the person's consent for the conversation: from each unlisted source to the target, and
    /// to this action alone where an `ask` route asked. A denial cannot be consented to.
    pub fn remember(&mut self, decision: &Decision) {
        let open = decision
            .reasons
            .iter()
            .filter(|(_, reason)| matches!(reason, Reason::Asked(_) | Reason::Unlisted));
        if decision.verdict == Verdict::Ask {
            self.consents.extend(
                open.map(|(source, reason)| consent(source, reason, &decision.target, &decision.action)),
            );
        }
    }

    /// Forgets every source and consent.
    pub fn reset(&mut self) {
        *self = Self::default();
    }
}

impl MatchingRoutes<'_> {
    /// Why a source may or may not steer the call. The target itself needs no reason, unless a route asks.
    fn reason(&self, source: &str, carriers: &BTreeSet<String>) -> Option<Reason> {
        let asked = |source| self.ask.asking(source, self.target).cloned().map(Reason::Asked);
        if source == self.target {
            return asked(source);
        }
        let reason = asked(source).or_else(|| asked(ANY)).unwrap_or_else(|| self.clearance(source, carriers));
        // Marking a tool as untrusted must neither silence its server's `ask` nor soften a denial.
        let is_denied = reason == Reason::Unlisted && self.unlisted == Unlisted::Deny;
        Some(asked(server_of(source)).filter(|_| !is_denied).unwrap_or(reason))
    }

    fn clearance(&self, source: &str, carriers: &BTreeSet<String>) -> Reason {
        let onward = || {
            let others = carriers.iter().filter(|carrier| *carrier != self.target);
            others.filter_map(|carrier| Some((self.allow.from(carrier)?, self.ask.from(carrier))))
        };
        (self.allow.from(source).cloned().map(Reason::Allowed))
            .or_else(|| {
                onward().find(|(_, ask)| ask.is_none()).map(|(route, _)| Reason::Carried(route.clone()))
            })
            .or_else(|| self.allow.from(ANY).cloned().map(Reason::Allowed))
            .or_else(|| onward().find_map(|(_, ask)| ask).cloned().map(Reason::Asked))
            .unwrap_or(Reason::Unlisted)
    }
}

fn consent(source: &Arc<str>, reason: &Reason, target: &str, action: &str) -> Consent {
    (Arc::clone(source), target.into(), matches!(reason, Reason::Asked(_)).then(|| action.into()))
}
