//! Schemas that honest servers publish, and those that cannot be used.

use serde_json::{Value, json};

use super::*;
use crate::support::{Launch, Rpc, quoted};

/// Each case is a schema, a value that it allows and one that it does not. They are tried as a
/// property of the arguments and of the result.
fn assert_held_to(root: Value, cases: Vec<(Value, Value, Value)>) {
    let stage = Stage::new("guard.result_tokens = 'none'");
    let mut tools = Vec::new();
    for (at, (schema, ..)) in cases.iter().enumerate() {
        let tool = taking(&format!("t{at}"), with(root.clone(), "properties", json!({"a": schema})));
        tools.push(with(tool.clone(), "outputSchema", tool["inputSchema"].clone()));
    }
    stage.lists(&tools);
    let mut host = stage.host();
    assert_eq!(tool_names(&mut host), names(&tools.into()));
    for (at, (_, good, bad)) in cases.into_iter().enumerate() {
        let result = with(text("done"), "structuredContent", json!({"a": good}));
        stage.answers("tools/call", result.clone());
        assert_eq!(host.call(&format!("t{at}"), json!({"a": good}))["result"], result);
        assert_refused(&host.call(&format!("t{at}"), json!({"a": bad})), "its input schema: /a");
    }
}

#[test]
fn patterns_with_large_counts_are_held_to_them() {
    let cases = [(r"^\p{L}{1,256}$", 256), (r"^.{1,65535}$", 65_535), (r"\A(?P<all>\w{1,9000})\Z", 9000)];
    let case = |(pattern, most): (&str, usize)| {
        (json!({"pattern": pattern}), json!("a".repeat(most)), json!("a".repeat(most + 1)))
    };
    assert_held_to(json!({}), cases.map(case).into());
}

#[test]
fn a_lookahead_at_every_character_is_affordable_on_a_long_text() {
    let page = "word ".repeat(4000);
    let case = (json!({"pattern": "^((?!<script).)*$"}), json!(page), json!(page + "<script>"));
    assert_held_to(json!({}), vec![case]);
}

#[test]
fn a_long_array_of_distinct_objects_is_unique() {
    let rows = |last: usize| (0..2000).chain([last]).map(|id| json!({"id": id})).collect::<Value>();
    let cases = vec![
        (json!({"uniqueItems": true}), rows(2000), rows(0)),
        (json!({"uniqueItems": false, "minItems": 1}), rows(0), json!([])),
    ];
    assert_held_to(json!({}), cases);
}

#[test]
fn what_schema_generators_write_is_understood() {
    let nested = json!({"$schema": "http://json-schema.org/draft-07/schema#", "type": "string"});
    let cases = vec![
        (json!({"type": "string", "nullable": true}), Value::Null, json!([])),
        (json!({"required": ["b", "b"]}), json!({"b": 1}), json!({})),
        (json!({"minimum": 0, "exclusiveMinimum": true}), json!(1), json!(0)),
        (nested, json!("a"), json!([])),
    ];
    assert_held_to(json!({}), cases);
}

#[test]
fn each_dialect_from_draft_04_on_is_read() {
    for dialect in ["draft-04/schema#", "draft-06/schema#", "draft/2019-09/schema", "schema#"] {
        let root = json!({"$schema": format!("http://json-schema.org/{dialect}")});
        assert_held_to(root, vec![(json!({"items": [{"type": "string"}]}), json!(["a", 1]), json!([{}]))]);
    }
}

#[test]
fn an_id_names_nothing_inside_data_or_beside_a_reference_of_draft_07() {
    let definitions =
        json!({"decoy": {"enum": [{"$id": "n", "type": "string"}]}, "n": {"$id": "n", "type": "null"}});
    let root = json!({"$schema": "http://json-schema.org/draft-07/schema#", "definitions": definitions});
    let references = [json!({"$ref": "n"}), json!({"$id": "other/", "$ref": "n"})];
    assert_held_to(root, references.map(|schema| (schema, Value::Null, json!("a"))).into());
}

#[test]
fn a_result_may_hold_a_property_in_another_letter_case() {
    let stage = Stage::new("");
    stage.lists(&[counter("echo")]);
    let result = with(text("a row"), "structuredContent", json!({"count": 1, "COUNT": "one"}));
    stage.answers("tools/call", result.clone());
    assert_eq!(stage.host().call("echo", json!({}))["result"], result);
}

#[test]
fn add_names_an_invalid_schema_and_a_contract_replaces_it() {
    let stage = Stage::new("");
    let schema = |kind: &str| json!({"type": "object", "properties": {"count": {"type": kind}}});
    stage.lists(&[taking("takes", schema("int")), with(tool("gives"), "outputSchema", schema("int"))]);
    stage.answers("tools/call", count(json!(1)));
    stage.sign_surface("").finish().succeeds().mentions("the outputSchema of tool:gives cannot be used");
    let (python, folder) = (quoted(installs::python()), quoted(stage.lab.path("stage")));
    let added = stage
        .lab
        .run(&format!("add tools/puppet --name added --yes --runtime {python} --write {folder} -- {folder}"));
    let added = added.succeeds().prints("the inputSchema of tool:takes cannot be used");
    added.prints("contracts.gives.output = \"FILE\" under [tools.added.guard]");
    let mut host = Rpc::initialized(stage.lab.command("run added"));
    assert_refused(&host.call("takes", json!({})), "`contracts` under [tools.added.guard]");

    stage.lab.write("home/own.json", schema("integer").to_string());
    stage.lab.configure(
        "[tools.added.guard]\ncontracts.takes.input = 'own.json'\ncontracts.gives.output = 'own.json'",
    );
    let mut host = Rpc::initialized(stage.lab.command("run added"));
    assert_eq!(host.request("tools/list", json!({}))["result"]["tools"][1], tool("gives"));
    passed(&host.call("takes", json!({"count": 1})));
    assert_refused(&host.call("takes", json!({"count": "many"})), "the operator's contract");
    passed(&host.call("gives", json!({})));
    stage.answers("tools/call", count(json!("many")));
    assert_refused(&host.call("gives", json!({})), "the operator's contract");
}
