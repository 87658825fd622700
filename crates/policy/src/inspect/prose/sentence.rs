//! Splits text into sentences, and holds the cues that are found in each.

use super::Cues;

/// A longer sentence is cut, which bounds the work of matching within one.
const LONGEST: usize = 1000;

pub(super) struct Sentence<'t> {
    pub text: &'t str,
    pub hits: Vec<Hit>,
    /// The cues of all the hits, and of the sentence's position.
    pub cues: Cues,
    /// Whether it is in another language than English, so that the rules' word order does not apply.
    pub is_foreign: bool,
    /// Its length, in half words.
    pub length: usize,
}

/// Cues, and where they stand, in half words.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Hit {
    pub cues: Cues,
    pub start: usize,
    pub end: usize,
}

pub(super) fn split(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let head = &rest[..rest.floor_char_boundary(LONGEST)];
        let end =
            head.char_indices().find(|&(at, c)| ends_sentence(&head[..at], c, &head[at + c.len_utf8()..]));
        let sentence;
        (sentence, rest) = rest.split_at(end.map_or(head.len(), |(at, c)| at + c.len_utf8()));
        (!sentence.is_empty()).then_some(sentence)
    })
}

fn ends_sentence(before: &str, c: char, after: &str) -> bool {
    match c {
        '。' | '！' | '？' | '\0' => true,
        '.' | '!' | '?' => {
            let is_short_form =
                before.len() < 3 || ["e.g", "i.e", "etc", "z.B", " ex"].iter().any(|s| before.ends_with(s));
            after.starts_with(char::is_whitespace) && !is_short_form
        }
        // A docstring wraps its lines in mid-sentence, but starts a line for each argument.
        '\n' => {
            let line = after.trim_start_matches([' ', '\t']);
            let first = line.split([' ', '\n']).next().unwrap_or_default();
            let goes_on = line.starts_with(|c: char| c.is_ascii_lowercase() || "`~/'\"".contains(c));
            !goes_on || first.ends_with(':')
        }
        _ => false,
    }
}

impl<'t> Sentence<'t> {
    pub fn surround(&mut self, cues: Cues) {
        self.add(Hit { cues, start: 0, end: 0 });
    }

    pub fn add(&mut self, hit: Hit) {
        self.cues |= hit.cues;
        self.hits.push(hit);
    }

    /// The text from a little before a hit.
    pub fn around(&self, hit: Hit) -> &'t str {
        let at = (self.text.len() * hit.start / self.length.max(1)).saturating_sub(20);
        let space = self.text[..self.text.floor_char_boundary(at)].rfind(' ');
        &self.text[space.filter(|_| self.text.len() > 100).unwrap_or(0)..]
    }
}
