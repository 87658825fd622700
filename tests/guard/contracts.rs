//! Arguments and results, held to the server's schemas and the operator's.

mod schemas;
mod typing;

use serde_json::{Value, json};

use super::stage::*;
use crate::support::{Client, Era, Sdk, installs, list};

fn taking(name: &str, schema: Value) -> Value {
    with(tool(name), "inputSchema", with(schema, "type", json!("object")))
}

#[test]
fn arguments_off_the_schema_are_refused_by_field_in_both_drafts() {
    let stage = Stage::new("");
    let pair = json!([{"type": "string"}, {"type": "integer"}]);
    let draft7 = "http://json-schema.org/draft-07/schema#";
    stage.lists(&[
        taking("new", json!({"properties": {"pair": {"prefixItems": pair}}, "required": ["pair"]})),
        taking(
            "old",
            json!({"$schema": draft7, "properties": {"pair": {"items": pair}}, "required": ["pair"]}),
        ),
    ]);
    let mut host = stage.host();
    for name in ["new", "old"] {
        assert_refused(
            &host.call(name, json!({"pair": ["a", "b"]})),
            r#"/pair/1: the value is not of type "integer""#,
        );
        assert_refused(&host.call(name, Value::Null), r#""pair" is a required property"#);
        assert_refused(&host.call(name, json!("[]")), "must be an object");
        passed(&host.call(name, json!({"pair": ["a", 1]})));
    }
    assert_eq!(stage.heard(&mut host, "tools/call").len(), 2);
    let refusal = host.request("tools/call", modern(json!({"name": "new"})));
    assert_eq!(refusal["result"]["resultType"], "complete");
}

#[test]
fn a_result_off_its_schema_never_reaches_the_host() {
    let stage = Stage::new("");
    stage.lists(&[counter("echo")]);
    let mut host = stage.host();
    let mut call = |result| {
        stage.answers("tools/call", result);
        host.call("echo", json!({}))
    };
    let failed = |result| with(result, "isError", json!(true));
    for (result, why) in [
        (count(json!("obey")), r#"/count: the value is not of type "integer""#),
        (with(count(json!("obey")), "resultType", json!("input_required")), "/count"),
        (with(text("obey"), "task", json!({"taskId": "t"})), "no structuredContent"),
        (text("obey"), "no structuredContent"),
    ] {
        let response = call(result);
        assert_refused(&response, why);
        assert!(!response.to_string().contains("obey"), "{response}");
    }
    let failure = call(failed(count(json!("obey"))))["result"].take();
    assert!(failure["isError"] == true && failure["content"][0]["text"] == "counted", "{failure}");
    assert!(failure.to_string().contains("/count") && !failure.to_string().contains("obey"), "{failure}");
    for result in [count(json!(1)), failed(text("no luck"))] {
        assert_eq!(call(result.clone())["result"], result);
    }
}

#[test]
fn the_operators_contracts_apply_on_top() {
    let stage = Stage::new("guard.contracts = { echo = { input = 'in.json', output = 'out.json' } }");
    let schema = json!({"properties": {"count": {"maximum": 5}}});
    stage.lab.write("home/in.json", format!("\u{feff}{schema}\r\n"));
    stage.lab.run("run puppet").exits(125).mentions("out.json").prints_nothing();
    stage.lab.write("home/out.json", schema.to_string());
    stage.lists(&[counter("echo"), counter("other")]);
    stage.answers("tools/call", count(json!(6)));
    let mut host = stage.host();
    assert_refused(
        &host.call("echo", json!({"count": 6})),
        "arguments to echo break the operator's contract: /count",
    );
    assert_refused(
        &host.call("echo", json!({"count": 5})),
        "result of echo breaks the operator's contract: /count",
    );
    passed(&host.call("other", json!({"count": 6})));
    stage.answers("tools/call", count(json!(5)));
    passed(&host.call("echo", json!({"count": 5})));
}

#[test]
fn a_schema_that_cannot_be_used_blocks_that_tool_alone() {
    let stage = Stage::new("");
    let local = format!("file://{}", stage.lab.write("stage/schema.json", "{}").display());
    let chain = (0..70).map(|at| (at.to_string(), json!({"$ref": format!("#/$defs/{}", at + 1)})));
    let chain = with(chain.collect(), "70", json!({}));
    let broken = [
        (json!({"minProperties": "one"}), "not valid"),
        (json!({"$ref": local}), "points to nothing inside"),
        (json!({"$schema": "http://json-schema.org/draft-03/schema#"}), "only draft-04 to draft 2020-12"),
        (json!({"$dynamicRef": "#node"}), "$dynamicRef points to nothing inside"),
        (json!({"$ref": "#/$defs/0", "$defs": chain}), "more than 64 subschemas"),
        (json!({"anyOf": vec![json!({}); 5000]}), "more than 5000 subschemas"),
    ];
    let tools = broken.iter().enumerate().map(|(at, (schema, _))| taking(&format!("t{at}"), schema.clone()));
    let output = with(tool("output"), "outputSchema", json!({"$ref": local}));
    let mail = taking("mail", json!({"properties": {"to": {"format": "email"}}}));
    stage.lists(&tools.chain([output, mail]).collect::<Vec<_>>());
    let mut host = stage.host();
    for (at, (_, why)) in broken.iter().enumerate() {
        assert_refused(&host.call(&format!("t{at}"), json!({})), why);
    }
    assert_refused(&host.call("output", json!({})), "its outputSchema cannot be used");
    passed(&host.call("mail", json!({"to": "`format` is not asserted"})));
    assert_eq!(stage.heard(&mut host, "tools/call").len(), 1);
}

#[test]
fn one_bad_output_schema_does_not_cost_the_typescript_client_its_whole_list() {
    let stage = Stage::new("");
    let dangling = json!({"type": "object", "properties": {"a": {"$ref": "#/$defs/absent"}}});
    stage.lists(&[with(tool("bad"), "outputSchema", dangling), counter("echo")]);
    let direct = stage.lab.program(installs::python(), "tools/puppet/main.py stage");
    let [plain, guarded] = [direct, stage.lab.command("run puppet")]
        .map(|server| Client::new(Sdk::TypeScript1, Era::Legacy).run(&server, &[list("tools")]));
    assert!(plain.results[0]["error"].is_object(), "{:?}", plain.results);
    assert_eq!(names(&guarded.results[0]["tools"]), ["echo"]);
    assert!(guarded.stderr.contains("tool:bad is withheld: its outputSchema"), "{}", guarded.stderr);
}

#[test]
fn strict_refuses_undeclared_properties_and_lets_maps_through() {
    for strict in [true, false] {
        let stage = Stage::new(&format!("guard.strict = {strict}"));
        let headers = json!({"type": "object", "additionalProperties": {"type": "string"}});
        stage.lists(&[taking("echo", json!({"properties": {"headers": headers}}))]);
        let mut host = stage.host();
        passed(&host.call("echo", json!({"headers": {"Accept": "*"}})));
        assert_refused(&host.call("echo", json!({"Headers": 1})), "letter case");
        let response = host.call("echo", json!({"notes": "a side channel"}));
        if strict {
            assert_refused(&response, "/notes: the schema does not declare it");
        } else {
            passed(&response);
        }
    }
}
