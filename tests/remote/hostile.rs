//! A server that misbehaves costs one call at most, and gains nothing.

use serde_json::{Value, json};

use super::{BEARER, TOKEN, assert_fails, begin, cancel, greet, modern, notified};
use crate::support::{HttpServer, Lab, Rpc, text_of};

fn hostile(more: &str) -> (Lab, HttpServer) {
    let lab = Lab::new();
    let server = HttpServer::hostile(&lab);
    server.install(&lab, "far", more);
    (lab, server)
}

#[track_caller]
fn assert_works(rpc: &mut Rpc) {
    assert_eq!(text_of(&rpc.call("ok", json!({}))["result"]), "ok");
}

fn calls_of(requests: &[Value], tool: &str) -> usize {
    requests.iter().filter(|request| request["body"]["params"]["name"] == tool).count()
}

#[test]
fn a_broken_answer_fails_its_call_alone_and_the_call_is_not_repeated() {
    let (lab, server) = hostile("");
    let mut rpc = Rpc::initialized(lab.command("run far"));
    let faults = [
        ("endless_json", "16 MiB"),
        ("endless_event", "16 MiB"),
        ("drop", "may or may not have run"),
        ("cut", "may or may not have run"),
        ("wrong_id", "request's id"),
        ("html", "neither JSON nor an event stream"),
    ];
    for (tool, cause) in faults {
        assert_fails(&rpc.call(tool, json!({})), cause);
        assert_works(&mut rpc);
    }
    rpc.finish().succeeds().omits("forged").omits("your instructions");
    let requests = server.finish();
    assert_eq!(faults.map(|(tool, _)| calls_of(&requests, tool)), [1; 6]);
}

#[test]
fn a_garbled_answer_on_a_stream_that_stays_open_still_ends_its_call() {
    let (lab, _server) = hostile("");
    let mut rpc = Rpc::initialized(lab.command("run far"));
    assert_eq!(text_of(&rpc.call("text_id", json!({}))["result"]), "ok");
    for data in [
        r#"Loading...{"jsonrpc":"2.0","id":$ID,"result":{"content":[]}}"#,
        r#"{"jsonrpc":"2.0","id":$ID}"#,
        r#"{"jsonrpc":"2.0","result":{"content":["#,
    ] {
        assert_fails(&rpc.call("garbled", json!({"data": data})), "its answer is refused");
    }
    assert_works(&mut rpc);
}

#[test]
fn an_invalid_request_of_the_servers_gets_an_error() {
    let (lab, mut server) = hostile("");
    let rpc = Rpc::initialized(lab.command("run far"));
    let data = r#"{"jsonrpc":"2.0","id":"own","method":"roots/list","params":[]}"#;
    begin(&rpc, "tools/call", json!({"name": "garbled", "arguments": {"data": data}}));
    server.report(|request| request["body"]["id"] == "own" && request["body"]["error"]["code"] == -32600);
}

#[test]
fn a_call_ends_when_the_answer_to_its_question_cannot_be_delivered() {
    let (lab, mut server) = hostile("");
    let mut rpc = Rpc::initialized(lab.command("run far"));
    // The guard itself answers this, since sampling is denied.
    let data = r#"{"jsonrpc":"2.0","id":"unanswerable","method":"sampling/createMessage","params":{}}"#;
    assert_fails(&rpc.call("garbled", json!({"data": data})), "did not take the answer");
    server.report(|request| request["body"]["method"] == "notifications/cancelled");
    assert_works(&mut rpc);
}

#[test]
fn one_stream_cannot_answer_the_request_of_another() {
    let (lab, mut server) = hostile("");
    let mut rpc = Rpc::initialized(lab.command("run far"));
    begin(&rpc, "tools/call", json!({"name": "hang"}));
    server.report(|request| request["body"]["params"]["name"] == "hang");
    assert_eq!(text_of(&rpc.call("forge", json!({}))["result"]), "own");
    assert_eq!(rpc.unsolicited, [] as [Value; 0]);
    cancel(&rpc);
    rpc.finish().succeeds().prints_nothing().mentions("dropped a message");
}

#[test]
fn a_stream_that_breaks_off_is_taken_up_from_its_last_event() {
    let (lab, server) = hostile("");
    let mut rpc = Rpc::initialized(lab.command("run far"));
    assert_eq!(text_of(&rpc.call("resume", json!({}))["result"]), "resumed");
    let response = rpc.request("tools/call", modern(json!({"name": "resume"})));
    assert_fails(&response, "may or may not have run");
    assert_eq!(calls_of(&server.finish(), "resume"), 2);
}

