//! Takes a schema apart into numbered subschemas, and writes the copy that the validator gets.
//! The copy is in draft 2020-12, whichever dialects the schema is written in.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::InvalidSchema;
use super::cost::Cost;
use super::dialect::{Dialect, is_in};
use super::pattern::{Pattern, Patterns};
use super::references::References;
use crate::fold_case;

/// Our keyword for the `if` before each subschema, which charges the meter.
pub(super) const VISIT: &str = "x-visit";
/// Our keyword that replaces `pattern`.
pub(super) const PATTERN: &str = "x-pattern";
/// Our keyword that replaces `uniqueItems`.
pub(super) const UNIQUE: &str = "x-unique";

/// The most subschemas. The largest schemas of real tools have about a thousand.
const MAX_NODES: usize = 5_000;

/// The longest chain of subschemas that apply to one value through one another. Real ones reach about ten.
const MAX_CHAIN: usize = 64;

/// The assertions that hold no subschema. Whatever is not named in this file is left out of the copy.
const PLAIN_ASSERTIONS: &str = "type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength \
    minLength maxItems minItems maxContains minContains maxProperties minProperties required \
    dependentRequired";

/// What is known of one subschema. Numbers are those of other subschemas, and the root is 0.
#[derive(Debug, Default)]
pub(super) struct Node {
    /// The subschemas that may apply to the same value.
    pub in_place: Vec<usize>,
    pub properties: HashMap<String, usize>,
    pub patterned: Vec<(Arc<Pattern>, usize)>,
    pub other_properties: Vec<usize>,
    pub first_items: Vec<usize>,
    pub other_items: Vec<usize>,
    /// The properties that it mentions, as written and with their case folded.
    pub names: HashSet<String>,
    pub folded_names: HashSet<String>,
    pub is_object: bool,
    /// Whether its keys are data, so that any is declared.
    pub is_map: bool,
    pub pattern: Option<Arc<Pattern>>,
    pub cost: Cost,
}

struct Flattener<'a> {
    references: References<'a>,
    patterns: Patterns,
    found: Vec<&'a Value>,
    numbers: HashMap<*const Value, usize>,
}

pub(super) fn flatten(root: &Value, dialect: Dialect) -> Result<(Vec<Node>, Value), InvalidSchema> {
    let (references, patterns) = (References::of(root, dialect), Patterns::default());
    let mut flattener = Flattener { references, patterns, found: Vec::new(), numbers: HashMap::new() };
    flattener.number(root);
    let (mut nodes, mut copies) = (Vec::new(), Map::new());
    while let Some(&schema) = flattener.found.get(nodes.len()) {
        if flattener.found.len() > MAX_NODES {
            return Err(InvalidSchema(format!("it has more than {MAX_NODES} subschemas")));
        }
        let (node, copy) = flattener.read(schema, nodes.len())?;
        copies.insert(nodes.len().to_string(), json!({"if": {VISIT: nodes.len()}, "then": copy}));
        nodes.push(node);
    }
    let mut lengths = vec![None; nodes.len()];
    if (0..nodes.len()).any(|start| chain(&nodes, start, MAX_CHAIN, &mut lengths).is_none()) {
        return Err(InvalidSchema(format!(
            "its $refs go in a circle, or through more than {MAX_CHAIN} subschemas"
        )));
    }
    Ok((nodes, json!({"$ref": address(0), "definitions": copies})))
}

fn address(number: usize) -> Value {
    format!("#/definitions/{number}").into()
}

