//! SARIF 2.1.0, the format that code-scanning services read.

use std::collections::BTreeMap;
use std::path::Path;

use mcp_verify_policy::Escaped;
use mcp_verify_policy::inspect::Severity;
use mcp_verify_verifier::Digest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::{Finding, Report, Subject};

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

/// Builds the SARIF log of one run. Paths under the working directory are made relative, because services
/// match them against a repository.
pub fn log(subjects: &[Subject]) -> Value {
    let findings =
        || subjects.iter().flat_map(|subject| subject.findings.iter().map(move |it| (subject, it)));
    let rules: BTreeMap<_, _> = findings().map(|(_, finding)| (&finding.code, finding.fix)).collect();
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
            "results": Value::from_iter(findings().map(result)),
        }],
    })
}

/// Builds the log of an audit, which also says whether advisories were checked.
pub fn of_audit(report: &Report) -> Value {
    let mut log = log(&report.subjects);
    if let Some(advisories) = &report.advisories {
        let level = if advisories.checked { "note" } else { "warning" };
        let notification = json!({ "level": level, "message": message(&advisories.message) });
        log["runs"][0]["invocations"] =
            json!([{ "executionSuccessful": true, "toolExecutionNotifications": [notification] }]);
    }
    log
}

/// Viewers make a link of `[text](target)`, and a message can hold a tool's own text.
fn message(text: &str) -> Value {
    json!({ "text": Escaped(text).to_string().replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]") })
}

fn result((subject, finding): (&Subject, &Finding)) -> Value {
    let uri = uri(finding.file.as_ref().unwrap_or(&subject.file));
    let name =
        [finding.tool.as_deref().or(Some(&subject.name)), finding.item.as_deref(), finding.field.as_deref()];
    let name = Vec::from_iter(name.into_iter().flatten()).join(" ");
    let level = match finding.severity {
        Severity::High => "error",
        Severity::Medium => "warning",
        Severity::Low => "note",
    };
    let mut identity = vec![&*finding.code, &name, &uri];
    identity.extend(finding.advisory.iter().flat_map(|it| [&*it.id, &it.package]));
    let region = json!({ "startLine": finding.line.unwrap_or(1) });
    let waiver = |reason| json!({ "kind": "external", "justification": reason });
    let mut result = json!({
        "ruleId": finding.code,
        "level": level,
        "message": message(&format!("{name}: {}", finding.message)),
        "locations": [{ "physicalLocation": { "artifactLocation": { "uri": uri }, "region": region } }],
        "suppressions": Value::from_iter(finding.waived.iter().map(waiver)),
        "partialFingerprints": { "mcpVerify/v1": Digest::of(identity.join("\0")) },
    });
    if let Some(advisory) = &finding.advisory {
        result["properties"] = json!({ "advisory": advisory });
    }
    result
}

fn uri(file: &Path) -> String {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let relative = std::env::current_dir().ok().and_then(|here| file.strip_prefix(here).ok());
    let encode = |path: &Path| percent_encode(path.as_os_str().as_encoded_bytes(), NOT_IN_A_PATH).to_string();
    relative.map_or_else(|| format!("file://{}", encode(&file)), encode)
}
