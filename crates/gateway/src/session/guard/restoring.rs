//! Puts back what cleaning took out, when the host sends a server's text back to it.

use mcp_verify_policy::sanitize::{Reach, StandIns, Unrestorable};
use mcp_verify_policy::surface::Kind;
use serde_json::Value;

use super::Guard;
use crate::Rules;
use crate::protocol::{Call, Reply, code, mcp};

/// These fields are the host's own, or passed through it uncleaned, so they hold no stand-in.
const UNTOUCHED: [&str; 3] = ["_meta", "cursor", "requestState"];

impl Guard {
    /// Takes the rules of a server that has just been started.
    pub fn set_rules(&mut self, rules: Rules) {
        self.set_reach(rules.reach);
        self.rules = rules;
    }

    /// Takes from `rules` what follows from the server's hosts, after those have changed.
    pub fn set_network(&mut self, rules: Rules) {
        (self.rules.network, self.rules.sanitizer) = (rules.network, rules.sanitizer);
        self.set_reach(rules.reach);
    }

    /// Notes that the person has let the server reach a host. No grant shows that, so it outlasts new rules.
    pub fn on_host_permitted(&mut self) {
        self.was_permitted = true;
        self.set_reach(self.stand_ins.reach);
    }

    fn set_reach(&mut self, granted: Reach) {
        self.stand_ins.reach =
            if self.was_permitted && granted == Reach::Offline { Reach::Network } else { granted };
    }

    /// Restores the stand-ins in a request, before any rule judges it. It must be done once only, since the
    /// restored text may look like a stand-in itself. Returns the parameters as they were, if any changed.
    pub fn restore_request(&self, call: &mut Call) -> Result<Option<Value>, Reply> {
        if !StandIns::are_in(&call.params) {
            return Ok(None);
        }
        // A list that was written as JSON text would no longer parse with a control code restored in it.
        self.type_arguments(call);
        let tool = self.catalog.get(Kind::Tool, call.text("name")).and_then(|item| item.as_ref().ok());
        let is_declared = |argument: &str| tool.is_some_and(|tool| tool.source.declares(argument));
        let fields = call.params.as_object().into_iter().flatten();
        let mut changes = Vec::new();
        for (key, field) in fields.filter(|(key, _)| !UNTOUCHED.contains(&key.as_str())) {
            let restored = match key.as_str() {
                "arguments" => self.stand_ins.restore_arguments(field, is_declared),
                _ => self.stand_ins.restore_field(field),
            };
            let refuse = |why| mcp::refuse(call, self.refusal(mcp::action(call), why));
            changes.extend(restored.map_err(refuse)?.map(|restored| (key.clone(), restored)));
        }
        let as_written = (!changes.is_empty()).then(|| call.params.clone());
        changes.into_iter().for_each(|(key, restored)| call.params[key] = restored);
        Ok(as_written)
    }

    /// Restores the stand-ins in the host's answer to the server, such as a form's values or a sampled text.
    pub(super) fn restore_reply(&self, reply: &mut Reply) {
        let Ok(result) = &mut reply.outcome else { return };
        match self.stand_ins.restore_field(result) {
            Ok(restored) => restored.into_iter().for_each(|restored| *result = restored),
            Err(why) => *reply = Reply::error(code::REFUSED, self.refusal("", why)),
        }
    }

    fn refusal(&self, action: &str, why: Unrestorable) -> String {
        let why = format!("nothing was sent to the server, because {why} under {}", self.config_table());
        self.reporter.denial("placeholder", &self.rules.sanitizer.text(action).0, why)
    }
}