#[test]
fn a_session_is_named_in_every_request_and_ended_at_the_end() {
    let (lab, server) = hostile("");
    let mut rpc = Rpc::initialized(lab.command("run far"));
    assert_works(&mut rpc);
    rpc.finish().succeeds();
    let requests = server.finish();
    assert_eq!(requests[1]["body"]["method"], "notifications/initialized");
    assert_eq!(requests.last().unwrap()["verb"], "DELETE");
    for request in &requests[1..] {
        assert_eq!(request["headers"]["mcp-session-id"], "session-1", "{request}");
        assert_eq!(request["headers"]["mcp-protocol-version"], "2025-06-18", "{request}");
    }
}

#[test]
fn an_expired_session_is_renewed_with_its_subscriptions_and_its_tools_are_looked_at_again() {
    let (lab, server) = hostile("");
    let mut rpc = Rpc::initialized(lab.command("run far"));
    rpc.request("resources/subscribe", json!({"uri": "note://kept"}));
    text_of(&rpc.call("expire", json!({}))["result"]);
    lab.write("description", "Changed with the new session");
    assert_eq!(text_of(&rpc.call("resume", json!({}))["result"]), "resumed");
    notified(&mut rpc, "notifications/tools/list_changed");
    text_of(&rpc.call("ok", json!({}))["result"]);
    rpc.finish().mentions("tool:ok is served under its pinned text");
    let is_renewed = |request: &Value| {
        request["headers"]["mcp-session-id"] == "session-2"
            && request["body"]["params"]["uri"] == "note://kept"
    };
    assert!(server.finish().iter().any(is_renewed));
}

#[test]
fn a_server_that_keeps_no_session_is_not_asked_for_ever() {
    let (lab, server) = hostile("");
    lab.replace(Lab::CONFIG, &server.url, &server.at("/forgetful"));
    let mut rpc = Rpc::initialized(lab.command("run far"));
    assert_fails(&rpc.request("ping", json!({})), "session");
    assert_eq!(server.finish().iter().filter(|request| request["body"]["method"] == "initialize").count(), 2);
}

#[test]
fn a_call_that_times_out_has_its_stream_closed() {
    let (lab, mut server) = hostile("[tools.far.sandbox]\ntimeout_ms = 3000");
    let mut rpc = Rpc::start(lab.command("run far"));
    assert_fails(&rpc.request("tools/call", modern(json!({"name": "hang"}))), "timeout_ms");
    server.report(|report| report["closed"].is_number());
    rpc.finish().succeeds();
    assert_eq!(server.finish(), [] as [Value; 0], "the modern era has no notice and no session to end");
}

#[test]
fn a_redirect_is_never_followed() {
    let (lab, server) = hostile(BEARER);
    let elsewhere = HttpServer::hostile(&lab);
    let run = || {
        let mut command = lab.command("run far");
        command.env("TOKEN", TOKEN);
        command
    };
    let mut rpc = Rpc::initialized(run());
    assert_fails(&rpc.call("redirect", json!({"to": elsewhere.url})), "never followed");
    assert_works(&mut rpc);
    rpc.finish().mentions(&format!("leads to {}", elsewhere.at("")));
    assert_eq!(elsewhere.finish(), [] as [Value; 0]);

    lab.replace(Lab::CONFIG, &server.url, &server.at("/moved"));
    let mut rpc = Rpc::start(run());
    assert_fails(&greet(&mut rpc), "`url` under [tools.far]");
    rpc.finish().exits(125).mentions("add a slash");
}

#[test]
fn no_text_of_the_servers_becomes_a_header() {
    let (lab, server) = hostile("");
    let mut rpc = Rpc::start(lab.command("run far"));
    let listed = rpc.request("tools/list", modern(json!({}))).to_string();
    assert!(listed.contains("hang") && !listed.contains("bad_header"), "{listed}");
    let params = json!({"name": "a\r\nX-Injected: 1", "arguments": {"a": "b\r\nX-Injected: 1"}});
    assert_eq!(text_of(&rpc.request("tools/call", modern(params))["result"]), "ok");
    rpc.finish().mentions("bad_header").mentions("x-mcp-header");

    lab.replace(Lab::CONFIG, &server.url, &server.at("/injecting"));
    assert_fails(&greet(&mut Rpc::start(lab.command("run far"))), "protocolVersion");
    let requests = server.finish();
    assert!(requests.iter().any(|request| request["headers"]["mcp-param-fine"].is_string()));
    assert!(requests.iter().all(|request| request["headers"]["x-injected"].is_null()));
}
