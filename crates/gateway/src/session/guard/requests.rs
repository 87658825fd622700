//! Judges what the host sends to the server.

use mcp_verify_log::Event;
use mcp_verify_policy::arguments::Selector;
use mcp_verify_policy::network::UrlRefusal;
use mcp_verify_policy::surface::Kind;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Guard, Output, tasks};
use crate::protocol::{Call, Id, Message, Method, Reply, code, mcp};
use crate::session::RealPaths;

/// The rule that a request broke, and how.
type Violation = (Rule, String);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    Method,
    Task,
    Unknown,
    Hidden,
    Surface,
    Schema,
    Contract,
    Urls,
    Paths,
    FileOperations,
}

/// Proof that a request passed the rules. [`Guard::forward`] requires it, so the check cannot be skipped.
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
        let verdict = match &call.method {
            Method::CallTool => {
                self.vet_tool(name, &call.params["arguments"], paths).map(|count| file_operations = count)
            }
            Method::GetPrompt => self.vet_item(Kind::Prompt, name),
            Method::Complete => self.vet_completion(&call.params["ref"]),
            Method::GetTask | Method::GetTaskResult | Method::UpdateTask | Method::CancelTask
                if self.tool_of(call).is_none() =>
            {
                Err((Rule::Task, "no call on this connection made that task".into()))
            }
            method if method.is_host_request() || self.is_extra_method(method) => Ok(()),
            method => Err((Rule::Method, self.unknown_method(method))),
        };
        verdict.map(|()| Vetted { file_operations }).map_err(|(rule, why)| {
            // A compiler's or validator's message can quote the server's schema.
            let why = self.rules.sanitizer.text(&why).0;
            let action = self.rules.sanitizer.text(logged_action(call)).0;
            // The reason for a URL names its host, and the log holds no part of an argument.
            let reason = if rule == Rule::Urls {
                "a URL argument is malformed, or its host is not granted"
            } else {
                &why
            };
            self.reporter.log(Event::Denial, json!({"rule": rule, "action": action, "reason": reason}));
            self.reporter.warn(&why);
            match rule {
                Rule::Method => Reply::error(code::METHOD, why),
                Rule::Task => tasks::unknown(call, &why),
                Rule::Unknown | Rule::Hidden | Rule::Surface => Reply::error(code::PARAMS, why),
                Rule::Urls | Rule::Paths => {
                    let arguments = &call.params["arguments"];
                    let remedy = match rule {
                        Rule::Urls => self.remedy_for_urls(name, arguments),
                        _ => self.remedy_for_paths(name, arguments, paths),
                    };
                    mcp::refuse(call, format!("{why}{}", remedy.unwrap_or_default()))
                }
                _ => mcp::refuse(call, why),
            }
        })
    }

    /// Sends on a request that was vetted. One that makes the server act takes its log line with it.
    pub fn forward(&mut self, caller: Id, call: Call, vetted: Vetted, paths: &RealPaths) {
        let is_logged = call.method.is_action() || !call.method.is_host_request();
        let fields = is_logged.then(|| json!({"method": *call.method, "action": logged_action(&call)}));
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
        let refusal = mcp::refusal(&open.method, open.is_modern, why);
        self.answer(open, refusal);
    }

    /// Sends a request without vetting or logging it. It is only for handshakes, listings and the like, and
    /// for subscriptions that the router has allowed. Anything else must go through [`Self::forward`].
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
        let passes = match &call.method {
            Method::Progress => self.restore_progress_token(&mut call),
            Method::TaskStatus => self.host_tasks.iter().any(|task| task == call.text("taskId")),
            Method::Initialized | Method::RootsChanged => true,
            // A request without its id is no notification, whatever `methods` lists.
            method if self.is_extra_method(method) && !method.is_host_request() => true,
            method => {
                self.reporter.denial("method", method, self.unknown_method(method));
                false
            }
        };
        if passes {
            self.output.push(Output::Server(Message::Notification(call)));
        }
    }

    /// Hides the host's sampling capability if sampling is denied, so the server offers nothing that needs
    /// it.
    pub fn with_allowed_capabilities(&self, mut call: Call) -> Call {
        let declared = match &call.method {
            Method::Initialize => call.params.get_mut("capabilities"),
            _ => call.params.get_mut("_meta").and_then(|meta| meta.get_mut(mcp::CLIENT_CAPABILITIES)),
        };
        if let Some(Value::Object(capabilities)) = declared.filter(|_| !self.rules.sampling) {
            capabilities.shift_remove("sampling");
            let as_task = capabilities.get_mut("tasks").and_then(|tasks| tasks.get_mut("requests"));
            as_task.and_then(Value::as_object_mut).map(|requests| requests.shift_remove("sampling"));
        }
        call
    }

    /// Whether the operator lets this method pass, in either direction.
    pub(super) fn is_extra_method(&self, method: &str) -> bool {
        self.rules.methods.iter().any(|extra| extra == method)
    }

    pub(super) fn unknown_method(&self, method: &str) -> String {
        let (method, table) = (self.rules.sanitizer.text(method).0, self.config_table());
        format!("the method {method:.80} is not allowed here; to pass it, list it in `methods` under {table}")
    }

    pub(super) fn config_table(&self) -> String {
        format!("[tools.{}.guard]", self.reporter.name)
    }

    /// Returns the server's own error, if the call's item is unknown because the listing failed.
    pub fn listing_error(&self, call: &Call) -> Option<&Reply> {
        let kind = mcp::listing_for(call)?.kind;
        self.catalog.error(kind).filter(|_| self.catalog.get(kind, call.text("name")).is_none())
    }

    /// Refuses completions for a withheld prompt or template, since they would show its text.
    fn vet_completion(&self, reference: &Value) -> Result<(), Violation> {
        let withheld =
            |(kind, key): (Kind, &str)| self.catalog.get(kind, reference[key].as_str()?)?.as_ref().err();
        let why = [(Kind::Prompt, "name"), (Kind::Template, "uri")].into_iter().find_map(withheld);
        why.map_or(Ok(()), |why| Err((Rule::Surface, why.clone())))
    }

    fn vet_item(&self, kind: Kind, name: &str) -> Result<(), Violation> {
        match self.catalog.get(kind, name) {
            Some(Ok(_)) => Ok(()),
            Some(Err(why)) => Err((Rule::Surface, why.clone())),
            None => Err((Rule::Unknown, format!("the server lists no {:.140}", kind.key(name)))),
        }
    }

    /// Applies every rule on tool calls, and returns how many file operations the call makes.
    fn vet_tool(&self, tool: &str, arguments: &Value, paths: &RealPaths) -> Result<u64, Violation> {
        let table = || self.config_table();
        if !self.is_allowed(tool) {
            let why = format!("the tool {tool:.128} is blocked by `allow` or `deny` under {}", table());
            return Err((Rule::Hidden, why));
        }
        self.vet_item(Kind::Tool, tool)?;
        let no_arguments = json!({});
        let arguments = if arguments.is_null() { &no_arguments } else { arguments };
        if !arguments.is_object() {
            return Err((Rule::Contract, "`arguments` must be an object".into()));
        }

        let declared = self.schemas(tool).map_err(|why| (Rule::Schema, why))?.input.as_ref();
        let demanded = self.rules.contracts.get(tool).and_then(|contract| contract.input.as_ref());
        for (schema, whose) in [(declared, "its input schema"), (demanded, "the operator's contract")] {
            let checked = schema.map_or(Ok(()), |schema| schema.check(arguments));
            checked.map_err(|violation| {
                (Rule::Contract, format!("the arguments to {tool} break {whose}: {violation}"))
            })?;
        }
        if let Some((selector, why)) = self.refused_url(tool, arguments) {
            return Err((Rule::Urls, format!("the argument {selector} is refused: {why}")));
        }
        let operations = self.check_paths(tool, arguments, paths).map_err(|why| (Rule::Paths, why))?;
        let total = self.file_operations + operations;
        if let Some(limit) = self.rules.file_operations.filter(|limit| total > *limit) {
            let why = format!("the call would pass file_operations = {limit}; raise it under {}", table());
            return Err((Rule::FileOperations, why));
        }
        Ok(operations)
    }

    fn refused_url(&self, tool: &str, arguments: &Value) -> Option<(&Selector, UrlRefusal)> {
        self.rules.urls.iter().find_map(|selector| {
            let mut urls = selector.select(tool, arguments).into_iter().filter(|url| !url.is_null());
            let refusal = |url: &Value| self.rules.network.allows_url(url.as_str().unwrap_or_default()).err();
            Some((selector, urls.find_map(refusal)?))
        })
    }

    fn remedy_for_urls(&self, tool: &str, arguments: &Value) -> Option<String> {
        let (_, UrlRefusal::Ungranted(grant)) = self.refused_url(tool, arguments)? else { return None };
        self.remedy_for("--network", &grant.to_string())
    }
}

/// Returns the tool's or prompt's name, or else the method. In any other request, `name` is an argument.
fn logged_action(call: &Call) -> &str {
    if mcp::listing_for(call).is_some() { call.text("name") } else { &call.method }
}
