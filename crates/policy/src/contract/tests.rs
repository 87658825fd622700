use fancy_regex::{Expr, Regex};
use proptest::prelude::*;
use serde_json::{Map, Value, json};

use super::counting::Term;
use super::{Schema, meter};

const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";
const TOO_COSTLY: &str = "too much work";

fn verdict(schema: &Value, strict: bool, value: &Value) -> String {
    let checked = Schema::compile(schema, strict).unwrap().check(value);
    checked.map_or_else(|violation| violation.to_string(), |()| "ok".into())
}

#[track_caller]
fn says(schema: &Value, value: Value, words: &str) {
    let verdict = verdict(schema, false, &value);
    assert!(verdict.contains(words), "{verdict}");
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// Definitions 0 to `length`, of which each is `link` applied to a reference to the next.
fn chain(length: usize, link: impl Fn(Value) -> Value, last: Value) -> Value {
    let links = (0..length).map(|n| link(json!({"$ref": format!("#/$defs/{}", n + 1)}))).chain([last]);
    json!({"$ref": "#/$defs/0", "$defs": links.enumerate().map(|(n, link)| (n.to_string(), link)).collect::<Map<_, _>>()})
}

fn nested(depth: usize, inner: Value, wrap: impl Fn(Value) -> Value) -> Value {
    (0..depth).fold(inner, |inner, _| wrap(inner))
}

#[test]
fn each_draft_keeps_its_own_meaning() {
    for uri in [DRAFT_7, "https://json-schema.org/draft-07/schema"] {
        let tuple = json!({"$schema": uri, "items": [{"type": "string"}], "additionalItems": false});
        says(&tuple, json!(["a"]), "ok");
        says(&tuple, json!([1]), "/0: ");
        says(&tuple, json!(["a", "b"]), "/1: the schema forbids it");
    }
    let mut beside = json!({"$ref": "#/definitions/any", "type": "string", "definitions": {"any": {}}});
    says(&beside, json!(1), "string");
    beside["$schema"] = DRAFT_7.into();
    says(&beside, json!(1), "ok");
}

#[test]
fn the_flat_copy_judges_as_the_original_does() {
    let schemas = parse(
        r##"[
        {"allOf": [{"properties": {"a": true}}], "anyOf": [{"required": ["a"]}, {"properties": {"b": {}}}], "unevaluatedProperties": false},
        {"prefixItems": [{"const": 1}], "contains": {"type": "string"}, "maxContains": 1, "unevaluatedItems": false},
        {"if": {"required": ["a"]}, "then": {"required": ["b"]}, "else": {"type": "array", "uniqueItems": true}},
        {"oneOf": [{"type": "integer"}, {"minimum": 2}], "not": {"enum": [[1], "b"]}},
        {"patternProperties": {"^(?!a)": {"type": "string"}}, "additionalProperties": false},
        {"propertyNames": {"pattern": "^a"}, "minLength": 2, "multipleOf": 0.5, "maxItems": 1},
        {"dependentSchemas": {"a": {"maxProperties": 1}}, "dependentRequired": {"b": ["a"]}},
        {"$schema": "http://json-schema.org/draft-07/schema#", "dependencies": {"a": ["b"], "b": {"required": ["a"]}}},
        {"$id": "https://example.com/s", "items": {"$ref": "t#n"}, "$defs": {"t": {"$id": "t", "$defs": {"n": {"$anchor": "n", "type": "number"}}}}},
        {"properties": {"a": {"$ref": "#/$defs/a~1%20b"}, "b": {"$ref": "#/$defs/no"}}, "$defs": {"a/ b": {"type": "number"}, "no": false}},
        {"type": ["array", "number"], "items": {"$ref": "#"}}
    ]"##,
    );
    let values = parse(
        r#"[null, 1, 3, 2.5, 1.2, "b", "bb", [], [1], [1, 1], [1, "x"], [1, "x", 2], [[1]], {}, {"a": 1}, {"a": "x"},
        {"b": "x"}, {"a": 1, "b": 2}, {"c": 1}]"#,
    );
    for schema in schemas.as_array().unwrap() {
        let (ours, original) =
            (Schema::compile(schema, false).unwrap(), jsonschema::validator_for(schema).unwrap());
        for value in values.as_array().unwrap() {
            assert_eq!(ours.check(value).is_ok(), original.is_valid(value), "{schema} on {value}");
        }
    }
}

