//! Holds the result of `tools/call`, `resources/read` or `prompts/get` to a number of tokens.

mod size;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use size::Media;

/// This is the usual rule of thumb for English and code. No tokenizer is right for every model.
pub(crate) const BYTES_PER_TOKEN: usize = 4;

/// Starts the mark that ends a text which was cut.
pub const CUT_MARK: &str = "[mcp-verify:cut";

/// Where each kind of result keeps its blocks.
const LISTS: [&str; 3] = ["content", "contents", "messages"];
const STRUCTURED: &str = "structuredContent";

/// What [`cut`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Cut {
    /// The result is within the limit, and unchanged.
    Fits,
    /// Its text now ends early, in a mark. Apart from that mark, it is within the limit.
    Shortened,
    /// Its bulk is not text, but `structuredContent`, a file or `_meta`, where a reader would not see a cut. Discard the result.
    Impossible,
}

/// An estimate: a quarter of the bytes of compact, unescaped JSON. Of the blocks and
/// `structuredContent`, which repeat each other, only the larger counts. The data of an image or
/// audio block counts as 256.
pub fn tokens(result: &Value) -> u64 {
    Sizes::of(result).tokens()
}

/// Ends the result's text where it passes the limit, with a mark that holds `reason`, such as `to 100 tokens`.
///
/// Nothing but text is ever cut, since a part of anything else would look whole. The exception is a failure,
/// whose cause matters more than its details: it loses its `structuredContent` or `data` first.
pub fn cut(result: &mut Value, limit: u64, reason: &str) -> Cut {
    let mut sizes = Sizes::of(result);
    if sizes.tokens() <= limit {
        return Cut::Fits;
    }
    let limit_bytes = usize::try_from(limit).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN);
    let mark = format!("\n{CUT_MARK} {reason}]");
    let is_protocol_error = result["code"].is_number() && result["message"].is_string();
    if is_protocol_error || result["isError"] == true {
        demote_details(result, if is_protocol_error { "data" } else { STRUCTURED });
        sizes = Sizes::of(result);
        if sizes.tokens() <= limit {
            return Cut::Shortened;
        }
    }
    let excess = (sizes.rest + sizes.blocks).saturating_sub(limit_bytes);
    let is_cut = match sizes.list.and_then(|list| result.get_mut(list)) {
        _ if sizes.rest + sizes.structured > limit_bytes && !is_protocol_error => false,
        Some(Value::Array(blocks)) => cut_blocks(blocks, excess, &mark),
        _ => result.get_mut("message").is_some_and(|message| cut_text(message, excess, &mark)),
    };
    if is_cut { Cut::Shortened } else { Cut::Impossible }
}

/// Moves a failure's structured details to the end of its text, where they can be cut.
pub fn demote_details(failure: &mut Value, key: &str) {
    let Some(details) = failure.as_object_mut().and_then(|fields| fields.shift_remove(key)) else { return };
    if key != STRUCTURED
        && let Some(Value::String(message)) = failure.get_mut("message")
    {
        return message.push_str(&format!("\n{details}"));
    }
    let mut blocks = if let Value::Array(blocks) = failure["content"].take() { blocks } else { Vec::new() };
    let is_copy = |text: &str| serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == details);
    if !blocks.iter().any(|block| block["text"].as_str().is_some_and(is_copy)) {
        blocks.push(json!({"type": "text", "text": details.to_string()}));
    }
    failure["content"] = blocks.into();
}

/// The sizes of a result's parts, in bytes.
struct Sizes {
    list: Option<&'static str>,
    blocks: usize,
    structured: usize,
    rest: usize,
}

impl Sizes {
    fn tokens(&self) -> u64 {
        (self.rest + self.blocks.max(self.structured)).div_ceil(BYTES_PER_TOKEN) as u64
    }

    fn of(result: &Value) -> Self {
        let list = LISTS.into_iter().find(|list| result[list].is_array());
        let blocks = list.and_then(|list| result[list].as_array()).map_or(&[][..], Vec::as_slice);
        let media = Media::in_structured(&result[STRUCTURED], blocks);
        let field = |(key, value): (&String, &Value)| {
            let is_apart = key == STRUCTURED || Some(key.as_str()) == list;
            size::of_key(key) + if is_apart { 2 } else { size::of(value, Media::Text) }
        };
        Self {
            list,
            blocks: blocks.iter().map(size::of_block).sum(),
            structured: result.get(STRUCTURED).map_or(0, |value| size::of(value, media)),
            rest: result
                .as_object()
                .map_or_else(|| size::of(result, Media::Text), |map| map.iter().map(field).sum()),
        }
    }
}

/// Takes `excess` bytes off the end of the blocks' text, so that what is left has no holes. Other blocks stay.
fn cut_blocks(blocks: &mut Vec<Value>, mut excess: usize, mark: &str) -> bool {
    for last in (0..blocks.len()).rev() {
        let size = size::of_block(&blocks[last]);
        let Some(text) = text_of(&mut blocks[last]) else { continue };
        if cut_text(text, excess, mark) {
            let mut later = blocks.split_off(last + 1);
            later.retain_mut(|block| text_of(block).is_none());
            blocks.append(&mut later);
            return true;
        }
        excess = excess.saturating_sub(size);
    }
    false
}

/// Returns false, and changes nothing, if the text is shorter than `excess`.
fn cut_text(text: &mut Value, excess: usize, mark: &str) -> bool {
    let Value::String(text) = text else { return false };
    let Some(kept) = text.len().checked_sub(excess) else { return false };
    text.truncate(text.floor_char_boundary(kept));
    text.push_str(mark);
    true
}

fn text_of(block: &mut Value) -> Option<&mut Value> {
    match size::inner(block) {
        Some(key) => text_of(&mut block[key]),
        None => block.get_mut("text").filter(|text| text.is_string()),
    }
}
