//! What a guarded connection leaves in the security log.

use serde_json::json;

use super::stage::*;

#[test]
fn every_step_is_logged_without_a_secret_or_an_argument() {
    let stage =
        Stage::new("guard.paths = ['*/path']\nguard.urls = ['*/url']\nguard.methods = ['skills/get']");
    let schema = json!({"type": "object", "properties": {"kind": {"enum": ["a"]}}});
    stage.lists(&[with(tool("echo"), "inputSchema", schema)]);
    stage.answers("tools/call", text(&format!("canary {TOKEN}")));
    let mut host = stage.host();
    passed(&host.call("echo", json!({"text": "canary"})));
    for arguments in
        [json!({"kind": "canary"}), json!({"path": "/canary"}), json!({"url": "https://canary.test/"})]
    {
        assert_refused(&host.call("echo", arguments), "");
    }
    host.call(TOKEN, json!({}));
    host.request("resources/read", json!({"uri": "note://canary"}));
    host.request("skills/get", json!({"name": "canary"}));
    host.finish().succeeds();

    let log = stage.lab.read("home/log/security.jsonl");
    assert!(!log.contains("canary") && !log.contains(TOKEN), "{log}");
    let column =
        |event, key: &str| json!(stage.logged(event).iter().map(|line| &line[key]).collect::<Vec<_>>());
    assert_eq!(column("call", "action"), json!(["echo", "resources/read", "skills/get"]));
    assert_eq!(column("denial", "rule"), json!(["contract", "paths", "urls", "unknown"]));
    assert_eq!(column("redaction", "found")[0]["redacted"], json!({"GitHub token": 1}));
    assert_eq!(column("verification", "digest"), column("launch", "digest"));
    assert_eq!(column("launch", "layers")[0][0], "rlimits");
    assert!(column("exit", "usage")[0]["cpu_ms"].is_u64());
    stage.lab.run("log verify").succeeds();
}

#[test]
fn calls_are_denied_while_the_log_cannot_be_written() {
    let stage = Stage::new("");
    let mut host = stage.host();
    passed(&host.call("echo", json!({})));
    stage.lab.shell("cd home/log; mv security.jsonl ../kept; mkdir security.jsonl");
    assert_refused(&host.call("echo", json!({})), "security log cannot be written");
    stage.lab.run("run puppet").exits(126).mentions("security log cannot be written");
    assert_eq!(stage.heard(&mut host, "tools/call").len(), 1);
    stage.lab.shell("cd home/log; rmdir security.jsonl; mv ../kept security.jsonl");
    passed(&host.call("echo", json!({})));
}

#[test]
fn a_process_that_is_stuck_with_the_lock_of_the_log_stops_no_launch_or_call() {
    let stage = Stage::new("");
    let mut host = stage.host();
    passed(&host.call("echo", json!({})));
    let holder = std::fs::File::open(stage.lab.path("home/log/security.jsonl")).unwrap();
    holder.lock().unwrap();
    passed(&host.call("echo", json!({})));
    let mut late = stage.host();
    passed(&late.call("echo", json!({})));
    late.finish().succeeds();
    stage.lab.run("log show").succeeds().mentions("security.deferred");
    holder.unlock().unwrap();
    host.finish().succeeds();

    let deferred: Vec<_> = stage.logged("call").iter().map(|line| line["deferred"] == true).collect();
    assert_eq!(deferred, [false, true, true]);
    stage.lab.run("log verify").succeeds().omits("security.deferred");
}

#[test]
fn a_server_cannot_flood_the_log() {
    let stage = Stage::new("");
    let mut host = stage.host();
    stage.emits(&mut host, json!(vec![json!({"method": "spam"}); 1000]));
    assert!((200..210).contains(&stage.logged("denial").len()));
}
