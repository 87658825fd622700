//! Which server may steer which. The model makes every call, so whatever it has read may be steering it.
//!
//! A server becomes a *source* when a call is forwarded to it.
//!
//! 1. A call to `T::action` needs every source `S` other than T cleared.
//! 2. S is cleared by an `allow` route `S::T::action`, or by `M::T::action` where M is not T and S
//!    has been *carried* into M.
//! 3. When a call to T goes through, each source that a route with a named source cleared is carried
//!    into T. Wildcard sources, consent and `observe` carry nothing. A new call to S forgets where
//!    S was carried.
//! 4. A matching `ask` beats `allow`, and its source `*` matches even when there is no source.
//!    Anything else falls to [`Unlisted`].
//!
//! An untrusted tool is a source `server/tool`, for its own server too. An `allow` route from `server`
//! does not clear it, while an `ask` route from `server` still asks about it.
//!
//! ```
//! # use mcp_verify_policy::routes::{Conversation, Routes, Unlisted, Verdict};
//! let routes = Routes::new(["notes::mail::draft".parse()?], [], Unlisted::Deny);
//! let mut conversation = Conversation::default();
//! conversation.record(&conversation.decide(&routes, "notes", "read"), false);
//! assert_eq!(conversation.decide(&routes, "mail", "draft").verdict, Verdict::Allow);
//! assert_eq!(conversation.decide(&routes, "mail", "send").missing()[0].to_string(), "notes::mail::send");
//! # Ok::<(), mcp_verify_policy::routes::InvalidRoute>(())
//! ```

mod conversation;
mod decision;
mod index;
#[cfg(test)]
mod model;
mod reach;
mod route;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use conversation::Conversation;
pub use decision::{Decision, Reason, Verdict};
use index::Index;
pub use reach::Reach;
pub use route::{InvalidRoute, Route};

/// Matches any source, target or action.
const ANY: &str = "*";

/// The operator's routes. A decision costs the same however many there are.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    allow: Index,
    ask: Index,
    unlisted: Unlisted,
}

/// What happens to a call after a source that no route matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unlisted {
    /// The person decides.
    #[default]
    Ask,
    /// It is denied.
    Deny,
    /// It goes through, and is marked for the log.
    Observe,
}

impl Routes {
    /// Indexes the routes.
    pub fn new(
        allow: impl IntoIterator<Item = Route>,
        ask: impl IntoIterator<Item = Route>,
        unlisted: Unlisted,
    ) -> Self {
        Self { allow: Index::of(allow), ask: Index::of(ask), unlisted }
    }

    /// Decides one hop, for a host that knows which source a call came from.
    pub fn authorize(&self, source: &str, target: &str, action: &str) -> Verdict {
        let mut conversation = Conversation::default();
        conversation.add_source(source);
        conversation.decide(self, target, action).verdict
    }

    /// Whether a route between two servers names this one. It reads every route.
    pub fn names(&self, server: &str) -> bool {
        self.allow.all().chain(self.ask.all()).any(|route| {
            let (from, to) = (server_of(route.source()), route.target());
            from != to && (from == server || to == server)
        })
    }

    /// The routes that name this server as their target.
    pub fn to(&self, server: &str) -> impl Iterator<Item = &Route> + use<'_> {
        self.allow.to(server).chain(self.ask.to(server))
    }

    /// The `ask` routes that bear on calls to this server.
    pub fn asking_about(&self, server: &str) -> impl Iterator<Item = &Route> + use<'_> {
        self.ask.to(server).chain(self.ask.to(ANY))
    }

    /// Adds an `ask` route, and returns whether it is new.
    pub fn add_ask(&mut self, route: Route) -> bool {
        self.ask.insert(route)
    }

    /// What happens to a call that no route matches.
    pub fn unlisted(&self) -> Unlisted {
        self.unlisted
    }
}

fn server_of(source: &str) -> &str {
    source.split_once('/').map_or(source, |(server, _)| server)
}
