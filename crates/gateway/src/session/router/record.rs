//! Logs route decisions, and words denials so that they name the fix.

use mcp_verify_log::Event;
use mcp_verify_policy::routes::{Decision, Route, Verdict};
use serde_json::json;

use crate::session::guard::Guard;

pub(super) fn route(guard: &Guard, action: &str, verdict: &str, decision: &Decision) {
    guard
        .reporter
        .log(Event::Route, json!({"action": action, "verdict": verdict, "sources": decision.sources}));
}

pub(super) fn passed(guard: &Guard, action: &str, decision: &Decision) {
    route(guard, action, if decision.observed { "observe" } else { "allow" }, decision);
}

pub(super) fn route_denial(guard: &Guard, action: &str, decision: &Decision) -> String {
    route(guard, action, "deny", decision);
    let mut why = format!("{}::{action} is denied", guard.reporter.name);
    if !decision.sources.is_empty() {
        why += &format!(" after {}", decision.sources.join(", "));
    }
    why += match decision.verdict {
        Verdict::Deny => ": no route allows it.",
        _ => ": it needs the person's consent, and this host cannot ask.",
    };
    guard.reporter.denial("route", action, why + &fix(decision))
}

pub(super) fn turn_denial(guard: &Guard, action: &str, limit: u64) -> String {
    let why = format!(
        "turn_limit = {limit} calls in a row is reached, and this host cannot ask the person whether to go on; \
         they can run `mcp-verify reset`, or raise it under [tools.{}.guard]",
        guard.reporter.name
    );
    guard.reporter.denial("turn_limit", action, why)
}

/// Says how to allow a denied call, in sentences that each have a space before them.
pub(super) fn fix(decision: &Decision) -> String {
    let list = |routes: Vec<&Route>| {
        routes.iter().map(|route| format!("\"{route}\"")).collect::<Vec<_>>().join(", ")
    };
    let (missing, asking, mut text) = (decision.missing(), decision.asked_by(), String::new());
    if !missing.is_empty() {
        text += &format!(" To allow it, add {} to `allow` under [routes].", list(missing.iter().collect()));
    }
    if !asking.is_empty() {
        text += &format!(" `ask` under [routes] holds {}.", list(asking));
    }
    text
}
