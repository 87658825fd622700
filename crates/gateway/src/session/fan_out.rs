//! Sends a request to every server, and answers it once from all of their answers.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::upstream::{Era, Handshake, Readiness, State, Upstream};
use super::{Session, merge};
use crate::protocol::{Call, Id, Method, Reply, code, mcp};

/// How long a running server may take to answer. Hosts give up on `server/discover` after ten seconds.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(8);
/// The shorter time for a server that has missed its timeout before.
const LATE_SERVER_TIMEOUT: Duration = Duration::from_millis(250);
/// How long a server may take to start, which includes our verifying it. Hosts wait 30 s or more.
const START_TIMEOUT: Duration = Duration::from_secs(25);

pub(super) struct FanOut {
    pub id: Id,
    call: Call,
    parts: Vec<Part>,
    since: Instant,
}

enum Part {
    Due {
        may_restart: bool,
    },
    /// The server has been asked, and has given these pages so far.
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

impl FanOut {
    fn deadline(&self, upstreams: &[Upstream]) -> Option<Instant> {
        let pending = self.parts.iter().zip(upstreams).filter(|(part, _)| part.is_pending());
        pending.map(|(_, upstream)| self.deadline_for(upstream)).max()
    }

    fn deadline_for(&self, upstream: &Upstream) -> Instant {
        let usual = self.since + if upstream.is_late { LATE_SERVER_TIMEOUT } else { ANSWER_TIMEOUT };
        let latest = if self.call.method == Method::Discover { usual } else { self.since + START_TIMEOUT };
        match (&upstream.state, upstream.launched) {
            (State::Up(_), Some(launched)) => (launched + ANSWER_TIMEOUT).clamp(usual, latest),
            (State::Starting { since }, _) => (*since + START_TIMEOUT).clamp(usual, latest),
            _ => latest,
        }
    }

    /// Whether some server has refused `server/discover`. The host must then use the legacy era for all.
    fn is_legacy_only(&self) -> bool {
        self.call.method == Method::Discover && self.parts.iter().any(|part| matches!(part, Part::Refused))
    }
}

impl Session {
    pub(super) fn fan_out(&mut self, id: Id, mut call: Call) {
        if !call.params["cursor"].is_null() {
            let page = self.next_page(&call);
            return self.answer(id, page);
        }
        if let Some(Value::Object(meta)) = call.params.get_mut("_meta") {
            meta.shift_remove("progressToken");
        }
        self.upstreams.iter_mut().for_each(|upstream| upstream.replayed.note(&call));
        let due = |upstream: &Upstream| Part::Due { may_restart: upstream.may_retry() };
        self.last_fan_out += 1;
        let parts = self.upstreams.iter().map(due).collect();
        self.fan_outs.insert(self.last_fan_out, FanOut { id, call, parts, since: self.now });
    }

    pub(super) fn fan_out_deadline(&self) -> Option<Instant> {
        self.fan_outs.values().filter_map(|fan_out| fan_out.deadline(&self.upstreams)).min()
    }

