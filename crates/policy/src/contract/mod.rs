//! Holds arguments and results to a JSON Schema that may itself be hostile.
//!
//! The validator never sees a schema as it was written. It gets a flat copy, with every reference
//! resolved and every subschema behind a meter, so a check ends within a fixed amount of work and stack.
//!
//! ```
//! # use mcp_verify_policy::contract::Schema;
//! # use serde_json::json;
//! let schema = Schema::compile(&json!({"properties": {"lines": {"type": "integer"}}}), false)?;
//! assert!(schema.check(&json!({"lines": 3})).is_ok());
//! let violation = schema.check(&json!({"lines": "3"})).unwrap_err();
//! assert_eq!(violation.to_string(), r#"/lines: the value is not of type "integer""#);
//! # Ok::<(), mcp_verify_policy::contract::InvalidSchema>(())
//! ```

mod coercion;
mod cost;
mod counting;
mod dialect;
mod flatten;
mod keys;
mod keywords;
mod meter;
mod pattern;
mod pattern_syntax;
mod references;
#[cfg(test)]
mod tests;
mod unique;

use std::fmt::Display;
use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, ValidationError, Validator};
use serde_json::Value;

use crate::Escaped;
use dialect::Dialect;
pub(crate) use dialect::KeywordValue;
use flatten::Node;

/// The largest schemas of real tools are a tenth of this, as [`cost::size`] counts.
const MAX_SIZE: u64 = 4 << 20;

/// How many times text within text is converted, as in `"{\"limit\": \"5\"}"`.
const COERCION_ROUNDS: usize = 4;

/// A compiled schema, of any draft from 04 to 2020-12. `format` and `content*` are not asserted.
#[derive(Debug)]
pub struct Schema {
    validator: Validator,
    nodes: Arc<[Node]>,
    strict: bool,
    /// Whether property names are held to the rules that JSON Schema does not have.
    checks_names: bool,
}

/// Why a schema cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{:.300}", Escaped(.0))]
pub struct InvalidSchema(String);

/// Which field breaks a schema, and why. It may name keys and quote the schema, but never a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}{}", Escaped(field), if field.is_empty() { "" } else { ": " }, Escaped(why))]
pub struct Violation {
    /// A JSON Pointer cut to 200 characters. It is empty for the whole value.
    field: String,
    why: String,
}

impl Schema {
    /// Compiles a schema that refers only to itself. With no `$schema` it is draft 2020-12.
    ///
    /// `strict` rejects a property that an object's schema does not declare, by name, by pattern or
    /// as a map. A property that differs from a declared one only in case is rejected either way.
    pub fn compile(schema: &Value, strict: bool) -> Result<Self, InvalidSchema> {
        if cost::size(schema).is_none_or(|size| size > MAX_SIZE) {
            return Err(InvalidSchema("it is too large or too deeply nested".into()));
        }
        let dialect = Dialect::declared(schema)?.unwrap_or(Dialect::Draft2020);
        let (nodes, flat) = flatten::flatten(schema, dialect)?;
        let nodes: Arc<[Node]> = nodes.into();
        let options =
            keywords::install(jsonschema::options().with_draft(Draft::Draft202012).offline(), &nodes);
        let validator = options.build(&flat).map_err(|error| {
            let mut path = error.instance_path().as_str().split('/').skip(4);
            let keyword = path.find(|step| *step != "else").unwrap_or_default();
            InvalidSchema(format!("its `{keyword}` is not valid: {error}"))
        })?;
        Ok(Self { validator, nodes, strict, checks_names: true })
    }

    /// Lets a property differ from a declared one only in case, unless the schema is strict.
    ///
    /// That rule keeps an argument from reaching a server under a spelling that was not checked. A
    /// server's results, such as rows or headers, may hold any spelling.
    #[must_use]
    pub fn allowing_any_case(self) -> Self {
        Self { checks_names: self.strict, ..self }
    }

    /// Converts what is written as text, where the schema rejects the text and asks for a number, a
    /// boolean, null, an array or an object. The value must still be [checked](Self::check).
    ///
    /// ```
    /// # use mcp_verify_policy::contract::Schema;
    /// # use serde_json::json;
    /// let schema = Schema::compile(&json!({"properties": {"lines": {"type": "integer"}}}), false)?;
    /// let mut arguments = json!({"lines": "3", "name": "4"});
    /// schema.convert_types(&mut arguments);
    /// assert_eq!(arguments, json!({"lines": 3, "name": "4"}));
    /// # Ok::<(), mcp_verify_policy::contract::InvalidSchema>(())
    /// ```
    pub fn convert_types(&self, value: &mut Value) {
        // One allowance covers all rounds, so it also bounds what the new values take in memory.
        meter::explaining(|| {
            for _ in 0..COERCION_ROUNDS {
                let mut conversions = coercion::Conversions::new();
                if cost::size(value).is_some() {
                    self.validator
                        .iter_errors(value)
                        .for_each(|error| _ = coercion::gather(&error, &mut conversions));
                }
                if conversions.is_empty() || !meter::spend(0) {
                    break;
                }
                for (pointer, typed) in conversions {
                    // An error under `propertyNames` is about a key, and points at the object.
                    if let Some(given @ (Value::String(_) | Value::Number(_))) = value.pointer_mut(&pointer) {
                        *given = typed;
                    }
                }
            }
        });
    }

    /// Checks a value. One that would take too long to check is a violation too.
    pub fn check(&self, value: &Value) -> Result<(), Violation> {
        let too_costly = || Violation::new("", "checking it against this schema would take too much work");
        let size = cost::size(value).ok_or_else(|| Violation::new("", "it is too deeply nested"))?;
        let names = || if self.checks_names { keys::check(&self.nodes, value, self.strict) } else { Ok(()) };
        let judge = || names().map(|()| self.validator.is_valid(value));
        if meter::validating(size, judge).ok_or_else(too_costly)?? {
            return Ok(());
        }
        let cause = meter::explaining(|| self.validator.validate(value).err().map(|error| explain(&error)));
        Err(cause.flatten().unwrap_or_else(|| Violation::new("", "it does not match the schema")))
    }
}

impl Violation {
    fn new(field: &str, why: impl Display) -> Self {
        Self { field: format!("{field:.200}"), why: format!("{:.300}", why.to_string()) }
    }
}

fn explain(error: &ValidationError) -> Violation {
    use ValidationErrorKind as Kind;
    let field = error.instance_path().as_str();
    match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            // The form that got furthest is most likely the one that was meant.
            let firsts = context.iter().rev().filter_map(|errors| errors.first());
            match firsts.max_by_key(|first| first.instance_path().as_str().matches('/').count()).map(explain)
            {
                Some(closest) if closest.field != field => closest,
                Some(first) => {
                    Violation::new(field, format_args!("no allowed form fits; for one, {}", first.why))
                }
                None => Violation::new(field, "no allowed form fits"),
            }
        }
        Kind::Not { .. } | Kind::FalseSchema => Violation::new(field, "the schema forbids it"),
        _ => Violation::new(field, error.masked_with("the value")),
    }
}
