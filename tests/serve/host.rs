//! A host that speaks either era by hand, so that a test can do what no SDK would.

use serde_json::{Value, json};

use super::assert_fails;
use crate::support::{Era, Lab, Outcome, Rpc, text_of};

pub const ERAS: [Era; 2] = [Era::Legacy, Era::Modern];
pub const CONSENT: &str = "mcp-verify/consent";

pub struct Host {
    pub rpc: Rpc,
    pub is_modern: bool,
    /// The result of `initialize` or `server/discover`.
    pub offer: Value,
    capabilities: Value,
    /// Messages that nobody has waited for yet.
    pub inbox: Vec<Value>,
    sent: u64,
}

/// A request for consent.
#[derive(Clone)]
pub struct Question {
    pub text: String,
    pub form: Value,
    /// The elicitation's id, or the `requestState`.
    pub token: Value,
    pub call: Value,
    pub id: Value,
}

impl Host {
    /// One that can ask the person.
    pub fn new(lab: &Lab, arguments: &str, era: Era) -> Self {
        Self::with(lab, arguments, era, json!({"elicitation": {}}))
    }

    pub fn with(lab: &Lab, arguments: &str, era: Era, capabilities: Value) -> Self {
        Self::of(lab.command(arguments), era, capabilities)
    }

    pub fn of(command: std::process::Command, era: Era, capabilities: Value) -> Self {
        let (rpc, is_modern) = (Rpc::start(command), matches!(era, Era::Modern));
        let mut host = Self { rpc, is_modern, offer: Value::Null, capabilities, inbox: Vec::new(), sent: 0 };
        if is_modern {
            host.offer = host.request("server/discover", json!({}))["result"].take();
        } else {
            host.initialize();
        }
        host
    }

    pub fn initialize(&mut self) {
        self.is_modern = false;
        let client = json!({"name": "host", "version": "1"});
        let params =
            json!({"protocolVersion": "2025-11-25", "capabilities": self.capabilities, "clientInfo": client});
        self.offer = self.request("initialize", params)["result"].take();
        self.notify("notifications/initialized", json!({}));
    }

    /// Sends a request, and returns its id.
    pub fn begin(&mut self, method: &str, mut params: Value) -> Value {
        if self.is_modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        }
        self.sent += 1;
        let id = json!(format!("host-{}", self.sent));
        self.rpc.send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        id
    }

    pub fn begin_call(&mut self, tool: &str, arguments: Value) -> Value {
        self.begin("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.rpc.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn reply(&self, id: &Value, result: Value) {
        self.rpc.send(&json!({"jsonrpc": "2.0", "id": id, "result": result}));
    }

    #[track_caller]
    pub fn wait_for(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            match self.inbox.iter().position(&is_wanted) {
                Some(at) => return self.inbox.remove(at),
                None => self.inbox.push(self.rpc.receive()),
            }
        }
    }

    /// The next request or notification of a method.
    #[track_caller]
    pub fn next(&mut self, method: &str) -> Value {
        self.wait_for(|message| message["method"] == method)
    }

    #[track_caller]
    pub fn response(&mut self, id: &Value) -> Value {
        self.wait_for(|message| message["id"] == *id && message["method"].is_null())
    }

    /// The response to a request, or the question that holds it up.
    #[track_caller]
    pub fn outcome(&mut self, id: &Value) -> Value {
        let is_question =
            |message: &Value| message["id"].as_str().is_some_and(|id| id.starts_with("mcp-verify/"));
        self.wait_for(|message| message["id"] == *id || is_question(message))
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.outcome(&id)
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Calls that must each reach their server with no question asked.
    #[track_caller]
    pub fn passes(&mut self, tools: &[&str]) {
        for tool in tools {
            let response = self.call(tool, json!({}));
            assert!(response["result"]["content"].is_array(), "{tool}: {response}");
            assert!(text_of(&response["result"]).ends_with(&tool.replace("__", " ")), "{response}");
        }
    }

    #[track_caller]
    pub fn is_denied(&mut self, tool: &str, words: &str) {
        assert_fails(&self.call(tool, json!({})), words);
    }

    /// A call that must bring a request for consent.
    #[track_caller]
    pub fn is_asked(&mut self, tool: &str, arguments: Value) -> Question {
        let id = self.begin_call(tool, arguments.clone());
        let message = self.outcome(&id);
        let (request, token) = match self.is_modern {
            true => (&message["result"]["inputRequests"][CONSENT], &message["result"]["requestState"]),
            false => (&message, &message["id"]),
        };
        assert_eq!(request["method"], "elicitation/create", "{tool}: {message}");
        let text = request["params"]["message"].as_str().unwrap().into();
        let form = request["params"]["requestedSchema"].clone();
        Question { text, form, token: token.clone(), call: json!({"name": tool, "arguments": arguments}), id }
    }

    /// Gives the person's answer, and returns what becomes of the call.
    #[track_caller]
    pub fn answer(&mut self, question: &Question, answer: Value) -> Value {
        if !self.is_modern {
            self.reply(&question.token, answer);
            return self.outcome(&question.id);
        }
        let mut call = question.call.clone();
        (call["requestState"], call["inputResponses"]) = (question.token.clone(), json!({CONSENT: answer}));
        self.request("tools/call", call)
    }

    /// A call that must ask, and then pass.
    #[track_caller]
    pub fn agrees(&mut self, tool: &str, scope: &str) -> Question {
        let question = self.is_asked(tool, json!({}));
        text_of(&self.answer(&question, super::yes(scope))["result"]);
        question
    }

    /// Ends the session. Whatever was sent to a server has been noted by then.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.rpc.finish().succeeds()
    }
}
