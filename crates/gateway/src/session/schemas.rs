//! A tool's schemas, before and after compiling. A server decides how long a compile takes, so the session
//! only asks for one, with a [`Job`](super::Job).

use mcp_verify_policy::contract::Schema;
use serde_json::Value;

use crate::Rules;

/// All that is needed to compile one tool's schemas.
pub(crate) struct SchemaSource {
    pub tool: String,
    input: Value,
    output: Value,
    is_strict: bool,
    /// Whether the operator has a schema of their own, which stands in if the server's cannot be used.
    has_own_input: bool,
    pub has_own_output: bool,
}

/// The schemas that a server declares for a tool.
pub(crate) struct Schemas {
    pub input: Option<Schema>,
    pub output: Option<Schema>,
}

impl SchemaSource {
    pub fn new(tool: &str, definition: &Value, rules: &Rules) -> Self {
        let own = rules.contracts.get(tool);
        Self {
            tool: tool.into(),
            input: definition["inputSchema"].clone(),
            output: definition["outputSchema"].clone(),
            is_strict: rules.strict,
            has_own_input: own.is_some_and(|own| own.input.is_some()),
            has_own_output: own.is_some_and(|own| own.output.is_some()),
        }
    }

    pub fn is_for(&self, definition: &Value) -> bool {
        self.input == definition["inputSchema"] && self.output == definition["outputSchema"]
    }

    /// Whether the tool takes an argument of this name. One that lists no arguments may take any.
    pub fn declares(&self, argument: &str) -> bool {
        self.input["properties"].as_object().is_none_or(|declared| declared.contains_key(argument))
    }

    /// Compiles both schemas. One that cannot be used is left out if the operator has one in its place.
    pub fn compile(&self) -> Result<Schemas, String> {
        let usable = |which, schema, has_own| {
            compile(which, schema, self.is_strict).or_else(|why| if has_own { Ok(None) } else { Err(why) })
        };
        let input = usable("inputSchema", &self.input, self.has_own_input)?;
        let output = usable("outputSchema", &self.output, self.has_own_output)?;
        Ok(Schemas { input, output: output.map(Schema::allowing_any_case) })
    }

    /// Returns why the output schema cannot be used, if it cannot.
    pub fn check_output(&self) -> Option<String> {
        compile("outputSchema", &self.output, false).err()
    }
}

fn compile(which: &str, schema: &Value, strict: bool) -> Result<Option<Schema>, String> {
    let compiled = (!schema.is_null()).then(|| Schema::compile(schema, strict)).transpose();
    compiled.map_err(|cause| format!("its {which} cannot be used: {cause}"))
}
