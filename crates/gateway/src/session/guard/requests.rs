//! From the host to the server.

use mcp_verify_log::Event;
use mcp_verify_policy::surface::Kind;
use serde_json::{Value, json};

use super::{Guard, Output, tasks};
use crate::protocol::{Call, Id, Message, Reply, code, mcp};
use crate::session::RealPaths;

/// A method outside these could reach a lenient server's tools by another spelling.
const REQUESTS: &str = "initialize server/discover ping tools/list tools/call prompts/list prompts/get resources/list \
    resources/templates/list resources/read resources/subscribe resources/unsubscribe completion/complete \
    logging/setLevel subscriptions/listen tasks/get tasks/list tasks/cancel tasks/result tasks/update";

const NOTIFICATIONS: &str = "notifications/initialized notifications/roots/list_changed";

/// The rule that was broken, and how.
type Violation = (&'static str, String);

/// Proof that a request passed the rules, which sending it on takes.
pub(crate) struct Vetted {
    file_operations: u64,
}

impl Guard {
    /// Judges a request, once [`Self::is_ready_for`] says that it can. An error is the answer to it.
    pub fn vet(&self, call: &Call, paths: &RealPaths) -> Result<Vetted, Reply> {
        let name = call.text("name");
        if let Some(error) = self.listing_error(call) {
            return Err(error.clone());
        }
        let mut file_operations = 0;
        let verdict = match call.method.as_str() {
            "tools/call" => {
                self.vet_tool(name, &call.params["arguments"], paths).map(|count| file_operations = count)
            }
            "prompts/get" => self.vet_item(Kind::Prompt, name),
            "completion/complete" => self.vet_completion(&call.params["ref"]),
            "tasks/get" | "tasks/result" | "tasks/update" | "tasks/cancel"
                if self.tool_of(call).is_none() =>
            {
                Err(("task", "no call on this connection made that task".into()))
            }
            method if self.is_known(REQUESTS, method) => Ok(()),
            method => Err(("method", self.unknown_method(method))),
        };
        verdict.map(|()| Vetted { file_operations }).map_err(|(rule, why)| {
            // A compiler's or validator's message can quote the server's schema.
            let why = self.rules.sanitizer.text(&why).0;
            let action = self.rules.sanitizer.text(logged_action(call)).0;
            if rule == "urls" {
                // The reason names the URL's host, and the log holds no part of an argument.
                let reason = "a URL argument is malformed, or its host is not granted";
                self.reporter.log(Event::Denial, json!({"rule": rule, "action": action, "reason": reason}));
                self.reporter.warn(&why);
            } else {
                self.reporter.denial(rule, &action, &why);
            }
            match rule {
                "method" => Reply::error(code::METHOD, why),
                "task" => tasks::unknown(call, &why),
                "unknown" | "hidden" | "surface" => Reply::error(code::PARAMS, why),
                _ => mcp::refusal(&call.method, mcp::is_modern(call), why),
            }
        })
    }

    /// Sends on a request that was vetted. One that makes the server act takes its log line with it.
    pub fn forward(&mut self, caller: Id, call: Call, vetted: Vetted, paths: &RealPaths) {
        let is_logged =
            mcp::is_action(&call.method) || !REQUESTS.split(' ').any(|known| known == call.method);
        let fields = is_logged.then(|| json!({"method": call.method, "action": logged_action(&call)}));
        self.file_operations += vetted.file_operations;
        let request = self.open_host_request(caller, call, vetted.file_operations, paths);
        self.output.push(match fields {
            Some(fields) => Output::LoggedCall(self.reporter.line(Event::Call, fields).into(), request),
            None => Output::Server(request),
        });
    }

    /// Refuses a call that never reached the server, because its line could not be logged.
    pub fn on_not_logged(&mut self, id: &Id, why: &str) {
        let Some(open) = id.as_u64().and_then(|id| self.close(id)) else { return };
        self.file_operations -= open.file_operations;
        let refusal = mcp::refusal(&open.method, open.modern, why);
        self.answer(open, refusal);
    }

    /// Sends a request that makes the server do nothing, such as a listing.
    pub fn relay(&mut self, caller: Id, call: Call) {
        let request = self.open_host_request(caller, call, 0, &RealPaths::new());
        self.output.push(Output::Server(request));
    }

    fn open_host_request(
        &mut self,
        caller: Id,
        mut call: Call,
        file_operations: u64,
        paths: &RealPaths,
    ) -> Message {
        self.reporter.allow_complaint();
        if let Some(Value::Object(answers)) = call.params.get_mut("inputResponses") {
            answers.values_mut().for_each(|answer| self.filter_roots(answer, paths));
        }
        self.open_request(Some(caller), call, file_operations)
    }

    pub fn on_host_notification(&mut self, mut call: Call) {
        let passes = match call.method.as_str() {
            "notifications/progress" => self.restore_progress_token(&mut call),
            "notifications/tasks/status" => self.host_tasks.iter().any(|task| task == call.text("taskId")),
            // A request without its id is no notification, whatever `methods` lists.
            method
                if self.is_known(NOTIFICATIONS, method)
                    && !REQUESTS.split(' ').any(|known| known == method) =>
            {
                true
            }
            method => {
                self.reporter.denial("method", method, &self.unknown_method(method));
                false
            }
        };
        if passes {
            self.output.push(Output::Server(Message::Notification(call)));
        }
    }

    /// A server that is not told of sampling does not offer what depends on it.
    pub(super) fn with_allowed_capabilities(&self, mut call: Call) -> Call {
        let declared = match call.method.as_str() {
            "initialize" => call.params.get_mut("capabilities"),
            _ => call.params.get_mut("_meta").and_then(|meta| meta.get_mut(mcp::CLIENT_CAPABILITIES)),
        };
        if let Some(Value::Object(capabilities)) = declared.filter(|_| !self.rules.sampling) {
            capabilities.shift_remove("sampling");
            let as_task = capabilities.get_mut("tasks").and_then(|tasks| tasks.get_mut("requests"));
            as_task.and_then(Value::as_object_mut).map(|requests| requests.shift_remove("sampling"));
        }
        call
    }

    pub(super) fn is_known(&self, standard: &str, method: &str) -> bool {
        standard.split(' ').chain(self.rules.methods.iter().map(String::as_str)).any(|known| known == method)
    }

    pub(super) fn unknown_method(&self, method: &str) -> String {
        format!(
            "the method {method:.80} is not allowed here; to pass it, list it in `methods` under {}",
            self.table()
        )
    }

    pub(super) fn table(&self) -> String {
        format!("[tools.{}.guard]", self.reporter.name)
    }

    /// The server's own answer, if the call's item is unknown because the listing failed.
    pub fn listing_error(&self, call: &Call) -> Option<&Reply> {
        let kind = mcp::listing_for(call)?.kind;
        self.catalog.error(kind).filter(|_| self.catalog.get(kind, call.text("name")).is_none())
    }

    /// A withheld prompt or template must not speak through its completions.
    fn vet_completion(&self, reference: &Value) -> Result<(), Violation> {
        let withheld =
            |(kind, key): (Kind, &str)| self.catalog.get(kind, reference[key].as_str()?)?.as_ref().err();
        let why = [(Kind::Prompt, "name"), (Kind::Template, "uri")].into_iter().find_map(withheld);
        why.map_or(Ok(()), |why| Err(("surface", why.clone())))
    }

    fn vet_item(&self, kind: Kind, name: &str) -> Result<(), Violation> {
        match self.catalog.get(kind, name) {
            Some(Ok(_)) => Ok(()),
            Some(Err(why)) => Err(("surface", why.clone())),
            None => Err(("unknown", format!("the server lists no {:.140}", kind.key(name)))),
        }
    }

    /// Returns how many file operations the call makes.
    fn vet_tool(&self, tool: &str, arguments: &Value, paths: &RealPaths) -> Result<u64, Violation> {
        if !self.is_allowed(tool) {
            return Err((
                "hidden",
                format!("the tool {tool:.128} is blocked by `allow` or `deny` under {}", self.table()),
            ));
        }
        self.vet_item(Kind::Tool, tool)?;
        let no_arguments = json!({});
        let arguments = if arguments.is_null() { &no_arguments } else { arguments };
        if !arguments.is_object() {
            return Err(("contract", "`arguments` must be an object".into()));
        }

        let declared = self.schemas(tool).map_err(|why| ("schema", why))?.input.as_ref();
        let demanded = self.rules.contracts.get(tool).and_then(|contract| contract.input.as_ref());
        for (schema, whose) in [(declared, "its input schema"), (demanded, "the operator's contract")] {
            let checked = schema.map_or(Ok(()), |schema| schema.check(arguments));
            checked.map_err(|violation| {
                ("contract", format!("the arguments to {tool} break {whose}: {violation}"))
            })?;
        }
        for selector in &self.rules.urls {
            for url in selector.select(tool, arguments).into_iter().filter(|url| !url.is_null()) {
                let checked = self.rules.network.allows_url(url.as_str().unwrap_or_default());
                checked.map_err(|why| ("urls", format!("the argument {selector} is refused: {why}")))?;
            }
        }
        let operations = self.check_paths(tool, arguments, paths).map_err(|why| ("paths", why))?;
        if let Some(limit) =
            self.rules.file_operations.filter(|limit| self.file_operations + operations > *limit)
        {
            return Err((
                "file_operations",
                format!("the call would pass file_operations = {limit}; raise it under {}", self.table()),
            ));
        }
        Ok(operations)
    }
}

/// The `name` of any other request is one of its arguments.
fn logged_action(call: &Call) -> &str {
    if mcp::listing_for(call).is_some() { call.text("name") } else { &call.method }
}
