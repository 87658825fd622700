//! Applies the sanitiser to whole messages, and makes every change known.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use mcp_verify_log::Event;
use mcp_verify_policy::sanitize::{Origin, Report, Unrestorable};
use serde_json::{Map, Value, json};

use super::{Guard, OpenRequest};
use crate::protocol::mcp;

/// What comes with the body of a server's message.
pub(super) struct Context<'a> {
    /// The fields that JSON-RPC does not define.
    pub extra: &'a mut Map<String, Value>,
    /// The origin of the request that the message answers. It is empty if it answers none.
    pub origin: Arc<Origin>,
}

impl<'a> Context<'a> {
    pub fn unasked(extra: &'a mut Map<String, Value>) -> Self {
        Self { extra, origin: Arc::default() }
    }
}

/// Tells the model what was changed in a message.
pub(super) enum Notice {
    /// The sanitiser's report, whose text begins with our name.
    Cleaned(Report),
    Other(String),
}

impl Display for Notice {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cleaned(report) => report.fmt(f),
            Self::Other(text) => text.fmt(f),
        }
    }
}

impl Guard {
    /// Cleans a result, an error or parameters, and the unknown fields beside them.
    pub(super) fn clean(&mut self, body: &mut Value, context: &mut Context) -> Result<Report, Unrestorable> {
        let (extra, origin) = (&mut *context.extra, &context.origin);
        let mut clean = |value: &mut Value| self.stand_ins.clean(&self.rules.sanitizer, value, origin);
        // Structured content usually repeats the text blocks, and one finding must not count as two.
        let structured = body.get_mut("structuredContent").map(Value::take);
        let mut report = clean(body)?;
        if let Some(mut structured) = structured {
            report.merge_copy(clean(&mut structured)?);
            body["structuredContent"] = structured;
        }
        if !extra.is_empty() {
            let mut fields = Value::Object(std::mem::take(extra));
            let found = self.rules.sanitizer.value(&mut fields);
            // A cleaned key could have become `result` or `id`, so unclean fields are dropped whole.
            if let (Value::Object(fields), true) = (fields, found.is_clean()) {
                *extra = fields;
            }
            report.merge(found);
        }
        Ok(report)
    }

    /// Whether cleaning would turn a key into another. The rules read keys before they are
    /// cleaned, and the host reads them after.
    pub(super) fn has_unclean_key(&self, body: &Value) -> bool {
        body.as_object()
            .is_some_and(|fields| fields.keys().any(|key| self.rules.sanitizer.text(key).0 != key.as_str()))
    }

    pub fn log_cleaning(&mut self, action: &str, report: &Report) {
        if !report.is_clean() && self.reporter.may_complain() {
            self.reporter.log(Event::Redaction, json!({"action": action, "found": report}));
            self.reporter.warn(format_args!("{action}: {report}"));
        }
    }
}

/// Takes out the field that the host hands back to the server unread, where this kind of result has
/// one. It may be a signed token, which redacting would break. Anywhere else, a model could read it.
pub(super) fn take_opaque(open: &OpenRequest, result: &mut Value) -> Option<(&'static str, Value)> {
    let key = if open.method.ends_with("/list") {
        "nextCursor"
    } else if open.is_modern && result["resultType"] == "input_required" {
        "requestState"
    } else {
        return None;
    };
    let value = result.get_mut(key).filter(|value| value.is_string())?;
    Some((key, std::mem::replace(value, "".into())))
}

/// Adds a notice to a tool's result or to a message's text, or else to `_meta`. A resource and a prompt get no
/// extra item, since a host would take it for a part of them.
pub(super) fn add_notice(body: &mut Value, notice: &Notice) {
    let signed = match notice {
        Notice::Cleaned(_) => notice.to_string(),
        Notice::Other(text) => mcp::in_our_name(text),
    };
    if let Some(Value::Array(content)) = body.get_mut("content") {
        content.push(json!({"type": "text", "text": signed}));
    } else if let Some(Value::String(message)) = body.get_mut("message") {
        message.push_str(&format!(" ({signed})"));
    } else if body.is_object() && (body["_meta"].is_null() || body["_meta"].is_object()) {
        body["_meta"]["mcp-verify/notice"] = notice.to_string().into();
    }
}