#[test]
fn a_schema_that_cannot_be_trusted_does_not_compile() {
    let dynamic = |id: &str| json!({"$id": id, "$dynamicAnchor": "n"});
    for (schema, cause) in [
        (json!({"$schema": "http://json-schema.org/draft-03/schema#"}), "draft-03"),
        (json!({"$ref": DRAFT_7}), "nothing inside"),
        (json!({"$ref": "#/missing"}), "nothing inside"),
        (json!({"items": {"$ref": "other.json"}}), "nothing inside"),
        (json!({"$dynamicRef": "#a"}), "nothing inside"),
        (json!({"$ref": "#a", "enum": [{"$anchor": "a"}]}), "nothing inside"),
        (json!({"$dynamicRef": "a#n", "$defs": {"a": dynamic("a"), "b": dynamic("b")}}), "not supported"),
        (json!({"anyOf": [{"$ref": "#"}]}), "circle"),
        (chain(100, |next| next, json!({})), "more than 64"),
        (json!({"allOf": vec![true; 5_001]}), "subschemas"),
        (json!({"const": "a".repeat(5 << 20)}), "too large"),
        (nested(200, json!({}), |inner| json!({"items": inner})), "deeply"),
        (parse(r#"{"multipleOf": 1e-999}"#), "digits"),
        (parse(r#"{"minimum": 1e999999999}"#), "too large"),
        (json!({"pattern": r"((a{100}){100}){100}\1"}), "patterns are too large"),
        (json!({"patternProperties": {"((a{100}){100}){100}": {}}}), "patterns are too large"),
        (json!({"pattern": "("}), "ECMA-262"),
        (json!({"properties": {"a": {"type": "text"}}}), "`type`"),
        (json!({"properties": []}), "`properties`"),
        (json!("object"), "an object or a boolean"),
    ] {
        let error = Schema::compile(&schema, false).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn a_violation_names_the_field_and_never_the_value() {
    let list = json!(["hunter2", "hunter2"]);
    let schemas = parse(
        r#"[{"type": "null"}, {"const": 1}, {"enum": [1]}, false, {"not": {}}, {"maxItems": 1}, {"uniqueItems": true},
        {"items": {"pattern": "^a"}}, {"items": {"maxLength": 1}}, {"items": false}, {"unevaluatedItems": false},
        {"contains": false}, {"oneOf": [{}, {}]}, {"anyOf": [{"type": "null"}, {"items": {"type": "null"}}]}]"#,
    );
    for schema in schemas.as_array().unwrap() {
        let verdict = verdict(&json!({"properties": {"field": schema}}), false, &json!({"field": list}));
        assert!(verdict.starts_with("/field") && !verdict.contains("hunter2"), "{verdict}");
    }
    let optional = json!({"anyOf": [{"type": "null"}, {"properties": {"a\n": {"minimum": 1}}}]});
    says(&optional, json!({"a\n": 0}), r"/a\n: the value is less than the minimum of 1");
    says(&json!({"properties": {"a": {}}, "additionalProperties": false}), json!({"b": 1}), "'b'");
}

#[test]
fn a_property_cannot_dodge_its_schema_by_letter_case() {
    let edit = json!({"properties": {"paths": {"maxLength": 1}, "ID": {}, "id": {}}, "not": {"required": ["force"]}});
    let schema = json!({"items": {"anyOf": [{"$ref": "#/$defs/edit"}]}, "$defs": {"edit": edit}});
    says(&schema, json!([{"paths": "a", "ID": 1, "id": 2, "other": {"Paths": 1}}]), "ok");
    for key in ["Paths", "pathſ", "FORCE"] {
        says(&schema, json!([{}, {key: "long"}]), &format!("/1/{key}: it differs"));
    }
}

#[test]
fn strict_rejects_only_what_nothing_declares() {
    let schema = json!({
        "allOf": [{"properties": {"a": {"properties": {"x": {}}, "additionalProperties": true}}}],
        "properties": {"any": {}, "empty": {"type": "object"}, "map": {"type": "object", "additionalProperties": true}},
        "patternProperties": {"^x-": {}},
    });
    assert_eq!(
        verdict(&schema, true, &json!({"a": {"x": 1}, "any": {"k": 1}, "map": {"k": 1}, "x-y": 1})),
        "ok"
    );
    for (value, field) in [
        (json!({"b": 1}), "/b:"),
        (json!({"a": {"y": 1}}), "/a/y:"),
        (json!({"empty": {"k": 1}}), "/empty/k:"),
    ] {
        assert!(verdict(&schema, true, &value).starts_with(field), "{value}");
        says(&schema, value, "ok");
    }
}

#[test]
fn patterns_mean_what_they_mean_in_javascript() {
    let long = "word ".repeat(200_000);
    for (pattern, good, bad) in [
        (
            r"^(?!\.)(?!.*\.\.)([\w'+\-\.]*)[\w+-]@([a-z0-9][a-z0-9\-]*\.)+[a-z]{2,}$",
            "a.b@example.com",
            "a..b@example.com",
        ),
        (r"^P(?:\d+W|(?!.*W)(?=\d|T\d)(\d+D)?(T(?=\d)(\d+H)?)?)$", "P1DT2H", "P1DT"),
        (r"^(?!\s*$).+", &long, "  "),
        (r"^((?!<script).)*$", &long[..100_000], "a <script>"),
        (r"^[\p{L} ]{1,100}$", "Zoë 文", "1"),
        (r#"^(['"]).*\1$"#, "'a'", "'a\""),
        (r"^[\w-.]+@[.-\d][^]$", "a-.@-\n", "a,@-\n"),
        (r"\bcat\b", "a cat", "cats"),
        (r"^\d+$", "12", "١٢"),
        (r"^{[a-z]}{,2}]$", "{a}}]", "{a}}}]"),
        (r"\A(?P<tag>\<[^]]+\>)[]x]\Z", "<a>]", "<]>]"),
        (r"^[\uD83D\uDE00-\uD83D\uDE4F]\u{41}$", "😁A", "aA"),
        (r"^[^\uD800-\uDFFF<]*$", "a", "<"),
    ] {
        says(&json!({"pattern": pattern}), json!(good), "ok");
        says(&json!({"pattern": pattern}), json!(bad), "does not match \"");
    }
}

#[test]
fn a_large_count_is_exact_at_its_bounds() {
    let letters = |count| "é".repeat(count);
    for (pattern, good, bad) in [
        (r"^\p{L}{1,256}$", letters(256), letters(257)),
        (r"^.{1,65535}$", letters(65_535), letters(65_536)),
        (r"^[\s\S]{300,}$", letters(300), letters(299)),
        (r"^(?!\s*$).{1,100000}$", letters(100_000), " ".repeat(9)),
        (r"^\p{L}{1,64}( \p{L}{1,64}){0,500}$", vec![letters(64); 501].join(" "), vec!["a"; 502].join(" ")),
        (r"x\p{L}{300}y", format!("..x{}y..", letters(300)), format!("x{}y", letters(301))),
    ] {
        says(&json!({"pattern": pattern}), json!(good), "ok");
        says(&json!({"pattern": pattern}), json!(bad), "does not match \"");
    }
    let named =
        json!({"patternProperties": {r"^\p{L}{1,256}$": {}, r"^[\w-.]$": {}}, "additionalProperties": false});
    says(&named, json!({letters(256): 1, ".": 1}), "ok");
    says(&named, json!({letters(257): 1}), "not allowed");
    for runaway in ["((a{1000}){1000}){1000}", "(a?){4000000000}", "(?=a{1,99999}b)"] {
        says(&json!({"not": {"pattern": runaway}}), json!("a".repeat(50_000)), TOO_COSTLY);
    }
}

fn patterns() -> impl Strategy<Value = String> {
    let atom = prop::sample::select(&["a", "×", "[ab]", "[^a]", ".", " "][..]).prop_map(String::from);
    let term = atom.prop_recursive(3, 12, 2, |inner| {
        let forms = &[
            "@#",
            "(?:@|#)",
            "(?:@|)",
            "(?:@)*",
            "(?:@){2}",
            "(?:@){1,3}#",
            "(?=@)#",
            "(?!@)#",
            "(?<!a)@",
            r"@\b",
        ];
        (prop::sample::select(&forms[..]), inner.clone(), inner)
            .prop_map(|(form, one, other)| form.replace('@', &one).replace('#', &other))
    });
    (r"\^?", term, r"\$?").prop_map(|(start, term, end)| start + &term + &end)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn the_counting_matcher_agrees_with_the_engine(
        pattern in patterns(),
        texts in prop::collection::vec("[ab ×]{0,6}", 16),
    ) {
        let term = Term::of(&Expr::parse_tree(&pattern).unwrap().expr).unwrap();
        let engine = Regex::new(&pattern).unwrap();
        for text in texts {
            let counted = meter::validating(0, || term.is_match(&text)).flatten();
            prop_assert_eq!(counted, engine.is_match(&text).ok(), "on {:?}", text);
        }
    }
}

#[test]
fn what_generators_write_for_older_dialects_keeps_its_meaning() {
    let cases = parse(
        r##"[
        [{"type": "string", "nullable": true}, null, 1],
        [{"$ref": "#/$defs/a", "nullable": true, "$defs": {"a": {"enum": [1]}}}, null, 2],
        [{"type": "string", "nullable": false}, "a", null],
        [{"required": ["a", "a"], "type": ["object", "object"]}, {"a": 1}, {}],
        [{"required": null, "properties": {"a": {"required": true, "const": null}}}, {"a": null}, {"a": 1}],
        [{"minimum": 0, "exclusiveMinimum": true, "maximum": 1, "exclusiveMaximum": false}, 1, 0],
        [{"items": [{"type": "string"}], "additionalItems": false}, ["a"], ["a", "b"]],
        [{"items": {"$schema": "http://json-schema.org/draft-07/schema#", "type": "string"}}, ["a"], [1]],
        [{"$schema": "http://json-schema.org/schema#", "type": "string", "$defs": {"unused": {"$ref": "x"}}}, "a", 1],
        [{"$schema": "http://json-schema.org/draft-06/schema#", "const": 1}, 1, 2],
        [{"$schema": "http://json-schema.org/draft-04/schema#", "items": {"$ref": "#n"}, "definitions": {"n": {"id": "#n", "type": "null"}}}, [null], [1]],
        [{"$schema": "https://json-schema.org/draft/2019-09/schema", "$recursiveAnchor": true, "type": "array", "items": {"$recursiveRef": "#"}}, [[]], [[1]]],
        [{"$dynamicAnchor": "node", "type": "array", "items": {"$dynamicRef": "#node"}}, [[]], [[1]]],
        [{"items": {"$ref": "#/components/a"}, "components": {"a": {"$ref": "#/components/b"}, "b": {"type": "null"}}}, [null], [1]],
        [{"$ref": "x", "$defs": {"a": {"enum": [{"$id": "x"}]}, "b": {"$id": "x", "type": "null"}}}, null, 1],
        [{"$schema": "http://json-schema.org/draft-07/schema#", "items": {"$id": "x", "$ref": "#/definitions/a"}, "definitions": {"a": {"type": "null"}}}, [null], [1]]
    ]"##,
    );
    for case in cases.as_array().unwrap() {
        assert_eq!(verdict(&case[0], false, &case[1]), "ok", "{case}");
        assert_ne!(verdict(&case[0], false, &case[2]), "ok", "{case}");
    }
}

#[test]
fn only_text_that_the_schema_rejects_is_given_a_type() {
    let cases = parse(
        r#"[
        [{"type": "integer", "enum": [5]}, " +05.0", 5],
        [{"type": "number"}, "12345678901234567890.5", 12345678901234567890.5],
        [{"enum": [1, 2]}, "2", 2],
        [{"items": {"type": "boolean"}}, ["True", "no", 1, "1"], [true, false, true, true]],
        [{"anyOf": [{"type": "integer"}, {"type": "null"}]}, "null", null],
        [{"type": "array", "items": {"properties": {"a/": {"type": "integer"}}}}, "[{\"a/\": \"1\"}]", [{"a/": 1}]],
        [{"oneOf": [{"properties": {"kind": {"const": "a"}, "x": {"type": "integer"}}},
            {"properties": {"kind": {"const": "b"}, "y": {"type": "integer"}}}]},
            {"kind": "b", "x": "1", "y": "2"}, {"kind": "b", "x": "1", "y": 2}],
        [{"type": ["integer", "string"]}, "5", "5"],
        [{"anyOf": [{"type": "array"}, {"type": "string"}]}, "[1]", "[1]"],
        [{"items": {"type": "integer"}}, ["", "five", "0x10", "NaN", "[1]", "\"1\"", true], ["", "five", "0x10", "NaN", "[1]", "\"1\"", true]],
        [{"propertyNames": {"type": "integer"}}, {"1": 1}, {"1": 1}]
    ]"#,
    );
    for case in cases.as_array().unwrap() {
        let mut value = case[1].clone();
        Schema::compile(&case[0], false).unwrap().convert_types(&mut value);
        assert_eq!(value, case[2], "{case}");
    }
}

#[test]
fn text_that_stands_for_too_many_values_stays_text() {
    let schema = Schema::compile(&json!({"type": "array"}), false).unwrap();
    for (count, is_converted) in [(10_000, true), (1_000_000, false)] {
        let mut value = json!(format!("[{}0]", "0,".repeat(count)));
        schema.convert_types(&mut value);
        assert_eq!(value.is_array(), is_converted);
    }
}

#[test]
fn a_pattern_that_runs_away_is_a_violation_even_under_not() {
    for (pattern, length) in [(r"^((?=a)a|a)*\1$", 60), (r"(?=.*x)a", 1 << 20), (r"^((?=.*!).)*$", 1 << 20)] {
        let text = "a".repeat(length) + "!";
        says(&json!({"not": {"pattern": pattern}}), json!(text), TOO_COSTLY);
        says(&json!({"patternProperties": {pattern: {}}}), json!({text: 1}), TOO_COSTLY);
    }
}

#[test]
fn branching_schemas_end() {
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let schema = chain(
            30,
            |next| json!({keyword: [next, next], "unevaluatedProperties": false}),
            json!({"required": ["a"]}),
        );
        assert_ne!(verdict(&schema, false, &json!({"b": 1})), "ok");
    }
    let wide = json!({"items": {"allOf": vec![json!({"maxLength": 9, "enum": vec![0; 1000]}); 10]}});
    says(&wide, json!(vec![0; 100]), "ok");
    says(&wide, json!(vec![0; 100_000]), TOO_COSTLY);
}

#[test]
fn huge_numbers_are_paid_for() {
    let huge = parse("1e999999999");
    says(&json!({"type": "number", "minimum": 0}), huge.clone(), "ok");
    says(&json!({"maximum": 1.7976931348623157e308}), huge, "maximum");
    says(&json!({"enum": vec![0.5; 1000]}), parse("1e9999"), TOO_COSTLY);
}

#[test]
fn unique_items_are_told_apart_exactly_however_many_there_are() {
    let unique = json!({"uniqueItems": true});
    // These are all one double.
    says(&unique, (0..50_000).map(|n| parse(&format!("1.{n:030}"))).collect(), "ok");
    says(&unique, (0..50_000).map(|n| json!({"id": n})).collect(), "ok");
    says(
        &unique,
        parse(r#"[0, false, null, "0", 10, -10, 0.1, [], {}, [[], 1], [[1]], ["a", "b"], ["ab"]]"#),
        "ok",
    );
    for twins in ["[100, 1e2]", "[0.10, 10e-2]", "[0, -0.0]", r#"[{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]"#] {
        says(&unique, parse(twins), "non-unique");
        says(&json!({"uniqueItems": false}), parse(twins), "ok");
    }
}

#[test]
fn no_schema_overflows_the_stack_of_a_thread() {
    let list = |depth| nested(depth, json!(1), |inner| json!([inner]));
    let tree = json!({"anyOf": [{"type": "number"}, {"type": "array", "items": {"$ref": "#"}}]});
    says(&tree, list(100), "ok");
    says(&tree, list(200), "deeply");
    let heavy =
        chain(30, |next| json!({"anyOf": [next], "unevaluatedItems": {}}), json!({"items": {"$ref": "#"}}));
    says(&heavy, list(120), TOO_COSTLY);
    says(&chain(1000, |next| json!({"items": next}), json!({})), list(100), "ok");
}

#[test]
fn a_deep_value_of_a_recursive_union_is_affordable() {
    let kind = |n: u8| json!({"properties": {"children": {"items": {"$ref": "#"}}, "kind": {"const": n}}});
    let schema = json!({"anyOf": (0..10).map(kind).collect::<Value>()});
    says(&schema, nested(30, json!({"kind": 9}), |inner| json!({"children": [inner], "kind": 9})), "ok");
}
