//! The fuzz targets for schemas and their patterns.

use std::sync::LazyLock;

use mcp_verify_policy::contract::Schema;
use regex::Regex;
use serde_json::{Value, json};

/// Matches what we read differently from the plain validator on purpose, and what could keep that one busy for ever.
static NOT_COMPARED: LazyLock<Regex> = LazyLock::new(|| {
    crate::base::regex(r"\$|pattern|nullable|dependencies|additionalItems|unevaluated|content|\d[eE]|\d{15}")
});

pub fn schema_seeds() -> Vec<Vec<u8>> {
    let pairs = [
        (
            json!({"type": "object", "required": ["a"], "additionalProperties": false, "properties": {
                "a": {"anyOf": [{"type": "integer", "minimum": 1, "multipleOf": 0.5}, {"enum": [null, "b"]}]},
                "c": {"prefixItems": [{"const": 1.0}], "items": {"not": {"maxLength": 1}}, "uniqueItems": true}}}),
            json!({"a": "3", "c": [1, "de", "df"]}),
        ),
        (
            json!({"if": {"minItems": 2}, "then": {"contains": {"oneOf": [true, {}]}, "minContains": 0},
                "else": {"allOf": [{"propertyNames": {"minLength": 1}, "dependentRequired": {"a": ["b"]}}]}}),
            json!([{"a": 1}, {"a": 1.0}]),
        ),
        (
            json!({"$schema": "http://json-schema.org/draft-07/schema#", "$id": "https://a.test/b", "nullable": true,
                "definitions": {"a/b": {"$id": "#c", "items": [{"$ref": "#"}], "additionalItems": false}},
                "patternProperties": {"^a": {"$ref": "#/definitions/a~1b"}}, "dependencies": {"a": {"$ref": "#c"}}}),
            json!({"a": "[null]"}),
        ),
        (
            json!({"$dynamicAnchor": "a", "properties": {"a": {"$dynamicRef": "#a"}}, "unevaluatedProperties": false}),
            json!({"a": {"A": {}}}),
        ),
    ];
    pairs.map(|(schema, value)| format!("{schema}\n{value}").into()).into()
}

/// Takes a schema and a value. The flat copy judges as the validator does when it is given the schema itself.
pub fn schema(input: &[u8]) -> Option<()> {
    let (schema, value) = str::from_utf8(input).ok()?.split_once('\n')?;
    let (schema, value): (Value, Value) =
        serde_json::from_str(schema).ok().zip(serde_json::from_str(value).ok())?;
    let compiled = Schema::compile(&schema, false).ok()?.allowing_any_case();
    let verdict = compiled.check(&value).map_err(|violation| violation.to_string());
    let mut converted = value.clone();
    compiled.convert_types(&mut converted);
    match &verdict {
        Ok(()) => assert_eq!(converted, value, "a valid value was converted"),
        Err(why) if why.contains("too much work") || why.contains("too deeply") => return None,
        Err(why) => assert!(!why.contains(char::is_control)),
    }
    assert!(Schema::compile(&schema, true).unwrap().check(&value).is_err() || verdict.is_ok());
    if !NOT_COMPARED.is_match(&format!("{schema}{value}"))
        && let Ok(plain) = jsonschema::draft202012::new(&schema)
    {
        assert_eq!(verdict.is_ok(), plain.is_valid(&value));
    }
    Some(())
}

pub fn pattern_seeds() -> Vec<Vec<u8>> {
    [r"^(?P<a>[\w-.]{,3})(?!b)[^]\uD83D\uDE00\p{L}{]\z", r"(a|b*)+\1[]a]\<"].map(Vec::from).into()
}

/// Any text is tried as a pattern. With its marks escaped, it matches itself and nothing longer.
pub fn pattern(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok().filter(|text| text.len() <= 256)?;
    let literal = Schema::compile(&json!({"pattern": format!("^{}$", regex::escape(text))}), false).unwrap();
    assert_eq!(literal.check(&text.into()), Ok(()));
    assert!(literal.check(&format!("{text}a").into()).is_err());
    _ = Schema::compile(&json!({"pattern": text}), false).ok()?.check(&text.into());
    Some(())
}
