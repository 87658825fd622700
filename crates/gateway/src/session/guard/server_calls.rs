//! Judges the requests and notifications that the server sends, and the host's answers to them.

use mcp_verify_policy::surface::Kind;
use serde_json::Value;

use super::cleaning::Context;
use super::paths::root_paths;
use super::{Guard, Output};
use crate::protocol::{Call, Id, Message, Method, Reply, code, has_disguised_key, mcp};
use crate::session::{Job, RealPaths, Waiter};

/// How many of a server's requests may be open. Each may be a dialog in front of a person.
const MAX_ASKED: usize = 64;

pub(super) struct ServerRequest {
    pub id: Id,
    progress: Option<Value>,
    /// The host's answer, while the roots in it are being resolved.
    reply: Option<Reply>,
}

impl Guard {
    pub(super) fn on_server_request(&mut self, id: Id, mut call: Call) {
        let verdict = match &call.method {
            _ if self.asked.len() >= MAX_ASKED => Err(self.reporter.complaint(
                "protocol",
                "",
                format!("more than {MAX_ASKED} requests to the host are open"),
            )),
            Method::Ping => Ok(()),
            Method::GetTask | Method::GetTaskResult | Method::CancelTask
                if self.host_tasks.iter().any(|task| task == call.text("taskId")) =>
            {
                Ok(())
            }
            method => self.vet_request_to_host(method),
        };
        if let Err(why) = verdict.and_then(|()| self.vet_params(&mut call)) {
            return self.output.push(Output::Server(Message::Response(id, Reply::error(code::REFUSED, why))));
        }
        // The server's name in the id and the token brings the host's answer back here, and nowhere else.
        self.next_id += 1;
        let shown = format!("{}:{}", self.reporter.name, self.next_id);
        let token = call.params.pointer_mut("/_meta/progressToken");
        let progress = token.map(|token| std::mem::replace(token, shown.clone().into()));
        self.asked.insert(shown.clone(), ServerRequest { id, progress, reply: None });
        self.output.push(Output::Host(Message::Request(Id::Text(shown), call)));
    }

    /// Passes on the host's answer, if it is to a request of this server's.
    pub fn on_host_reply(&mut self, shown: &str, mut reply: Reply) {
        if self.asked.get(shown).is_none_or(|asked| asked.reply.is_some()) {
            return;
        }
        self.restore_reply(&mut reply);
        let roots: Vec<_> = reply.outcome.iter().flat_map(root_paths).collect();
        self.asked.entry(shown.into()).and_modify(|asked| asked.reply = Some(reply));
        if roots.is_empty() {
            self.on_roots_resolved(shown, &RealPaths::new());
        } else {
            self.output.push(Output::Job(Job::ResolvePaths(Waiter::Reply(shown.into()), roots)));
        }
    }

    pub fn on_roots_resolved(&mut self, shown: &str, paths: &RealPaths) {
        let Some(ServerRequest { id, reply: Some(mut reply), .. }) = self.asked.remove(shown) else { return };
        if let Ok(result) = &mut reply.outcome {
            self.filter_roots(result, paths);
            self.host_tasks.extend(result["task"]["taskId"].as_str().map(String::from));
        }
        self.output.push(Output::Server(Message::Response(id, reply)));
    }

