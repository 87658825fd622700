//! Our own keywords inside the validator. They charge the meter, and match patterns and unique items.

use std::sync::Arc;

use jsonschema::{Keyword, ValidationError, ValidationOptions};
use serde_json::Value;

use super::flatten::{Node, PATTERN, UNIQUE, VISIT};
use super::meter::{is_explaining, spend};
use super::{cost, unique};

pub(super) fn install<'i>(options: ValidationOptions<'i>, nodes: &Arc<[Node]>) -> ValidationOptions<'i> {
    let hooks = [(VISIT, visit as Test), (PATTERN, matches), (UNIQUE, has_unique_items)];
    hooks.into_iter().fold(options, |options, (name, test)| {
        let nodes = Arc::clone(nodes);
        options.with_keyword(name, move |_, number, _| {
            let number =
                number.as_u64().ok_or_else(|| ValidationError::schema("not a subschema's number"))?;
            Ok(Box::new(Hook { nodes: Arc::clone(&nodes), number: number as usize, test }))
        })
    })
}

type Test = fn(&Node, &Value) -> bool;

fn visit(node: &Node, value: &Value) -> bool {
    // The validator matches `patternProperties` itself, so each match is first tried on the meter.
    let tried = |key: &String| node.patterned.iter().all(|(pattern, _)| pattern.is_match(key).is_some());
    spend(0)
        && spend(node.cost.to_validate(value))
        && (!is_explaining() || spend(node.cost.to_report(value)))
        && value.as_object().is_none_or(|map| map.keys().all(tried))
}

fn matches(node: &Node, value: &Value) -> bool {
    node.pattern
        .as_ref()
        .zip(value.as_str())
        .is_none_or(|(pattern, text)| pattern.is_match(text) == Some(true))
}

fn has_unique_items(_: &Node, value: &Value) -> bool {
    let is_affordable = || spend(cost::size(value).unwrap_or(u64::MAX).saturating_mul(2));
    value.as_array().is_none_or(|items| is_affordable() && unique::are_unique(items))
}

struct Hook {
    nodes: Arc<[Node]>,
    number: usize,
    test: Test,
}

impl<'i> Keyword<'i> for Hook {
    fn is_valid(&self, value: &'i Value) -> bool {
        (self.test)(&self.nodes[self.number], value)
    }

    /// `VISIT` is never asked why, since an `if` has no errors.
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            return Ok(());
        }
        Err(ValidationError::custom(match &self.nodes[self.number].pattern {
            Some(pattern) if value.is_string() => {
                format!("the value does not match \"{:.200}\"", pattern.source)
            }
            _ => "the value has non-unique elements".into(),
        }))
    }
}
