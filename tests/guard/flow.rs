//! Calls in flight: order, progress, cancellation, time limits, and peers that stop.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::stage::*;
use crate::support::{Lab, Launch, Rpc, installs, text_of};

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[test]
fn concurrent_calls_are_answered_in_any_order_under_their_own_ids() {
    let stage = Stage::new("");
    let mut host = stage.host();
    let ids = [json!("a"), json!(70), json!("70")];
    let seen = ids.clone().map(|id| stage.hold(&mut host, id, json!({})));
    let answers = [2, 0, 1].map(|at| json!({"id": seen[at], "result": text(&at.to_string())}));
    let got = stage.emits(&mut host, json!(answers));
    let got: Vec<_> = got.iter().map(|response| (&response["id"], passed(response))).collect();
    assert_eq!(got, [2, 0, 1].map(|at| (&ids[at], at.to_string())));
}

#[test]
fn a_cancellation_reaches_the_server_and_a_late_answer_is_dropped() {
    let stage = Stage::new("");
    let mut host = stage.host();
    let [cancelled, kept] = ["a", "b"].map(|id| stage.hold(&mut host, json!(id), json!({})));
    host.send(&notification("cancelled", json!({"requestId": "a", "reason": "bored"})));
    let heard = stage.heard(&mut host, "notifications/cancelled");
    assert_eq!(heard[0]["params"], json!({"requestId": cancelled, "reason": "bored"}));
    let got =
        stage.emits(&mut host, json!([cancelled, kept].map(|id| json!({"id": id, "result": text("late")}))));
    assert!(got.len() == 1 && got[0]["id"] == "b", "{got:?}");
    assert_eq!(stage.logged("denial").len(), 0);
}

#[test]
fn progress_passes_only_for_an_open_call() {
    let stage = Stage::new("");
    let mut host = stage.host();
    let seen = stage.hold(&mut host, json!("a"), json!({"progressToken": "mine"}));
    let progress = |token| notification("progress", json!({"progressToken": token, "progress": 1}));
    let steps =
        json!([progress("other"), progress("mine"), {"id": seen, "result": text("")}, progress("mine")]);
    let got = stage.emits(&mut host, steps);
    assert!(got.len() == 2 && got[0] == progress("mine") && got[1]["id"] == "a", "{got:?}");
}

#[test]
fn a_subscription_keeps_the_id_that_the_host_gave_it() {
    let stage = Stage::new("");
    stage.on("subscriptions/listen", json!([]));
    let mut host = stage.silent_host();
    let filter = modern(json!({"notifications": {"toolsListChanged": true}}));
    host.send(&request(json!("watch"), "subscriptions/listen", filter));
    let seen = stage.heard(&mut host, "subscriptions/listen")[0]["id"].clone();
    let stamp = |id: &Value| json!({"_meta": {SUBSCRIPTION: id}});
    let changed = |id| notification("tools/list_changed", stamp(id));
    let (unknown, own) = (json!(999), json!("watch"));
    let got = stage
        .emits(&mut host, json!([changed(&unknown), changed(&seen), {"id": seen, "result": stamp(&seen)}]));
    assert_eq!(got, [changed(&own), json!({"jsonrpc": "2.0", "id": own, "result": stamp(&own)})]);
}

#[test]
fn timeout_ms_ends_one_call_and_the_server_goes_on() {
    let stage = Stage::new("");
    stage.lab.configure("timeout_ms = 3000");
    stage.lists(&[tool("echo"), tool("slow")]);
    stage.on("tools/call slow", json!([]));
    let mut host = stage.host();
    assert_error(&host.call("slow", json!({})), -32603, "timeout_ms = 3000");
    assert_eq!(stage.heard(&mut host, "notifications/cancelled").len(), 1);
    assert_eq!(passed(&host.call("echo", json!({}))), "done");
    host.finish().succeeds();
    assert_eq!(stage.logged("limit")[0]["key"], "timeout_ms");
}

#[test]
fn when_the_server_dies_open_calls_get_errors_and_its_status_is_passed_on() {
    let stage = Stage::new("");
    let mut host = stage.host();
    stage.hold(&mut host, json!("a"), json!({}));
    stage.on("ping", json!([{"exit": 7}]));
    assert_error(&host.request("ping", json!({})), -32603, "ended with status 7");
    assert_eq!(host.unsolicited[0]["id"], "a");
    assert_error(&host.unsolicited[0], -32603, "ended with status 7");
    host.process.outcome().exits(7);
}

#[test]
fn calls_that_came_just_before_the_end_of_input_are_answered() {
    let stage = Stage::new("");
    let host = stage.host();
    host.send(&request(json!(70), "tools/call", json!({"name": "echo"})));
    assert_eq!(passed(&host.finish().succeeds().json()), "done");
}

