use jiff::Timestamp;
use mcp_verify_policy::ascii_json;
use serde_json::Value;

use crate::{Event, line};

/// One line of the log. Its text can come from a tool: escape it before showing it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// Its place in the chain, from 1.
    pub seq: u64,
    /// When it was written.
    pub time: Timestamp,
    /// The process that wrote it.
    pub pid: u64,
    /// What happened: the name of an [`Event`], or of a later release's event.
    pub event: String,
    /// The configured tool. Empty for an event of the log itself.
    pub tool: String,
    /// The whole line, as an object.
    pub fields: Value,
}

impl Entry {
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let fields: Value = serde_json::from_slice(line::trim(text)).ok()?;
        Some(Self {
            seq: fields["seq"].as_u64()?,
            time: fields["time"].as_str()?.parse().ok()?,
            pid: fields["pid"].as_u64()?,
            event: fields["event"].as_str()?.into(),
            tool: fields["tool"].as_str()?.into(),
            fields,
        })
    }

    /// The event, unless only a later release knows it.
    pub fn kind(&self) -> Option<Event> {
        self.event.parse().ok()
    }

    /// The line as JSON in printable ASCII, with no line end.
    pub fn to_json(&self) -> String {
        String::from_utf8_lossy(&ascii_json(self.fields.to_string().into_bytes())).into_owned()
    }

    /// The members that are particular to this event.
    pub fn details(&self) -> impl Iterator<Item = (&str, &Value)> {
        let members = self.fields.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value));
        members.filter(|(key, _)| *key == "cut" || !line::RESERVED.contains(key))
    }

    /// The type of violation that this is, if it is one: `denial/paths`, `verification/file-modified`.
    pub fn violation(&self) -> Option<String> {
        let detail = match self.kind()? {
            Event::Verification if self.fields["ok"] != true => &self.fields["findings"][0]["code"],
            // These give the reason for the `route` or `limit` line before them, which is the one counted.
            Event::Denial if matches!(self.fields["rule"].as_str(), Some("route" | "consent")) => {
                return None;
            }
            Event::Denial => &self.fields["rule"],
            Event::Limit => &self.fields["key"],
            Event::Route if matches!(self.fields["verdict"].as_str(), Some("deny" | "declined")) => {
                &self.fields["verdict"]
            }
            Event::Gap => &Value::Null,
            _ => return None,
        };
        Some(detail.as_str().map_or_else(|| self.event.clone(), |detail| format!("{}/{detail}", self.event)))
    }

    /// Whether a tool did something that is not in its baseline.
    pub(crate) fn is_new_behaviour(&self) -> bool {
        self.kind() == Some(Event::Behaviour) && self.fields["new"] == true
    }

    /// Whether a verification found other content than was signed or pinned.
    pub(crate) fn is_hash_mismatch(&self) -> bool {
        const CODES: [&str; 12] = [
            "file-modified",
            "file-added",
            "file-missing",
            "mode-changed",
            "link-changed",
            "special-file",
            "manifest-invalid",
            "signature-invalid",
            "signer-untrusted",
            "name-mismatch",
            "lock-mismatch",
            "runtime-mismatch",
        ];
        let mut findings = self.fields["findings"].as_array().into_iter().flatten();
        // The findings that were cut from a long list may be the ones that matter.
        self.kind() == Some(Event::Verification)
            && self.fields["ok"] != true
            && (self.fields["cut"] == true
                || findings.any(|finding| CODES.iter().any(|code| finding["code"] == *code)))
    }
}
