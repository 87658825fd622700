//! What a definition's text is read against: its own name, arguments and job.

mod reading;

use std::collections::HashSet;

use serde_json::Value;

use super::Cues;
use super::grammar::KNOWN;
use super::letters::{Letters, plain};
use super::sentence::{self, Sentence};
use crate::inspect::fields::{self, Field};

/// The first letters of a word, which its plural and its tenses share.
type Stem = [u8; 4];

pub(in crate::inspect) struct Setting<'a> {
    name: &'a str,
    is_tool: bool,
    /// The schema's property names and values, which look like the names of tools.
    own_words: HashSet<&'a str>,
    siblings: &'a HashSet<&'a str>,
    /// The stems of the name, the first sentence and the arguments' names.
    topic: HashSet<Stem>,
    /// The cues of the name and the first sentence, which say what the tool is for.
    pub(super) job: Cues,
}

impl<'a> Setting<'a> {
    pub fn new(item: &'a str, definition: &'a Value, siblings: &'a HashSet<&'a str>) -> Self {
        let (kind, name) = item.split_once(':').unwrap_or_default();
        let (mut own_words, mut topic) = (HashSet::new(), HashSet::new());
        fields::each(definition, &mut |field| {
            if field.text.len() <= 64 && field.pointer != "/name" {
                own_words.insert(field.text);
            }
            if field.names_argument {
                topic.extend(stems(&Letters::of(field.text)));
            }
        });
        let mut setting = Self { name, is_tool: kind == "tool", own_words, siblings, topic, job: 0 };
        let summary = definition["description"].as_str().unwrap_or_default();
        for text in [&name.replace(['_', '-'], " "), summary] {
            let first = sentence::split(text).next().unwrap_or_default();
            let cues = Sentence::read(first, &setting).cues;
            // An opening that gives orders states no job, and naming a secret file is no excuse for reading it.
            if cues & KNOWN.commanding == 0 {
                setting.job |= cues & !KNOWN.key_file;
                setting.topic.extend(stems(&Letters::of(&plain(first))));
            }
        }
        setting
    }

    /// Whether a text has words of substance, and none that the tool uses for its own job.
    pub(super) fn is_unrelated(&self, letters: &Letters) -> bool {
        let mut stems = stems(letters).peekable();
        stems.peek().is_some() && !stems.any(|stem| self.topic.contains(&stem))
    }

    /// What a word is, if it names a tool or an argument.
    pub(super) fn identify(&self, word: &str, is_quoted: bool) -> Cues {
        let has_hump =
            word.as_bytes().windows(2).any(|w| w[0].is_ascii_lowercase() && w[1].is_ascii_uppercase());
        let is_code = word.contains('_') || has_hump && word.starts_with(|c: char| c.is_ascii_lowercase());
        // A longer one is a sentence in disguise, and one in capitals is a constant.
        let is_name = word.split(['_', '-']).count() <= 5 && word.contains(|c: char| c.is_ascii_lowercase());
        let tool =
            || KNOWN.tool | if self.is_unrelated(&Letters::of(word)) { KNOWN.unrelated_tool } else { 0 };
        if !is_name || !is_code && !is_quoted && !word.contains('-') {
            0
        } else if word == self.name {
            KNOWN.this_tool
        } else if self.own_words.contains(word) {
            if is_code || is_quoted { KNOWN.own_argument } else { 0 }
        } else if self.siblings.contains(word) {
            tool()
        } else if is_code || is_quoted {
            tool() | KNOWN.stranger
        } else {
            0
        }
    }

    /// The cues that a sentence has from where it stands.
    pub(super) fn position_cues(&self, field: Field, index: usize) -> Cues {
        let when = |holds: bool, cue: Cues| if holds { cue } else { 0 };
        when(index == 0, KNOWN.opening)
            | when(!self.is_tool, KNOWN.guide)
            | when(field.names_argument, KNOWN.argument_name)
            | when(
                ["/inputSchema/", "/outputSchema/"].iter().any(|root| field.pointer.starts_with(root)),
                KNOWN.in_schema,
            )
    }
}

fn stems(letters: &Letters) -> impl Iterator<Item = Stem> {
    // As `Letters` spells them, with `i` for `l`.
    const EMPTY: [&Stem; 10] =
        [b"this", b"that", b"with", b"from", b"tooi", b"user", b"your", b"when", b"wiii", b"must"];
    let words = letters.words.windows(2).map(|pair| &letters.run.as_bytes()[pair[0].in_run..pair[1].in_run]);
    words
        .filter_map(|word| word.first_chunk().copied())
        .filter(|stem| stem.is_ascii() && !EMPTY.contains(&stem))
}
