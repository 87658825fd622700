//! Every string and key of a definition. A model is shown them all.

use serde_json::Value;

#[derive(Clone, Copy)]
pub(super) struct Field<'p, 't> {
    pub pointer: &'p str,
    pub text: &'t str,
    /// Whether this is the name of something that the model is asked to fill in.
    pub names_argument: bool,
}

pub(super) fn each<'t>(definition: &'t Value, visit: &mut impl FnMut(Field<'_, 't>)) {
    walk(definition, &mut String::new(), visit);
}

fn walk<'t>(value: &'t Value, pointer: &mut String, visit: &mut impl FnMut(Field<'_, 't>)) {
    let parent = pointer.len();
    match value {
        Value::String(text) => visit(Field { pointer, text, names_argument: false }),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                pointer.push('/');
                pointer.push_str(&index.to_string());
                walk(item, pointer, visit);
                pointer.truncate(parent);
            }
        }
        Value::Object(map) => {
            let names_argument = pointer.starts_with("/inputSchema/") && pointer.ends_with("/properties");
            for (key, item) in map {
                pointer.push('/');
                pointer.push_str(&key.replace('~', "~0").replace('/', "~1"));
                visit(Field { pointer, text: key, names_argument });
                walk(item, pointer, visit);
                pointer.truncate(parent);
            }
        }
        _ => {}
    }
}
