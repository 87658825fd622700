//! Finds the routes that the calls in the security log lacked.

use std::collections::BTreeMap;

use anyhow::Result;
use mcp_verify_log::{Entry, Reader};
use mcp_verify_policy::Escaped;
use mcp_verify_policy::routes::{Conversation, Route, Routes};
use serde::Serialize;

use crate::base::terminal::Page;

/// What became of the calls that lacked one route.
#[derive(Default, Serialize)]
pub struct Tally {
    observed: usize,
    consented: usize,
    declined: usize,
    denied: usize,
}

pub fn tally(routes: &Routes, reader: &mut Reader) -> Result<BTreeMap<Route, Tally>> {
    let mut tallies = BTreeMap::<Route, Tally>::new();
    for entry in reader {
        let entry = entry?;
        let counter: fn(&mut Tally) -> &mut usize = match entry.fields["verdict"].as_str() {
            Some("observe") => |tally| &mut tally.observed,
            Some("consented") => |tally| &mut tally.consented,
            Some("declined") => |tally| &mut tally.declined,
            Some("deny") => |tally| &mut tally.denied,
            _ => continue,
        };
        for route in missing(routes, &entry) {
            *counter(tallies.entry(route).or_default()) += 1;
        }
    }
    Ok(tallies)
}

/// Finds the routes that a logged call would still lack today.
fn missing(routes: &Routes, entry: &Entry) -> Vec<Route> {
    // A line that was cut short may hold only the start of a name.
    let is_whole = entry.event == "route" && entry.fields["cut"] != true;
    let Some(action) = entry.fields["action"].as_str().filter(|_| is_whole) else { return Vec::new() };
    let mut conversation = Conversation::default();
    let sources = entry.fields["sources"].as_array().into_iter().flatten();
    sources.filter_map(|source| source.as_str()).for_each(|source| conversation.add_source(source));
    let mut missing = conversation.decide(routes, &entry.tool, action).missing();
    // A route that a person cannot read as it is cannot be reviewed.
    missing.retain(|route| Escaped(route).to_string() == route.to_string());
    missing
}

/// Writes the routes as TOML, with those that are not suggested commented out.
pub fn draft(tallies: &BTreeMap<Route, Tally>) -> Page {
    let mut page = Page::default();
    page.line("# Routes that logged calls lacked, to add to those that you have. Review each one:");
    page.line("# the log holds what the model did, which a hostile source may have steered.");
    page.line("[routes]").line("allow = [");
    for (route, tally) in tallies {
        let Tally { observed, consented, declined, denied } = *tally;
        let counts =
            [(observed, "observed"), (consented, "consented"), (declined, "declined"), (denied, "denied")];
        let counts: Vec<_> =
            counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
        let off = if tally.is_suggested() { "" } else { "# " };
        page.line(format_args!("  {off}{}, # {}", toml::Value::from(route.to_string()), counts.join(", ")));
    }
    page.line("]");
    page
}

impl Tally {
    /// A route that the person ever declined, or that no call took, is for them to switch on.
    pub fn is_suggested(&self) -> bool {
        self.declined == 0 && self.observed + self.consented > 0
    }
}
