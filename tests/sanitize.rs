//! The `sanitize` command.

use serde_json::{Value, json};

use crate::support::{Lab, Launch, Outcome};

const TRACE: &str = "123E4567-E89B-42D3-A456-426614174000";

fn token() -> String {
    format!("ghp_{}", "aB3".repeat(12))
}

fn with(field: &str, value: Value) -> String {
    let mut input = json!({"tool_name": "search", "status": "partial", "payload": {}, "trace_id": TRACE});
    input[field] = value;
    input.to_string()
}

fn sanitize(lab: &Lab, flags: &str, input: impl Into<Vec<u8>>) -> Outcome {
    let running = lab.command(&format!("sanitize {flags}")).start();
    running.send(input);
    running.finish()
}

#[test]
fn cleans_the_payload_and_says_so() {
    let input = with("payload", json!({"ti\u{202e}tle": ["\u{1b}[31mred", token()]}));
    let outcome = sanitize(&Lab::new(), "", input).succeeds().omits(&token());
    assert_eq!(outcome.json()["payload"], json!({"title": ["red", "[mcp-verify:redacted GitHub token]"]}));
    outcome.mentions("removed 1 bidi control, 1 terminal escape; redacted 1 GitHub token");
}

#[test]
fn clean_input_changes_only_its_trace_id() {
    let lab = Lab::new();
    let payload = "{\"z\":123456789012345678901234567890.10,\"a\":\"می\u{200c}خواهم 👩\u{200d}🔬\"}";
    let input = with("payload", serde_json::from_str(payload).unwrap());
    let ids = [input.clone(), format!("\u{feff}{input}\r\n")].map(|variant| {
        let outcome = sanitize(&lab, "", variant).succeeds().prints(payload);
        let id = outcome.json()["trace_id"].as_str().unwrap().to_owned();
        assert_eq!(outcome.stdout, input.replace(TRACE, &id) + "\n");
        assert_eq!(outcome.stderr, "");
        id
    });
    assert_ne!(ids[0], ids[1]);
    sanitize(&lab, "", with("trace_id", json!(ids[0]))).succeeds();
}

#[test]
fn any_other_shape_is_rejected_by_name() {
    let lab = Lab::new();
    let good = with("tool_name", json!("é".repeat(64)));
    sanitize(&lab, "", good.clone()).succeeds();
    for (input, cause) in [
        (with("tool_name", json!("")), "1 to 64"),
        (with("tool_name", json!("é".repeat(65))), "1 to 64"),
        (with("tool_name", json!("sea\0rch")), "hidden text"),
        (with("status", json!("Success")), "status must"),
        (with("status", json!({"success": null})), "status must"),
        (with("payload", json!([])), "payload must"),
        (with("trace_id", json!(TRACE.replace('-', ""))), "trace_id must"),
        (with(&token(), json!(1)), "unknown field"),
        (good.replacen('{', r#"{"status":"error","#, 1), "duplicate field"),
        (good.replace(r#""payload":{},"#, ""), "missing field `payload`"),
        (good.replace("{}", &"[".repeat(100_000)), "recursion limit"),
        (good.repeat(2), "trailing"),
        (json!(["search", "success", {}, TRACE]).to_string(), "not a JSON object"),
        (String::new(), "not a JSON object"),
        (good.clone() + &" ".repeat(64 << 20), "64 MiB"),
    ] {
        sanitize(&lab, "", input).exits(1).prints_nothing().mentions(cause).omits(&token());
    }
}

#[test]
fn block_prints_nothing_and_warn_changes_nothing() {
    let lab = Lab::new();
    for (flag, text) in [("--secrets", token()), ("--hidden-text", "a\u{202e}b".into())] {
        let input = with("payload", json!({"text": text}));
        sanitize(&lab, &format!("{flag} block"), input.clone())
            .exits(1)
            .prints_nothing()
            .mentions("withheld");
        sanitize(&lab, &format!("{flag} block"), with("payload", json!({"text": "fine"}))).succeeds();
        sanitize(&lab, &format!("{flag} warn"), input).succeeds().prints(&text).mentions("left in place");
    }
}

#[test]
fn unreadable_input_is_an_error() {
    let lab = Lab::new();
    let script = [r#""$0" sanitize < ."#, env!("CARGO_BIN_EXE_mcp-verify")];
    lab.program("sh", "-c").args(script).finish().exits(2).mentions("cannot read standard input");
}

#[test]
fn input_with_too_many_values_is_refused_before_it_is_parsed() {
    let input = with("payload", json!({"a": "ZEROS"}))
        .replace("\"ZEROS\"", &format!("[{}0]", "0,".repeat(2_000_000)));
    sanitize(&Lab::new(), "", input).exits(1).prints_nothing().mentions("2,000,000 values");
}
