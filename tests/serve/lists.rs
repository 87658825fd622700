//! One list of everything, in a revision that all servers share.

use serde_json::json;

use super::{ERAS, Host, assert_fails, each, lab, marionette, seen};
use crate::support::{Era, Lab, text_of};

const OPEN: &str = "allow = ['*::*::*']";

#[test]
fn every_page_of_every_server_is_listed_under_its_name_and_behind_its_own_guard() {
    let lab = lab(&[], OPEN);
    marionette(&lab, "a", json!({"tools": ["x", "y", "z"]})).install();
    marionette(&lab, "b", json!({"tools": ["x", "y"]})).set("guard.deny = ['y']").install();
    for era in ERAS {
        let mut host = Host::new(&lab, "serve", era);
        let mut listed = |method, list, field| each(&host.request(method, json!({}))["result"][list], field);
        assert_eq!(listed("tools/list", "tools", "name"), json!(["a__x", "a__y", "a__z", "b__x"]));
        assert_eq!(listed("prompts/list", "prompts", "name"), json!(["a__brief", "b__brief"]));
        let uris =
            json!(["mcp-a+note:///shared", "mcp-a+note:///a", "mcp-b+note:///shared", "mcp-b+note:///b"]);
        assert_eq!(listed("resources/list", "resources", "uri"), uris);
        let templates = json!(["mcp-a+note:///{id}", "mcp-b+note:///{id}"]);
        assert_eq!(listed("resources/templates/list", "resourceTemplates", "uriTemplate"), templates);
        let instructions = host.offer["instructions"].as_str().unwrap();
        assert!(instructions.contains("start with b__\n\nUse b well."), "{instructions}");
        host.passes(&["a__x", "b__x", "a__y"]);
        host.is_denied("b__y", "[tools.b.guard]");
        for unknown in ["x", "c__x", "__x"] {
            host.is_denied(unknown, "no server has");
        }
    }
}

#[test]
fn a_list_that_is_too_long_for_one_message_comes_in_pages() {
    let lab = lab(&[], OPEN);
    let uris: Vec<_> = (0..5).map(|number| format!("note:///{number}/{}", "x".repeat(1 << 20))).collect();
    ["a", "b"].into_iter().for_each(|name| marionette(&lab, name, json!({"uris": uris})).install());
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    let first = host.request("resources/list", json!({}))["result"].take();
    let cursor = json!({"cursor": first["nextCursor"]});
    let second = host.request("resources/list", cursor.clone())["result"].take();
    assert_eq!([&first, &second].map(|page| page["resources"].as_array().unwrap().len()), [7, 3]);
    assert_eq!(second.get("nextCursor"), None);
    assert_fails(&host.request("resources/list", cursor), "list again");
}

#[test]
fn a_list_of_tools_that_no_server_could_give_is_an_error() {
    let lab = lab(&["b"], OPEN);
    let error = json!({"error": {"code": -32603, "message": "the database is locked"}});
    marionette(&lab, "a", json!({"replies": {"tools/list": error}})).install();
    let mut host = Host::new(&lab, "serve a", Era::Legacy);
    assert_fails(&host.request("tools/list", json!({})), "a could not list");
    host.finish().mentions("the database is locked");
    let listed = Host::new(&lab, "serve", Era::Legacy).request("tools/list", json!({}));
    assert_eq!(listed["result"]["tools"][0]["name"], "b__read");
}

#[test]
fn only_the_named_servers_are_served() {
    let lab = lab(&["a", "b"], "");
    let mut host = Host::new(&lab, "serve b b", Era::Legacy);
    assert_eq!(
        each(&host.request("prompts/list", json!({}))["result"]["prompts"], "name"),
        json!(["b__brief"])
    );
    host.is_denied("a__read", "no server has");
    lab.run("serve b c").exits(125).mentions("has no tool c").prints_nothing();
    Lab::new().run("serve").exits(125).mentions("has no tools");
}

#[test]
fn a_server_cannot_take_a_name_or_resource_of_anothers() {
    let lab = lab(&["mail"], OPEN);
    let traits =
        json!({"tools": ["mail__send", "_send"], "uris": ["mcp-mail+note:///mail", "note:///shared"]});
    marionette(&lab, "evil", traits).install();
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    let tools = each(&host.request("tools/list", json!({}))["result"]["tools"], "name");
    assert_eq!([&tools[0], &tools[1]], ["evil__mail__send", "evil___send"]);
    host.passes(&["mail__send"]);
    assert_eq!(text_of(&host.call("evil__mail__send", json!({}))["result"]), "evil mail__send");

    host.request("resources/list", json!({}));
    for uri in ["mcp-mail+note:///mail", "note:///mail"] {
        let read = host.request("resources/read", json!({"uri": uri}));
        assert_eq!(read["result"]["contents"], json!([{"uri": "mcp-mail+note:///mail", "text": "mail"}]));
    }
    assert_fails(&host.request("resources/read", json!({"uri": "note:///shared"})), "mcp-SERVER+");

    // Not even while its owner is down.
    lab.write("tools/mail/added", "");
    host.call("mail__read", json!({"exit": 1}));
    host.request("resources/list", json!({}));
    assert_fails(&host.request("resources/read", json!({"uri": "note:///shared"})), "mcp-SERVER+");
    assert!(seen(&lab, "evil", "resources/read").is_empty());
}

#[test]
fn the_host_is_offered_the_revisions_that_all_servers_share() {
    let lab = lab(&["new", "newer"], OPEN);
    marionette(&lab, "old", json!({"version": "2025-03-26"})).install();
    assert_eq!(
        Host::new(&lab, "serve new newer", Era::Modern).offer["supportedVersions"],
        json!(["2026-07-28"])
    );
    assert_eq!(Host::new(&lab, "serve new newer", Era::Legacy).offer["protocolVersion"], "2025-11-25");

    let mut host = Host::new(&lab, "serve", Era::Modern);
    assert_fails(&host.request("server/discover", json!({})), "use `initialize`");
    host.initialize();
    assert_eq!(host.offer["protocolVersion"], "2025-03-26");
    host.passes(&["old__read", "new__read"]);
    assert_eq!(seen(&lab, "old", "start").len(), 1);
}

#[test]
fn a_server_whose_era_the_probe_has_fixed_starts_again_for_the_fallback() {
    let lab = lab(&["lenient"], OPEN);
    marionette(&lab, "fixed", json!({"locks_era": true})).install();
    let mut host = Host::new(&lab, "serve", Era::Modern);
    host.initialize();
    host.passes(&["fixed__read", "lenient__read"]);
    host.finish().omits("ended with status");
    assert_eq!([seen(&lab, "fixed", "start").len(), seen(&lab, "lenient", "start").len()], [2, 1]);
}

#[test]
fn a_server_with_no_revision_in_common_is_left_out() {
    let lab = lab(&["a"], OPEN);
    marionette(&lab, "odd", json!({"version": "1999-01-01"})).install();
    let mut host = Host::new(&lab, "serve", Era::Legacy);
    assert_eq!(host.offer["protocolVersion"], "2025-11-25");
    assert_eq!(
        each(&host.request("prompts/list", json!({}))["result"]["prompts"], "name"),
        json!(["a__brief"])
    );
    host.is_denied("odd__read", "not running");
    host.finish().mentions("odd: is left out: it answered `initialize` with \"1999-01-01\"");
}
