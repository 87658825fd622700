//! Decides when an alert fires. A burst begins when enough events fall within the window, and ends
//! once a whole window has passed in which that was not so.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

/// Each tool is counted apart, so that a noisy one cannot mask another. Times are in milliseconds.
#[derive(Default, Serialize, Deserialize)]
pub struct Bursts(BTreeMap<String, Recent>);

#[derive(Default, Serialize, Deserialize)]
struct Recent {
    times: VecDeque<i64>,
    /// When the threshold was last reached, in a burst for which the alert has fired.
    burst: Option<i64>,
}

impl Bursts {
    /// Counts an event, and calls `fire` if it begins a burst. If that fails, the next event tries again.
    pub fn count(
        &mut self,
        tool: &str,
        now: i64,
        (threshold, window): (usize, u64),
        fire: impl FnOnce() -> bool,
    ) {
        // The distance counts in either direction, so that a clock set back cannot silence an alert for long.
        let is_recent = |time: &i64| time.abs_diff(now) < window;
        self.0.retain(|_, recent| {
            recent.times.retain(is_recent);
            !recent.times.is_empty()
        });
        let recent = self.0.entry(tool.into()).or_default();
        recent.times.push_back(now);
        recent.times.drain(..recent.times.len().saturating_sub(threshold));
        if recent.times.len() >= threshold && (recent.burst.as_ref().is_some_and(is_recent) || fire()) {
            recent.burst = Some(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Bursts;

    /// The times at which an alert for `enough` events within 100 ms fires.
    fn fired(enough: usize, times: &[i64]) -> Vec<i64> {
        let (mut bursts, mut fired) = (Bursts::default(), Vec::new());
        for &time in times {
            bursts.count("tool", time, (enough, 100), || {
                fired.push(time);
                true
            });
        }
        fired
    }

    #[test]
    fn events_too_far_apart_are_no_burst() {
        assert!(fired(3, &[0, 50, 100, 150, 200]).is_empty());
        assert_eq!(fired(3, &[0, 50, 99]), [99]);
    }

    #[test]
    fn a_burst_longer_than_the_window_fires_once() {
        assert_eq!(fired(3, &(0..100).map(|n| n * 10).collect::<Vec<_>>()), [20]);
    }

    #[test]
    fn a_trickle_does_not_keep_a_burst_open() {
        assert_eq!(fired(3, &[0, 1, 2, 150, 240, 330, 331]), [2, 331]);
    }

    #[test]
    fn a_quiet_window_or_a_clock_set_back_begins_a_new_burst() {
        assert_eq!(fired(1, &[1000, 1099, 1199, 0]), [1000, 1199, 0]);
    }
}
