//! Remote servers: real ones in both eras, a hostile one, and what is said and pinned of them.

mod access;
mod adding;
mod hostile;
mod http_sse;
mod pinning;
mod real;
mod renewal;
mod sign_in;
mod sign_out;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{HttpServer, Lab, Launch, Rpc};

const TOKEN: &str = "plain-words-that-match-no-pattern";
const BEARER: &str = "headers = { Authorization = 'Bearer ${TOKEN}' }\npass_env = ['TOKEN']";
const LOCK: &str = "home/mcp-verify.lock";
const LOG: &str = "home/log/security.jsonl";

/// `params` as a request of the modern era carries them.
fn modern(mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    params
}

/// Sends a request whose id is `"open"`, and does not wait for the answer.
fn begin(rpc: &Rpc, method: &str, params: Value) {
    rpc.send(&json!({"jsonrpc": "2.0", "id": "open", "method": method, "params": params}));
}

fn cancel(rpc: &Rpc) {
    rpc.send(
        &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "open"}}),
    );
}

/// Waits for a notification, unless it has come already.
#[track_caller]
fn notified(rpc: &mut Rpc, method: &str) {
    if !rpc.unsolicited.iter().any(|message| message["method"] == method) {
        while rpc.receive()["method"] != method {}
    }
}

/// The answer to `initialize`, which may be an error.
fn greet(rpc: &mut Rpc) -> Value {
    let client = json!({"name": "raw-client", "version": "1"});
    rpc.request(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
    )
}

#[track_caller]
fn assert_fails(response: &Value, words: &str) {
    let message = response["error"]["message"].as_str().unwrap_or_default();
    assert!(message.contains(words), "expected an error with {words:?}: {response}");
}

/// A lab in which `far` is the OAuth fixture, and is signed in to.
fn signed_in() -> (Lab, HttpServer) {
    let lab = Lab::new();
    let server = HttpServer::oauth(&lab);
    server.install(&lab, "far", "");
    lab.with_browser("login far").finish().succeeds();
    (lab, server)
}

/// Tells the OAuth fixture how to misbehave.
fn turn(lab: &Lab, knobs: Value) {
    std::fs::rename(lab.write("knobs.new", knobs.to_string()), lab.path("knobs")).unwrap();
}

fn token_file(lab: &Lab) -> PathBuf {
    let mut files = lab.path("home/logins/far").read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.find(|file| file.extension().is_some_and(|it| it == "json")).unwrap()
}

fn logged(lab: &Lab, event: &str) -> Vec<Value> {
    let log = lab.read(LOG);
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["event"] == event).collect()
}
