//! Counts the answers of servers against the quotas, and cuts them to what is left.

use mcp_verify_log::Event;
use mcp_verify_policy::budget;
use serde_json::{Map, Value, json};

use super::{OpenCall, Router, remember, source};
use crate::protocol::{Call, Id, Method, Reply, code, mcp};
use crate::session::guard::Guard;

/// The requests that are answered with definitions.
const DEFINITIONS: [Method; 6] = [
    Method::Initialize,
    Method::Discover,
    Method::ListTools,
    Method::ListPrompts,
    Method::ListResources,
    Method::ListTemplates,
];
/// Answers up to this size are free. It fits an empty result or a protocol error, which a host always needs.
const BARE_TOKENS: u64 = 128;

pub(super) const QUOTA_FIX: &str =
    "the person can run `mcp-verify reset`, or raise conversation_tokens or source_tokens under [routes]";

impl Router {
    pub(super) fn check_quota(
        &self,
        guard: &Guard,
        action: &str,
        open_call: &OpenCall,
    ) -> Result<(), String> {
        if open_call.method == Method::CancelTask
            || self.routing.quota.remaining(&open_call.source) != Some(0)
        {
            return Ok(());
        }
        let why = format!("{} has no tokens left in this conversation; {QUOTA_FIX}", open_call.source);
        Err(guard.reporter.denial("quota", action, why))
    }

    /// Counts a server's answer to the host's request of `method`.
    pub fn on_response(&mut self, guard: &Guard, id: &Id, method: &Method, reply: &mut Reply) {
        match self.open.remove(id) {
            Some(open_call) => self.on_reply(guard, &open_call, reply),
            None => self.on_other_reply(guard, method, reply),
        }
    }

    /// The answer to a request that takes no route. Definitions count against no quota, since a host can
    /// do nothing without them, and nor does a bare acknowledgement or error.
    pub fn on_other_reply(&mut self, guard: &Guard, method: &Method, reply: &mut Reply) {
        let source = source(guard, None);
        if self.routing.quota.remaining(&source).is_none() {
            return;
        }
        let (Ok(body) | Err(body)) = &reply.outcome;
        let is_definition = reply.outcome.is_ok() && DEFINITIONS.contains(method);
        if is_definition || budget::tokens(body) <= BARE_TOKENS {
            self.charge_extra(&source, &mut reply.extra);
        } else if let Err(why) = self.charge_reply(guard, &source, None, reply) {
            *reply = Reply::error(code::REFUSED, why);
        }
    }

    /// Counts a failed listing's error, which answers a call that was never forwarded, as the server's
    /// output.
    pub fn on_unrouted_error(&mut self, guard: &Guard, call: &Call, reply: &mut Reply) {
        let source = source(guard, None);
        self.conversation.add_source(&source);
        if let Err(why) = self.charge_reply(guard, &source, None, reply) {
            *reply = mcp::refuse(call, why);
        }
    }

    fn on_reply(&mut self, guard: &Guard, open_call: &OpenCall, reply: &mut Reply) {
        self.mark_active();
        if let Err(why) = self.charge_reply(guard, &open_call.source, open_call.tool.as_deref(), reply) {
            *reply = mcp::refusal(&open_call.method, open_call.binding.is_some(), why);
        }
        let (Ok(Value::Object(result)), Some(binding)) = (&mut reply.outcome, open_call.binding) else {
            return;
        };
        if result.get("resultType").is_some_and(|kind| kind == "input_required") {
            remember(&mut self.continuations, (binding, self.now));
        } else if self.is_merged {
            // A legacy server may answer a modern host that never asked what it speaks.
            result.entry("resultType").or_insert("complete".into());
            if open_call.method == Method::ReadResource {
                result.entry("ttlMs").or_insert(0.into());
                result.entry("cacheScope").or_insert("private".into());
            }
        }
    }

    fn charge_reply(
        &mut self,
        guard: &Guard,
        source: &str,
        tool: Option<&str>,
        reply: &mut Reply,
    ) -> Result<(), String> {
        let (Ok(body) | Err(body)) = &mut reply.outcome;
        self.charge(guard, source, tool, body)?;
        self.charge_extra(source, &mut reply.extra);
        Ok(())
    }

    /// Counts the fields that JSON-RPC does not define, and drops them if they do not fit.
    pub(super) fn charge_extra(&mut self, source: &str, extra: &mut Map<String, Value>) {
        let Some(left) = self.routing.quota.remaining(source).filter(|_| !extra.is_empty()) else { return };
        let fields = Value::Object(std::mem::take(extra));
        let size = budget::tokens(&fields);
        if let (Value::Object(fields), true) = (fields, size <= left) {
            self.routing.quota.spend(source, size);
            *extra = fields;
        }
    }

    pub(super) fn charge(
        &mut self,
        guard: &Guard,
        source: &str,
        tool: Option<&str>,
        body: &mut Value,
    ) -> Result<(), String> {
        let Some(left) = self.routing.quota.remaining(source) else { return Ok(()) };
        let size = budget::tokens(body);
        if size > left {
            guard.reporter.log(Event::Limit, json!({"key": "quota", "limit": left, "action": tool}));
            let rest = format!("the {left} tokens that {source} has left in this conversation; {QUOTA_FIX}");
            if budget::cut(body, left, &format!("to {rest}")) == budget::Cut::Impossible {
                return Err(format!("the answer is larger than {rest}"));
            }
        }
        self.routing.quota.spend(source, size.min(left));
        Ok(())
    }
}
