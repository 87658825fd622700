//! Replaces ranges of a config's text, checks that nothing else changed, and records how to reverse that.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hosts::Document;

pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

/// The reverse of a splice. Its offset counts from the entry's command, so edits elsewhere do not move it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReverseSplice {
    at: isize,
    length: usize,
    old: Vec<Piece>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    Text(String),
    /// The value of a variable, which is looked up in the host's config.
    Value {
        variable: String,
    },
}

impl Splice {
    pub fn new(range: Range<usize>, text: impl Into<String>) -> Self {
        Self { range, text: text.into() }
    }
}

/// Applies splices, and fails if they changed anything but the keys `touched` of the table at `table`.
pub fn apply(
    document: &Document,
    splices: &mut [Splice],
    table: &[String],
    touched: &[&str],
) -> Result<Document> {
    let rest = |document: &Document| {
        let mut root = document.root.to_value();
        if let Some(Value::Object(table)) = table.iter().try_fold(&mut root, |value, key| value.get_mut(key))
        {
            table.retain(|key, _| !touched.contains(&&**key));
        }
        root
    };
    let edited = spliced(document, splices).context(UNUSUAL)?;
    ensure!(rest(&edited) == rest(document), UNUSUAL);
    Ok(edited)
}

const UNUSUAL: &str = "it is laid out in a way that cannot be edited safely";

/// Records the reverses of `splices`, which must be in order. `anchor` is an offset in the edited text. The
/// ranges in `values` may be secret, so only their variables' names are recorded.
pub fn reverse(
    before: &Document,
    splices: &[Splice],
    anchor: usize,
    values: &[(Range<usize>, &str)],
) -> Vec<ReverseSplice> {
    let mut shift = -anchor.cast_signed();
    let reverse = |Splice { range, text }: &Splice| {
        let at = range.start.cast_signed() + shift;
        shift += text.len().cast_signed() - range.len().cast_signed();
        let mut inside: Vec<_> = values.iter().filter(|(span, _)| range.contains(&span.start)).collect();
        inside.sort_by_key(|(span, _)| span.start);
        let (mut old, mut from) = (Vec::new(), range.start);
        for (span, variable) in inside {
            old.push(Piece::Text(before.text[from..span.start].into()));
            old.push(Piece::Value { variable: (*variable).into() });
            from = span.end;
        }
        old.push(Piece::Text(before.text[from..range.end].into()));
        ReverseSplice { at, length: text.len(), old }
    };
    splices.iter().map(reverse).collect()
}

/// Returns the original text if it has the same values as `meant`, and otherwise `meant`.
pub fn restore<'a>(
    document: &Document,
    reverses: &[ReverseSplice],
    anchor: usize,
    value_of: impl Fn(&str) -> Option<&'a str>,
    meant: Document,
) -> Document {
    let splice = |ReverseSplice { at, length, old }: &ReverseSplice| {
        let start = anchor.checked_add_signed(*at)?;
        let text = old.iter().map(|piece| match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Value { variable } => value_of(variable),
        });
        Some(Splice::new(start..start.checked_add(*length)?, text.collect::<Option<String>>()?))
    };
    let splices: Option<Vec<_>> = reverses.iter().map(splice).collect();
    let exact = splices.and_then(|mut splices| spliced(document, &mut splices));
    exact.filter(|exact| exact.root.to_value() == meant.root.to_value()).unwrap_or(meant)
}

/// Applies splices. Returns `None` unless the result parses and still has every comment.
fn spliced(document: &Document, splices: &mut [Splice]) -> Option<Document> {
    splices.sort_by_key(|splice| splice.range.start);
    let (mut text, mut from) = (String::new(), 0);
    for splice in splices {
        text.push_str(document.text.get(from..splice.range.start)?);
        text.push_str(&splice.text);
        from = splice.range.end;
    }
    text.push_str(document.text.get(from..)?);
    let edited = Document::parse(document.syntax, text).ok()?;
    comments(&edited).eq(comments(document)).then_some(edited)
}

fn comments(document: &Document) -> impl Iterator<Item = &str> {
    document.comments.iter().map(|comment| &document.text[comment.clone()])
}
