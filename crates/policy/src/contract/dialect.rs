//! The dialects of JSON Schema, and where a schema keeps its subschemas and its data.

use serde_json::Value;

use super::InvalidSchema;

/// The keywords whose value is a subschema, or a list of them.
const APPLICATORS: &str = "not if then else allOf anyOf oneOf items prefixItems additionalItems \
    unevaluatedItems contains propertyNames additionalProperties unevaluatedProperties contentSchema";
/// The keywords whose value maps names of the author's choosing to subschemas.
const MAPS: &str = "properties patternProperties dependentSchemas dependencies $defs definitions";
/// The keywords whose value is an instance, in which nothing is a keyword.
const DATA: &str = "const enum default examples";

/// The keywords that came with draft 2019-09.
const SINCE_2019: &str = "dependentRequired dependentSchemas maxContains minContains unevaluatedItems \
    unevaluatedProperties $anchor";

/// A draft, oldest first. Draft-06 is read as draft-07, which only added to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dialect {
    Draft4,
    Draft7,
    Draft2019,
    Draft2020,
}

/// What the value of a keyword holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeywordValue {
    /// A subschema, or a list of them.
    Schemas,
    /// Subschemas by name.
    NamedSchemas,
    Data,
    Other,
}

impl KeywordValue {
    pub fn of(keyword: &str) -> Self {
        let lists = [(APPLICATORS, Self::Schemas), (MAPS, Self::NamedSchemas), (DATA, Self::Data)];
        lists.into_iter().find(|(list, _)| is_in(list, keyword)).map_or(Self::Other, |(_, holds)| holds)
    }
}

impl Dialect {
    /// The dialect that a schema names in `$schema`, if it names one.
    pub fn declared(schema: &Value) -> Result<Option<Self>, InvalidSchema> {
        let Some(uri) = schema.get("$schema").and_then(Value::as_str) else { return Ok(None) };
        Ok(Some(match uri.trim_end_matches('#').split_once("://json-schema.org/") {
            // The address without a draft stands for the latest one.
            Some(("http" | "https", "draft/2020-12/schema" | "schema")) => Self::Draft2020,
            Some(("http" | "https", "draft/2019-09/schema")) => Self::Draft2019,
            Some(("http" | "https", "draft-07/schema" | "draft-06/schema")) => Self::Draft7,
            Some(("http" | "https", "draft-04/schema")) => Self::Draft4,
            _ => {
                return Err(InvalidSchema(format!(
                    "only draft-04 to draft 2020-12 are supported, not {uri}"
                )));
            }
        }))
    }

    /// Whether a keyword has a meaning in `schema`.
    pub fn reads(self, schema: &Value, keyword: &str) -> bool {
        match keyword {
            "$ref" | "nullable" => true,
            // Before 2019-09, a reference stands for the whole object that holds it.
            _ if self < Self::Draft2019 && schema["$ref"].is_string() => false,
            "prefixItems" | "$dynamicRef" | "$dynamicAnchor" => self == Self::Draft2020,
            "$recursiveRef" | "$recursiveAnchor" => self == Self::Draft2019,
            _ => self >= Self::Draft2019 || !is_in(SINCE_2019, keyword),
        }
    }

    /// The keyword that gives a schema its address.
    pub fn id(self) -> &'static str {
        if self == Self::Draft4 { "id" } else { "$id" }
    }
}

/// Whether a list of words, which spaces separate, has this one.
pub(super) fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
