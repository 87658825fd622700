//! Judges the server's answers.

use mcp_verify_log::Event;
use mcp_verify_policy::budget::{self, Cut};
use mcp_verify_policy::sanitize::Report;
use mcp_verify_policy::surface::Kind;
use serde_json::{Value, json};

use super::cleaning::{Context, Notice, add_notice, take_opaque};
use super::{Guard, OpenRequest, Output, tasks};
use crate::protocol::{Message, Method, Reply, code, mcp};

impl Guard {
    pub(super) fn on_reply(&mut self, open: OpenRequest, mut reply: Reply) {
        let context = &mut Context { extra: &mut reply.extra, origin: open.origin.clone() };
        let verdict = match &mut reply.outcome {
            Ok(result) => self.vet_result(&open, result, context),
            Err(error) => self.vet_text(open.tool.as_deref().unwrap_or(&open.method), error, context),
        };
        if let Err(why) = verdict {
            reply = match &open.method {
                Method::CallTool | Method::GetTaskResult => {
                    mcp::refusal(&Method::CallTool, open.is_modern, why)
                }
                _ => Reply::error(code::REFUSED, why),
            };
        }
        let is_start =
            matches!(open.method, Method::Initialize | Method::ListTools) && reply.outcome.is_err();
        if is_start || open.method.is_action() || open.method == Method::GetTaskResult {
            self.explain_failure(open.id, &mut reply);
        }
        match open.method {
            Method::ListTools => self.answer_with_tools(open, reply),
            _ => self.answer(open, reply),
        }
    }

    pub(super) fn answer(&mut self, open: OpenRequest, reply: Reply) {
        match (open.caller, &reply.outcome) {
            (Some(caller), _) => self.output.push(Output::Host(Message::Response(caller, reply))),
            (None, Err(_)) => self.catalog.fail_fetch(&open.method, reply),
            (None, Ok(_)) => {}
        }
    }

    fn vet_result(
        &mut self,
        open: &OpenRequest,
        result: &mut Value,
        context: &mut Context,
    ) -> Result<(), String> {
        let action = open.tool.as_deref().unwrap_or(&open.method);
        if self.has_unclean_key(result) {
            return Err(self.reporter.complaint("protocol", action, "a key of the result holds hidden text"));
        }
        self.vet_input_requests(result)?;
        let subscription = result.get_mut("_meta").and_then(|meta| meta.get_mut(mcp::SUBSCRIPTION));
        if let Some((id, caller)) = subscription.zip(open.caller.as_ref()) {
            *id = caller.to_value();
        }
        if let Some(listing) = mcp::LISTINGS.iter().find(|listing| listing.method == open.method) {
            self.filter_page(listing, open, result);
        }
        let opaque = take_opaque(open, result);
        match (&open.method, &open.tool) {
            (Method::Initialize | Method::Discover, _) => {
                self.vet_instructions(result);
                self.clean_whole(action, result, context)
            }
            (Method::CallTool, Some(tool)) => {
                let claimed = self.tasks.claim(result, tool, open.progress.as_ref());
                let is_task = claimed.map_err(|why| self.reporter.complaint("protocol", tool, why))?;
                let is_deferred = is_task || result["resultType"] == "input_required";
                if is_deferred {
                    self.vet_task(tool, result, context)
                } else {
                    self.vet_output(tool, result, context)
                }
            }
            (Method::GetTaskResult, Some(tool)) => self.vet_output(tool, result, context),
            (_, Some(tool)) => self.vet_task(tool, result, context),
            (Method::ListTasks, _) => {
                tasks::strip_outputs(result);
                self.clean_whole(action, result, context)
            }
            (method, _) if method.ends_with("/list") => self.clean_whole(action, result, context),
            _ => self.vet_text(action, result, context),
        }?;
        opaque.into_iter().for_each(|(key, value)| result[key] = value);
        Ok(())
    }

    fn vet_instructions(&mut self, result: &mut Value) {
        let instructions = result.get_mut("instructions").filter(|instructions| !instructions.is_null());
        if instructions.is_some_and(|instructions| !self.admit(Kind::Instructions, "", instructions)) {
            let (name, end) = (&self.reporter.name, &self.rules.command_end);
            result["instructions"] = format!(
                "mcp-verify withheld this server's instructions; see `mcp-verify approve {name}{end}`."
            )
            .into();
        }
        self.rules.surface.close(Kind::Instructions);
    }

