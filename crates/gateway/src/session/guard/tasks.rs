//! Tracks calls that the server answers later, as tasks, so that their output meets the same rules.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::Guard;
use super::cleaning::Context;
use crate::protocol::{Call, Method, Reply, code, has_disguised_key, mcp};

/// The limit on tasks. Each was a call by the host, so only a very long connection nears it.
const MAX_TASKS: usize = 100_000;
/// The official servers' ids have 32 or 36 bytes.
const MAX_ID_BYTES: usize = 1024;

#[derive(Default)]
pub struct Tasks {
    tools: HashMap<String, String>,
    /// A call's progress token lives as long as its task.
    progress: HashSet<Value>,
}

impl Tasks {
    /// Notes the task in a call's result, and returns whether it has one.
    pub fn claim(
        &mut self,
        result: &Value,
        tool: &str,
        progress: Option<&Value>,
    ) -> Result<bool, &'static str> {
        let flat = result["taskId"].as_str().filter(|_| result["resultType"] == "task");
        let Some(id) = flat.or(result["task"]["taskId"].as_str()) else { return Ok(false) };
        if self.tools.len() >= MAX_TASKS || id.len() > MAX_ID_BYTES {
            return Err("the server made too many tasks, or one with too long an id");
        }
        // Otherwise a server could answer one tool under another's laxer contract.
        if self.tools.entry(id.into()).or_insert_with(|| tool.into()) != tool {
            return Err("the server answered with a task that belongs to another tool");
        }
        self.progress.extend(progress.cloned());
        Ok(true)
    }

    pub fn tool(&self, id: &str) -> Option<&str> {
        self.tools.get(id).map(String::as_str)
    }

    pub fn reports_to(&self, token: &Value) -> bool {
        self.progress.contains(token)
    }
}

impl Guard {
    /// Judges a task's state, which in the modern era carries the tool's output as `result`.
    pub(super) fn vet_task(
        &mut self,
        tool: &str,
        task: &mut Value,
        context: &mut Context,
    ) -> Result<(), String> {
        let output = task.get_mut("result").map(Value::take).filter(|output| !output.is_null());
        // A host may read either half of a message that is both a task and an output, so both are checked.
        if ["content", "structuredContent"].iter().any(|key| task.get(key).is_some()) {
            self.vet_output(tool, task, context)?;
        } else {
            self.vet_text(tool, task, context)?;
        }
        let Some(mut output) = output else { return Ok(()) };
        let verdict = if output.is_object() && !has_disguised_key(&output) && !self.has_unclean_key(&output) {
            self.vet_input_requests(&output).and_then(|()| self.vet_output(tool, &mut output, context))
        } else {
            Err(self.reporter.complaint("protocol", tool, "the task's result is malformed"))
        };
        task["result"] = verdict.map_or_else(|why| mcp::failure(&why), |()| output);
        Ok(())
    }
}

/// The error that the specification gives for a request about a task that does not exist.
pub fn unknown(call: &Call, why: &str) -> Reply {
    let is_declared = call.params["_meta"][mcp::CLIENT_CAPABILITIES]["extensions"].get(mcp::TASKS).is_some();
    match (mcp::is_modern(call), &call.method) {
        (true, Method::GetTaskResult) => Reply::error(code::METHOD, why),
        (true, _) if !is_declared => {
            let mut reply = Reply::error(code::CAPABILITY, why);
            if let Err(error) = &mut reply.outcome {
                error["data"] = json!({"requiredCapabilities": {"extensions": {mcp::TASKS: {}}}});
            }
            reply
        }
        _ => Reply::error(code::PARAMS, why),
    }
}

/// Removes outputs from a list of tasks. No revision puts them there, where no contract would check them.
pub fn strip_outputs(page: &mut Value) {
    let tasks = page.get_mut("tasks").and_then(Value::as_array_mut).into_iter().flatten();
    tasks.filter_map(Value::as_object_mut).for_each(|task| _ = task.shift_remove("result"));
}
