//! A modern host in front of servers that take nothing before `initialize`.

use serde_json::{Value, json};

use super::{Host, each, lab, marionette, seen};
use crate::support::{Client, Era, HttpServer, Lab, Rpc, Sdk, call, list, text_of};

fn strict(before_hello: &str) -> Lab {
    let lab = lab(&["new"], "allow = ['*::*::*']");
    let traits = json!({"before_hello": before_hello, "version": "2025-06-18", "tools": ["read"]});
    marionette(&lab, "old", traits).install();
    lab
}

#[test]
fn a_server_that_exits_on_or_ignores_the_probe_is_served_in_either_era() {
    for before_hello in ["exit", "ignore"] {
        let lab = strict(before_hello);
        for era in [Era::Modern, Era::Legacy] {
            let mut host = Host::new(&lab, "serve old", era);
            let listed = host.request("tools/list", json!({}));
            assert_eq!(
                each(&listed["result"]["tools"], "name"),
                json!(["old__read"]),
                "{before_hello} {era:?}"
            );
            host.passes(&["old__read"]);
        }
    }
}

#[test]
fn the_official_clients_reach_such_a_server_beside_a_modern_one() {
    let lab = strict("exit");
    let steps = [list("tools"), call("old__read", json!({})), call("new__read", json!({}))];
    for (sdk, era) in [(Sdk::TypeScript2, Era::Modern), (Sdk::Python, Era::Auto)] {
        let results = Client::new(sdk, era).run(&lab.command("serve"), &steps).results;
        assert!(results[0].to_string().contains("old__read"), "{results:?}");
        assert_eq!([text_of(&results[1]), text_of(&results[2])], ["old read", "new read"]);
    }
    assert!(seen(&lab, "new", "initialize").is_empty());
}

#[test]
fn a_call_may_be_a_modern_hosts_first_message() {
    let lab = strict("exit");
    let far = HttpServer::hostile(&lab);
    far.install(&lab, "far", "");
    let mut host = Rpc::start(lab.command("serve"));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"roots": {}},
    });
    for (tool, text) in [("old__read", "old read"), ("far__ok", "ok")] {
        let result = host.request("tools/call", json!({"name": tool, "_meta": meta}))["result"].take();
        assert_eq!((text_of(&result).as_str(), &result["resultType"]), (text, &json!("complete")));
    }
    assert_eq!(seen(&lab, "old", "initialize")[0]["params"]["capabilities"], json!({}));
    host.finish();
    let is_in_session = |request: &Value| {
        request["body"]["method"] == "tools/call" && request["headers"]["mcp-session-id"] == "session-1"
    };
    assert!(far.finish().iter().any(is_in_session));
}

#[test]
fn such_a_servers_changes_reach_a_subscription_and_its_requests_are_answered() {
    let lab = strict("exit");
    let mut host = Host::new(&lab, "serve", Era::Modern);
    let uri = "mcp-old+note:///old";
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": [uri]});
    let id = host.begin("subscriptions/listen", json!({"notifications": filter}));
    let sent = json!([{"method": "notifications/tools/list_changed"}, {"id": 1, "method": "roots/list"}]);
    host.call("old__read", json!({"update": "note:///old", "send": sent}));
    let stamp = json!({"io.modelcontextprotocol/subscriptionId": id});
    assert_eq!(host.next("notifications/tools/list_changed")["params"]["_meta"], stamp);
    assert_eq!(host.next("notifications/resources/updated")["params"], json!({"_meta": stamp, "uri": uri}));
    host.finish();
    assert_eq!(seen(&lab, "old", "resources/subscribe")[0]["params"]["uri"], "note:///old");
    assert_eq!(seen(&lab, "old", Value::Null)[0]["error"]["code"], -32601);
}

#[test]
fn a_host_that_falls_back_has_its_own_handshake_passed_on() {
    let lab = strict("exit");
    let mut host = Host::new(&lab, "serve", Era::Modern);
    host.passes(&["old__read"]);
    host.initialize();
    host.passes(&["old__read", "new__read"]);
    let last = seen(&lab, "old", "initialize").pop().unwrap();
    assert_eq!(last["params"]["capabilities"], json!({"elicitation": {}}));
}
