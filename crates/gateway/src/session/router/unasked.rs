//! Counts the notifications and requests of servers against the quotas, since a host may show them to the
//! model.

use mcp_verify_log::Event;
use mcp_verify_policy::budget;
use serde_json::{Value, json};

use super::answers::QUOTA_FIX;
use super::{Router, source};
use crate::protocol::{Call, Method, Reply, code, mcp};
use crate::session::guard::Guard;

/// The longest time or number that is free of the quotas.
const MAX_FIELD_BYTES: usize = 40;
const STATUSES: [&str; 5] = ["working", "input_required", "completed", "failed", "cancelled"];

impl Router {
    /// Counts a notification, and returns whether it goes on. One that does not fit loses its text, or is
    /// dropped.
    pub fn admits_notification(&mut self, guard: &Guard, call: &mut Call) -> bool {
        let task_of = guard.tool_of(call).map(str::to_owned);
        let source = source(guard, task_of.as_deref().or_else(|| guard.tool_in_progress(call)));
        if task_of.is_some() {
            self.conversation.add_source(&source);
        }
        if self.routing.quota.remaining(&source).is_none() {
            return true;
        }
        let task = call.params.as_object_mut().filter(|_| task_of.is_some());
        let mut output = task.and_then(|task| task.shift_remove("result"));
        if let Some(output) = &mut output
            && let Err(why) = self.charge(guard, &source, task_of.as_deref(), output)
        {
            *output = mcp::failure(&why);
        }
        let bare = without_text(call);
        let size = budget::tokens(&call.params).saturating_sub(bare.as_ref().map_or(0, budget::tokens));
        if !self.spend_whole(guard, &source, &call.method, size) {
            let Some(bare) = bare else { return false };
            call.params = bare;
        }
        output.into_iter().for_each(|output| call.params["result"] = output);
        self.charge_extra(&source, &mut call.extra);
        true
    }

    /// Counts a server's request. It goes on whole, or else the server gets the error.
    pub fn admit_request(&mut self, guard: &Guard, call: &mut Call) -> Result<(), Reply> {
        let source = source(guard, None);
        let size = budget::tokens(&call.params);
        if !call.params.is_null() && !self.spend_whole(guard, &source, &call.method, size) {
            let why = format!(
                "the request is larger than what {source} has left in this conversation; {QUOTA_FIX}"
            );
            return Err(Reply::error(code::REFUSED, why));
        }
        self.charge_extra(&source, &mut call.extra);
        Ok(())
    }

    fn spend_whole(&mut self, guard: &Guard, source: &str, method: &str, size: u64) -> bool {
        let Some(left) = self.routing.quota.remaining(source) else { return true };
        if size <= left {
            self.routing.quota.spend(source, size);
        } else if self.silenced.insert(source.into()) {
            guard.reporter.log(Event::Limit, json!({"key": "quota", "limit": left, "action": method}));
            guard
                .reporter
                .warn(format!("the text of its {method} is past the quota, and is dropped; {QUOTA_FIX}"));
        }
        size <= left
    }
}

/// Returns the parameters that a host acts on, which count against no quota. The guard has checked their ids.
fn without_text(call: &Call) -> Option<Value> {
    let (id, short): (_, &[&str]) = match call.method {
        Method::Progress => (Some("progressToken"), &["progress", "total"]),
        Method::TaskUpdated | Method::TaskStatus => (
            Some("taskId"),
            &["status", "createdAt", "lastUpdatedAt", "ttl", "ttlMs", "pollInterval", "pollIntervalMs"],
        ),
        Method::Cancelled => (Some("requestId"), &[]),
        Method::ToolsChanged | Method::PromptsChanged | Method::ResourcesChanged => (None, &[]),
        _ => return None,
    };
    let is_free = |(key, value): &(&String, &Value)| {
        id == Some(key.as_str()) || short.contains(&key.as_str()) && is_wordless(value)
    };
    let fields = call.params.as_object().into_iter().flatten().filter(is_free);
    let mut bare = Value::from_iter(fields.map(|(key, value)| (key.clone(), value.clone())));
    if let Some(subscription) = call.params["_meta"].get(mcp::SUBSCRIPTION) {
        bare["_meta"] = json!({mcp::SUBSCRIPTION: subscription});
    }
    Some(bare)
}

/// Whether a value is a status, a time, a number or null. A server may send any number of notifications,
/// so even a few free words in each would add up to any length.
fn is_wordless(value: &Value) -> bool {
    let is_time = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || b"TZ:.+-".contains(&byte));
    match value {
        Value::Null => true,
        Value::Number(number) => number.as_str().len() <= MAX_FIELD_BYTES,
        Value::String(text) => {
            STATUSES.contains(&text.as_str()) || text.len() <= MAX_FIELD_BYTES && is_time(text)
        }
        _ => false,
    }
}