/// The keyword of draft 2020-12 that says what this one says, or `None` if it asserts nothing.
///
/// The older forms are read in every dialect, because generators write them without naming theirs.
fn modern_keyword<'k>(schema: &Value, dialect: Dialect, keyword: &'k str) -> Option<&'k str> {
    Some(match (keyword, &schema[keyword]) {
        // Go and Java write a field that is not set as null.
        (_, Value::Null) if keyword != "const" => return None,
        ("items", Value::Array(_))
            if dialect.reads(schema, "prefixItems") && schema["prefixItems"].is_array() =>
        {
            return None;
        }
        ("items" | "prefixItems", Value::Array(items)) if items.is_empty() => return None,
        ("items", Value::Array(_)) => "prefixItems",
        ("additionalItems", _) => schema["items"].is_array().then_some("items")?,
        ("minimum", _) if schema["exclusiveMinimum"] == true => "exclusiveMinimum",
        ("maximum", _) if schema["exclusiveMaximum"] == true => "exclusiveMaximum",
        // Hand-written schemas often mark a property itself as `required`, as draft-03 did.
        ("exclusiveMinimum" | "exclusiveMaximum" | "required", Value::Bool(_)) => return None,
        _ => keyword,
    })
}

/// The validator refuses a list of names that repeats one, though its meaning is plain.
fn without_repeats(names: &[Value]) -> Value {
    let mut seen = HashSet::new();
    names.iter().filter(|name| name.as_str().is_none_or(|name| seen.insert(name))).cloned().collect()
}

/// The longest chain from `start`, unless it is longer than `room`.
fn chain(nodes: &[Node], start: usize, room: usize, lengths: &mut [Option<usize>]) -> Option<usize> {
    if lengths[start].is_none() {
        let (mut longest, room) = (0, room.checked_sub(1)?);
        for &next in &nodes[start].in_place {
            longest = longest.max(chain(nodes, next, room, lengths)?);
        }
        lengths[start] = Some(longest + 1);
    }
    lengths[start].filter(|length| *length <= room)
}