    pub(super) fn on_server_notification(&mut self, mut call: Call) {
        let mut task_of = None;
        let passes = match &call.method {
            Method::Cancelled => self.restore_cancelled(&mut call),
            Method::Progress => call.params.get("progressToken").is_some_and(|token| {
                self.tasks.reports_to(token)
                    || self.open.values().any(|open| open.progress.as_ref() == Some(token))
            }),
            Method::ToolsChanged | Method::PromptsChanged => {
                let kind = if call.method == Method::ToolsChanged { Kind::Tool } else { Kind::Prompt };
                self.catalog.invalidate(kind);
                true
            }
            Method::TaskUpdated | Method::TaskStatus => {
                task_of = self.tasks.tool(call.text("taskId")).map(str::to_owned);
                task_of.is_some()
            }
            Method::LogMessage
            | Method::ResourcesChanged
            | Method::ResourceUpdated
            | Method::ElicitationComplete
            | Method::ListenAcknowledged => true,
            method if self.is_extra_method(method) => true,
            method => {
                self.reporter.complaint("method", "", self.unknown_method(method));
                false
            }
        };
        if !passes || !self.restore_subscription(&mut call.params) {
            return;
        }
        let verdict = match task_of.filter(|_| !self.has_unclean_key(&call.params)) {
            Some(tool) => self.vet_input_requests(&call.params).and_then(|()| {
                self.vet_task(&tool, &mut call.params, &mut Context::unasked(&mut call.extra))
            }),
            None => self.vet_params(&mut call),
        };
        self.output.extend(verdict.ok().map(|()| Output::Host(Message::Notification(call))));
    }

    /// The tool of the open call that a progress notification is about.
    pub fn tool_in_progress(&self, call: &Call) -> Option<&str> {
        let token = call.params.get("progressToken")?;
        self.open.values().find(|open| open.progress.as_ref() == Some(token))?.tool.as_deref()
    }

    /// Judges `inputRequests`, which is how a modern server samples, elicits and lists roots.
    pub(super) fn vet_input_requests(&mut self, result: &Value) -> Result<(), String> {
        let is_plain = |request: &Value| !has_disguised_key(request) && !self.has_unclean_key(request);
        match &result["inputRequests"] {
            Value::Null => Ok(()),
            Value::Object(requests) if requests.values().all(is_plain) => {
                requests.values().try_for_each(|request| {
                    self.vet_request_to_host(&request["method"].as_str().unwrap_or_default().into())
                })
            }
            _ => Err(self.reporter.complaint("protocol", "", "the server's `inputRequests` are malformed")),
        }
    }

    pub(super) fn restore_progress_token(&self, call: &mut Call) -> bool {
        let token = self.asked.get(call.text("progressToken")).and_then(|asked| asked.progress.clone());
        token.map(|token| call.params["progressToken"] = token).is_some()
    }

    /// Puts the caller's id on a subscription's message. Returns false if there is no such subscription.
    fn restore_subscription(&self, body: &mut Value) -> bool {
        let Some(id) = body.get_mut("_meta").and_then(|meta| meta.get_mut(mcp::SUBSCRIPTION)) else {
            return true;
        };
        id.as_u64().and_then(|id| self.subscriber(id)).map(|caller| *id = caller.to_value()).is_some()
    }

    fn subscriber(&self, id: u64) -> Option<&Id> {
        self.open.get(&id).filter(|open| open.method == Method::Listen)?.caller.as_ref()
    }

    /// Puts the host's id on a cancellation. A server may cancel only its own request or a subscription.
    fn restore_cancelled(&mut self, call: &mut Call) -> bool {
        let Some(id) = Id::parse(&call.params["requestId"]) else { return false };
        let own = self.asked.extract_if(|_, asked| asked.id == id).next().map(|(shown, _)| Id::Text(shown));
        let shown = own.or_else(|| self.subscriber(id.as_u64()?).cloned());
        shown.map(|shown| call.params["requestId"] = shown.to_value()).is_some()
    }

    fn vet_request_to_host(&mut self, method: &Method) -> Result<(), String> {
        match method {
            Method::Sample if !self.rules.sampling => {
                let table = self.config_table();
                let why = format!("sampling is denied; to allow it, set sampling = true under {table}");
                Err(self.reporter.complaint("sampling", method, why))
            }
            _ if method.is_input_request() || self.is_extra_method(method) => Ok(()),
            _ => Err(self.reporter.complaint("method", "", self.unknown_method(method))),
        }
    }

    fn vet_params(&mut self, call: &mut Call) -> Result<(), String> {
        if self.has_unclean_key(&call.params) {
            let why = "a key of the parameters holds hidden text";
            return Err(self.reporter.complaint("protocol", &call.method, why));
        }
        self.vet_text(&call.method, &mut call.params, &mut Context::unasked(&mut call.extra))
    }
}
