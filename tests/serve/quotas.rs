//! A quota holds whichever message carries a server's text.

use serde_json::{Value, json};

use super::{Host, assert_fails, lab, logged, marionette, seen};
use crate::support::{Era, Lab, text_of};

const COMMANDS: [(&str, &str); 2] = [("run a", "read"), ("serve", "a__read")];
/// The quota, at four bytes a token.
const BYTES: usize = 4000;

fn limited(traits: Value) -> Lab {
    let lab = lab(&[], "conversation_tokens = 1000");
    marionette(&lab, "a", traits).set("guard.methods = ['notes/all']").install();
    lab
}

fn filler(bytes: usize) -> String {
    "~ ".repeat(bytes / 2)
}

/// How much of the filler reached the host.
fn passed(messages: &[Value]) -> usize {
    json!(messages).to_string().matches("~ ").count() * 2
}

#[test]
fn notifications_count_and_a_host_still_hears_of_progress() {
    let lab = limited(json!({}));
    let text = filler(1000);
    let notice =
        |method: &str, params| json!({"method": format!("notifications/{method}"), "params": params});
    let beside = json!({"method": "notifications/tools/list_changed", "text": text});
    for (command, tool) in COMMANDS {
        for (message, kept) in [
            (notice("progress", json!({"progressToken": "p", "progress": 1, "message": text})), 20),
            (notice("tasks/status", json!({"taskId": "7", "status": "working", "statusMessage": text})), 20),
            (notice("message", json!({"level": "info", "data": text})), 3),
            (notice("resources/list_changed", json!({"_meta": {"note": text}})), 20),
            (beside.clone(), 20),
        ] {
            let mut host = Host::new(&lab, command, Era::Legacy);
            host.call(tool, json!({"reply": {"result": {"task": {"taskId": "7", "status": "working"}}}}));
            let arguments = json!({"send": vec![&message; 20]});
            host.request(
                "tools/call",
                json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": "p"}}),
            );
            assert_eq!((passed(&host.inbox), host.inbox.len()), (3000, kept), "{}", message["method"]);
        }
    }
    assert_eq!(logged(&lab, "limit", "key"), json!(vec!["quota"; 8]));
}

#[test]
fn words_in_the_short_fields_of_a_tasks_status_count() {
    let lab = limited(json!({}));
    let (words, time) = (filler(36), "2026-01-02T03:04:05.678+09:00");
    let status = |params| json!({"method": "notifications/tasks/status", "params": params});
    let wordy = status(json!({"taskId": "7", "status": words, "createdAt": words, "ttl": [words]}));
    let plain =
        json!({"taskId": "7", "status": "completed", "createdAt": time, "ttl": null, "pollInterval": 5});
    let mut host = Host::new(&lab, "run a", Era::Legacy);
    host.call("read", json!({"reply": {"result": {"task": {"taskId": "7", "status": "working"}}}}));
    let mut messages = vec![wordy; 200];
    messages.push(status(plain.clone()));
    host.call("read", json!({"send": messages}));
    assert!((1..=BYTES).contains(&passed(&host.inbox)), "{}", passed(&host.inbox));
    assert_eq!(host.inbox.last().unwrap()["params"], plain);
}

#[test]
fn a_servers_request_past_the_quota_is_refused() {
    let lab = limited(json!({}));
    let mut host = Host::new(&lab, "run a", Era::Legacy);
    let ask = |id| json!({"id": id, "method": "elicitation/create", "params": {"message": filler(3000)}});
    host.call("read", json!({"send": [ask(1), ask(2)]}));
    assert_eq!(passed(&host.inbox), 3000);
    host.finish();
    assert_fails(&seen(&lab, "a", Value::Null)[0], "conversation_tokens");
}

#[test]
fn each_answer_under_a_repeated_id_counts() {
    let lab = limited(json!({}));
    for (command, tool) in COMMANDS {
        let mut host = Host::new(&lab, command, Era::Legacy);
        let reply = json!({"result": {"content": [{"type": "text", "text": filler(80_000)}]}});
        let params = json!({"name": tool, "arguments": {"reply": reply}});
        host.rpc.send(&json!(vec![
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
            4
        ]));
        let answers = [(); 4].map(|()| host.response(&json!(1)));
        assert!((1..=BYTES).contains(&passed(&answers)), "{}", passed(&answers));
    }
}

#[test]
fn a_failed_listing_and_answers_that_take_no_route_count() {
    let error = json!({"error": {"code": 1, "message": filler(3000)}});
    let tasks = json!({"result": {"tasks": [{"taskId": "7", "statusMessage": filler(3000)}]}});
    let lab = limited(json!({"replies": {"tools/list": error, "tasks/list": tasks, "notes/all": tasks}}));
    for (command, tool) in COMMANDS {
        let methods = ["tools/call", "tasks/list", "tools/list", "notes/all"];
        for method in &methods[..if command == "serve" { 2 } else { 4 }] {
            let mut host = Host::new(&lab, command, Era::Legacy);
            let answers = [(); 4].map(|()| host.request(method, json!({"name": tool})));
            assert!((3000..=BYTES).contains(&passed(&answers)), "{command} {method}: {}", passed(&answers));
            assert_eq!(host.request("ping", json!({}))["result"], json!({}));
        }
    }
}

#[test]
fn fields_beside_a_result_count() {
    let lab = limited(json!({}));
    let mut host = Host::new(&lab, "run a", Era::Legacy);
    let reply = json!({"result": {"content": [{"type": "text", "text": "done"}]}, "text": filler(3000)});
    let answers = [(); 3].map(|()| host.call("read", json!({"reply": reply})));
    assert_eq!((passed(&answers), text_of(&answers[2]["result"]).as_str()), (3000, "done"));
}
