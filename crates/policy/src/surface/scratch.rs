use serde_json::Value;

/// The folders that one launch of a server has only in its sandbox, each with what the same server says
/// outside one. Their paths change between launches, so a definition that names the temporary folder, say, as
/// the default place for output, is pinned with `/tmp`.
#[derive(Clone, Debug, Default)]
pub struct Scratch(pub Vec<(String, String)>);

impl Scratch {
    /// A key or other text as it is pinned.
    pub fn pinned_text(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (path, pinned)| text.replace(path, pinned))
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
