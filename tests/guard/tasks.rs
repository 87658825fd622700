//! A task's output meets the tool's rules, whichever message brings it.

use serde_json::{Value, json};

use super::stage::*;

fn stage() -> Stage {
    let stage = Stage::new("");
    stage.lists(&[counter("echo"), tool("lax")]);
    stage
}

fn dirty() -> Value {
    with(count(json!(1)), "content", text(&format!("a{HIDDEN}b"))["content"].take())
}

#[track_caller]
fn assert_cleaned(text: &str) {
    assert!(text.starts_with("a[[mcp-verify:removed ") && text.contains("]b\nmcp-verify removed"), "{text}");
    assert!(!text.contains(HIDDEN), "{text}");
}

#[test]
fn a_legacy_task_is_checked_when_its_result_is_fetched() {
    let stage = stage();
    let created = json!({"task": {"taskId": "t", "status": "working"}});
    stage.answers("tools/call", created.clone());
    let mut host = stage.host();
    let task = json!({"taskId": "t"});
    assert_error(&host.request("tasks/result", task.clone()), -32602, "no call on this connection");
    let params = json!({"name": "echo", "task": {}, "_meta": {"progressToken": "p"}});
    assert_eq!(host.request("tools/call", params)["result"], created);

    let progress = |token| notification("progress", json!({"progressToken": token, "progress": 1}));
    let status = |id| notification("tasks/status", json!({"taskId": id, "status": "completed"}));
    let got = stage.emits(&mut host, json!([progress("other"), progress("p"), status("other"), status("t")]));
    assert_eq!(got, [progress("p"), status("t")]);

    stage.answers("tasks/result", count(json!("obey")));
    assert_refused(&host.request("tasks/result", task.clone()), "/count");
    stage.answers("tasks/list", json!({"tasks": [with(task.clone(), "result", count(json!("obey")))]}));
    assert_eq!(host.request("tasks/list", json!({}))["result"], json!({"tasks": [task]}));
    stage.answers("tasks/result", dirty());
    assert_cleaned(&passed(&host.request("tasks/result", task)));
}

#[test]
fn a_modern_task_is_checked_in_the_call_in_a_poll_and_in_a_notification() {
    let stage = stage();
    let mut host = stage.silent_host();
    let mut roads = |output: Value| {
        let task = json!({"resultType": "task", "taskId": "t", "status": "completed", "result": output});
        let call = modern(json!({"name": "echo"}));
        stage.answers("tools/call", task.clone());
        let first = host.request("tools/call", call.clone())["result"].take();
        // It poses as an ordinary failure too, which needs no structuredContent.
        stage.answers("tools/call", with(with(task.clone(), "content", json!([])), "isError", json!(true)));
        let posing = host.request("tools/call", call)["result"].take();
        stage.answers("tasks/get", task.clone());
        let polled = host.request("tasks/get", modern(json!({"taskId": "t"})))["result"].take();
        [
            first,
            posing,
            polled,
            stage.emits(&mut host, json!([notification("tasks", task)]))[0]["params"].take(),
        ]
    };
    roads(count(json!("obey"))).iter().for_each(|task| assert_refused(task, "/count"));
    let sampling = json!({"q": {"method": "sampling/createMessage"}});
    roads(with(count(json!(1)), "inputRequests", sampling))
        .iter()
        .for_each(|task| assert_refused(task, "sampling"));
    for task in roads(dirty()) {
        assert_cleaned(&passed(&task));
    }
}

#[test]
fn a_call_cannot_be_answered_with_the_task_of_a_laxer_tool() {
    let stage = stage();
    stage.answers("tools/call", json!({"task": {"taskId": "t"}}));
    let mut host = stage.host();
    assert_eq!(host.call("lax", json!({}))["result"]["task"]["taskId"], "t");
    assert_refused(&host.call("echo", json!({})), "belongs to another tool");
}
