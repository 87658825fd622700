//! SARIF 2.1.0, the format that code-scanning services read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcp_verify_policy::Escaped;
use mcp_verify_verifier::Digest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

const NOT_IN_A_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'@');

/// How a report that has a SARIF view is printed.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Sarif,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warning,
    Note,
}

/// One SARIF result.
pub struct Alert {
    pub rule: String,
    /// What to do about any alert of this rule.
    pub help: String,
    pub level: Level,
    /// What the alert is about, such as a tool's name. With the rule and the file, it identifies the alert across runs.
    pub subject: String,
    pub message: String,
    pub file: PathBuf,
    pub line: Option<usize>,
    /// The reason that the operator gave for waiving the alert.
    pub waived: Option<String>,
}

/// Builds the SARIF log of one run. Paths under the working directory are made relative, because services
/// match them against a repository.
pub fn log(alerts: &[Alert]) -> Value {
    let rules: BTreeMap<_, _> = alerts.iter().map(|alert| (&alert.rule, &alert.help)).collect();
    let rules = rules.into_iter().map(|(id, help)| {
        json!({ "id": id, "shortDescription": { "text": id.replace('-', " ") }, "help": { "text": help } })
    });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "mcp-verify",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Value::from_iter(rules),
            } },
            "results": Value::from_iter(alerts.iter().map(result)),
        }],
    })
}

fn result(alert: &Alert) -> Value {
    let uri = uri(&alert.file);
    // Viewers make a link of `[text](target)`, and a message can hold a tool's own text.
    let text = Escaped(format_args!("{}: {}", alert.subject, alert.message)).to_string();
    let region = json!({ "startLine": alert.line.unwrap_or(1) });
    let waiver = |reason| json!({ "kind": "external", "justification": reason });
    json!({
        "ruleId": alert.rule,
        "level": alert.level,
        "message": { "text": text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]") },
        "locations": [{ "physicalLocation": { "artifactLocation": { "uri": uri }, "region": region } }],
        "suppressions": Value::from_iter(alert.waived.iter().map(waiver)),
        "partialFingerprints": { "mcpVerify/v1": Digest::of([&*alert.rule, &alert.subject, &uri].join("\0")) },
    })
}

fn uri(file: &Path) -> String {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let relative = std::env::current_dir().ok().and_then(|here| file.strip_prefix(here).ok());
    let encode = |path: &Path| percent_encode(path.as_os_str().as_encoded_bytes(), NOT_IN_A_PATH).to_string();
    relative.map_or_else(|| format!("file://{}", encode(&file)), encode)
}
