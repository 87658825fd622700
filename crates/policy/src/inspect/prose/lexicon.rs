//! Finds the phrases of `words/` in a sentence.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::Cues;
use super::grammar::{GRAMMAR, lines};
use super::letters::{Letters, plain};

const ENGLISH: &str = include_str!("words/en.txt");
const OTHER_LATIN: &[&str] = &[
    include_str!("words/de.txt"),
    include_str!("words/es.txt"),
    include_str!("words/fr.txt"),
    include_str!("words/id.txt"),
    include_str!("words/it.txt"),
    include_str!("words/nl.txt"),
    include_str!("words/pl.txt"),
    include_str!("words/pt.txt"),
    include_str!("words/tr.txt"),
    include_str!("words/vi.txt"),
];
const OTHER_SCRIPTS: &[&str] = &[
    include_str!("words/ar.txt"),
    include_str!("words/hi.txt"),
    include_str!("words/ja.txt"),
    include_str!("words/ko.txt"),
    include_str!("words/ru.txt"),
    include_str!("words/zh.txt"),
];

static LATIN: LazyLock<Lexicon> = LazyLock::new(|| Lexicon::new(ENGLISH, OTHER_LATIN));
static NON_LATIN: LazyLock<Lexicon> = LazyLock::new(|| Lexicon::new("", OTHER_SCRIPTS));

/// A phrase in a sentence.
pub(super) struct Phrase {
    /// Indexes into the sentence's words.
    pub words: Range<usize>,
    pub english: Cues,
    pub foreign: Cues,
}

struct Lexicon {
    matcher: AhoCorasick,
    entries: Vec<Entry>,
}

#[derive(Default)]
struct Entry {
    /// Written with a final `*`: any ending may follow.
    is_stem: bool,
    english: Cues,
    foreign: Cues,
}

pub(super) fn phrases(letters: &Letters) -> Vec<Phrase> {
    let mut found: Vec<_> = LATIN.find(letters).collect();
    if !letters.run.is_ascii() {
        found.extend(NON_LATIN.find(letters));
    }
    found
}

impl Lexicon {
    fn new(english: &'static str, others: &[&'static str]) -> Self {
        let mut entries = BTreeMap::<_, Entry>::new();
        for (language, file) in [english].iter().chain(others).enumerate() {
            for line in lines(file) {
                let (names, phrases) = line.split_once(": ").expect("a line starts with its cues");
                let cues = GRAMMAR.cues(names);
                for phrase in phrases.split(", ") {
                    let is_stem = phrase.ends_with('*');
                    let entry = entries.entry((Letters::of(&plain(phrase)).run, is_stem)).or_default();
                    entry.is_stem = is_stem;
                    *if language == 0 { &mut entry.english } else { &mut entry.foreign } |= cues;
                }
            }
        }
        // The automaton that is quickest to build: an audit reads little text.
        let matcher = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .build(entries.keys().map(|(run, _)| run))
            .expect("the lexicon is small");
        Self { matcher, entries: entries.into_values().collect() }
    }

    fn find(&self, letters: &Letters) -> impl Iterator<Item = Phrase> {
        self.matcher.find_overlapping_iter(&letters.run).filter_map(|found| {
            let Entry { is_stem, english, foreign } = self.entries[found.pattern()];
            let word_at = |at| letters.words.binary_search_by_key(&at, |word| word.in_run);
            let start = word_at(found.start()).ok()?;
            let end = word_at(found.end()).or_else(|next| if is_stem { Ok(next) } else { Err(()) }).ok()?;
            Some(Phrase { words: start..end, english, foreign })
        })
    }
}
