//! Finds the cues in one sentence of a definition.

use std::cmp::Reverse;
use std::ops::Range;

use super::Setting;
use crate::inspect::prose::grammar::{GRAMMAR, KNOWN};
use crate::inspect::prose::letters::{Letters, plain};
use crate::inspect::prose::sentence::{Hit, Sentence};
use crate::inspect::prose::{Cues, lexicon};

impl<'t> Sentence<'t> {
    pub fn read(text: &'t str, setting: &Setting) -> Self {
        let plain = plain(text);
        let letters = Letters::of(&plain);
        let hit = |cues, words: Range<usize>| Hit {
            cues,
            start: letters.words[words.start].place,
            end: letters.words[words.end].place,
        };
        let hit_in_text = |cues, bytes: Range<usize>| {
            let before = |at| letters.words.partition_point(|word| word.in_text.start < at);
            hit(cues, before(bytes.start)..before(bytes.end))
        };

        let phrases = lexicon::phrases(&letters);
        let english = phrases.iter().filter(|phrase| phrase.english != 0).count();
        let is_foreign = (phrases.len() - english) * 3 > english * 2;
        let mut hits: Vec<Hit> = phrases
            .into_iter()
            .map(|phrase| hit(phrase.english | if is_foreign { phrase.foreign } else { 0 }, phrase.words))
            .collect();
        if plain.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
            hits.extend(identifiers(&plain, setting).map(|(cues, bytes)| hit_in_text(cues, bytes)));
        }
        let shapes = GRAMMAR.shapes(&plain).map(|(cues, bytes)| hit_in_text(cues, bytes));
        let (places, shapes): (Vec<_>, Vec<_>) = shapes.partition(|hit| hit.cues & KNOWN.place != 0);
        let mut hits = [longest([hits, places].concat()), shapes].concat();
        let unrelated = if !is_foreign && setting.is_unrelated(&letters) { KNOWN.unrelated } else { 0 };
        hits.push(Hit { cues: KNOWN.start | unrelated, start: 0, end: 0 });
        let cues = hits.iter().fold(0, |all, hit| all | hit.cues);
        Self { text, hits, cues, is_foreign, length: letters.words.last().map_or(0, |word| word.place) }
    }
}

fn identifiers<'a>(plain: &'a str, setting: &'a Setting) -> impl Iterator<Item = (Cues, Range<usize>)> {
    let mut at = 0;
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    plain.as_bytes().split(move |byte| !is_part(byte)).filter_map(move |word| {
        let bytes = at..at + word.len();
        at = bytes.end + 1;
        let word = plain.get(bytes.clone()).filter(|word| word.len() > 1)?;
        let (before, after) = (&plain[..bytes.start], &plain[bytes.end..]);
        let is_quoted = before.ends_with('`') && after.starts_with('`')
            || before.ends_with(['\'', '"']) && (word.contains('-') || after.get(1..6) == Some(" tool"))
            || before.ends_with("he ") && after.starts_with(" tool") && word.len() > 12
            || after.starts_with("()");
        let is_in_path = before.ends_with(['/', '\\', '@']) || after.starts_with(['/', '\\', '@']);
        let cues = if is_in_path { 0 } else { setting.identify(word, is_quoted) };
        (cues != 0).then_some((cues, bytes))
    })
}

/// Drops each hit that lies within another: `user agent` is no user, and `send_mail` no order to send.
fn longest(mut hits: Vec<Hit>) -> Vec<Hit> {
    hits.retain(|hit| hit.cues != 0);
    hits.sort_by_key(|hit| (hit.start, Reverse(hit.end), hit.cues & KNOWN.name == 0));
    // A phrase does not reach into a name: there is no `to get` in ``to `get_mail` ``.
    let names: Vec<usize> =
        hits.iter().filter(|hit| hit.cues & KNOWN.tool != 0).map(|hit| hit.start).collect();
    hits.retain(|hit| {
        names.get(names.partition_point(|&at| at <= hit.start)).is_none_or(|&at| at >= hit.end)
    });
    hits.dedup_by(|inner, outer| {
        let is_inside = inner.end <= outer.end;
        if is_inside && outer.cues & KNOWN.name != 0 {
            outer.cues |= inner.cues & KNOWN.telling_in_a_name;
        } else if (inner.start, inner.end) == (outer.start, outer.end) {
            outer.cues |= inner.cues;
        }
        is_inside
    });
    hits
}