#[test]
fn a_server_that_ignores_the_end_of_its_input_is_stopped() {
    let stage = Stage::new("");
    stage.on("ping", json!([{"result": {}}, {"freeze": true}]));
    let mut host = stage.host();
    host.request("ping", json!({}));
    host.finish().exits(128 + 15);
}

#[test]
fn a_server_that_stops_reading_holds_the_host_back_and_then_fails_its_calls() {
    let stage = Stage::new("");
    stage.on("tools/call", json!([{"result": text("last words")}, {"freeze": true}]));
    // `serve` waits 2 s where `run` waits 30.
    let mut host = Rpc::initialized(stage.lab.command("serve"));
    assert_eq!(passed(&host.call("puppet__echo", json!({}))), "last words");
    let params = json!({"name": "puppet__echo", "arguments": {"text": "x".repeat(1 << 20)}});
    (100..110).for_each(|id| host.send(&request(json!(id), "tools/call", params.clone())));
    assert_error(&host.call("puppet__echo", json!({})), -32603, "stopped reading");
    assert!(stage.logged("call").len() < 9, "far more than 4 MiB waited for the server");
}

#[test]
fn a_host_that_stops_reading_holds_the_server_back_and_loses_nothing() {
    let stage = Stage::new("guard.result_tokens = 'none'");
    let line =
        r#"{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"$MIB"}}"#;
    let mut steps = vec![json!(line); 8];
    steps.insert(1, json!({"stderr": "first sent"}));
    steps.extend([json!({"stderr": "all sent"}), json!({"result": {}})]);
    stage.on("ping", steps.into());
    let errors = std::fs::File::create(stage.lab.path("errors")).unwrap();
    let mut command = stage.lab.command("run puppet");
    let mut guard = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn().unwrap();
    let mut input = guard.stdin.take().unwrap();
    writeln!(input, "{}", request(json!(1), "ping", json!({}))).unwrap();
    crate::log::wait_for("the first line", || stage.lab.read("errors").contains("first sent").then_some(()));
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(!stage.lab.read("errors").contains("all sent"), "the guard kept what the host did not read");

    let lines: Vec<_> = BufReader::new(guard.stdout.take().unwrap()).lines().take(9).flatten().collect();
    assert!(lines[..8].iter().all(|line| line.len() > 1 << 20) && lines[8].contains("result"));
    drop(input);
    assert!(guard.wait().unwrap().success());
}

/// Proxies often hide a timeout of 30 s.
#[test]
fn a_call_may_take_as_long_as_it_needs_unless_timeout_ms_is_set() {
    let lab = Lab::new();
    lab.tool("slow").server(installs::everything_server()).install();
    let mut server = Rpc::initialized(lab.command("run slow"));
    let answer = server.call("trigger-long-running-operation", json!({"duration": 32, "steps": 1}));
    assert!(text_of(&answer["result"]).contains("completed"), "{answer}");
}

/// Makes calls through a guard whose standard error is a pipe that nobody reads, and returns that pipe.
fn calls_with_unread_stderr(stage: &Stage, calls: usize) -> (Rpc, std::io::PipeReader) {
    let (unread, errors) = std::io::pipe().unwrap();
    let mut host = Rpc::of(stage.lab.command("run puppet").start_with_stderr(errors));
    for _ in 0..calls {
        assert!(passed(&host.call("echo", json!({}))).contains("red"));
    }
    (host, unread)
}

#[test]
fn a_host_that_never_reads_standard_error_is_served_and_can_end_the_guard() {
    let stage = Stage::new("");
    let noise = "x".repeat(1000);
    // The guard warns of the colour, and relays both the stray line and the server's standard error.
    stage.on("tools/call", json!([noise, {"stderr": noise}, {"result": text("\u{1b}[31mred")}]));
    let (mut host, _unread) = calls_with_unread_stderr(&stage, 400);
    // An exit like this one makes the launcher write a note as well.
    stage.on("ping", json!([{"result": {}}, {"exit": 7}]));
    host.request("ping", json!({}));
    host.finish().exits(7);
}

#[test]
fn lines_that_were_dropped_from_an_unread_standard_error_are_counted() {
    let stage = Stage::new("");
    stage.on("tools/call", json!(["$MIB", {"result": text("red")}]));
    let (host, unread) = calls_with_unread_stderr(&stage, 3);
    let errors = std::thread::spawn(|| std::io::read_to_string(unread).unwrap());
    host.finish().succeeds();
    let errors = errors.join().unwrap();
    assert!(errors.len() < 1 << 20 && errors.contains(" lines while standard error was not read\n"));
}
