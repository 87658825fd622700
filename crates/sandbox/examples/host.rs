//! A host that embeds the libraries. It verifies `examples/hello`, launches it confined, and holds a
//! model's calls to routes, a turn limit and the tool's schema before they reach it.
//!
//! Run it with `cargo run -p mcp-verify-sandbox --example host`. It needs Linux and `node`.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use mcp_verify_policy::Escaped;
use mcp_verify_policy::context::Window;
use mcp_verify_policy::contract::Schema;
use mcp_verify_policy::routes::{Routes, Unlisted, Verdict};
use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_policy::turns::Turns;
use mcp_verify_sandbox::{Profile, Running, Sandbox, Streams};
use mcp_verify_verifier::{PublicKey, Trust};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    converse()?.iter().for_each(|line| println!("{}", Escaped(line)));
    Ok(())
}

/// Verifies the tool into a sandbox, so that what runs is the very bytes that were hashed.
fn launch(home: &Path) -> Result<Running> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let trust = Trust::new([PublicKey::load(&repository.join("keys/example.pem"))?]).name("hello");
    let sandbox = Sandbox::new(Profile::new("hello", home.join("state"), home.join("scratch")));
    let (tree, manifest) =
        (repository.join("examples/hello"), repository.join("manifests/hello.manifest.json"));
    let tool = sandbox.verify(&trust, &tree, &manifest)?;
    Ok(sandbox.launch(&tool, &[], Streams::PipeAll)?)
}

fn converse() -> Result<Vec<String>> {
    let home = tempfile::tempdir()?;
    let mut running = launch(home.path())?;
    let mut report = vec![format!("confined by {:?}", running.layers())];

    let mut input = running.stdin.take().ok_or("no input")?;
    let mut lines = BufReader::new(running.stdout.take().ok_or("no output")?).lines();
    let mut id = 0;
    let mut request = |method: &str, params: Value| -> Result<Value> {
        id += 1;
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))?;
        let mut reply: Value = serde_json::from_str(&lines.next().ok_or("the tool has stopped")??)?;
        let cleaning = Sanitizer::default().value(&mut reply);
        if !cleaning.is_clean() {
            eprintln!("{cleaning}");
        }
        Ok(reply.get_mut("result").ok_or("the tool gave no result")?.take())
    };
    let client = json!({"name": "host", "version": "1"});
    request(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
    )?;
    let schema = Schema::compile(&request("tools/list", json!({}))?["tools"][0]["inputSchema"], true)?;

    let routes = Routes::new(["contacts::hello::greet".parse()?], [], Unlisted::Deny);
    let (mut turns, mut window) = (Turns::new(Some(2)), Window::new(1000));
    // The calls that a model might make, each after reading some source.
    for (source, arguments) in [
        ("contacts", json!({"name": "Ada"})),
        ("web", json!({"name": "Mallory"})),
        ("contacts", json!({"name": 7})),
        ("contacts", json!({"name": "Gr\u{202e}ace"})),
        ("contacts", json!({"name": "Alan"})),
    ] {
        if routes.authorize(source, "hello", "greet") != Verdict::Allow {
            report.push(format!("denied: no route from {source}"));
        } else if let Err(violation) = schema.check(&arguments) {
            report.push(format!("denied: {violation}"));
        } else if turns.is_spent() {
            report.push(format!("denied: {} calls in a row", turns.calls()));
        } else {
            turns.count();
            let result = request("tools/call", json!({"name": "greet", "arguments": arguments}))?;
            window.push("hello", result["content"][0]["text"].as_str().ok_or("the tool gave no text")?);
        }
    }
    report.extend(
        window.entries().map(|entry| format!("the model reads from {}: {}", entry.source, entry.text)),
    );
    Ok(report)
}

#[cfg(target_os = "linux")]
#[test]
fn only_allowed_calls_reach_the_tool_and_only_clean_text_the_model() {
    let report = converse().unwrap();
    assert!(report[0].contains("Landlock"), "{report:?}");
    let expected = [
        "denied: no route from web",
        "denied: /name: the value is not of type \"string\"",
        "denied: 2 calls in a row",
        "the model reads from hello: Hello, Ada, from a verified tool.",
        "the model reads from hello: Hello, Grace, from a verified tool.",
    ];
    assert_eq!(report[1..], expected);
}
