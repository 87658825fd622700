//! The least client that can time a call: it writes a line and reads a line.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

/// A server that has answered `initialize`. Dropping it ends its input and waits for it.
pub struct Session {
    child: Child,
    output: BufReader<ChildStdout>,
    last_id: u64,
    line: Vec<u8>,
}

impl Session {
    pub fn open(server: &mut Command) -> Self {
        let piped = server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = piped.spawn().unwrap();
        let output = BufReader::with_capacity(64 << 10, child.stdout.take().unwrap());
        let mut session = Self { child, output, last_id: 0, line: Vec::new() };
        let client = json!({"name": "bench", "version": "1.0.0"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        let answer = session.request("initialize", &hello);
        assert!(answer["serverInfo"].is_object(), "{server:?} answered {answer}; run it to see why");
        session.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into());
        session
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn request(&mut self, method: &str, params: &Value) -> Value {
        self.exchange(method, &params.to_string());
        serde_json::from_slice::<Value>(&self.line).unwrap_or_default()["result"].take()
    }

    /// A job that calls a tool. Each answer must be as long as a first one, which is checked to be no error.
    pub fn caller(&mut self, tool: &str, arguments: Value) -> impl FnMut() + use<'_> {
        let params = json!({"name": tool, "arguments": arguments});
        let first = self.request("tools/call", &params);
        assert!(
            first["content"].is_array() && first["isError"] != true,
            "{tool} failed: {:.500}",
            first.to_string()
        );
        let (params, length) = (params.to_string(), self.line.len());
        move || {
            self.exchange("tools/call", &params);
            assert!((length..length + 8).contains(&self.line.len()), "an answer differs from the first");
        }
    }

    fn exchange(&mut self, method: &str, params: &str) {
        self.last_id += 1;
        self.send(format!(
            r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{params}}}"#,
            self.last_id
        ));
        loop {
            self.line.clear();
            self.output.read_until(b'\n', &mut self.line).unwrap();
            let notifications = [br#"{"jsonrpc":"2.0","method""#.as_slice(), br#"{"method""#];
            if !notifications.iter().any(|start| self.line.starts_with(start)) {
                return;
            }
        }
    }

    fn send(&self, line: String) {
        self.child.stdin.as_ref().unwrap().write_all((line + "\n").as_bytes()).unwrap();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}
