//! The names that the host sees lead back to the server's own.

use serde_json::json;

use super::{ERAS, Host, each, lab, marionette, seen, yes};
use crate::support::text_of;

#[test]
fn a_name_past_64_characters_is_shortened_and_rules_still_know_the_tool() {
    let server = "s".repeat(24);
    let [fits, long, asked] =
        [(38, "a"), (49, "b"), (49, "c")].map(|(length, end)| format!("{end:t>length$}"));
    let lab = lab(&[], &format!("ask = ['*::{server}::{asked}']"));
    marionette(&lab, &server, json!({"tools": [fits, long, asked]})).install();
    for era in ERAS {
        let listed = Host::new(&lab, "serve", era).request("tools/list", json!({}));
        let names: Vec<String> = serde_json::from_value(each(&listed["result"]["tools"], "name")).unwrap();
        assert_eq!(names[0], format!("{server}__{fits}"));
        assert!(names.iter().all(|name| name.len() == 64) && names[1] != names[2], "{names:?}");

        // A host may keep its list from an earlier connection.
        let mut host = Host::new(&lab, "serve", era);
        for name in [&names[1], &format!("{server}__{long}")] {
            assert_eq!(text_of(&host.call(name, json!({}))["result"]), format!("{server} {long}"));
        }
        let question = host.is_asked(&names[2], json!({}));
        assert_eq!(text_of(&host.answer(&question, yes("once"))["result"]), format!("{server} {asked}"));
    }
}

#[test]
fn a_uri_that_is_handed_back_as_an_argument_is_the_servers_own_again() {
    let lab = lab(&["a"], "");
    let mut host = Host::new(&lab, "serve", ERAS[0]);
    let link = json!({"type": "resource_link", "name": "n", "uri": "note:///7"});
    let result = host.call("a__read", json!({"reply": {"result": {"content": [link]}}}));
    let uri = &result["result"]["content"][0]["uri"];
    let others = json!(["mcp-b+note:///7", "mcp-a+note:///7 is a note", "mcp-a+b"]);
    host.call("a__send", json!({"notes": [{"uri": uri}], "others": others}));
    let arguments = json!({"notes": [{"uri": "note:///7"}], "others": others});
    assert_eq!(seen(&lab, "a", "tools/call")[1]["params"]["arguments"], arguments);
}
