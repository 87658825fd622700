//! A request that goes to every server, and is answered once from all of their answers.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::era::Era;
use super::upstream::{Hello, Link, Readiness, State};
use super::{Hub, merge};
use crate::protocol::{Call, Id, Reply, code, mcp};

/// Hosts give up on `server/discover` after ten seconds.
const PATIENCE: Duration = Duration::from_secs(8);
/// For a server that has missed that before.
const SHORT_PATIENCE: Duration = Duration::from_millis(250);
/// With the time that verifying it takes, which is ours and not the server's. Hosts wait 30 s or more.
const LONG_PATIENCE: Duration = Duration::from_secs(25);

pub(super) struct Gather {
    pub id: Id,
    call: Call,
    parts: Vec<Part>,
    since: Instant,
}

enum Part {
    Due {
        may_restart: bool,
    },
    /// With the pages so far.
    Asked(merge::Pages),
    Done(merge::Pages),
    /// It answered with an error.
    Refused,
    /// It has tools, and answered their listing with an error.
    Failed,
    Absent,
}

impl Part {
    fn is_pending(&self) -> bool {
        matches!(self, Self::Due { .. } | Self::Asked(_))
    }
}

impl Gather {
    fn deadline(&self, links: &[Link]) -> Option<Instant> {
        let pending = self.parts.iter().zip(links).filter(|(part, _)| part.is_pending());
        pending.map(|(_, link)| self.deadline_for(link)).max()
    }

    fn deadline_for(&self, link: &Link) -> Instant {
        let usual = self.since + if link.is_late { SHORT_PATIENCE } else { PATIENCE };
        let latest = if self.call.method == "server/discover" { usual } else { self.since + LONG_PATIENCE };
        match (&link.state, link.launched) {
            (State::Up(_), Some(launched)) => (launched + PATIENCE).clamp(usual, latest),
            (State::Starting { since }, _) => (*since + LONG_PATIENCE).clamp(usual, latest),
            _ => latest,
        }
    }

    /// One server that is legacy-only decides the era for all.
    fn is_legacy_only(&self) -> bool {
        self.call.method == "server/discover" && self.parts.iter().any(|part| matches!(part, Part::Refused))
    }
}

impl Hub {
    pub(super) fn gather(&mut self, id: Id, mut call: Call) {
        if !call.params["cursor"].is_null() {
            let page = self.next_page(&call);
            return self.answer(id, page);
        }
        if let Some(Value::Object(meta)) = call.params.get_mut("_meta") {
            meta.shift_remove("progressToken");
        }
        self.links.iter_mut().for_each(|link| link.standing.note(&call));
        let due = |link: &Link| Part::Due { may_restart: link.is_worth_a_retry() };
        self.next_gather += 1;
        let parts = self.links.iter().map(due).collect();
        self.gathers.insert(self.next_gather, Gather { id, call, parts, since: Instant::now() });
    }

    pub(super) fn gather_deadline(&self) -> Option<Instant> {
        self.gathers.values().filter_map(|gather| gather.deadline(&self.links)).min()
    }

