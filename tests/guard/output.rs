//! The sanitiser and the size limit, on every road from a server.

use serde_json::{Value, json};

use super::stage::*;
use crate::support::{Launch, Rpc};

/// Stands for the hostile text in the messages below.
const X: &str = "<X>";

fn poison(value: &Value) -> Value {
    let text = json!(format!("seen\u{1b}]0;title\u{7}\u{202e}{HIDDEN} {TOKEN}")).to_string();
    serde_json::from_str(&value.to_string().replace(X, text.trim_matches('"'))).unwrap()
}

/// Every place kept its visible text and has stand-ins for the rest, and the message says so.
#[track_caller]
fn assert_cleaned(template: &Value, got: &Value) {
    let (places, got) = (template.to_string().matches(X).count(), got.to_string());
    for kept in ["seen[[mcp-verify:removed terminal escape] ", " [[mcp-verify:redacted GitHub token] "] {
        assert_eq!(got.matches(kept).count(), places, "{got}");
    }
    assert!(!got.contains(";title"), "{got}");
    assert!(got.is_ascii() && !got.contains(TOKEN) && !got.contains("\\u00"), "{got}");
    assert!(got.contains("mcp-verify removed"), "a silent change: {got}");
}

#[test]
fn hidden_text_and_keys_are_taken_out_of_every_field_of_every_answer() {
    let stage = Stage::new("");
    let described =
        json!({"name": "echo", "title": X, "description": X, "icons": [{"src": X}], "_meta": {X: X}});
    let schema = json!({"type": "object", "properties": {X: {"description": X, "default": X}}});
    let blocks = json!([
        {"type": "text", "text": X, "annotations": {"audience": [X]}},
        {"type": "image", "data": "", "mimeType": X},
        {"type": "resource_link", "uri": X, "name": X},
        {"type": "resource", "resource": {"uri": "a:", "text": X}},
    ]);
    let question =
        json!({"method": "elicitation/create", "params": {"message": X, "requestedSchema": schema}});
    let mut host = stage.silent_host();
    for (method, result) in [
        ("initialize", json!({"instructions": X, "serverInfo": {"name": X, "description": X}})),
        (
            "server/discover",
            json!({"instructions": X, "_meta": {"io.modelcontextprotocol/serverInfo": {"name": X}}}),
        ),
        ("tools/list", json!({"tools": [with(described.clone(), "inputSchema", schema)]})),
        ("prompts/list", json!({"prompts": [with(described.clone(), "arguments", json!([{"name": X}]))]})),
        ("resources/list", json!({"resources": [with(described.clone(), "uri", json!(X))]})),
        (
            "resources/templates/list",
            json!({"resourceTemplates": [with(described, "uriTemplate", json!("a:"))]}),
        ),
        (
            "tools/call",
            json!({"content": blocks, "structuredContent": {X: [{X: X}]}, "_meta": {X: X}, "other": X}),
        ),
        ("tools/call", json!({"content": [], "nextCursor": X, "requestState": X})),
        ("tools/call", json!({"resultType": "input_required", "inputRequests": {"q": question}})),
        ("tools/call", json!({"task": {"taskId": "t", "statusMessage": X}})),
        ("tasks/get", json!({"statusMessage": X, "error": {"message": X}})),
        ("tasks/list", json!({"tasks": [{"statusMessage": X}]})),
        ("tasks/result", json!({"content": blocks})),
        ("prompts/get", json!({"description": X, "messages": [{"role": "user", "content": blocks[0]}]})),
        ("resources/read", json!({"contents": [{"uri": "a:", "text": X, "mimeType": X}]})),
        ("completion/complete", json!({"completion": {"values": [X]}})),
    ] {
        let params = json!({"name": "echo", "taskId": "t"});
        stage.answers(method, poison(&result));
        assert_cleaned(&result, &host.request(method, params.clone()));
        let error = json!({"code": 1, "message": X, "data": {X: X}});
        stage.on(method, json!([{"error": poison(&error)}]));
        assert_cleaned(&error, &host.request(method, params));
    }
}

#[test]
fn hidden_text_and_keys_are_taken_out_of_what_the_server_sends_unasked() {
    let stage = Stage::new("guard.sampling = true");
    let mut host = stage.host();
    stage.hold(&mut host, json!("a"), json!({"progressToken": 1}));
    let sampling = json!({"systemPrompt": X, "messages": [{"content": {"text": X}}], "tools": [{"name": X}]});
    for message in [
        notification("message", json!({"level": "info", "logger": X, "data": {X: X}, "nextCursor": X})),
        notification("progress", json!({"progressToken": 1, "message": X})),
        notification("resources/updated", json!({"uri": X})),
        request(json!(1), "sampling/createMessage", sampling),
        request(json!(2), "elicitation/create", json!({"mode": "url", "message": X, "url": X})),
        notification("cancelled", json!({"requestId": 2, "reason": X})),
    ] {
        assert_cleaned(&message, &stage.emits(&mut host, json!([poison(&message)]))[0]);
    }
    let got = stage.emits(&mut host, poison(&json!([{"id": X, "method": "ping", "vendor": X}])));
    assert!(got.len() == 1 && !got[0].to_string().contains("seen"), "{got:?}");
}

