//! Brings a running server up to its changed grants. A new host takes effect at once. Paths and variables are
//! fixed at launch, so for those the server is started again behind the host's connection.

use super::Session;
use super::upstream::State;
use crate::protocol::Method;
use crate::rules::Regrant;

impl Session {
    pub(super) fn on_regrant(&mut self, index: usize, regrant: Regrant) {
        self.permissions.on_regrant(index);
        let upstream = &mut self.upstreams[index];
        upstream.guard.forget_refusals(|_| true);
        match regrant {
            // The rules that come with its start would replace these.
            _ if matches!(upstream.state, State::Starting { .. }) => upstream.is_outdated = true,
            Regrant::Network(rules) => upstream.guard.set_network(*rules),
            Regrant::Wider(rules) => {
                upstream.guard.set_network(*rules);
                upstream.is_outdated = true;
            }
            Regrant::Narrower => self.restart(index),
        }
    }

    /// Restarts the servers that have gained a path and have no call open, since a restart would fail one.
    pub(super) fn restart_outdated(&mut self) {
        for index in 0..self.upstreams.len() {
            let upstream = &self.upstreams[index];
            if upstream.is_outdated && upstream.is_up() && !upstream.guard.is_busy() {
                self.restart(index);
            }
        }
    }

    fn restart(&mut self, index: usize) {
        let upstream = &mut self.upstreams[index];
        upstream.is_outdated = true;
        upstream.wake();
        if !upstream.is_up() {
            return;
        }
        // A merged session keeps the host's subscriptions itself. Those with a single server wait for its next run.
        let mut subscriptions = std::mem::take(&mut upstream.subscriptions);
        subscriptions.retain(|(id, _)| self.unanswered.get(id) == Some(&Method::Listen));
        subscriptions.iter().for_each(|(id, _)| upstream.guard.cancel(id, &"restarting".into()));
        upstream.start_over();
        subscriptions.into_iter().for_each(|(id, call)| self.enqueue(id, call, index));
    }
}
