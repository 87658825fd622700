//! How many connections a tool may make, and which of those that arrive are its own.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcp_verify_policy::network::{Destination, Host};

use crate::Refusal;
use crate::stream::HANDSHAKE_TIMEOUT;

/// How many connections may be open at once. Each takes two of the launcher's descriptors, of which it usually has 1,024.
pub const MAX_CONNECTIONS: usize = 256;

/// What the tool meant to connect to.
pub enum Target {
    /// The relay itself, as an HTTP proxy.
    Proxy,
    Direct(Destination),
    /// Any name server, over TCP.
    NameServer,
    /// A host and port that are not granted, about which the launcher is asked.
    Undecided(Host, u16),
}

/// The right to one of the [`MAX_CONNECTIONS`], which is given back when this is dropped.
pub struct Permit {
    _held: Arc<()>,
}

/// Connections that the relay has begun and the listener has yet to accept, by source address.
#[derive(Default)]
pub struct PendingConnections {
    expected: HashMap<SocketAddr, (Target, Permit, Instant)>,
    permits: Arc<()>,
}

impl PendingConnections {
    pub fn permit(&mut self) -> Result<Permit, Refusal> {
        self.expire();
        if Arc::strong_count(&self.permits) > MAX_CONNECTIONS {
            return Err(Refusal::Connection(format!("{MAX_CONNECTIONS} connections are open already")));
        }
        Ok(Permit { _held: self.permits.clone() })
    }

    pub fn expect(&mut self, source: SocketAddr, target: Target, permit: Permit) {
        let source = SocketAddr::new(source.ip().to_canonical(), source.port());
        self.expected.insert(source, (target, permit, Instant::now()));
    }

    pub fn claim(&mut self, source: SocketAddr) -> Option<(Target, Permit)> {
        self.expire();
        self.expected.remove(&source).map(|(target, permit, _)| (target, permit))
    }

    fn expire(&mut self) {
        self.expected.retain(|_, (.., begun)| begun.elapsed() < HANDSHAKE_TIMEOUT);
    }
}

/// How many connections a tool may make. `None` is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// The most connections in the whole launch.
    pub network_requests: Option<u64>,
    /// The most connections in any minute.
    pub network_per_minute: Option<u64>,
}

/// Counts connections against `network_requests` and `network_per_minute`.
pub struct Budget {
    limits: Limits,
    total: u64,
    last_minute: VecDeque<Instant>,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self { limits, total: 0, last_minute: VecDeque::new() }
    }

    pub fn spend(&mut self, now: Instant) -> Result<(), Refusal> {
        while self.last_minute.pop_front_if(|then| now - *then >= Duration::from_secs(60)).is_some() {}
        if let Some(limit) = self.limits.network_requests.filter(|limit| self.total >= *limit) {
            return Err(Refusal::Limit { key: "network_requests", limit });
        }
        if let Some(limit) =
            self.limits.network_per_minute.filter(|limit| self.last_minute.len() as u64 >= *limit)
        {
            return Err(Refusal::Limit { key: "network_per_minute", limit });
        }
        self.total += 1;
        self.last_minute.extend(self.limits.network_per_minute.map(|_| now));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_recovers_after_a_minute_and_the_total_never_does() {
        let limits = Limits { network_requests: Some(3), network_per_minute: Some(2) };
        let (mut budget, start) = (Budget::new(limits), Instant::now());
        let refusals =
            [0, 30, 59, 60, 600].map(|second| budget.spend(start + Duration::from_secs(second)).err());
        let reached = |key, limit| Some(Refusal::Limit { key, limit });
        assert_eq!(
            refusals,
            [None, None, reached("network_per_minute", 2), None, reached("network_requests", 3)]
        );
    }
}
