//! The schemas of one definition that the server has shown.

use std::cell::OnceCell;
use std::time::{Duration, Instant};

use mcp_verify_policy::contract::Schema;
use serde_json::Value;

use crate::Contract;

/// What one server's listings may spend on compiling. After that, only a call finds a bad schema.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Item {
    input: Value,
    output: Value,
    /// Compiled on first use, since most tools are never called.
    schemas: OnceCell<Result<Schemas, String>>,
    /// The TypeScript client compiles each `outputSchema` of a list, and loses the list if one fails.
    pub unlistable: Option<String>,
    /// Whether it is served under its pinned text, which has then been reported.
    pub is_reworded: bool,
}

pub struct Schemas {
    pub input: Option<Schema>,
    pub output: Option<Schema>,
}

impl Item {
    pub fn new(definition: &Value, spent: &mut Duration) -> Self {
        let (input, output) = (definition["inputSchema"].clone(), definition["outputSchema"].clone());
        let start = Instant::now();
        let unlistable = if *spent < PATIENCE { compile("outputSchema", &output, false).err() } else { None };
        *spent += start.elapsed();
        Self { input, output, schemas: OnceCell::new(), unlistable, is_reworded: false }
    }

    /// Whether the tool takes an argument of this name. One that lists no arguments may take any.
    pub fn declares(&self, argument: &str) -> bool {
        self.input["properties"].as_object().is_none_or(|declared| declared.contains_key(argument))
    }

    pub fn is_for(&self, definition: &Value) -> bool {
        self.input == definition["inputSchema"] && self.output == definition["outputSchema"]
    }

    /// The server's schemas. One that cannot be used is left out if the operator has one in its place.
    pub fn schemas(&self, strict: bool, own: Option<&Contract>) -> Result<&Schemas, &String> {
        let usable = |which, schema, replacement: Option<&Schema>| {
            compile(which, schema, strict).or_else(|why| replacement.map(|_| None).ok_or(why))
        };
        let compile_both = || {
            let input = usable("inputSchema", &self.input, own.and_then(|own| own.input.as_ref()))?;
            let output = usable("outputSchema", &self.output, own.and_then(|own| own.output.as_ref()))?;
            Ok(Schemas { input, output: output.map(Schema::allowing_any_case) })
        };
        self.schemas.get_or_init(compile_both).as_ref()
    }
}

fn compile(which: &str, schema: &Value, strict: bool) -> Result<Option<Schema>, String> {
    let compiled = (!schema.is_null()).then(|| Schema::compile(schema, strict)).transpose();
    compiled.map_err(|cause| format!("its {which} cannot be used: {cause}"))
}
