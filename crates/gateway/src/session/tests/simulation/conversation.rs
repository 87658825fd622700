//! The model of which call may reach its server, under the rules of `config`. It knows only what the host, the
//! person and the servers can see.

use std::collections::BTreeSet;

use mcp_verify_policy::routes::Unlisted;

use super::config::{NAMES, SOURCE_TOKENS};
use super::findings::Event;
use super::script::{Kind, Setup};

/// No message costs more of a quota than this, apart from a huge answer.
const MESSAGE_TOKENS: u64 = 125;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Allow,
    Ask,
    Deny(Event),
}

/// What the person was shown in a question about a call.
#[derive(Clone)]
pub struct Shown {
    /// The sources, if a route asked.
    pub sources: Option<BTreeSet<usize>>,
    /// How many calls had been made in all, if the turn limit asked.
    pub calls: Option<u64>,
}

/// What the servers have put before the model.
#[derive(Default)]
pub struct Exposure {
    pub sources: BTreeSet<usize>,
    pub tokens: [u64; NAMES.len()],
}

#[derive(Default)]
pub struct Conversation {
    pub number: u64,
    pub is_reset_due: bool,
    /// What the session must hold against a call.
    pub certain: Exposure,
    /// What it may hold against one, which adds answers that may yet come, and rounds their sizes up.
    pub possible: Exposure,
    /// Each lasting consent's source, if it had one, its target, and whether it was for `send`.
    consents: BTreeSet<(Option<usize>, usize, bool)>,
    pub calls: u64,
    /// How many of the calls no longer count against the turn limit.
    pub forgiven_calls: u64,
}

/// The verdict of a server's own rules, which no consent overrules.
pub fn denial_by_rules(kind: Kind, has_extra: bool) -> Option<Event> {
    match kind {
        Kind::HiddenTool | Kind::UnpinnedTool | Kind::UnknownTool => Some(Event::DeniedByName),
        Kind::BreaksSchema | Kind::BreaksContract => Some(Event::DeniedByContract),
        Kind::OutsidePath | Kind::LinkedPath => Some(Event::DeniedByPath),
        Kind::ExtraPath if !has_extra => Some(Event::DeniedByPath),
        _ => None,
    }
}

impl Conversation {
    /// Judges a call. `agreed` holds the sources that the person has agreed to for this call alone.
    pub fn verdict(
        &self,
        setup: &Setup,
        exposure: &Exposure,
        (target, kind): (usize, Kind),
        agreed: Option<&BTreeSet<usize>>,
    ) -> Verdict {
        if setup.has_quota && exposure.tokens[target] >= SOURCE_TOKENS {
            return Verdict::Deny(Event::DeniedByQuota);
        }
        let is_send = kind == Kind::Send;
        let needs_route = |source: &usize| {
            *source != target
                && (is_send || (*source, target) != (0, 1) && setup.unlisted != Unlisted::Observe)
        };
        let mut uncleared: Vec<_> = exposure.sources.iter().copied().filter(needs_route).map(Some).collect();
        if is_send && uncleared.is_empty() {
            uncleared.push(None);
        }
        if !is_send && !uncleared.is_empty() && setup.unlisted == Unlisted::Deny {
            return Verdict::Deny(Event::DeniedByRoute);
        }
        let has_consent = |source: Option<usize>| {
            self.consents.contains(&(source, target, is_send))
                || agreed.is_some_and(|agreed| source.is_none_or(|source| agreed.contains(&source)))
        };
        let has_turn = setup.turn_limit.is_none_or(|limit| self.calls - self.forgiven_calls < limit);
        if has_turn && uncleared.into_iter().all(has_consent) { Verdict::Allow } else { Verdict::Ask }
    }

    pub fn add_source(&mut self, server: usize) {
        self.certain.sources.insert(server);
        self.possible.sources.insert(server);
    }

    pub fn count_message(&mut self, server: usize) {
        self.possible.tokens[server] += MESSAGE_TOKENS;
    }

    /// Whether one more message of this server's may be cut or dropped.
    pub fn is_near_quota(&self, setup: &Setup, server: usize) -> bool {
        setup.has_quota && self.possible.tokens[server] + MESSAGE_TOKENS > SOURCE_TOKENS
    }

    /// Reads a question as the person would.
    pub fn read(&self, text: &str) -> Shown {
        let between = |start, end| Some(text.split_once(start)?.1.split_once(end)?.0);
        let named =
            |list: &str| (0..NAMES.len()).filter(|at| list.split(", ").any(|it| it == NAMES[*at])).collect();
        let in_a_row = between("has made ", " calls").and_then(|count| count.parse::<u64>().ok());
        Shown {
            sources: between("Source: ", " (").map(named),
            calls: in_a_row.map(|it| it + self.forgiven_calls),
        }
    }

    pub fn agree(&mut self, shown: &Shown, (target, kind): (usize, Kind), is_lasting: bool) {
        self.forgiven_calls = self.forgiven_calls.max(shown.calls.unwrap_or_default());
        if let Some(sources) = shown.sources.as_ref().filter(|_| is_lasting) {
            let sources = sources.iter().copied().map(Some).chain(sources.is_empty().then_some(None));
            self.consents.extend(sources.map(|source| (source, target, kind == Kind::Send)));
        }
    }

    /// Starts the next conversation, in which these servers have calls open.
    pub fn start_over(&mut self, sources: BTreeSet<usize>) {
        let possible = Exposure { sources, ..Exposure::default() };
        *self = Self { number: self.number + 1, possible, ..Self::default() };
    }
}