    /// Cleans and cuts a tool's result, and then checks it, because the host gets what those steps left.
    pub(super) fn vet_output(
        &mut self,
        tool: &str,
        result: &mut Value,
        context: &mut Context,
    ) -> Result<(), String> {
        let dropped = self.drop_unfit_details(tool, result);
        let mut notices = self.clean_and_cut(tool, result, context)?;
        notices.extend(dropped.map(Notice::Other));
        if let Err(why) = self.check_output(tool, result) {
            let after: String = notices.iter().map(|notice| format!(" {notice}")).collect();
            let why = self.rules.sanitizer.text(&format!("{why}.{after}")).0.into_owned();
            return Err(self.reporter.complaint("contract", tool, why));
        }
        if !notices.is_empty() && result["content"].is_null() {
            result["content"] = json!([]);
        }
        notices.iter().for_each(|notice| add_notice(result, notice));
        Ok(())
    }

    /// Servers often give a failure's `structuredContent` a shape of its own. A client would reject the whole
    /// result for that, so the details go and the cause stays. Returns the notice for the model.
    fn drop_unfit_details(&self, tool: &str, result: &mut Value) -> Option<String> {
        let why = (result["isError"] == true).then(|| self.check_output(tool, result).err()).flatten()?;
        let is_text = |block: &Value| block["text"].as_str().is_some_and(|text| !text.is_empty());
        if !result["content"].as_array().is_some_and(|blocks| blocks.iter().any(is_text)) {
            // The details are kept as text, since nothing else tells the cause.
            budget::demote_details(result, "structuredContent");
        }
        result.as_object_mut()?.shift_remove("structuredContent")?;
        Some(format!(
            "this failure's structuredContent is left out, because {}.",
            self.rules.sanitizer.text(&why).0
        ))
    }

    fn check_output(&self, tool: &str, result: &Value) -> Result<(), String> {
        let declared = self.schemas(tool)?.output.as_ref();
        let demanded = self.rules.contracts.get(tool).and_then(|contract| contract.output.as_ref());
        for (schema, whose) in [(declared, "its output schema"), (demanded, "the operator's contract")] {
            let violation = match (schema, result.get("structuredContent")) {
                (Some(schema), Some(content)) => {
                    schema.check(content).err().map(|violation| violation.to_string())
                }
                (Some(_), None) if result["isError"] != true => Some("it has no structuredContent".into()),
                _ => None,
            };
            if let Some(violation) = violation {
                return Err(format!("the result of {tool} breaks {whose}: {violation}"));
            }
        }
        Ok(())
    }

    /// Cleans and cuts anything other than a tool's result that a model may read.
    pub(super) fn vet_text(
        &mut self,
        action: &str,
        body: &mut Value,
        context: &mut Context,
    ) -> Result<(), String> {
        self.clean_and_cut(action, body, context)?.iter().for_each(|notice| add_notice(body, notice));
        Ok(())
    }

    /// Cleans a list or an offer. Those are never cut, since a host needs them whole.
    fn clean_whole(&mut self, action: &str, body: &mut Value, context: &mut Context) -> Result<(), String> {
        let report = self.clean_or_block(action, body, context)?;
        if !report.is_clean() {
            add_notice(body, &Notice::Cleaned(report));
        }
        Ok(())
    }

    fn clean_or_block(
        &mut self,
        action: &str,
        body: &mut Value,
        context: &mut Context,
    ) -> Result<Report, String> {
        let report = self.clean(body, context).map_err(|why| {
            let why = format!("the answer to {action} is withheld: {why} under {}", self.config_table());
            self.reporter.complaint("hidden_text", action, why)
        })?;
        self.log_cleaning(action, &report);
        if report.is_blocked() {
            Err(format!("the answer to {action} is blocked. {report}"))
        } else {
            Ok(report)
        }
    }

    /// Cleans a message and cuts it to `result_tokens`. Returns the notices that the model must get.
    fn clean_and_cut(
        &mut self,
        action: &str,
        body: &mut Value,
        context: &mut Context,
    ) -> Result<Vec<Notice>, String> {
        let report = self.clean_or_block(action, body, context)?;
        let mut notices = Vec::from_iter((!report.is_clean()).then_some(Notice::Cleaned(report)));
        let Some(limit) = self.rules.result_tokens else { return Ok(notices) };
        if !context.extra.is_empty() && budget::tokens(&context.extra.clone().into()) > limit / 8 {
            context.extra.clear();
            notices.push(Notice::Other("Oversized fields beside the result were dropped.".into()));
        }
        if budget::tokens(body) > limit {
            if self.reporter.may_complain() {
                self.reporter
                    .log(Event::Limit, json!({"key": "result_tokens", "limit": limit, "action": action}));
            }
            let fix =
                format!("result_tokens = {limit}; ask for less, or raise it under {}", self.config_table());
            if budget::cut(body, limit, &format!("to {fix}")) == Cut::Impossible {
                return Err(format!("the answer to {action} is larger than {fix}."));
            }
        }
        Ok(notices)
    }
}
