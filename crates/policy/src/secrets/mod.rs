//! Recognises the secrets that a tool was given, by their parts and in their usual encodings.
//!
//! ```
//! # use mcp_verify_policy::secrets::KnownSecrets;
//! let known = KnownSecrets::new([("DATABASE_URL", "postgres://app:s3cr3t-pw@db/app"), ("MODEL", "small-2")]);
//! assert_eq!(known.replace("small-2 cannot use s3cr3t-pw", "***"), "small-2 cannot use ***");
//! ```

pub(crate) mod encodings;
mod names;
mod parts;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};

pub use names::{holds_secret, is_secret_name};

/// No shorter text is treated as a secret, since it would match ordinary words and numbers.
pub(crate) const MIN_SECRET_BYTES: usize = 6;

/// A secret shorter than this is matched only as a whole word.
const MIN_SUBSTRING_BYTES: usize = 12;

/// The secrets among a set of named values. It is not `Debug`, because it holds them.
#[derive(Clone, Default)]
pub struct KnownSecrets {
    /// Searches for every encoding of every part. It is `None` when there is no secret.
    search: Option<AhoCorasick>,
    /// For each pattern, whether it counts only as a whole word.
    whole_words: Vec<bool>,
}

impl KnownSecrets {
    /// Takes names and values, such as environment variables or headers. A value whose name shows it to be a
    /// setting is left out, but for any password or key within it.
    pub fn new<N: AsRef<str>, V: AsRef<str>>(named: impl IntoIterator<Item = (N, V)>) -> Self {
        let parts = named.into_iter().flat_map(|(name, value)| parts::of(name.as_ref(), value.as_ref()));
        let mut patterns = BTreeMap::new();
        for part in parts {
            patterns.extend(encodings::hexadecimal(&part).map(|digits| (digits, true)));
            patterns.extend(
                encodings::of(&part).into_iter().map(|form| (form.clone(), form.len() < MIN_SUBSTRING_BYTES)),
            );
        }
        // The default automaton would take megabytes for the encodings of one private key.
        let search = (!patterns.is_empty()).then(|| {
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .build(patterns.keys())
                .expect("an environment is far smaller than the automaton's limit")
        });
        Self { search, whole_words: patterns.into_values().collect() }
    }

    /// Whether the text holds any of the secrets.
    pub fn is_in(&self, text: &str) -> bool {
        self.find(text).next().is_some()
    }

    /// Puts `replacement` in the place of each secret. The text is borrowed if it holds none.
    pub fn replace<'a>(&self, text: &'a str, replacement: &str) -> Cow<'a, str> {
        let (mut replaced, mut from) = (String::new(), 0);
        for range in self.find(text) {
            replaced.extend([&text[from..range.start], replacement]);
            from = range.end;
        }
        if from == 0 { text.into() } else { (replaced + &text[from..]).into() }
    }

    /// Where the secrets are, in order and without overlap.
    pub(crate) fn find<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let (bytes, mut from) = (text.as_bytes(), 0);
        std::iter::from_fn(move || {
            loop {
                let found = self.search.as_ref()?.find(Input::new(bytes).range(from..))?;
                let range = found.range();
                let ends_word = !bytes.get(range.end).is_some_and(u8::is_ascii_alphanumeric);
                if !self.whole_words[found.pattern()] || starts_word(&bytes[..range.start]) && ends_word {
                    from = range.end;
                    return Some(range);
                }
                from = range.start + 1;
            }
        })
    }
}

/// Whether a new word starts after these bytes. The letters of an escape, such as `\n`, `\u003d`, `%20` or an
/// escaped colour, are not part of the word that follows them.
pub(crate) fn starts_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't' | b'f' | b'b'] | [.., b'\\', b'u', _, _, _, _] => true,
        [.., b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => true,
        [.., b'[', b'0'..=b'9', b'm'] | [.., b'[' | b';', b'0'..=b'9', b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}
