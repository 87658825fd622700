//! The `${…}` variables of the MCPB specification.

use std::path::PathBuf;

use serde_json::Value;

/// What `${__dirname}` becomes. The config expands it at each launch.
pub const TREE: &str = "${tree}";

/// The longest argument or variable that Linux takes. A manifest could repeat a long default without end.
const MAX_BYTES: usize = 128 << 10;

/// A text of the manifest with its variables filled in.
pub struct Expansion {
    /// Usually one value. A list setting gives one for each item, and a setting with no default
    /// gives `None`.
    pub values: Option<Vec<String>>,
    pub is_list: bool,
    /// Whether it names a folder of this user's, such as `${HOME}`.
    pub is_personal: bool,
    /// Whether it comes from `user_config`, so that the user may choose another value.
    pub is_setting: bool,
}

/// `settings` is the manifest's `user_config`.
/// A variable that the specification does not define stays as written, since it may be a shell's.
pub fn expand(text: &str, settings: &Value) -> Expansion {
    let mut found = Expansion { values: None, is_list: false, is_personal: false, is_setting: false };
    let whole = text.strip_prefix("${user_config.").and_then(|rest| rest.strip_suffix('}'));
    let setting = whole.map_or(&Value::Null, |key| &settings[key]);
    found.is_list = setting["multiple"] == true || setting["default"].is_array();
    found.values = match setting["default"].as_array() {
        Some(items) => {
            found.is_setting = true;
            items.iter().map(|item| substitute(&scalar(item)?, &Value::Null, &mut found)).collect()
        }
        None => substitute(text, settings, &mut found).map(|value| vec![value]),
    };
    found
}

/// A default is expanded with no `settings`, so one setting cannot refer to another or to itself.
fn substitute(mut text: &str, settings: &Value, found: &mut Expansion) -> Option<String> {
    let mut result = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((name, after)) = rest.split_once('}')
    {
        let value = match (name, name.strip_prefix("user_config.")) {
            (_, Some(key)) => {
                found.is_setting = true;
                let default = match &settings[key]["default"] {
                    Value::Array(items) if items.len() == 1 => &items[0],
                    default => default,
                };
                substitute(&scalar(default)?, &Value::Null, found)?
            }
            ("__dirname", _) => TREE.into(),
            ("/" | "pathSeparator", _) => "/".into(),
            ("HOME" | "DESKTOP" | "DOCUMENTS" | "DOWNLOADS", _) => {
                found.is_personal = true;
                personal_folder(name)?.to_str()?.into()
            }
            _ => format!("${{{name}}}"),
        };
        result.extend([before, &value]);
        if result.len() > MAX_BYTES {
            return None;
        }
        text = after;
    }
    Some(result + text)
}

fn personal_folder(name: &str) -> Option<PathBuf> {
    let usual = |folder| dirs::home_dir().map(|home| home.join(folder));
    match name {
        "DESKTOP" => dirs::desktop_dir().or_else(|| usual("Desktop")),
        "DOCUMENTS" => dirs::document_dir().or_else(|| usual("Documents")),
        "DOWNLOADS" => dirs::download_dir().or_else(|| usual("Downloads")),
        _ => dirs::home_dir(),
    }
}

/// A string, number or boolean as the text that a program receives.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_is_not_repeated_beyond_what_a_program_can_be_given() {
        let settings = serde_json::json!({"a": {"default": "b".repeat(1024)}});
        let values = |times| expand(&"${user_config.a}".repeat(times), &settings).values;
        assert_eq!(values(128), Some(vec!["b".repeat(MAX_BYTES)]));
        assert_eq!(values(129), None);
    }
}