impl<'a> Flattener<'a> {
    fn read(&mut self, schema: &'a Value, number: usize) -> Result<(Node, Value), InvalidSchema> {
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Bool(_) => return Ok((Node::default(), schema.clone())),
            _ => return Err(InvalidSchema(format!("a schema is an object or a boolean, not {schema}"))),
        };
        let dialect = self.references.dialect(schema);
        let (mut node, mut copy, mut targets) = (Node::default(), Map::new(), Vec::new());
        for (keyword, value) in keywords.iter().filter(|(keyword, _)| dialect.reads(schema, keyword)) {
            match (modern_keyword(schema, dialect, keyword), value) {
                (None, _) => {}
                (Some("pattern"), Value::String(pattern)) => {
                    node.pattern = Some(self.patterns.compile(pattern)?);
                    copy.insert(PATTERN.into(), number.into());
                }
                (Some("uniqueItems"), Value::Bool(is_wanted)) => {
                    copy.extend(is_wanted.then(|| (UNIQUE.into(), number.into())));
                }
                (Some(keyword @ ("$ref" | "$dynamicRef" | "$recursiveRef")), _) => {
                    targets.push(self.references.target(schema, keyword)?);
                }
                (Some(keyword), _) => {
                    let copied = self.keyword(&mut node, schema, keyword, value)?;
                    copy.extend(copied.map(|copied| (keyword.into(), copied)));
                }
            }
        }
        // A schema may have two kinds of reference, and the copy has one `$ref`.
        for target in targets {
            let target = self.number(target);
            node.in_place.push(target);
            if let Some(earlier) = copy.insert("$ref".into(), address(target))
                && let Value::Array(all) = copy.entry("allOf").or_insert(json!([]))
            {
                all.push(json!({"$ref": earlier}));
            }
        }
        let required = copy.get("required").and_then(Value::as_array).into_iter().flatten();
        node.names = required
            .filter_map(Value::as_str)
            .map(String::from)
            .chain(node.properties.keys().cloned())
            .collect();
        node.folded_names = node.names.iter().map(|name| fold_case(name)).collect();
        let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
        node.is_object = keywords.contains_key("properties") || types.iter().any(|name| name == "object");
        node.cost = Cost::of(&copy)?;
        // OpenAPI 3.0 allows null this way, and servers that are generated from it keep the keyword.
        let is_nullable = schema["nullable"] == true;
        Ok((node, if is_nullable { json!({"if": {"type": "null"}, "else": copy}) } else { copy.into() }))
    }

    /// Notes a keyword in `node`, and returns its value for the copy.
    fn keyword(
        &mut self,
        node: &mut Node,
        schema: &'a Value,
        keyword: &str,
        value: &'a Value,
    ) -> Result<Option<Value>, InvalidSchema> {
        Ok(Some(match (keyword, value) {
            ("not" | "if" | "then" | "else", _) => self.link(value, &mut node.in_place),
            ("allOf" | "anyOf" | "oneOf", Value::Array(list)) => self.links(list, &mut node.in_place),
            ("prefixItems", Value::Array(list)) => self.links(list, &mut node.first_items),
            ("items" | "unevaluatedItems" | "contains", _) => self.link(value, &mut node.other_items),
            ("propertyNames", _) => self.link(value, &mut Vec::new()),
            ("additionalProperties" | "unevaluatedProperties", _) => {
                let is_typed = value.as_object().is_some_and(|keywords| !keywords.is_empty());
                let names_none = schema["properties"].as_object().is_none_or(Map::is_empty);
                node.is_map |= is_typed || names_none && *value != false;
                self.link(value, &mut node.other_properties)
            }
            ("properties", Value::Object(map)) => {
                node.properties =
                    map.iter().map(|(name, child)| (name.clone(), self.number(child))).collect();
                self.links_by_name(map, &mut Vec::new())
            }
            ("patternProperties", Value::Object(map)) => {
                let mut copies = Map::new();
                for (source, child) in map {
                    let pattern = self.patterns.compile_for_validator(source)?;
                    // Two spellings of one pattern must not become one key.
                    let mut key = pattern.portable.clone();
                    while copies.contains_key(&key) {
                        key += "(?:)";
                    }
                    node.patterned.push((pattern, self.number(child)));
                    copies.insert(key, self.link(child, &mut Vec::new()));
                }
                copies.into()
            }
            ("dependentSchemas" | "dependencies", Value::Object(map)) => {
                self.links_by_name(map, &mut node.in_place)
            }
            ("required" | "type", Value::Array(names)) => without_repeats(names),
            ("dependentRequired", Value::Object(map)) => {
                let copy = |names: &Value| {
                    names.as_array().map_or_else(|| names.clone(), |all| without_repeats(all))
                };
                map.iter().map(|(name, names)| (name.clone(), copy(names))).collect()
            }
            (
                "allOf" | "anyOf" | "oneOf" | "prefixItems" | "properties" | "patternProperties" | "pattern"
                | "dependentSchemas" | "dependencies" | "uniqueItems",
                _,
            ) => return Err(InvalidSchema(format!("its `{keyword}` is of the wrong type"))),
            _ if is_in(PLAIN_ASSERTIONS, keyword) => value.clone(),
            _ => return Ok(None),
        }))
    }

    fn number(&mut self, schema: &'a Value) -> usize {
        *self.numbers.entry(schema).or_insert_with(|| {
            self.found.push(schema);
            self.found.len() - 1
        })
    }

    fn link(&mut self, schema: &'a Value, list: &mut Vec<usize>) -> Value {
        let number = self.number(schema);
        list.push(number);
        // The validator words its errors better when it sees a `false` in place.
        match schema {
            Value::Bool(false) => false.into(),
            _ => json!({"$ref": address(number)}),
        }
    }

    fn links(&mut self, schemas: &'a [Value], list: &mut Vec<usize>) -> Value {
        schemas.iter().map(|schema| self.link(schema, list)).collect()
    }

    /// `dependencies` mixes subschemas with lists of names.
    fn links_by_name(&mut self, schemas: &'a Map<String, Value>, list: &mut Vec<usize>) -> Value {
        let mut link = |schema: &'a Value| match schema.as_array() {
            Some(names) if names.iter().all(Value::is_string) => without_repeats(names),
            _ => self.link(schema, list),
        };
        schemas.iter().map(|(name, schema)| (name.clone(), link(schema))).collect()
    }
}
