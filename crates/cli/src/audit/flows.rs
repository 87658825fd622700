//! Finds conversations that combine private data, untrusted input and a way to send data out. A tool that
//! reaches the network is both of the last two: what it fetches can steer the model, and what it sends
//! leaves the machine.

use mcp_verify_policy::inspect::Severity;
use mcp_verify_policy::routes::{Routes, Unlisted, Verdict};

use super::Finding;
use crate::config::{Config, Tool};
use crate::hosts::is_secret_name;

/// How one host starts configured tools. Each group holds the names under one `run` or `serve`, and an empty
/// group means every tool.
pub struct Launches {
    pub host: String,
    pub groups: Vec<Vec<String>>,
}

/// Gives a finding if the tool `name` can send out private data with no route to stop it.
pub fn finding(config: &Config, name: &str, hosts: &[Launches]) -> Option<Finding> {
    let tools = &config.file.tools;
    let tool = tools.get(name).filter(|tool| tool.remote().is_some() || tool.sandbox.can_connect())?;
    let routes = config.file.routes.engine();
    let missing = |source| missing_route(config, &routes, hosts, source, (name, tool));
    let open: Vec<_> = (tools.iter())
        .filter(|(source, other)| has_files(other) || source.as_str() != name && has_account(other))
        .filter_map(|(source, _)| Some((source.as_str(), missing(source.as_str())?)))
        .collect();
    let (_, (why, fix)) = open.iter().find(|(source, _)| *source != name).or(open.first())?;
    let sources: Vec<_> = open.iter().map(|(source, _)| *source).collect();
    let message = format!(
        "it takes in untrusted input and can send out the private data of {}, and {why}",
        sources.join(", ")
    );
    let finding = Finding::new("unrouted-flow", Severity::Medium, message, fix).of(name);
    Some(Finding { file: Some(config.home.config.clone()), ..finding })
}

fn has_files(tool: &Tool) -> bool {
    !tool.sandbox.read.is_empty() || !tool.sandbox.write.is_empty()
}

fn has_account(tool: &Tool) -> bool {
    let set = tool.local().into_iter().flat_map(|local| local.env.keys());
    !tool.credentials.is_empty() || tool.pass_env.iter().chain(set).any(|variable| is_secret_name(variable))
}

/// Says why no route stands between a source and this tool, and how to add one.
fn missing_route(
    config: &Config,
    routes: &Routes,
    hosts: &[Launches],
    source: &str,
    (target, tool): (&str, &Tool),
) -> Option<(String, &'static str)> {
    const ROUTE: &str =
        "Start them under one `mcp-verify serve`, with `unlisted` at ask or deny in [routes].";
    let reach = routes.reach(source);
    let towards = || reach.iter().filter(|reach| [target, "*"].contains(&reach.route.target()));
    // An `ask` route from `*` holds under `run` too.
    if towards().any(|reach| reach.verdict == Verdict::Ask && reach.route.source() == "*") {
        return None;
    }
    if source == target {
        let is_held = !tool.guard.untrusted.is_empty() && routes.unlisted() != Unlisted::Observe;
        let fix = "Name its fetching tools in `guard.untrusted`, or add an `ask` route from `*` to its sending ones.";
        return (!is_held).then(|| ("no route separates its own tools".into(), fix));
    }
    let has = |group: &Vec<String>, tool: &str| group.is_empty() || group.iter().any(|name| name == tool);
    let pair = [source, target];
    let is_apart = |host: &&Launches| {
        pair.iter().all(|tool| host.groups.iter().any(|group| has(group, tool)))
            && host.groups.iter().any(|group| has(group, source) != has(group, target))
    };
    if let Some(host) = hosts.iter().find(is_apart) {
        return Some((format!("{} starts them apart, where no route holds", host.host), ROUTE));
    }
    // A route that names its source is the operator's decision.
    if towards().any(|reach| reach.route.source() != "*") {
        return None;
    }
    if routes.authorize(source, target, "") == Verdict::Allow {
        return Some(("[routes] lets every call through".into(), ROUTE));
    }
    let mut groups = hosts.iter().flat_map(|host| &host.groups);
    let is_served = groups.any(|group| pair.iter().all(|tool| has(group, tool)));
    (!config.file.routes.is_written() && !is_served).then(|| ("no route stands between them".into(), ROUTE))
}
