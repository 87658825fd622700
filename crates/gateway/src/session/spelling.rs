//! Rules that name a tool which the server does not list. Such a rule may be for a tool that has gone, so
//! it is no error. But if it nearly spells a listed tool, that tool must not run without it.

use mcp_verify_policy::arguments::Selector;
use mcp_verify_policy::is_misspelling;

use super::guard::Guard;
use crate::protocol::{Call, Method, Reply, mcp};

/// Refuses a call to a tool that a rule seems to be meant for. An error is the answer to the call.
pub(super) fn check(guard: &Guard, call: &Call) -> Result<(), Reply> {
    let (tool, rules) = (call.text("name"), &guard.rules);
    if call.method != Method::CallTool || !guard.has_tool(tool) || !guard.is_allowed(tool) {
        return Ok(());
    }
    let named: [(&str, Vec<&str>); 5] = [
        ("deny", rules.deny.iter().map(String::as_str).collect()),
        ("untrusted", rules.untrusted.iter().map(String::as_str).collect()),
        ("contracts", rules.contracts.keys().map(String::as_str).collect()),
        ("paths", rules.paths.iter().map(Selector::tool).collect()),
        ("urls", rules.urls.iter().map(Selector::tool).collect()),
    ];
    for (key, names) in named.iter().filter(|(_, names)| !names.contains(&tool)) {
        if let Some(name) = names.iter().find(|name| is_misspelling(name, tool) && !guard.has_tool(name)) {
            let why = format!(
                "the tool {tool} is blocked, since `{key}` under [tools.{}.guard] names {name}, which the \
                 server does not list; correct that name, or remove it",
                guard.reporter.name
            );
            return Err(mcp::refuse(call, guard.reporter.denial("misspelt", tool, why)));
        }
    }
    Ok(())
}
