//! Listings whose cursors lead nowhere.

use serde_json::json;

use super::*;

/// A server that gives its one page, and a cursor, whatever it is asked.
fn stuck() -> Stage {
    let stage = Stage::new("");
    stage.answers("tools/list", json!({"tools": [tool("echo")], "nextCursor": "8"}));
    stage
}

#[test]
fn a_page_that_always_has_a_cursor_is_pinned() {
    let stage = stuck();
    stage.pin().prints("1 tool");
    stage.answers("tools/list 8", json!({"tools": [], "nextCursor": "8"}));
    stage.pin().prints("1 tool");
}

#[test]
fn the_guard_and_a_host_that_follows_cursors_both_come_to_the_end() {
    let stage = stuck();
    let mut host = stage.host();
    passed(&host.call("echo", json!({})));
    assert_eq!(stage.heard(&mut host, "tools/list").len(), 2);
    assert_eq!(host.request("tools/list", json!({}))["result"]["nextCursor"], "8");
    assert_eq!(host.request("tools/list", json!({"cursor": "8"}))["result"], json!({"tools": []}));
}

#[test]
fn a_merged_list_holds_each_item_of_such_a_page_once() {
    let stage = stuck();
    let note = json!({"name": "note", "uri": "note://1"});
    stage.answers("resources/list", json!({"resources": [note], "nextCursor": "8"}));
    let mut host = Rpc::initialized(stage.lab.command("serve"));
    assert_eq!(tool_names(&mut host), ["puppet__echo"]);
    assert_eq!(names(&host.request("resources/list", json!({}))["result"]["resources"]), ["note"]);
}

#[test]
fn a_host_may_ask_for_a_page_again() {
    let stage = stuck();
    let second = json!({"tools": [tool("other")], "nextCursor": "9"});
    stage.answers("tools/list 8", second.clone());
    let mut host = stage.host();
    assert_eq!(tool_names(&mut host), ["echo"]);
    for _ in 0..2 {
        assert_eq!(host.request("tools/list", json!({"cursor": "8"}))["result"], second);
    }
}
