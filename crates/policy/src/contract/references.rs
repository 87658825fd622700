//! Resolves references within one document. Nothing is ever fetched.

use std::collections::HashMap;
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::InvalidSchema;
use super::dialect::{Dialect, KeywordValue};

/// Every address in a schema copies the `$id` that it is under.
const MAX_ID: usize = 512;

/// The name under which `$recursiveAnchor` is kept among the dynamic anchors. No anchor can have it.
const RECURSIVE: &str = "";

pub(super) struct References<'a> {
    named: HashMap<Url, &'a Value>,
    /// The scope of each object that may be a schema, by its address in memory.
    scopes: HashMap<*const Value, Scope>,
    dynamic: HashMap<&'a str, DynamicAnchor<'a>>,
    root: &'a Value,
    /// The scope within the root.
    outermost: Scope,
}

/// The schemas that declare one dynamic anchor.
#[derive(Clone, Copy, Default)]
struct DynamicAnchor<'a> {
    count: usize,
    in_root_resource: Option<&'a Value>,
}

/// What a schema inherits from those around it.
#[derive(Clone)]
struct Scope {
    base: Rc<Url>,
    dialect: Dialect,
}

impl<'a> References<'a> {
    pub fn of(root: &'a Value, dialect: Dialect) -> Self {
        let base = Url::parse("schema:///").expect("a literal URL");
        let named = HashMap::from([(base.clone(), root)]);
        let outermost = Scope { base: base.into(), dialect };
        let mut references = Self {
            named,
            scopes: HashMap::new(),
            dynamic: HashMap::new(),
            root,
            outermost: outermost.clone(),
        };
        references.index(root, &outermost, true);
        references
    }

    pub fn dialect(&self, schema: &Value) -> Dialect {
        self.scope(schema).dialect
    }

    /// What the `$ref`, `$dynamicRef` or `$recursiveRef` of `schema` points to.
    pub fn target(&self, schema: &Value, keyword: &str) -> Result<&'a Value, InvalidSchema> {
        let reference = &schema[keyword];
        let missing =
            || InvalidSchema(format!("a {keyword} points to nothing inside the schema: {reference}"));
        let url = reference.as_str().and_then(|text| self.scope(schema).base.join(text).ok());
        let url = url.ok_or_else(missing)?;
        let target = self.find(&url).ok_or_else(missing)?;
        let anchor = url.fragment().unwrap_or(RECURSIVE);
        if keyword == "$ref" || dynamic_anchor(target, self.dialect(target)) != Some(anchor) {
            return Ok(target);
        }
        // The outermost resource with the anchor wins. Unless that is the root's, or there is only
        // one, it depends on the way by which a check came here.
        let declared = self.dynamic.get(anchor).copied().unwrap_or_default();
        match declared.in_root_resource {
            Some(outermost) => Ok(outermost),
            None if declared.count <= 1 => Ok(target),
            None => Err(InvalidSchema(format!("a {keyword} with several possible targets is not supported"))),
        }
    }

    fn scope(&self, schema: &Value) -> &Scope {
        self.scopes.get(&std::ptr::from_ref(schema)).unwrap_or(&self.outermost)
    }

    fn find(&self, url: &Url) -> Option<&'a Value> {
        let pointer = percent_decode_str(url.fragment().unwrap_or_default()).decode_utf8().ok()?;
        if pointer.is_empty() || pointer.starts_with('/') {
            self.named.get(&document(url))?.pointer(&pointer)
        } else {
            self.named.get(url).copied()
        }
    }

    /// A pointer may lead into an unknown keyword, such as OpenAPI's `components`, so those are
    /// walked too. Only what `is_schema` by its place can name itself.
    fn index(&mut self, value: &'a Value, outer: &Scope, is_schema: bool) {
        if let Value::Array(items) = value {
            items.iter().for_each(|item| self.index(item, outer, is_schema));
        }
        let Value::Object(keywords) = value else { return };
        let scope = if is_schema { self.enter(value, outer) } else { outer.clone() };
        for (keyword, inner) in keywords {
            match (KeywordValue::of(keyword), inner) {
                (KeywordValue::Data, _) if is_schema => {}
                (KeywordValue::NamedSchemas, Value::Object(schemas)) => {
                    schemas.values().for_each(|schema| self.index(schema, &scope, is_schema));
                }
                (holds, _) => self.index(inner, &scope, is_schema && holds == KeywordValue::Schemas),
            }
        }
        self.scopes.insert(value, scope);
    }

    /// Notes the names that a schema gives itself, and returns the scope within it.
    fn enter(&mut self, schema: &'a Value, outer: &Scope) -> Scope {
        let dialect = Dialect::declared(schema).ok().flatten().unwrap_or(outer.dialect);
        let is_root = std::ptr::eq(schema, self.root);
        let text = |keyword| schema[keyword].as_str().filter(|_| is_root || dialect.reads(schema, keyword));
        let id = text(dialect.id()).and_then(|id| outer.base.join(id).ok());
        let id = id.filter(|id| id.as_str().len() <= MAX_ID);
        let own = id.as_ref().map(document);
        let base = own.clone().map_or_else(|| Rc::clone(&outer.base), Rc::new);
        let anchors =
            ["$anchor", "$dynamicAnchor"].map(|keyword| base.join(&format!("#{}", text(keyword)?)).ok());
        for name in [own, id].into_iter().chain(anchors).flatten() {
            self.named.entry(name).or_insert(schema);
        }
        if is_root {
            self.outermost = Scope { base: Rc::clone(&base), dialect };
        }
        // `$recursiveAnchor` counts only at the top of a resource.
        let is_resource = is_root || base != outer.base;
        if let Some(anchor) = dynamic_anchor(schema, dialect).filter(|name| is_resource || *name != RECURSIVE)
        {
            let declared = self.dynamic.entry(anchor).or_default();
            declared.count += 1;
            declared.in_root_resource =
                declared.in_root_resource.or((base == self.outermost.base).then_some(schema));
        }
        Scope { base, dialect }
    }
}

fn dynamic_anchor(schema: &Value, dialect: Dialect) -> Option<&str> {
    match dialect {
        Dialect::Draft2020 => schema["$dynamicAnchor"].as_str(),
        Dialect::Draft2019 => (schema["$recursiveAnchor"] == true).then_some(RECURSIVE),
        Dialect::Draft4 | Dialect::Draft7 => None,
    }
}

fn document(url: &Url) -> Url {
    let mut document = url.clone();
    document.set_fragment(None);
    document
}
