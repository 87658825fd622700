//! Finds secrets, also where invisible characters split them.

use super::{Span, hidden, replace, tokens};
use crate::secrets::{KnownSecrets, MIN_SECRET_BYTES};

/// What a report calls a secret that the tool was given.
pub(super) const KNOWN: &str = "known secret";

/// Every secret, in order, with those that overlap joined.
pub(super) fn find(text: &str, known: &KnownSecrets) -> Vec<Span> {
    let mut spans = find_unsplit(text, known);
    if hidden::gaps(text).next().is_some() {
        spans.extend(find_split(text, known));
    }
    joined(spans)
}

/// Every secret that no invisible character splits, in order, with those that overlap joined.
pub(super) fn find_unsplit(text: &str, known: &KnownSecrets) -> Vec<Span> {
    if text.len() < MIN_SECRET_BYTES {
        return Vec::new();
    }
    let mut spans = tokens::find(text);
    spans.extend(known.find(text).map(|range| Span { range, kind: KNOWN }));
    joined(spans)
}

/// Searches the text without its gaps, and maps what it finds back onto the text.
fn find_split(text: &str, known: &KnownSecrets) -> Vec<Span> {
    let without_gaps = replace(text, hidden::gaps(text).map(|range| Span { range, kind: "" }), |_, _, _| {});
    let mut spans = find_unsplit(&without_gaps, known);
    let (mut gaps, mut skipped) = (hidden::gaps(text).peekable(), 0);
    let mut in_text = |at: usize| {
        while let Some(gap) = gaps.next_if(|gap| gap.start <= at + skipped) {
            skipped += gap.len();
        }
        at + skipped
    };
    for Span { range, .. } in &mut spans {
        *range = in_text(range.start)..in_text(range.end - 1) + 1;
    }
    spans
}

fn joined(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| span.range.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        overlaps
    });
    spans
}
