//! Reports what a tool has done that is not in its baseline.

use mcp_verify_policy::inspect::Severity;

use super::Finding;
use crate::base::home::Home;
use crate::config::Tool;
use crate::tool::baseline::{self, Behaviour, Seen, Standing};
use crate::tool::grants::Grant;

/// How many behaviours one finding names.
const NAMED: usize = 8;

/// Returns one finding for each kind of new behaviour.
pub fn findings(home: &Home, name: &str, tool: &Tool) -> Vec<Finding> {
    let mut new = match baseline::load(home, name) {
        Ok(baseline) => baseline.unwrap_or_default().seen,
        Err(cause) => {
            let fix = "Start another. Until then nothing that the tool does is compared with its past.";
            return vec![Finding::new("baseline-unreadable", Severity::Medium, format!("{cause:#}"), fix)];
        }
    };
    // Whoever has granted what was refused has seen it already.
    let granted: Vec<_> =
        Grant::all_of(home, tool).iter().map(|it| Behaviour::Refusal(it.to_string())).collect();
    new.retain(|seen| seen.standing.is_new() && !granted.contains(&seen.behaviour));
    let mut findings = Vec::new();
    while let Some(first) = new.first().cloned() {
        let is_alike = |seen: &mut Seen| {
            seen.standing == first.standing && seen.behaviour.kind() == first.behaviour.kind()
        };
        findings.push(finding(&first, &new.extract_if(.., is_alike).collect::<Vec<_>>()));
    }
    findings
}

fn finding(first: &Seen, alike: &[Seen]) -> Finding {
    let code = match first.behaviour {
        Behaviour::Host(_) => "new-host",
        Behaviour::Program(_) => "new-program",
        Behaviour::Refusal(_) => "new-refusal",
        Behaviour::Sent(_) => "new-volume",
    };
    let mut named: Vec<_> = alike.iter().take(NAMED).map(|seen| seen.behaviour.to_string()).collect();
    named.extend((alike.len() > NAMED).then(|| format!("and {} more", alike.len() - NAMED)));
    let what = format!("{} {}", first.behaviour.verb(), named.join(", "));
    let fix = "If you expect this, run `mcp-verify baseline NAME --accept`. If not, revoke its grants or roll it back.";
    match first.standing {
        Standing::NewAfterUpdate => {
            let message = format!("since the update to {} it {what}, which is new", first.version);
            Finding::new(code, Severity::Medium, message, fix)
        }
        _ => Finding::new(
            code,
            Severity::Low,
            format!("since {} it {what}, which is new", first.first.strftime("%F")),
            fix,
        ),
    }
}
