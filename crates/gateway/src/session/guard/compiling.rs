//! Asks for a tool's schemas to be compiled, and holds back what needs them until they are.

use std::sync::Arc;

use mcp_verify_policy::surface::Kind;
use serde_json::Value;

use super::catalog::{Compiled, OutputCheck};
use super::{Guard, OpenRequest, Output};
use crate::protocol::{Call, Method, Reply};
use crate::session::Job;
use crate::session::schemas::{SchemaSource, Schemas};

impl Guard {
    /// Whether the schemas that a request needs are compiled. If they are not, that has been asked for.
    /// Most tools are never called, so none is compiled before its first call.
    pub fn has_schemas_for(&mut self, call: &Call) -> bool {
        call.method != Method::CallTool || self.request_compile(call.text("name"))
    }

    /// Asks for a listed tool to be compiled, once. Returns whether there is nothing to wait for.
    pub(super) fn request_compile(&mut self, tool: &str) -> bool {
        let Some(item) = self.catalog.tool_mut(tool) else { return true };
        match item.compiled {
            Compiled::Done(_) => return true,
            Compiled::Requested => {}
            Compiled::No => {
                item.compiled = Compiled::Requested;
                self.output.push(Output::Job(Job::Compile(item.source.clone())));
                self.catalog.called.insert(tool.into());
            }
        }
        false
    }

    pub fn on_compiled(&mut self, source: &Arc<SchemaSource>, schemas: Result<Schemas, String>) {
        if let Some(item) = self.catalog.tool_from(source) {
            item.compiled = Compiled::Done(schemas);
        }
    }

    pub(super) fn schemas(&self, tool: &str) -> Result<&Schemas, String> {
        match self.catalog.get(Kind::Tool, tool).map(|item| item.as_ref().map(|item| &item.compiled)) {
            Some(Ok(Compiled::Done(schemas))) => schemas
                .as_ref()
                .map_err(|why| format!("the tool {tool} is blocked: {why}. {}", self.how_to_replace())),
            Some(Ok(_)) => Err(format!("the schemas of {tool} have only just changed")),
            Some(Err(why)) => Err(why.clone()),
            None => Err(format!("the server no longer lists {tool}")),
        }
    }

    /// Converts the arguments that a model wrote as text, such as `"5"` for a number.
    ///
    /// It comes before every rule, so that contracts, path rules, the person and the server all get
    /// the same value.
    pub fn type_arguments(&self, call: &mut Call) {
        let tool = call.text("name").to_owned();
        let is_call = call.method == Method::CallTool;
        let Some(arguments) = call.params.get_mut("arguments").filter(|given| is_call && given.is_object())
        else {
            return;
        };
        let Ok(declared) = self.schemas(&tool) else { return };
        let demanded = self.rules.contracts.get(&tool).and_then(|contract| contract.input.as_ref());
        declared.input.iter().chain(demanded).for_each(|schema| schema.convert_types(arguments));
    }

    /// Passes on a page of tools once its output schemas are checked, without those that cannot be used.
    /// The TypeScript client compiles each `outputSchema` of a list, and loses the list if one fails.
    pub(super) fn answer_with_tools(&mut self, open: OpenRequest, mut page: Reply) {
        let tools = page.outcome.as_mut().ok().and_then(|page| page.get_mut("tools")?.as_array_mut());
        let Some(tools) = tools else { return self.answer(open, page) };
        let item_of = |tool: &Value| self.catalog.get(Kind::Tool, tool["name"].as_str()?)?.as_ref().ok();
        let unchecked = tools.iter().filter_map(item_of).filter(|item| item.output == OutputCheck::Due);
        let unchecked: Vec<_> = unchecked.map(|item| item.source.clone()).collect();
        if !unchecked.is_empty() {
            self.output.push(Output::Job(Job::CheckOutputSchemas(unchecked)));
            return self.held_pages.push((open, page));
        }
        tools.retain_mut(|tool| {
            let Some(item) = item_of(tool).filter(|item| item.output == OutputCheck::Failed) else {
                return true;
            };
            tool.as_object_mut().map(|fields| fields.shift_remove("outputSchema"));
            item.source.has_own_output
        });
        self.answer(open, page);
    }

    pub fn on_output_schemas_checked(&mut self, checked: Vec<(Arc<SchemaSource>, Option<String>)>) {
        for (source, failure) in checked {
            let Some(item) = self.catalog.tool_from(&source).filter(|item| item.output == OutputCheck::Due)
            else {
                continue;
            };
            item.output = if failure.is_some() { OutputCheck::Failed } else { OutputCheck::Passed };
            if let Some(why) = failure.filter(|_| !source.has_own_output) {
                let what = format!("is withheld: {why}. {}", self.how_to_replace());
                let why = self.about(Kind::Tool, &source.tool, &what);
                self.reporter.complaint("schema", &source.tool, self.rules.sanitizer.text(&why).0);
            }
        }
        for (open, page) in std::mem::take(&mut self.held_pages) {
            self.answer_with_tools(open, page);
        }
    }

    fn how_to_replace(&self) -> String {
        format!("A schema of your own replaces it, if `contracts` under {} names one", self.config_table())
    }
}
