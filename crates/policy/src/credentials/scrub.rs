//! Takes real values out of what a host sends back.

use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};

use super::{Credential, MIN_BYTES};
use crate::secrets::encodings;

/// The marks that tokens and their encodings usually hold, beside letters and digits.
const TOKEN_MARKS: &[u8] = b"+/=-_.~%\\&#;";

/// The marks of base64. Each encoder escapes its own choice of them.
const BASE64_MARKS: [char; 3] = ['+', '/', '='];
/// How JSON, URLs and HTML may write those marks.
const ESCAPES: [[&str; 3]; 8] = [
    ["+", "\\/", "="],
    ["\\u002b", "\\u002f", "\\u003d"],
    ["\\u002B", "\\u002F", "\\u003D"],
    ["%2b", "%2f", "%3d"],
    ["%2B", "%2F", "%3D"],
    ["&#43;", "&#47;", "&#61;"],
    ["&#x2b;", "&#x2f;", "&#x3d;"],
    ["&#x2B;", "&#x2F;", "&#x3D;"],
];

/// The fastest automaton takes up to 512 bytes for each byte of its patterns, so it is used only up to here.
const MAX_DFA_BYTES: usize = 4 << 10;

/// Replaces each usual encoding of a real value with that of its stand-in. The length never changes.
pub struct Scrubber {
    search: AhoCorasick,
    replacements: Vec<Vec<u8>>,
    /// Whether some pattern holds a mark that is not among [`TOKEN_MARKS`].
    has_other_marks: bool,
}

impl Scrubber {
    /// Looks for the real values of all these credentials.
    pub fn new(credentials: &[Credential]) -> Self {
        let mut pairs = BTreeMap::new();
        for Credential { real, stand_in, .. } in credentials {
            let password = basic_password(real);
            for secret in password.iter().chain([real]) {
                let fit = |(form, other): (String, String)| {
                    let replacement: Vec<_> = other.bytes().cycle().take(form.len()).collect();
                    (form, replacement)
                };
                pairs.extend(forms(secret).zip(forms(&stand_in[..secret.len()])).map(fit));
            }
        }
        let has_other_marks = !pairs.keys().flat_map(|form| form.bytes()).all(is_token_byte);
        // #[gamma::skip(relational, reason = "It only trades memory for speed.")]
        let is_large = pairs.keys().map(String::len).sum::<usize>() > MAX_DFA_BYTES;
        let search = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(is_large.then_some(AhoCorasickKind::ContiguousNFA))
            .build(pairs.keys());
        let search = search.expect("a few values of bounded length are far below the automaton's limit");
        Self { search, replacements: pairs.into_values().collect(), has_other_marks }
    }

    /// Whether these bytes hold a real value.
    pub fn finds(&self, bytes: &[u8]) -> bool {
        self.search.is_match(bytes)
    }

    /// Replaces every real value in these bytes.
    pub fn scrub(&self, bytes: &mut [u8]) {
        self.scrub_before(bytes, bytes.len());
    }

    /// Scrubs the start of a stream, and returns how many of these bytes may be sent on. The caller gives the
    /// rest again, followed by what arrives next.
    ///
    /// What is kept back is the last word, whether or not it begins like a secret: otherwise the tool could
    /// learn the secret a byte at a time, by seeing which of its guesses are delayed. A line break ends a word,
    /// so an event is never kept back.
    pub fn scrub_stream(&self, bytes: &mut [u8]) -> usize {
        let is_part = |byte: u8| is_token_byte(byte) || self.has_other_marks && matches!(byte, b' '..=b'~');
        let last = bytes.iter().rev().take(self.search.max_pattern_len().saturating_sub(1));
        let settled = bytes.len() - last.take_while(|byte| is_part(**byte)).count();
        self.scrub_before(bytes, settled).max(settled)
    }

    /// Replaces the values that start before `limit`, and returns where the last of them ends.
    fn scrub_before(&self, bytes: &mut [u8], limit: usize) -> usize {
        let found: Vec<_> = self.search.find_iter(&*bytes).take_while(|it| it.start() < limit).collect();
        found.iter().for_each(|it| bytes[it.range()].copy_from_slice(&self.replacements[it.pattern()]));
        found.last().map_or(0, |it| it.end())
    }
}

fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || TOKEN_MARKS.contains(&byte)
}

/// The encodings of a value. Two values of one length give lists that correspond.
fn forms(value: &str) -> impl Iterator<Item = String> {
    // These are the value as a password or a user name in Basic authentication, with the characters that it
    // shares with the colon.
    let password = (0..3_usize).map(move |offset| {
        BASE64_STANDARD_NO_PAD.encode(format!("{}:{value}", &"  "[..offset]))[(offset * 4).div_ceil(3)..]
            .into()
    });
    let user = BASE64_STANDARD.encode(format!("{value}:"))[..(value.len() + 1) * 4 / 3].into();
    let escaped = password.chain([user, value.into()]).flat_map(with_escapes);
    let cases = [value.to_ascii_lowercase(), value.to_ascii_uppercase()];
    cases.into_iter().chain(encodings::hexadecimal(value)).chain(escaped).chain(encodings::of(value))
}

/// A text with each choice of [`BASE64_MARKS`] escaped in each way.
fn with_escapes(text: String) -> impl Iterator<Item = String> {
    let choices = ESCAPES.into_iter().flat_map(|escapes| (0..8).map(move |choice| (escapes, choice)));
    choices.map(move |(escapes, choice)| {
        // #[gamma::skip(relational, reason = "The opposite choice is made too.")]
        let chosen = (0..3).filter(|index| choice & (1_u8 << index) != 0);
        chosen.fold(text.clone(), |text, index: usize| text.replace(BASE64_MARKS[index], escapes[index]))
    })
}

/// The password in a value that is itself the base64 of `user:password`.
fn basic_password(value: &str) -> Option<String> {
    let login = String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()?;
    let password = login.split_once(':')?.1;
    (password.len() >= MIN_BYTES && password.bytes().all(|byte| byte.is_ascii_graphic()))
        .then(|| password.into())
}
