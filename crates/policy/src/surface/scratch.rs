use serde_json::Value;

/// How a pin spells the temporary folder. It is what the same server says outside a sandbox.
const PINNED: &str = "/tmp";

/// The paths of the temporary folder of one launch of a server, if it has its own. They change with
/// every launch, so a definition that names it, as the default place for output, is pinned with `/tmp`.
#[derive(Clone, Debug, Default)]
pub struct Scratch(pub Vec<String>);

impl Scratch {
    /// A key or other text as it is pinned.
    pub fn pinned_text(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, path| text.replace(path, PINNED))
    }

    /// A definition as it is pinned.
    pub fn pinned(&self, definition: &Value) -> Value {
        match definition {
            Value::String(text) => self.pinned_text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.pinned(item)).collect(),
            Value::Object(fields) => fields.iter().map(|(name, field)| (name, self.pinned(field))).collect(),
            other => other.clone(),
        }
    }
}