#[test]
fn a_tool_whose_name_holds_hidden_text_or_a_key_is_withheld() {
    let stage = Stage::new("");
    stage.lists(&[tool(&format!("echo{HIDDEN}")), tool(TOKEN), tool("other")]);
    let mut host = stage.host();
    assert_eq!(tool_names(&mut host), ["other"]);
    host.finish().omits(TOKEN).omits(HIDDEN);
    assert!(!json!(stage.logged("denial")).to_string().contains(TOKEN));
}

#[test]
fn ordinary_text_and_cursors_pass_unchanged() {
    let stage = Stage::new("");
    let ordinary = text(
        "\u{feff}a\tb\r\n\u{c}می\u{200c}خواهم שלום 文字 👩\u{200d}👩\u{200d}👧 ❤\u{fe0f} ![a](https://a.test/b)",
    );
    stage.answers("tools/call", ordinary.clone());
    let page = json!({"resources": [], "nextCursor": TOKEN});
    stage.answers("resources/list", page.clone());
    let mut host = stage.host();
    assert_eq!(host.call("echo", json!({}))["result"], ordinary);
    assert_eq!(host.request("resources/list", json!({}))["result"], page);
    assert_eq!(stage.logged("redaction").len(), 0);
}

#[test]
fn block_withholds_warn_only_tells_and_images_are_optional() {
    let stage = Stage::new("guard.secrets = 'block'\nguard.hidden_text = 'warn'\nguard.strip_images = true");
    let mut host = stage.host();
    let mut echo = |words: &str| {
        stage.on("tools/call", json!([format!("stray {words}"), {"result": text(words)}]));
        host.call("echo", json!({}))
    };
    let blocked = echo(&format!("beside {TOKEN}"));
    assert_refused(&blocked, "1 GitHub token");
    assert!(!blocked.to_string().contains("beside"));
    assert!(passed(&echo(HIDDEN)).starts_with(&format!("{HIDDEN}\nmcp-verify found, and left")));
    assert!(passed(&echo("![a](https://a.test/?q=1)")).starts_with("[(image removed"));
    host.finish().omits("beside");
}

#[test]
fn standard_error_is_cleaned_and_passed_values_are_secrets() {
    let stage = Stage::new("pass_env = ['LONG', 'SHORT']");
    let words = "correct-horse-battery and fifteen-letters";
    stage.on("tools/call", poison(&json!([{"stderr": X}, {"stderr": words}, {"result": text(words)}])));
    let mut command = stage.lab.command("run puppet");
    command.envs([("LONG", "correct-horse-battery"), ("SHORT", "fifteen-letters")]);
    let mut host = Rpc::initialized(command);
    let cleaned = "[mcp-verify:redacted known secret] and fifteen-letters";
    let shown = passed(&host.call("echo", json!({})));
    assert!(
        shown.starts_with("[[mcp-verify:redacted known secret] ") && shown.contains("] and fifteen-letters")
    );
    let outcome = host.finish().mentions(cleaned).mentions("seen [mcp-verify:redacted GitHub token]");
    outcome.mentions("standard error: mcp-verify removed").omits("horse").omits(TOKEN).omits("\u{1b}");
}

#[test]
fn a_secret_is_found_by_its_parts_and_a_setting_or_an_example_is_left() {
    let stage = Stage::new("pass_env = ['DATABASE_URL', 'AUTH_HEADER', 'DB_PASSWORD', 'MODEL']");
    let secret =
        "postgres://app:tulip%2Ffield@db/other, tulip/field, opaque-token-1, YXBwOmZvdXJ0ZWVuLWNoYXJz";
    let harmless =
        format!("claude-sonnet-4-20250514 AKIAIOSFODNN7EXAMPLE ASIAPACIFICSOUTHEAST ghp_{}", "x".repeat(36));
    let mut command = stage.lab.command("run puppet");
    command.envs([
        ("DATABASE_URL", "postgres://app:tulip%2Ffield@db/app"),
        ("AUTH_HEADER", "Bearer opaque-token-1"),
        ("DB_PASSWORD", "fourteen-chars"),
        ("MODEL", "claude-sonnet-4-20250514"),
    ]);
    let mut host = Rpc::initialized(command);
    stage
        .on("tools/call", json!([{"stderr": secret}, {"result": text(&format!("{secret} fourteen-chars"))}]));
    let shown = passed(&host.call("echo", json!({})));
    stage.answers("tools/call", text(&harmless));
    assert_eq!(host.call("echo", json!({"text": harmless}))["result"], text(&harmless));
    let all = shown + &host.finish().stderr;
    assert!(all.contains("@db/other"), "{all}");
    assert!(!["tulip", "opaque", "fourteen", "dXJ0ZWVu"].iter().any(|part| all.contains(part)), "{all}");
}

