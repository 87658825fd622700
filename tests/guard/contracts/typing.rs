//! Arguments that a model wrote as text, which real servers take.

use serde_json::json;

use super::*;
use crate::support::{Lab, Rpc, call, sdk, text_of};

#[test]
fn the_sequential_thinking_server_gets_numbers_that_were_written_as_text() {
    let lab = Lab::new();
    sdk::add_node(&lab, "import '@modelcontextprotocol/server-sequential-thinking/dist/index.js';");
    let thought =
        json!({"thought": "2", "thoughtNumber": "1", "totalThoughts": "3", "nextThoughtNeeded": "true"});
    for (command, tool) in [("run sdk", "sequentialthinking"), ("serve", "sdk__sequentialthinking")] {
        let answer = Rpc::initialized(lab.command(command)).call(tool, thought.clone());
        assert_eq!(answer["result"]["structuredContent"]["totalThoughts"], 3, "{answer}");
    }
}

#[test]
fn a_python_sdk_tool_answers_as_it_does_bare() {
    let lab = Lab::new();
    let python = installs::python_client();
    sdk::add_python(&lab, include_str!("../../fixtures/sdk_typed.py"), python.ancestors().nth(2).unwrap());
    let steps = [
        call("search", json!({"query": "5", "limit": "5"})),
        call("search", json!({"query": "[1]", "limit": "5.0", "tags": "[1, \"2\"]", "exact": "True"})),
        call("search", json!({"query": "null", "limit": 1, "tags": "null", "exact": 1})),
    ];
    let [bare, guarded] = [lab.program(python, "sdk/server.py"), lab.command("run sdk")].map(|server| {
        let results = Client::new(Sdk::TypeScript1, Era::Legacy).run(&server, &steps).results;
        results.iter().map(text_of).collect::<Vec<_>>()
    });
    assert_eq!(guarded, bare);
    assert_eq!(guarded[1], "('[1]', 5, [1, 2], True)");
}

#[test]
fn the_typed_value_is_what_each_rule_checks_and_the_server_gets() {
    let stage = Stage::new("guard.paths = ['echo/paths']\nguard.contracts.echo.input = 'in.json'");
    stage.lab.write("home/in.json", json!({"properties": {"limit": {"maximum": 5}}}).to_string());
    let properties = json!({"limit": {"type": "integer", "minimum": 1}, "paths": {"type": "array"}});
    stage.lists(&[taking("echo", json!({"properties": properties}))]);
    let mut host = stage.host();
    for (arguments, why) in [
        (json!({"limit": "0"}), "its input schema: /limit: the value is less than the minimum"),
        (json!({"limit": "6"}), "the operator's contract: /limit"),
        (json!({"limit": "1.5"}), "not of type \"integer\""),
        (json!({"limit": "many"}), "not of type \"integer\""),
        (json!({"paths": json!([stage.lab.path("keys")]).to_string()}), "outside"),
    ] {
        assert_refused(&host.call("echo", arguments), why);
    }
    let paths = json!([stage.lab.path("stage")]);
    passed(&host.call("echo", json!({"limit": "5", "paths": paths.to_string(), "note": "5"})));
    let heard: Vec<_> = stage.heard(&mut host, "tools/call");
    assert_eq!(heard.len(), 1);
    assert_eq!(heard[0]["params"]["arguments"], json!({"limit": 5, "paths": paths, "note": "5"}));
}

#[test]
fn the_person_is_asked_about_the_typed_value_and_a_yes_holds_for_it() {
    let stage = Stage::new("");
    stage.lab.configure("[routes]\nask = ['*::puppet::echo']");
    stage.lists(&[taking("echo", json!({"properties": {"limit": {"type": "integer"}}}))]);
    let mut params = modern(json!({"name": "echo", "arguments": {"limit": "5"}}));
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}});
    let mut host = stage.silent_host();
    let question = host.request("tools/call", params.clone())["result"].take();
    assert!(question.to_string().contains("limit: 5"), "{question}");

    let key = question["inputRequests"].as_object().unwrap().keys().next().unwrap();
    params["inputResponses"] = json!({key: {"action": "accept", "content": {"scope": "once"}}});
    params["requestState"] = question["requestState"].clone();
    assert_eq!(passed(&host.request("tools/call", params)), "done");
}

#[test]
fn a_result_is_never_converted() {
    let stage = Stage::new("");
    stage.lists(&[counter("echo")]);
    stage.answers("tools/call", count(json!("1")));
    assert_refused(&stage.host().call("echo", json!({})), "/count");
}
