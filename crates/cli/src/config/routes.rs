//! `[routes]`, which says whose output may be followed by calls to which server.

use std::collections::BTreeSet;
use std::time::Duration;

use mcp_verify_policy::is_misspelling;
use mcp_verify_policy::routes::{Route, Routes, Unlisted};
use serde::Deserialize;

use super::{File, ToolName};

/// The table as it is written. A route may name a server that is not configured.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    allow: Vec<NamedRoute>,
    ask: Vec<NamedRoute>,
    unlisted: Option<Unlisted>,
    pub conversation_tokens: Option<u64>,
    pub source_tokens: Option<u64>,
    pub idle_minutes: Option<Minutes>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Minutes(pub Duration);

/// A route whose ends are valid tool names. Any other route would silently never match.
#[derive(Deserialize)]
#[serde(try_from = "Route")]
struct NamedRoute(Route);

impl Settings {
    /// Returns the routes exactly as they are written.
    pub fn engine(&self) -> Routes {
        let routes = |listed: &[NamedRoute]| Vec::from_iter(listed.iter().map(|route| route.0.clone()));
        Routes::new(routes(&self.allow), routes(&self.ask), self.unlisted.unwrap_or_default())
    }

    /// Whether the operator has said anything about routes.
    pub fn is_written(&self) -> bool {
        self.unlisted.is_some() || !self.allow.is_empty() || !self.ask.is_empty()
    }
}

impl File {
    pub fn is_untrusted(&self, server: &str, tool: &str) -> bool {
        self.tools.get(server).is_some_and(|server| server.guard.untrusted.iter().any(|name| name == tool))
    }

    /// Returns the routes in force. An `ask` route that names no configured server, or no untrusted tool, also holds
    /// for the servers that it may have been meant for.
    pub fn routes_in_force(&self) -> Routes {
        let meant = |written: &str| -> Vec<String> {
            let server = match written.split_once('/') {
                Some((server, tool)) if !self.is_untrusted(server, tool) => server,
                _ => written,
            };
            if self.tools.contains_key(server) {
                return vec![server.into()];
            }
            let near = self.tools.keys().filter(|name| is_misspelling(server, name.as_str()));
            near.map(ToString::to_string).chain([written.into()]).collect()
        };
        let mut routes = self.routes.engine();
        for NamedRoute(route) in &self.routes.ask {
            for source in meant(route.source()) {
                for target in meant(route.target()) {
                    if let Ok(route) = format!("{source}::{target}::{}", route.action()).parse() {
                        routes.add_ask(route);
                    }
                }
            }
        }
        routes
    }

    /// Gives a warning for each name in a route that can never match as it is written.
    pub fn dead_routes(&self) -> BTreeSet<String> {
        let routes = self.routes.allow.iter().chain(&self.routes.ask);
        let names: BTreeSet<_> =
            routes.flat_map(|NamedRoute(route)| [route.source(), route.target()]).collect();
        let fault = |name: &str| match name.split_once('/') {
            Some((server, tool)) if !self.is_untrusted(server, tool) => Some(format!(
                "a route names {name}, but `untrusted` under [tools.{server}.guard] lacks {tool}"
            )),
            None if name != "*" && !self.tools.contains_key(name) => {
                Some(format!("a route names {name}, but no such tool is configured"))
            }
            _ => None,
        };
        names.into_iter().filter_map(fault).collect()
    }
}

impl TryFrom<f64> for Minutes {
    type Error = &'static str;

    fn try_from(minutes: f64) -> Result<Self, Self::Error> {
        let gap = Duration::try_from_secs_f64(minutes * 60.0).ok().filter(|gap| gap.as_secs() > 0);
        gap.map(Self).ok_or("an idle gap must be a second or longer; leave the key out to have none")
    }
}

impl TryFrom<Route> for NamedRoute {
    type Error = String;

    fn try_from(route: Route) -> Result<Self, String> {
        let servers = route.source().split('/').take(1).chain([route.target()]);
        for server in servers.filter(|server| *server != "*") {
            ToolName::try_from(server.to_owned()).map_err(|why| format!("in the route {route}, {why}"))?;
        }
        Ok(Self(route))
    }
}
