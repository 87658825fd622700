//! Reports where a tool's granted connections go, and how much it sends.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use mcp_verify_policy::network::Host;
use tokio::io::{AsyncRead, ReadBuf};

use crate::lock;

const MINUTE: Duration = Duration::from_secs(60);
/// Less than this in a minute is a few ordinary requests, and is not reported.
const FIRST_REPORT: u64 = 64 << 10;

/// Something that a tool did on the network, within its grants.
#[derive(Debug, PartialEq, Eq)]
pub enum Traffic<'a> {
    /// The relay is about to connect to this host for it, or to look the name up outside.
    Reached(&'a Host),
    /// It has sent this many bytes within a minute, which is at least twice the last such report.
    Sent(u64),
}

pub(crate) struct Meter {
    observer: Box<dyn Fn(Traffic<'_>) + Send + Sync>,
    minute: Mutex<Minute>,
}

struct Minute {
    start: Instant,
    sent: u64,
    next_report: u64,
}

impl Meter {
    pub fn new(observer: impl Fn(Traffic<'_>) + Send + Sync + 'static) -> Arc<Self> {
        let minute = Minute { start: Instant::now(), sent: 0, next_report: FIRST_REPORT };
        Arc::new(Self { observer: Box::new(observer), minute: minute.into() })
    }

    pub fn reached(&self, host: &Host) {
        (self.observer)(Traffic::Reached(host));
    }

    pub fn sent(&self, bytes: usize) {
        let due = lock(&self.minute).add(bytes as u64, Instant::now());
        due.into_iter().for_each(|sent| (self.observer)(Traffic::Sent(sent)));
    }
}

impl Minute {
    /// Returns the minute's total if that is to be reported.
    fn add(&mut self, bytes: u64, now: Instant) -> Option<u64> {
        if now.duration_since(self.start) >= MINUTE {
            (self.start, self.sent) = (now, 0);
        }
        self.sent += bytes;
        (self.sent >= self.next_report).then(|| {
            self.next_report = self.sent * 2;
            self.sent
        })
    }
}

/// Counts what is read from the tool.
pub(crate) struct Metered<R>(pub R, pub Arc<Meter>);

impl<R: AsyncRead + Unpin> AsyncRead for Metered<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let polled = Pin::new(&mut self.0).poll_read(context, buffer);
        self.1.sent(buffer.filled().len() - before);
        polled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_doubling_within_a_minute_is_reported_and_a_steady_trickle_is_not() {
        let start = Instant::now();
        let mut minute = Minute { start, sent: 0, next_report: 100 };
        let steps = [(99, 0), (99, 60), (1, 61), (99, 62), (1, 63), (399, 125)];
        let reports = steps.map(|(bytes, second)| minute.add(bytes, start + Duration::from_secs(second)));
        assert_eq!(reports, [None, None, Some(100), None, Some(200), None]);
    }
}
