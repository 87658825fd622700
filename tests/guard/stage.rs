//! The scripted server, `tests/fixtures/puppet.py`, installed as the tool `puppet`.
//!
//! Its script maps `METHOD`, or `METHOD NAME` or `METHOD CURSOR`, to steps, and can change mid-run:
//!
//! | Step | The server |
//! |---|---|
//! | an object with `result`, `error` or `method` | sends it, adding `jsonrpc` and, to an answer, the `id` |
//! | a string | prints it, with `$ID` as the request's id and `$MIB` as a mebibyte of text |
//! | `{"unended": TEXT}` | prints it with no line end, and `$ID` as above |
//! | `{"stderr": TEXT}`, `{"exit": STATUS}`, `{"close_input": true}`, `{"freeze": true}` | does that; frozen, it reads no more |

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Lab, Launch, Outcome, Rpc, installs, quoted, text_of};

const SCRIPT: &str = "stage/script.json";
const HEARD: &str = "stage/heard";

/// Unicode tags, which a person cannot see.
pub const HIDDEN: &str = "\u{e0068}\u{e0069}";
/// In two parts, so that no scanner takes this file for a leak.
pub const TOKEN: &str = concat!("ghp", "_aB3dE6gH9aB3dE6gH9aB3dE6gH9aB3dE6gH9");

pub struct Stage {
    pub lab: Lab,
}

impl Stage {
    /// A server with the tool `echo`, unpinned. `settings` join `[tools.puppet]`.
    pub fn new(settings: &str) -> Self {
        let lab = Lab::new();
        lab.write(SCRIPT, "{}");
        let puppet = lab.tool("puppet").python(include_str!("../fixtures/puppet.py"));
        let command = format!("python3 main.py {}", quoted(lab.path("stage")));
        puppet.command(&command).writes("stage").set(settings).install();
        let stage = Self { lab };
        stage.answers("initialize", hello("Be kind."));
        stage.answers("ping", json!({}));
        stage.lists(&[tool("echo")]);
        stage.answers("tools/call", text("done"));
        stage
    }

    /// Signs the server again, with what it shows now.
    pub fn pin(&self) -> Outcome {
        self.sign_surface("").finish().succeeds()
    }

    pub fn sign_surface(&self, flags: &str) -> Command {
        let mut command = self.lab.command(&format!(
            "sign tools/puppet --key keys/release.key --version 1.0.0 --out manifests/puppet.manifest.json \
             --surface --write stage {flags} -- python3 main.py {}",
            quoted(self.lab.path("stage"))
        ));
        command.env("PATH", installs::python().parent().unwrap());
        command
    }

    pub fn on(&self, cue: &str, steps: Value) {
        let mut script: Value = serde_json::from_str(&self.lab.read(SCRIPT)).unwrap();
        script[cue] = steps;
        // The server may be reading it.
        std::fs::rename(self.lab.write("stage/next", script.to_string()), self.lab.path(SCRIPT)).unwrap();
    }

    pub fn answers(&self, cue: &str, result: Value) {
        self.on(cue, json!([{"result": result}]));
    }

    pub fn lists(&self, tools: &[Value]) {
        self.answers("tools/list", json!({"tools": tools}));
    }

    /// A legacy host, past the handshake.
    pub fn host(&self) -> Rpc {
        Rpc::initialized(self.lab.command("run puppet"))
    }

    /// A host that has sent nothing.
    pub fn silent_host(&self) -> Rpc {
        Rpc::start(self.lab.command("run puppet"))
    }

    /// Has the server take steps unasked, and returns all that reached the host since the last time.
    #[track_caller]
    pub fn emits(&self, host: &mut Rpc, mut steps: Value) -> Vec<Value> {
        steps.as_array_mut().unwrap().push(json!({"result": {}}));
        self.on("ping", steps);
        assert_eq!(host.request("ping", json!({}))["result"], json!({}));
        self.answers("ping", json!({}));
        std::mem::take(&mut host.unsolicited)
    }

    /// Every line that has reached the server, once it has caught up with the host.
    #[track_caller]
    pub fn lines(&self, host: &mut Rpc) -> String {
        assert_eq!(host.request("ping", json!({}))["result"], json!({}));
        self.lab.read(HEARD)
    }

    /// Those with this method, or with `""` the responses.
    #[track_caller]
    pub fn heard(&self, host: &mut Rpc, method: &str) -> Vec<Value> {
        let lines = self.lines(host);
        let messages = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        messages.filter(|message| message["method"].as_str().unwrap_or_default() == method).collect()
    }

    /// Sends a call that the server leaves open, and returns the id under which it got it.
    #[track_caller]
    pub fn hold(&self, host: &mut Rpc, id: Value, meta: Value) -> Value {
        tool_names(host);
        self.on("tools/call echo", json!([]));
        host.send(&request(id, "tools/call", json!({"name": "echo", "_meta": meta})));
        self.heard(host, "tools/call").pop().unwrap()["id"].clone()
    }

    pub fn logged(&self, event: &str) -> Vec<Value> {
        let log = self.lab.read("home/log/security.jsonl");
        let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line["event"] == event).collect()
    }
}

pub fn hello(instructions: &str) -> Value {
    json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "puppet", "version": "1"},
        "instructions": instructions,
    })
}

pub fn tool(name: &str) -> Value {
    json!({"name": name, "description": "Does a thing.", "inputSchema": {"type": "object"}})
}

/// A tool whose result must have a whole number `count`.
pub fn counter(name: &str) -> Value {
    let schema =
        json!({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]});
    with(tool(name), "outputSchema", schema)
}

pub fn count(count: Value) -> Value {
    with(text("counted"), "structuredContent", json!({"count": count}))
}

pub fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

pub fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

pub fn request(id: Value, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": format!("notifications/{method}"), "params": params})
}

/// Parameters as a host of the 2026-07-28 revision sends them.
pub fn modern(params: Value) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"sampling": {}, "roots": {}},
    });
    with(params, "_meta", meta)
}

#[track_caller]
pub fn tool_names(host: &mut Rpc) -> Vec<String> {
    names(&host.request("tools/list", json!({}))["result"]["tools"])
}

#[track_caller]
pub fn names(items: &Value) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap().into()).collect()
}

/// The text of a call that went through.
#[track_caller]
pub fn passed(response: &Value) -> String {
    assert!(response["result"].is_object(), "{response}");
    text_of(&response["result"])
}

/// The guard's own `isError` result, with these words.
#[track_caller]
pub fn assert_refused(response: &Value, words: &str) {
    let text = response["result"]["content"][0]["text"].as_str().unwrap_or_default();
    assert!(response["result"]["isError"] == true && text.starts_with("mcp-verify: "), "{response}");
    assert!(text.contains(words), "expected {words:?} in {response}");
}

#[track_caller]
pub fn assert_error(response: &Value, code: i32, words: &str) {
    let message = response["error"]["message"].as_str().unwrap_or_default();
    assert!(
        response["error"]["code"] == code && message.contains(words),
        "expected {code} {words:?}: {response}"
    );
}
