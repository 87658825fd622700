//! A rule with a misspelt name does not leave its tool unprotected.

use serde_json::json;

use super::{Host, lab, marionette, seen};
use crate::support::Era;

#[test]
fn a_tool_that_a_guard_rule_nearly_names_is_blocked() {
    for (key, value) in
        [("deny", "['sned']"), ("deny", "['a__send']"), ("untrusted", "['Send']"), ("urls", "['sends/url']")]
    {
        let lab = lab(&[], "");
        marionette(&lab, "a", json!({})).set(&format!("guard.{key} = {value}")).install();
        for (command, prefix) in [("run a", ""), ("serve", "a__")] {
            let mut host = Host::new(&lab, command, Era::Legacy);
            host.is_denied(&format!("{prefix}send"), &format!("`{key}` under [tools.a.guard]"));
            host.passes(&[&format!("{prefix}read")]);
        }
        assert_eq!(seen(&lab, "a", "tools/call").len(), 2);
    }
}

#[test]
fn a_rule_for_one_of_two_similar_tools_leaves_the_other_alone() {
    let lab = lab(&[], "ask = ['*::a::note', '*::a::file']");
    let traits = json!({"tools": ["file", "files", "note", "notes"]});
    marionette(&lab, "a", traits).set("guard.deny = ['file', 'gone']").install();
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    host.request("tools/list", json!({}));
    host.passes(&["a__files", "a__notes"]);
    host.finish().omits("the route");
}

#[test]
fn a_misspelt_ask_route_still_asks() {
    for route in
        ["*::mail::sned", "*::*::Send", "*::mial::send", "wbe::mail::mail__send", "web/fetch::mail::send"]
    {
        let lab = lab(&["web", "mail"], &format!("allow = ['*::*::*']\nask = ['{route}']"));
        let mut host = Host::new(&lab, "serve", Era::Legacy);
        host.passes(&["web__fetch", "mail__read"]);
        host.agrees("mail__send", "once");
        host.finish().mentions("warning");
    }
}

#[test]
fn a_route_to_an_action_that_the_server_lacks_is_warned_of() {
    let lab = lab(&["mail"], "ask = ['*::mail::deliver', '*::mail::resources/read']");
    for command in ["run mail", "serve"] {
        let mut host = Host::new(&lab, command, Era::Legacy);
        host.request("tools/list", if command == "serve" { json!({}) } else { json!({"cursor": "4"}) });
        host.finish().mentions("*::mail::deliver names an action").omits("resources/read");
    }
}
