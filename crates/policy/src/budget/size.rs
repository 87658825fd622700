//! How many bytes of a result count.

use serde_json::Value;

/// Hosts hand media to a model as media, at a cost that does not follow the length of the base64.
const MEDIA_BYTES: usize = 256 * super::BYTES_PER_TOKEN;

/// How to count an object that looks like an image or audio block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Media {
    Text,
    Fixed,
}

impl Media {
    /// Some servers repeat their blocks in `structuredContent`. Any other base64 there is text.
    pub fn in_structured(structured: &Value, blocks: &[Value]) -> Self {
        let mut originals = blocks.iter().filter_map(media_of_block);
        if only_repeats(structured, &mut originals) { Self::Fixed } else { Self::Text }
    }

    fn data(self, value: &Value) -> Option<&str> {
        if self == Self::Text {
            return None;
        }
        let is_media = |kind: &str| matches!(kind, "image" | "audio");
        let data = match value.get("type") {
            Some(kind) => is_media(kind.as_str()?).then(|| value.get("data"))?,
            None => {
                is_media(value.get("mimeType")?.as_str()?.split('/').next()?).then(|| value.get("blob"))?
            }
        };
        data?.as_str().filter(|data| is_base64(data))
    }
}

pub(super) fn of(value: &Value, media: Media) -> usize {
    if let Some(data) = media.data(value) {
        return of(value, Media::Text) - data.len() + MEDIA_BYTES;
    }
    match value {
        Value::Null | Value::Bool(_) => 5,
        Value::Number(number) => number.as_str().len(),
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 2 + items.iter().map(|item| of(item, media) + 1).sum::<usize>(),
        Value::Object(map) => {
            2 + map.iter().map(|(key, value)| of_key(key) + of(value, media)).sum::<usize>()
        }
    }
}

pub(super) fn of_key(key: &str) -> usize {
    key.len() + r#""":,"#.len()
}

pub(super) fn of_block(block: &Value) -> usize {
    let size = of(block, Media::Text) + 1;
    media_of_block(block).map_or(size, |data| size - data.len() + MEDIA_BYTES)
}

fn media_of_block(block: &Value) -> Option<&str> {
    match inner(block) {
        Some(key) => media_of_block(&block[key]),
        None => Media::Fixed.data(block),
    }
}

/// The field in which a prompt's message or an embedded resource wraps its text or data.
pub(super) fn inner(block: &Value) -> Option<&'static str> {
    let key = match block.get("type") {
        Some(kind) => (kind == "resource").then_some("resource")?,
        None => block.get("role").map(|_| "content")?,
    };
    block[key].is_object().then_some(key)
}

fn only_repeats<'a>(value: &Value, originals: &mut impl Iterator<Item = &'a str>) -> bool {
    match (Media::Fixed.data(value), value) {
        (Some(data), _) => originals.any(|original| original == data),
        (_, Value::Array(items)) => items.iter().all(|item| only_repeats(item, originals)),
        (_, Value::Object(map)) => map.values().all(|field| only_repeats(field, originals)),
        _ => true,
    }
}

fn is_base64(data: &str) -> bool {
    let alphabet =
        [b'a'..=b'z', b'A'..=b'Z', b'/'..=b'9', b'+'..=b'+', b'='..=b'=', b'\n'..=b'\n', b'\r'..=b'\r'];
    crate::ascii::all_in(data.as_bytes(), &alphabet)
}