#[test]
fn a_finding_in_both_halves_of_a_result_counts_once() {
    let stage = Stage::new("");
    stage.answers("tools/call", with(text(TOKEN), "structuredContent", json!({"content": TOKEN})));
    assert!(passed(&stage.host().call("echo", json!({}))).contains("redacted 1 GitHub token."));
    assert_eq!(stage.logged("redaction")[0]["found"]["redacted"], json!({"GitHub token": 1}));
}

#[test]
fn a_result_over_result_tokens_ends_in_a_mark_or_becomes_an_error() {
    let stage = Stage::new("guard.result_tokens = 200");
    let mut host = stage.host();
    stage.answers("tools/call", with(text(&"文".repeat(5000)), "structuredContent", json!({"length": 5000})));
    let cut = host.call("echo", json!({}))["result"].take();
    let kept = cut["content"][0]["text"].as_str().unwrap();
    assert!(
        kept.starts_with("文文文") && kept.contains("文\n[mcp-verify:cut to result_tokens = 200"),
        "{cut}"
    );
    assert!(cut["structuredContent"] == json!({"length": 5000}) && cut.to_string().len() < 1100, "{cut}");

    let pdf = json!({"type": "resource", "resource": {"uri": "a:", "blob": "Zm9v".repeat(500)}});
    for whole in [
        with(text(""), "structuredContent", json!({"rows": vec![1; 5000], "truncated": false})),
        with(text(""), "_meta", json!({"bulk": "x".repeat(5000)})),
        json!({"content": [{"type": "text", "text": "Here it is."}, pdf]}),
    ] {
        stage.answers("tools/call", whole);
        assert_refused(&host.call("echo", json!({})), "larger than result_tokens = 200");
    }
    stage.answers("resources/read", json!({"contents": [{"uri": "a:", "text": "x".repeat(5000)}]}));
    let read = host.request("resources/read", json!({"uri": "a:"}))["result"].take();
    assert!(read.to_string().len() < 1100 && read["contents"].as_array().unwrap().len() == 1, "{read}");
    assert!(read["contents"][0]["text"].as_str().unwrap().contains("x\n[mcp-verify:cut to result_tokens"));
    assert_eq!(stage.logged("limit").len(), 5);
}

#[test]
fn the_cause_of_an_error_reaches_the_model() {
    for settings in ["", "guard.result_tokens = 200"] {
        let stage = Stage::new(settings);
        stage.lists(&[counter("count")]);
        let mut host = stage.host();
        for details in ["disk".to_owned(), "disk ".repeat(30_000)] {
            let failure = with(text("no space"), "structuredContent", json!({"error": details}));
            stage.answers("tools/call", with(failure, "isError", json!(true)));
            let result = host.call("count", json!({}))["result"].take();
            assert!(result["isError"] == true && result["content"][0]["text"] == "no space", "{result:.300}");
            assert_eq!(result.get("structuredContent"), None, "a client would hold it to the schema");

            stage.answers("tools/call", json!({"isError": true, "structuredContent": {"error": details}}));
            let result = host.call("count", json!({}))["result"].take();
            assert!(result["content"][0]["text"].as_str().unwrap().starts_with(r#"{"error":"disk"#));

            stage
                .on("tools/call", json!([{"error": {"code": 7, "message": format!("no space: {details}")}}]));
            assert_error(&host.call("count", json!({})), 7, "no space: disk");
        }
    }
}

#[test]
fn exec_cleans_a_plain_tools_output_only_when_asked() {
    let lab = crate::support::Lab::new();
    lab.tool("plain").shell(&format!("printf 'a\\033[31mb\\n'; echo {TOKEN} >&2; exit 3")).install();
    lab.command("exec plain").finish().exits(3).prints("a\u{1b}[31mb").mentions(TOKEN);
    let cleaned =
        lab.run("exec plain --sanitize").exits(3).omits(TOKEN).mentions("removed 1 terminal escape");
    assert_eq!(cleaned.stdout, "ab\n");
}
