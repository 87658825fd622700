use std::collections::BTreeSet;

use anyhow::Result;
use mcp_verify_policy::routes::{Conversation, Decision, Reason, Route, Routes, Unlisted, Verdict};
use serde_json::{Value, json};

use crate::base::status::Status;
use crate::base::terminal::{self, Format, Page};
use crate::config::Config;

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if a call is denied. A call that asks is taken to be agreed to, once.")]
pub struct Args {
    /// The calls of one conversation, in order; SERVER__TOOL works too
    #[arg(value_name = "SERVER::ACTION", value_parser = parse_call, required_unless_present = "source")]
    calls: Vec<Call>,
    /// List everything that this server, or untrusted SERVER/TOOL, can steer
    #[arg(long, value_name = "SOURCE", value_parser = parse_source, conflicts_with = "calls")]
    source: Option<String>,
    /// Treat this tool as untrusted, as well as those that the config names
    #[arg(long, value_name = "SERVER/TOOL", value_parser = parse_untrusted, conflicts_with = "source")]
    untrusted: Vec<Call>,
    /// How to print the explanation
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, PartialEq)]
struct Call {
    target: String,
    action: String,
}

pub fn run(config: &Config, args: &Args) -> Result<Status> {
    let sources = args.source.iter().flat_map(|source| source.split('/').take(1));
    let servers: BTreeSet<_> = args.calls.iter().map(|call| call.target.as_str()).chain(sources).collect();
    for server in servers.into_iter().filter(|server| !config.file.tools.contains_key(*server)) {
        terminal::warn(format_args!("no tool {server} is configured"));
    }
    if let Some((server, tool)) = args.source.as_ref().and_then(|source| source.split_once('/'))
        && !config.file.is_untrusted(server, tool)
    {
        terminal::warn(format_args!(
            "`untrusted` under [tools.{server}.guard] lacks {tool}, so its source is {server}"
        ));
    }
    let routes = config.file.routes_in_force();
    let (page, view) = match &args.source {
        Some(source) => reach(&routes, source),
        None => sequence(&routes, &args.calls, |call| {
            args.untrusted.contains(call) || config.file.is_untrusted(&call.target, &call.action)
        }),
    };
    args.format.print(&page, &view)?;
    Ok(Status::passed_if(view["ok"] != false))
}

fn sequence(routes: &Routes, calls: &[Call], is_untrusted: impl Fn(&Call) -> bool) -> (Page, Value) {
    let (mut conversation, mut page, mut views) = (Conversation::default(), Page::default(), Vec::new());
    for call @ Call { target, action } in calls {
        let decision = conversation.decide(routes, target, action);
        let untrusted = decision.verdict != Verdict::Deny && is_untrusted(call);
        page.line(format_args!("{:<7} {target}::{action}", label(decision.verdict, decision.observed)));
        page.lines(reasons(&decision).iter().map(|line| format!("          {line}")));
        if untrusted {
            page.line(format_args!(
                "          its result is untrusted: {target}/{action} is a source from here on"
            ));
        }
        let sources = decision.reasons().map(|(source, reason)| (source.to_owned(), json!(reason)));
        views.push(json!({
            "target": target, "action": action, "verdict": decision.verdict, "observed": decision.observed,
            "untrusted": untrusted, "sources": sources.collect::<Value>(), "missing": decision.missing(),
        }));
        if decision.verdict != Verdict::Deny {
            conversation.record(&decision, untrusted);
        }
    }
    (page, json!({"ok": views.iter().all(|view| view["verdict"] != "deny"), "calls": views}))
}

fn reasons(decision: &Decision) -> Vec<String> {
    let describe = |(source, reason): (&str, &Reason)| match reason {
        Reason::Allowed(route) => format!("{source} is cleared by {route}"),
        Reason::Carried(route) => {
            format!("{source} was carried into {}, and is cleared by {route}", route.source())
        }
        Reason::Asked(route) if source == "*" => format!("consent is always needed, under {route}"),
        Reason::Asked(route) => format!("{source} needs consent, under {route}"),
        _ => format!("{source} has no route here"),
    };
    let mut lines: Vec<_> = decision.reasons().map(describe).collect();
    if lines.is_empty() {
        lines.push("the model has read no other server".into());
    }
    let fix = |route| format!("to clear it, add \"{route}\" to `allow` under [routes]");
    lines.extend(decision.missing().into_iter().map(fix));
    lines
}

fn reach(routes: &Routes, source: &str) -> (Page, Value) {
    let (reached, mut page) = (routes.reach(source), Page::default());
    page.line(format_args!("{source} can steer:"));
    if !source.contains('/') {
        page.line(format_args!("  allow {source}::*, its own server, unless an `ask` route matches"));
    }
    for reach in &reached {
        let (route, verdict) = (&reach.route, label(reach.verdict, false));
        let way = match &reach.through[..] {
            [] => String::new(),
            through => format!(", once carried through {}", through.join(", ")),
        };
        page.line(format_args!("  {verdict:<5} {}::{}, by {route}{way}", route.target(), route.action()));
    }
    page.line(match routes.unlisted() {
        Unlisted::Ask => "Anything else needs the person's consent.",
        Unlisted::Deny => "Anything else is denied.",
        Unlisted::Observe => "It can steer anything else too: unlisted = \"observe\" only logs.",
    });
    (page, json!({"source": source, "reaches": reached, "unlisted": routes.unlisted()}))
}

fn label(verdict: Verdict, observed: bool) -> &'static str {
    match verdict {
        Verdict::Allow if observed => "observe",
        Verdict::Allow => "allow",
        Verdict::Ask => "ask",
        Verdict::Deny => "deny",
    }
}

fn parse_call(text: &str) -> Result<Call, &'static str> {
    // No server's name holds either separator, so the first one ends it.
    let splits = ["::", "__"].into_iter().filter_map(|separator| text.split_once(separator));
    exact_call(splits.min_by_key(|(server, _)| server.len())).ok_or("write SERVER::ACTION, with no `*`")
}

fn parse_untrusted(text: &str) -> Result<Call, &'static str> {
    exact_call(text.split_once('/')).ok_or("write SERVER/TOOL, with no `*`")
}

fn exact_call(parts: Option<(&str, &str)>) -> Option<Call> {
    let (target, action) = parts?;
    Route::exact(target, target, action).map(|_| Call { target: target.into(), action: action.into() })
}

fn parse_source(text: &str) -> Result<String, &'static str> {
    Route::exact(text, "target", "action")
        .map(|_| text.into())
        .ok_or("write SERVER or SERVER/TOOL, with no `*`")
}
