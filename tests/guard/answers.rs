//! Every request gets an answer or an error, however a peer garbles its message.

use serde_json::{Value, json};

use super::stage::*;
use crate::support::Rpc;

const RESULT: &str = r#""result":{"content":[{"type":"text","text":"done"}]}"#;

/// A host of `run` and one of `serve`, each with its name for the tool.
fn hosts(stage: &Stage) -> [(Rpc, &'static str); 2] {
    [(stage.host(), "echo"), (Rpc::initialized(stage.lab.command("serve")), "puppet__echo")]
}

#[test]
fn an_answer_counts_under_its_id_as_text_or_as_a_float_and_beside_null_fields() {
    let stage = Stage::new("");
    for (mut host, tool) in hosts(&stage) {
        for id in [r#""$ID""#, "$ID.0", r#"$ID,"method":null,"error":null"#] {
            stage.on("tools/call", json!([format!(r#"{{"jsonrpc":"2.0","id":{id},{RESULT}}}"#)]));
            assert_eq!(passed(&host.call(tool, json!({}))), "done", "{id}");
        }
        stage.on("tools/call", json!([{"result": null, "error": {"code": 7, "message": "the cause"}}]));
        assert_error(&host.call(tool, json!({})), 7, "the cause");
    }
}

#[test]
fn an_answer_is_found_among_other_output() {
    let stage = Stage::new("");
    let answer = format!(r#"{{"jsonrpc":"2.0","id":$ID,{RESULT}}}"#);
    let log = notification("message", json!({"level": "info", "data": "x"}));
    let lines = [
        format!("Loading...{answer}"),
        format!("[=> ] {{50%}} \"caf\u{e9}\r{answer} Done."),
        format!("{log}{answer}"),
        format!("{{\n  \"jsonrpc\": \"2.0\",\n  \"id\": $ID,\n  {RESULT}\n}}"),
    ];
    let names = ["before", "around", "joined", "indented"];
    stage.lists(&names.map(tool));
    for (name, line) in names.iter().zip(lines) {
        stage.on(&format!("tools/call {name}"), json!([line]));
    }
    for (mut host, echo) in hosts(&stage) {
        for name in names {
            host.send(&request(json!(name), "tools/call", json!({"name": echo.replace("echo", name)})));
        }
        names.iter().for_each(|_| assert_eq!(passed(&host.receive()), "done"));
    }
}

#[test]
fn logging_that_quotes_an_answer_gives_way_to_the_answer() {
    let stage = Stage::new("");
    let quoted = format!(r#"Cached: {{"jsonrpc":"2.0","id":$ID,{RESULT}}}"#);
    stage.on("tools/call", json!([quoted, {"result": text("fresh")}]));
    assert_eq!(passed(&stage.host().call("echo", json!({}))), "fresh");
}

#[test]
fn logging_of_a_servers_own_backend_answers_no_call() {
    let stage = Stage::new("");
    let mut host = stage.host();
    let calls = ["number", "object", "last"].map(|id| stage.hold(&mut host, json!(id), json!({})));
    let results = [json!("0x1b4"), json!({"balance": 5}), text("done")];
    let quote = |(id, result)| format!("Got {}", json!({"jsonrpc": "2.0", "id": id, "result": result}));
    // Held messages are used in order, so the others would have come before the last.
    let mut got = stage.emits(&mut host, calls.iter().zip(results).map(quote).collect());
    assert_eq!(got.pop().unwrap_or_else(|| host.receive())["id"], "last");
    for id in &calls[..2] {
        let got = stage.emits(&mut host, json!([{"id": id, "result": text("fresh")}]));
        assert_eq!(passed(&got[0]), "fresh");
    }
}

#[test]
fn a_message_needs_no_line_end() {
    let stage = Stage::new("");
    let answer = format!(r#"{{"jsonrpc":"2.0","id":$ID,{RESULT}}}"#);
    let mut host = stage.host();
    for output in [answer.clone(), format!("[1/2] Loading...{answer}")] {
        stage.on("tools/call", json!([{"unended": output}]));
        host.process.send(request(json!(70), "tools/call", json!({"name": "echo"})).to_string());
        assert_eq!(passed(&host.receive()), "done");
    }
}

#[test]
fn each_message_of_a_batch_past_a_limit_gets_an_error() {
    let stage = Stage::new("");
    let mut host = stage.host();
    let deep = format!(r#"{{"id":9,"a":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    stage.on("tools/call", json!([format!(r#"[{{"jsonrpc":"2.0","id":$ID,"result":{deep}}}]"#)]));
    assert_error(&host.call("echo", json!({})), -32603, "128 levels");

    let ping = |id: u8| format!(r#"{{"jsonrpc":"2.0","method":"ping","params":{deep},"id":{id}}}"#);
    host.process.send(format!("[{},{},{}]\n", ping(70), notification("initialized", json!({})), ping(71)));
    for id in [70, 71] {
        let error = host.receive();
        assert_eq!(error["id"], id);
        assert_error(&error, -32600, "128 levels");
    }
}

#[test]
fn an_unreadable_answer_fails_its_call() {
    let stage = Stage::new("");
    for (mut host, tool) in hosts(&stage) {
        for (line, words) in [
            (r#"{"jsonrpc":"2.0","id":$ID}"#, "exactly one"),
            (r#"{"jsonrpc":"2.0","id":$ID,"method":"tools/call","result":{}}"#, "exactly one"),
            (r#"{"id":$ID,"error":{"code":1,"message":"no"}}"#, "`jsonrpc`"),
            (r#"{"jsonrpc":"2.0","result":{"content":["#, "not valid JSON"),
            (r#"{"jsonrpc":"2.0","id":null,"result":{"content":[]}}"#, "an id must be"),
            (r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"too long"}}"#, "too long"),
        ] {
            stage.on("tools/call", json!([line]));
            assert_error(&host.call(tool, json!({})), -32603, words);
        }
    }
}

#[test]
fn an_error_without_an_id_fails_only_the_call_that_is_left_unanswered() {
    let stage = Stage::new("");
    let mut host = stage.host();
    let [_, slow] = ["lost", "slow"].map(|id| stage.hold(&mut host, json!(id), json!({})));
    let error = json!({"id": null, "error": {"code": -32700, "message": "unreadable"}});
    assert_eq!(stage.emits(&mut host, json!([error])), [] as [Value; 0]);
    let got = stage.emits(&mut host, json!([{"id": slow, "result": text("done")}]));
    assert_eq!((&got[0]["id"], passed(&got[0]).as_str()), (&json!("slow"), "done"));
    assert_eq!(got[1]["id"], "lost");
    assert_error(&got[1], -32700, "unreadable");
}

#[test]
fn an_answer_to_a_notification_fails_no_call() {
    let stage = Stage::new("");
    stage.on("notifications/roots/list_changed", json!([{"result": {}}]));
    let mut host = stage.host();
    let seen = stage.hold(&mut host, json!("slow"), json!({}));
    host.send(&notification("roots/list_changed", json!({})));
    assert_eq!(stage.emits(&mut host, json!([])), [] as [Value; 0]);
    assert_eq!(passed(&stage.emits(&mut host, json!([{"id": seen, "result": text("done")}]))[0]), "done");
}

#[test]
fn a_server_that_closes_its_input_fails_its_calls_and_is_started_again() {
    let stage = Stage::new("");
    let closes = json!({"close_input": true});
    for (mut host, tool) in hosts(&stage) {
        stage.on("tools/call", json!([closes, {"freeze": true}]));
        assert_error(&host.call(tool, json!({})), -32603, "closed its input");
        if tool != "echo" {
            stage.answers("tools/call", text("done"));
            assert_eq!(passed(&host.call(tool, json!({}))), "done");
        }
    }
}

#[test]
fn a_garbled_message_of_the_hosts_leaves_nobody_waiting() {
    let stage = Stage::new("");
    let mut host = stage.host();
    host.process.send(format!("noise{}\n", request(json!(70), "tools/call", json!({"name": "echo"}))));
    let error = host.receive();
    assert_eq!(error["id"], 70);
    assert_error(&error, -32700, "not a JSON-RPC message");
    assert_eq!(stage.heard(&mut host, "tools/call").len(), 0);

    let asked = stage.emits(&mut host, json!([request(json!("q"), "roots/list", json!({}))])).remove(0);
    host.process.send(format!("noise{}\n", json!({"jsonrpc": "2.0", "id": asked["id"], "result": {}})));
    assert_error(&stage.heard(&mut host, "")[0], -32700, "not a JSON-RPC message");
}

#[test]
fn a_servers_request_behind_other_output_gets_an_error() {
    let stage = Stage::new("");
    let mut host = stage.host();
    stage.emits(&mut host, json!([format!("Loading...{}", request(json!("q"), "roots/list", json!({})))]));
    let error = crate::log::wait_for("the error", || stage.heard(&mut host, "").pop());
    assert_error(&error, -32700, "other output");
}
