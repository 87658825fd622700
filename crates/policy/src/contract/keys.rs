//! The rules on property names that JSON Schema does not have: letter case, and `strict`.
//!
//! A name counts as declared if any subschema that could apply to its object declares it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Violation;
use super::cost::STEP;
use super::flatten::Node;
use super::meter::spend;
use crate::fold_case;

pub(super) fn check(nodes: &[Node], value: &Value, strict: bool) -> Result<(), Violation> {
    Walk { nodes, strict }.value(vec![0], value)
}

struct Walk<'a> {
    nodes: &'a [Node],
    strict: bool,
}

impl Walk<'_> {
    fn value(&self, schemas: Vec<usize>, value: &Value) -> Result<(), Violation> {
        let nodes = self.applicable(schemas);
        let affords =
            |bytes: usize| !nodes.is_empty() && spend(nodes.len() as u64 * (STEP / 4 + bytes as u64));
        let items = value.as_array().into_iter().flatten().enumerate();
        for (index, item) in items.take_while(|_| affords(0)).filter(|(_, item)| has_children(item)) {
            let schemas = nodes
                .iter()
                .flat_map(|node| node.first_items.get(index).into_iter().chain(&node.other_items));
            self.value(schemas.copied().collect(), item)
                .map_err(|inner| under(&index.to_string(), &inner))?;
        }
        for (key, item) in value.as_object().into_iter().flatten().take_while(|(key, _)| affords(key.len())) {
            self.property(&nodes, key, item).map_err(|inner| under(key, &inner))?;
        }
        Ok(())
    }

    fn property(&self, nodes: &[&Node], key: &str, value: &Value) -> Result<(), Violation> {
        let is_named = nodes.iter().any(|node| node.names.contains(key));
        if !is_named {
            let folded = fold_case(key);
            if nodes.iter().any(|node| node.folded_names.contains(&folded)) {
                return Err(Violation::new("", "it differs from a declared property only in letter case"));
            }
        }
        let is_settled = is_named || !self.strict || nodes.iter().any(|node| node.is_map);
        if is_settled && !has_children(value) {
            return Ok(());
        }
        let (mut schemas, mut is_declared) = (Vec::new(), is_settled);
        for node in nodes {
            let matching = node.patterned.iter().filter(|(pattern, _)| pattern.is_match(key) == Some(true));
            let own: Vec<_> =
                matching.map(|(_, schema)| schema).chain(node.properties.get(key)).copied().collect();
            is_declared |= !own.is_empty();
            schemas.extend(if own.is_empty() { &node.other_properties } else { &own });
        }
        if !is_declared && nodes.iter().any(|node| node.is_object) {
            return Err(Violation::new("", "the schema does not declare it, and `strict` is on"));
        }
        self.value(schemas, value)
    }

    fn applicable(&self, mut pending: Vec<usize>) -> Vec<&Node> {
        let mut seen = BTreeSet::new();
        while let Some(number) = pending.pop().filter(|_| spend(STEP / 4)) {
            if seen.insert(number) {
                pending.extend(&self.nodes[number].in_place);
            }
        }
        seen.into_iter().map(|number| &self.nodes[number]).collect()
    }
}

fn has_children(value: &Value) -> bool {
    value.is_array() || value.is_object()
}

fn under(key: &str, inner: &Violation) -> Violation {
    Violation::new(&format!("/{}{}", key.replace('~', "~0").replace('/', "~1"), inner.field), &inner.why)
}
