//! Asking the person. The question goes to the host as an elicitation, and the answer comes back in
//! fields that neither the model nor a server writes.

use std::fmt::Write;

use mcp_verify_policy::Escaped;
use mcp_verify_policy::routes::Decision;
use serde_json::{Value, json};

use crate::protocol::{Call, Method, Reply, mcp};

/// The start of each question's id. No server's request can have it, since server names hold no `/`.
pub(super) const PREFIX: &str = "mcp-verify/";
const KEY: &str = "mcp-verify/consent";

/// Each argument is cut on its own, so that a long one cannot push another out of sight.
const ARGUMENT_CHARS: usize = 500;
const ARGUMENTS: usize = 24;

#[derive(Clone, PartialEq)]
pub(super) struct Question {
    pub target: String,
    pub action: String,
    pub reasons: Vec<Reason>,
}

/// Why the person is asked. One question covers all of a call's reasons.
#[derive(Clone, PartialEq)]
pub(super) enum Reason {
    /// The routes leave this decision to the person.
    Route(Decision),
    /// This many calls have been made in a row, which is the limit.
    TurnLimit(u64),
}

#[derive(PartialEq)]
pub(crate) enum Answer {
    /// The host failed, or accepted the form with no choice made.
    Missing,
    No,
    Once,
    ForConversation,
}

impl Question {
    pub fn request(&self, call: &Call) -> Call {
        let (description, choices): (_, &[_]) = match self.reasons[..] {
            [Reason::TurnLimit(_)] => {
                ("No, or go on once more until the limit is reached again", &["no", "once"])
            }
            _ => (
                "No, only this call, or calls like it for the rest of the conversation",
                &["no", "once", "conversation"],
            ),
        };
        choice(format!("mcp-verify: allow this call?\n{}", self.text(call)), description, choices)
    }

    /// Describes the call and why it needs consent, in lines that each have a line end before them.
    pub fn text(&self, call: &Call) -> String {
        let mut text = String::new();
        let mut line = |line: std::fmt::Arguments<'_>| _ = write!(text, "\n{}", Escaped(line));
        for reason in self.reasons.iter().rev() {
            match reason {
                Reason::TurnLimit(count) => {
                    line(format_args!("The model has made {count} calls in a row, which is the limit."))
                }
                Reason::Route(route) if route.sources.is_empty() => {
                    line(format_args!("Source: none (a route always asks for this action)"))
                }
                Reason::Route(route) => line(format_args!(
                    "Source: {} (the model has read its output, which may be steering this call)",
                    route.sources.join(", ")
                )),
            }
        }
        line(format_args!("Target: {}", self.target));
        line(format_args!("Action: {}", self.action));
        let arguments = shown_arguments(call);
        line(format_args!("Arguments:{}", if arguments.is_empty() { " none" } else { "" }));
        for (name, value) in arguments.iter().take(ARGUMENTS) {
            let value = value.to_string();
            let hidden = value.chars().count().saturating_sub(ARGUMENT_CHARS);
            let rest = if hidden > 0 { format!("… and {hidden} more characters") } else { String::new() };
            line(format_args!("  {name:.80}: {value:.ARGUMENT_CHARS$}{rest}"));
        }
        if arguments.len() > ARGUMENTS {
            line(format_args!("  … and {} more arguments", arguments.len() - ARGUMENTS));
        }
        text
    }
}

/// Some hosts accept a form without showing it, and send no values, the defaults, or the first of each list.
/// So every form has a required choice with no default, and its first value refuses.
pub(super) fn choice(text: String, description: &str, choices: &[&str]) -> Call {
    let scope = json!({"type": "string", "title": "Allow", "description": description, "enum": choices});
    let form = json!({"type": "object", "properties": {"scope": scope}, "required": ["scope"]});
    Call::new(Method::Elicit, json!({"message": text, "requestedSchema": form}))
}

fn shown_arguments(call: &Call) -> Vec<(&String, &Value)> {
    let params = call.params.as_object().into_iter().flatten();
    let is_shown = |key: &str| {
        !["_meta", "arguments", "task"].contains(&key) && (key != "name" || call.method != Method::CallTool)
    };
    params
        .filter(|(key, _)| is_shown(key))
        .chain(call.params["arguments"].as_object().into_iter().flatten())
        .collect()
}

impl Answer {
    pub fn read(result: &Value) -> Self {
        match (result["action"].as_str(), result["content"]["scope"].as_str()) {
            (Some("accept"), Some("conversation")) => Self::ForConversation,
            (Some("accept"), Some("once")) => Self::Once,
            (Some("accept"), Some("no")) | (Some("decline" | "cancel"), _) => Self::No,
            _ => Self::Missing,
        }
    }
}

/// Whether the host can show a form in answer to this request.
pub(super) fn can_ask(initialize: Option<&Call>, call: &Call) -> bool {
    let declared = match initialize {
        _ if mcp::is_modern(call) && call.method.is_action() => {
            &call.params["_meta"][mcp::CLIENT_CAPABILITIES]
        }
        Some(initialize) if !mcp::is_modern(call) => &initialize.params["capabilities"],
        _ => return false,
    };
    declared["elicitation"]
        .as_object()
        .is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"))
}

/// Asks in the modern era's way, where the host sends the call again with the answer and the token.
pub(super) fn input_required(request: Call, token: &str) -> Reply {
    let request = json!({"method": *request.method, "params": request.params});
    Reply::result(
        json!({"resultType": "input_required", "inputRequests": {KEY: request}, "requestState": token}),
    )
}

/// Takes our token and the answer out of a call that was sent again. No server sees either.
pub(super) fn take_answer(call: &mut Call) -> Option<(String, Value)> {
    let token = Some(call.text("requestState")).filter(|state| state.starts_with(PREFIX))?.to_owned();
    let params = call.params.as_object_mut()?;
    params.shift_remove("requestState");
    Some((token, params.shift_remove("inputResponses").map_or(Value::Null, |answers| answers[KEY].clone())))
}
