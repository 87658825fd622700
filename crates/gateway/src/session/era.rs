//! Which era each server speaks, when the host speaks the modern one. A merged session asks each server with
//! a `server/discover` of its own. Legacy servers refuse that, ignore it or exit; the session then makes the
//! handshake with them in the host's place, which is called bridging here.

use std::time::Duration;

use serde_json::{Value, json};

use super::upstream::{Era, Handshake};
use super::{INITIALIZE_ID, PROBE_ID, Session};
use crate::protocol::{Call, Id, Method, Reply, code, mcp};

/// A server that is silent this long is tried with `initialize`. It is half of the time that the
/// host's own `server/discover` may take.
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
/// The error of a modern server that does not speak the revision which it was asked in.
const UNSUPPORTED_VERSION: i32 = -32022;

/// What a modern host has shown of itself.
pub(super) struct ModernHost {
    capabilities: Value,
    info: Value,
    /// It has sent more than `server/discover`, so it will not fall back to `initialize`.
    is_committed: bool,
}

impl ModernHost {
    fn probe(&self) -> Call {
        let meta = json!({
            mcp::VERSION: mcp::MODERN,
            mcp::CLIENT_CAPABILITIES: self.capabilities,
            mcp::CLIENT_INFO: self.info,
        });
        Call::new(Method::Discover, json!({"_meta": meta}))
    }

    /// Builds the `initialize` for a bridged server. A modern host takes no requests from a server, so roots,
    /// sampling and elicitation are not offered.
    fn initialize(&self) -> Call {
        let extensions = self.capabilities.get("extensions").map(|all| json!({"extensions": all}));
        let params = json!({
            "protocolVersion": mcp::LEGACY[0],
            "capabilities": extensions.unwrap_or_else(|| json!({})),
            "clientInfo": self.info,
        });
        Call::new(Method::Initialize, params)
    }
}

impl Session {
    pub(super) fn on_modern_request(&mut self, call: &Call) {
        let declared =
            |key: &str| Some(&call.params["_meta"][key]).filter(|value| value.is_object()).cloned();
        let host = self.modern_host.get_or_insert_with(|| ModernHost {
            capabilities: declared(mcp::CLIENT_CAPABILITIES).unwrap_or_else(|| json!({})),
            info: declared(mcp::CLIENT_INFO).unwrap_or_else(mcp::own_info),
            is_committed: false,
        });
        host.is_committed |= call.method != Method::Discover;
    }

    /// Advances each server by one step: first the probe, then the handshake if it proves to be legacy.
    pub(super) fn probe(&mut self) {
        for index in 0..self.upstreams.len() {
            let Some(host) = &self.modern_host else { return };
            let upstream = &mut self.upstreams[index];
            if !upstream.is_up() {
                continue;
            }
            if matches!(upstream.era, Era::Probing { until } if until <= self.now) {
                upstream.era = Era::PresumedLegacy;
            }
            match (upstream.era, &upstream.handshake) {
                _ if self.initialize.is_some() => {}
                (Era::Unknown, _) => {
                    if upstream.wakes_for(&host.probe()) {
                        continue;
                    }
                    upstream.guard.relay(Id::Own(PROBE_ID), host.probe());
                    upstream.era = Era::Probing { until: self.now + PROBE_TIMEOUT };
                    (upstream.spoke_modern, upstream.has_open_probe) = (true, true);
                }
                (Era::Legacy, Handshake::Unsent) if !host.is_committed => {}
                (Era::Legacy | Era::PresumedLegacy, Handshake::Unsent) => {
                    if upstream.wakes_for(&host.initialize()) {
                        continue;
                    }
                    upstream.guard.relay(Id::Own(INITIALIZE_ID), host.initialize());
                    (upstream.handshake, upstream.is_bridged) = (Handshake::Sent, true);
                }
                (_, Handshake::Answered(_)) => {
                    upstream.confirm();
                    self.on_era_settled(index);
                }
                _ => {}
            }
        }
    }

    pub(super) fn on_probe(&mut self, index: usize, reply: &Reply) {
        let upstream = &mut self.upstreams[index];
        if !upstream.is_up() {
            return;
        }
        let is_modern = match &reply.outcome {
            Ok(offer) => mcp::speaks_modern(offer),
            Err(error) => error["code"] == UNSUPPORTED_VERSION,
        };
        (upstream.era, upstream.has_open_probe) = (if is_modern { Era::Modern } else { Era::Legacy }, false);
        upstream.spoke_modern &= !reply.outcome.as_ref().is_err_and(|error| error["code"] == code::METHOD);
        if is_modern && !upstream.is_bridged {
            self.on_era_settled(index);
        }
    }

    /// Takes the answer to an `initialize` that was sent in a modern host's place.
    pub(super) fn on_bridged_initialize_reply(&mut self, index: usize, reply: Reply) {
        let upstream = &mut self.upstreams[index];
        match reply.outcome {
            // The server was only slow to start. It is restarted, since the handshake may have made it
            // legacy.
            Ok(_) if upstream.era == Era::Modern => upstream.start_over(),
            Ok(offer) => upstream.handshake = Handshake::Answered(offer),
            Err(_) => {
                (upstream.era, upstream.handshake, upstream.is_bridged) =
                    (Era::Modern, Handshake::Unsent, false);
                self.on_era_settled(index);
            }
        }
    }

    fn on_era_settled(&mut self, index: usize) {
        if self.initialize.is_none() {
            self.resubscribe(index);
            if std::mem::take(&mut self.upstreams[index].is_late) {
                self.announce_lists();
            }
        }
    }
}

/// Answers a bridged server's request, which a modern host would not take.
pub(super) fn answer_for_host(call: &Call) -> Reply {
    match &call.method {
        Method::Ping => Reply::result(json!({})),
        _ => Reply::error(code::METHOD, "the host speaks a revision in which servers send no requests"),
    }
}
