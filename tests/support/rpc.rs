//! A raw JSON-RPC client over stdio, for what the SDK clients would hide or refuse to send.

use std::process::Command;

use serde_json::{Value, json};

use super::{Launch, Outcome, Running};

pub struct Rpc {
    /// For raw bytes, raw lines and signals.
    pub process: Running,
    /// What arrived while `request` waited for its response.
    pub unsolicited: Vec<Value>,
    last_id: u64,
}

impl Rpc {
    /// Starts a server and sends nothing.
    #[track_caller]
    pub fn start(mut command: Command) -> Self {
        Self::of(command.start())
    }

    /// Talks to a server that has been started.
    pub fn of(process: Running) -> Self {
        Self { process, unsolicited: Vec::new(), last_id: 0 }
    }

    /// Starts a server and completes the legacy handshake.
    #[track_caller]
    pub fn initialized(command: Command) -> Self {
        let mut rpc = Self::start(command);
        let response = rpc.initialize();
        assert!(response["result"].is_object(), "initialize failed: {response}");
        rpc
    }

    /// Makes the legacy handshake and returns the server's response.
    #[track_caller]
    pub fn initialize(&mut self) -> Value {
        let client = json!({"name": "raw-client", "version": "1.0.0"});
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        let response = self.request("initialize", params);
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        response
    }

    /// Calls a tool and returns the whole response.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Sends a request and returns the whole response.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        loop {
            let message = self.receive();
            if message["id"] == self.last_id && message.get("method").is_none() {
                return message;
            }
            self.unsolicited.push(message);
        }
    }

    pub fn send(&self, message: &Value) {
        self.process.send(format!("{message}\n"));
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        let line = self.process.line();
        serde_json::from_str(&line).unwrap_or_else(|error| panic!("not JSON ({error}): {line:.2000}"))
    }

    /// Closes the server's input and waits for it to exit.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.process.finish()
    }
}