    pub(super) fn advance_fan_outs(&mut self) {
        for (key, mut fan_out) in std::mem::take(&mut self.fan_outs) {
            let is_initialize = fan_out.call.method == Method::Initialize;
            let is_discovery = fan_out.call.method == Method::Discover;
            let needs_handshake = self.needs_handshake(&fan_out.call);
            for (part, upstream) in fan_out.parts.iter_mut().zip(&mut self.upstreams) {
                let Part::Due { may_restart } = part else { continue };
                let is_legacy = upstream.era == Era::Legacy
                    || upstream.era == Era::PresumedLegacy && self.initialize.is_some();
                if is_discovery && is_legacy {
                    *part = Part::Refused;
                    continue;
                }
                let readiness = upstream.readiness(needs_handshake && !is_initialize, may_restart);
                *part = match (readiness, &upstream.handshake) {
                    (Readiness::Gone(_), _) => Part::Absent,
                    (Readiness::Ready, Handshake::Answered(result) | Handshake::Confirmed(result))
                        if is_initialize =>
                    {
                        Part::Done(merge::Pages::of(result.clone()))
                    }
                    (Readiness::Ready, Handshake::Confirmed(offer))
                        if is_discovery && upstream.is_bridged =>
                    {
                        let mut offer = offer.clone();
                        offer["supportedVersions"] = [mcp::MODERN].as_slice().into();
                        Part::Done(merge::Pages::of(offer))
                    }
                    (Readiness::Ready, _) if !is_initialize => {
                        if upstream.wakes_for(&fan_out.call) {
                            continue;
                        }
                        upstream.spoke_modern |= mcp::is_modern(&fan_out.call);
                        upstream.guard.relay(Id::Own(key), fan_out.call.clone());
                        Part::Asked(merge::Pages::default())
                    }
                    _ => continue,
                };
            }
            // The time for a request that was sent behind `initialize` starts when that is answered.
            if needs_handshake && !is_initialize && !self.is_initialized {
                fan_out.since = self.now;
            }
            if fan_out.is_legacy_only()
                || fan_out.deadline(&self.upstreams).is_none_or(|limit| limit <= self.now)
            {
                self.finish(key, fan_out);
            } else {
                self.fan_outs.insert(key, fan_out);
            }
        }
    }

    pub(super) fn on_part(&mut self, index: usize, key: u64, mut reply: Reply) {
        let upstream = &mut self.upstreams[index];
        let is_up = upstream.is_up();
        let was_late = is_up && std::mem::take(&mut upstream.is_late);
        let Some(fan_out) = self.fan_outs.get_mut(&key) else {
            if was_late {
                self.announce_lists();
            }
            return;
        };
        let Part::Asked(mut pages) = std::mem::replace(&mut fan_out.parts[index], Part::Absent) else {
            return;
        };
        if reply.outcome.is_ok() {
            self.router.on_other_reply(&upstream.guard, &fan_out.call.method, &mut reply);
        }
        fan_out.parts[index] = match reply.outcome {
            Ok(page) => match pages.add(&fan_out.call.method, page) {
                Some(cursor) => {
                    let mut next = fan_out.call.clone();
                    next.params["cursor"] = cursor;
                    upstream.guard.relay(Id::Own(key), next);
                    Part::Asked(pages)
                }
                None => Part::Done(pages),
            },
            Err(error) if is_up => {
                let (method, is_unknown) = (&fan_out.call.method, error["code"] == code::METHOD);
                upstream.spoke_modern &= !is_unknown || *method != Method::Discover;
                if !is_unknown && *method != Method::Discover {
                    upstream.warn(format!("answered {method} with {}", error["message"]));
                }
                if *method == Method::ListTools && !is_unknown { Part::Failed } else { Part::Refused }
            }
            Err(_) => Part::Absent,
        };
    }

    fn finish(&mut self, key: u64, fan_out: FanOut) {
        if fan_out.is_legacy_only() {
            let why = "not every server speaks the revisions that have `server/discover`; use `initialize`";
            return self.answer(fan_out.id, Reply::error(code::METHOD, why));
        }
        let (mut results, mut failed) = (Vec::new(), Vec::new());
        for (index, (part, upstream)) in fan_out.parts.into_iter().zip(&mut self.upstreams).enumerate() {
            match part {
                Part::Done(pages) => results.push((index, pages)),
                Part::Failed => failed.push(upstream.name().to_owned()),
                // One request stays open, so that its answer shows when the server is back.
                part if part.is_pending() && upstream.is_late => {
                    upstream.guard.cancel(&Id::Own(key), &"timed out".into())
                }
                part if part.is_pending() => {
                    upstream.warn(format!("is left out of {} until it answers", fan_out.call.method));
                    upstream.is_late = true;
                }
                _ => {}
            }
        }
        // This is an error, because an empty list would look like a complete one.
        if results.is_empty() && !failed.is_empty() {
            let why = format!("{} could not list any tools; standard error says why", failed.join(", "));
            return self.answer(fan_out.id, Reply::error(code::INTERNAL, why));
        }
        self.is_initialized |= fan_out.call.method == Method::Initialize;
        let reply = self.merge(&fan_out.call, results);
        self.answer(fan_out.id, reply);
    }
}
