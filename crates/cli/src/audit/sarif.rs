//! SARIF 2.1.0, the format that code-scanning services read.

use std::collections::BTreeMap;
use std::path::Path;

use mcp_verify_policy::Escaped;
use mcp_verify_policy::inspect::Severity;
use mcp_verify_verifier::Digest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::{Finding, Subject};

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
    // Viewers make a link of `[text](target)`, and a message can hold a tool's own text.
    let text = Escaped(format_args!("{name}: {}", finding.message)).to_string();
    let region = json!({ "startLine": finding.line.unwrap_or(1) });
    let waiver = |reason| json!({ "kind": "external", "justification": reason });
    json!({
        "ruleId": finding.code,
        "level": level,
        "message": { "text": text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]") },
        "locations": [{ "physicalLocation": { "artifactLocation": { "uri": uri }, "region": region } }],
        "suppressions": Value::from_iter(finding.waived.iter().map(waiver)),
        "partialFingerprints": { "mcpVerify/v1": Digest::of([&*finding.code, &name, &uri].join("\0")) },
    })
}

fn uri(file: &Path) -> String {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let relative = std::env::current_dir().ok().and_then(|here| file.strip_prefix(here).ok());
    let encode = |path: &Path| percent_encode(path.as_os_str().as_encoded_bytes(), NOT_IN_A_PATH).to_string();
    relative.map_or_else(|| format!("file://{}", encode(&file)), encode)
}