    pub(super) fn advance_gathers(&mut self) {
        for (key, mut gather) in std::mem::take(&mut self.gathers) {
            let is_opening = gather.call.method == "initialize";
            let is_discovery = gather.call.method == "server/discover";
            let needs_hello = self.needs_hello(&gather.call);
            for (part, link) in gather.parts.iter_mut().zip(&mut self.links) {
                let Part::Due { may_restart } = part else { continue };
                let is_legacy =
                    link.era == Era::Legacy || link.era == Era::PresumedLegacy && self.opening.is_some();
                if is_discovery && is_legacy {
                    *part = Part::Refused;
                    continue;
                }
                *part = match (link.readiness(needs_hello && !is_opening, may_restart), &link.hello) {
                    (Readiness::Gone(_), _) => Part::Absent,
                    (Readiness::Ready, Hello::Answered(result) | Hello::Confirmed(result)) if is_opening => {
                        Part::Done(merge::Pages::of(result.clone()))
                    }
                    (Readiness::Ready, Hello::Confirmed(offer)) if is_discovery && link.is_bridged => {
                        let mut offer = offer.clone();
                        offer["supportedVersions"] = [mcp::MODERN].as_slice().into();
                        Part::Done(merge::Pages::of(offer))
                    }
                    (Readiness::Ready, _) if !is_opening => {
                        link.spoke_modern |= mcp::is_modern(&gather.call);
                        link.guard.relay(Id::Own(key), gather.call.clone());
                        Part::Asked(merge::Pages::default())
                    }
                    _ => continue,
                };
            }
            // The time for a request that was sent behind `initialize` starts when that is answered.
            if needs_hello && !is_opening && !self.is_open {
                gather.since = Instant::now();
            }
            if gather.is_legacy_only()
                || gather.deadline(&self.links).is_none_or(|limit| limit <= Instant::now())
            {
                self.finish(key, gather);
            } else {
                self.gathers.insert(key, gather);
            }
        }
    }

    pub(super) fn on_part(&mut self, index: usize, key: u64, mut reply: Reply) {
        let link = &mut self.links[index];
        let is_up = link.outbox().is_some();
        let was_late = is_up && std::mem::take(&mut link.is_late);
        let Some(gather) = self.gathers.get_mut(&key) else {
            if was_late {
                self.announce_lists();
            }
            return;
        };
        let Part::Asked(mut pages) = std::mem::replace(&mut gather.parts[index], Part::Absent) else {
            return;
        };
        if reply.outcome.is_ok() {
            self.router.on_other_reply(&link.guard, &gather.call.method, &mut reply);
        }
        gather.parts[index] = match reply.outcome {
            Ok(page) => match pages.add(&gather.call.method, page) {
                Some(cursor) => {
                    let mut next = gather.call.clone();
                    next.params["cursor"] = cursor;
                    link.guard.relay(Id::Own(key), next);
                    Part::Asked(pages)
                }
                None => Part::Done(pages),
            },
            Err(error) if is_up => {
                link.spoke_modern &= error["code"] != code::METHOD || gather.call.method != "server/discover";
                if error["code"] != code::METHOD && gather.call.method != "server/discover" {
                    link.guard
                        .journal
                        .say(format_args!("answered {} with {}", gather.call.method, error["message"]));
                }
                let has_failed = gather.call.method == mcp::TOOLS.method && error["code"] != code::METHOD;
                if has_failed { Part::Failed } else { Part::Refused }
            }
            Err(_) => Part::Absent,
        };
    }

    fn finish(&mut self, key: u64, gather: Gather) {
        if gather.is_legacy_only() {
            let why = "not every server speaks the revisions that have `server/discover`; use `initialize`";
            return self.answer(gather.id, Reply::error(code::METHOD, why));
        }
        let (mut results, mut failed) = (Vec::new(), Vec::new());
        for (index, (part, link)) in gather.parts.into_iter().zip(&mut self.links).enumerate() {
            match part {
                Part::Done(pages) => results.push((index, pages.into_result())),
                Part::Failed => failed.push(link.name().to_owned()),
                // One request stays open, so that its answer shows when the server is back.
                part if part.is_pending() && link.is_late => {
                    link.guard.cancel(&Id::Own(key), &"timed out".into())
                }
                part if part.is_pending() => {
                    link.guard
                        .journal
                        .say(format_args!("is left out of {} until it answers", gather.call.method));
                    link.is_late = true;
                }
                _ => {}
            }
        }
        // An empty list would look like a whole one.
        if results.is_empty() && !failed.is_empty() {
            let why = format!("{} could not list any tools; standard error says why", failed.join(", "));
            return self.answer(gather.id, Reply::error(code::INTERNAL, why));
        }
        self.is_open |= gather.call.method == "initialize";
        let reply = self.merge(&gather.call, results);
        self.answer(gather.id, reply);
    }
}
