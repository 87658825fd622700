//! What the SDKs change in a definition from one protocol revision to another.

use serde_json::Value;

use crate::contract::KeywordValue;

/// Where the TypeScript SDK puts an output schema that is not an object's, before 2026-07-28.
const WRAPPED: &str = "/properties/result";

/// A pinned definition as it reads in the revision that `shown` is written for.
pub(super) fn adapted(mut pin: Value, shown: &Value) -> Value {
    // `execution` exists in 2025-11-25 only.
    if let (Some(fields), None) = (pin.as_object_mut(), shown.get("execution")) {
        fields.shift_remove("execution");
    }
    if shown["outputSchema"].is_object()
        && shown["outputSchema"]["type"] != "object"
        && let Some(schema) = pin.get_mut("outputSchema").filter(|schema| is_wrapper(schema))
    {
        *schema = schema["properties"]["result"].take();
        unwrap_references(schema);
    }
    pin
}

fn is_wrapper(schema: &Value) -> bool {
    let has_one_property = schema["properties"].as_object().is_some_and(|properties| properties.len() == 1);
    schema["type"] == "object" && has_one_property && schema.pointer(WRAPPED).is_some()
}

fn unwrap_references(schema: &mut Value) {
    if let Value::Array(schemas) = schema {
        schemas.iter_mut().for_each(unwrap_references);
    }
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (KeywordValue::of(keyword), value) {
            (KeywordValue::Schemas, value) => unwrap_references(value),
            (KeywordValue::NamedSchemas, Value::Object(schemas)) => {
                schemas.values_mut().for_each(unwrap_references)
            }
            (_, Value::String(target)) if keyword == "$ref" => {
                *target = target.replacen(&format!("#{WRAPPED}"), "#", 1);
            }
            _ => {}
        }
    }
}
