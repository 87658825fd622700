//! Digests of a definition that leave out what carries no meaning, such as the order of a set.

use ring::digest::{Context, SHA256};
use serde_json::Value;

use super::canonical;
use crate::contract::KeywordValue;

type Digest = Vec<u8>;

/// All that a definition says, in whatever order its sets are written.
pub(super) fn content(definition: &Value) -> Digest {
    digest(definition, Place::Definition, true)
}

/// How an item is called and what it returns: its content without what only describes it.
pub(super) fn interface(definition: &Value) -> Digest {
    // Instructions are nothing but description.
    if definition.is_string() { Digest::new() } else { digest(definition, Place::Definition, false) }
}

/// What a value is, by where it stands. A property may be named `description` or `required`.
#[derive(Clone, Copy)]
enum Place {
    Definition,
    Annotations,
    Meta,
    /// A schema, or a list of them whose order counts.
    Schema,
    /// Schemas in any order. A prompt's arguments are read the same way.
    Schemas,
    /// Schemas, or sets of property names, by name.
    Named,
    Set,
    Data,
}

impl Place {
    fn only_describes(self, key: &str) -> bool {
        match self {
            Self::Definition => matches!(key, "description" | "title" | "icons" | "_meta"),
            Self::Annotations => key == "title",
            Self::Schema | Self::Schemas => {
                matches!(key, "description" | "title" | "$comment" | "examples" | "example")
            }
            Self::Meta | Self::Named | Self::Set | Self::Data => false,
        }
    }

    fn of_member(self, object: &Value, key: &str) -> Self {
        match (self, key) {
            (Self::Definition, "inputSchema" | "outputSchema") => Self::Schema,
            (Self::Definition, "arguments") | (Self::Named, _) => Self::Schemas,
            (Self::Definition, "annotations") => Self::Annotations,
            (Self::Annotations, "audience") | (Self::Meta, "tags") => Self::Set,
            (Self::Definition, "_meta") | (Self::Meta, _) => Self::Meta,
            (Self::Schema | Self::Schemas, _) => match (key, KeywordValue::of(key)) {
                ("required" | "enum" | "type" | "examples", _) => Self::Set,
                ("default", _) if object["uniqueItems"] == true => Self::Set,
                ("allOf" | "anyOf" | "oneOf", _) => Self::Schemas,
                ("dependentRequired", _) | (_, KeywordValue::NamedSchemas) => Self::Named,
                (_, KeywordValue::Schemas) => Self::Schema,
                _ => Self::Data,
            },
            _ => Self::Data,
        }
    }
}

fn digest(value: &Value, place: Place, with_descriptions: bool) -> Digest {
    let (tag, parts) = match value {
        Value::Object(members) => {
            let kept = members.iter().filter(|(key, _)| with_descriptions || !place.only_describes(key));
            let member = |(key, member): (&String, &Value)| {
                let inner = digest(member, place.of_member(value, key), with_descriptions);
                hash(b':', &[inner, key.as_bytes().to_vec()])
            };
            (b'{', sorted(kept.map(member).collect()))
        }
        Value::Array(items) => {
            let each = |place| items.iter().map(|item| digest(item, place, with_descriptions)).collect();
            let parts = match place {
                Place::Schemas => sorted(each(Place::Schema)),
                Place::Set => sorted(each(Place::Data)),
                Place::Schema => each(Place::Schema),
                _ => each(Place::Data),
            };
            (b'[', parts)
        }
        _ => (b'=', vec![canonical(value).into_bytes()]),
    };
    hash(tag, &parts)
}

fn sorted(mut parts: Vec<Digest>) -> Vec<Digest> {
    parts.sort_unstable();
    parts
}

/// Every part but the last is a digest, of fixed length, so no two lists of parts run together alike.
fn hash(tag: u8, parts: &[Digest]) -> Digest {
    let mut context = Context::new(&SHA256);
    context.update(&[tag]);
    parts.iter().for_each(|part| context.update(part));
    context.finish().as_ref().to_vec()
}
