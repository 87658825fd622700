//! Well-known secret formats. Each starts with a literal, so one search finds all candidates.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input, MatchKind};

use super::{Span, pem};
use crate::secrets::starts_word;

/// This limit bounds the work for one candidate. Servers refuse HTTP headers far shorter.
const MAX_TOKEN_BYTES: usize = 16 * 1024;

enum Body {
    /// A run of letters, digits and the given marks, of a length in the given range.
    Word(&'static str, RangeInclusive<usize>),
    /// A word as above, but with a capital or a long unbroken part, which `names-in-code` lack.
    Random(&'static str, RangeInclusive<usize>),
    AwsKeyId,
    Jwt,
    Pem,
}
use Body::{Random, Word};

/// Each format's name, prefixes and body. Where one prefix starts another, the longer wins.
static FORMATS: &[(&str, &[&str], Body)] = &[
    (pem::KIND, &[pem::BEGIN], Body::Pem),
    ("age key", &["AGE-SECRET-KEY-1"], Word("", 58..=58)),
    ("AWS access key", &["AKIA", "ASIA"], Body::AwsKeyId),
    ("GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], Word("", 30..=MAX_TOKEN_BYTES)),
    ("GitHub token", &["github_pat_"], Random("_", 50..=MAX_TOKEN_BYTES)),
    ("GitLab token", &["glpat-"], Word("-_.", 20..=MAX_TOKEN_BYTES)),
    (
        "Slack token",
        &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xapp-"],
        Random("-", 20..=MAX_TOKEN_BYTES),
    ),
    ("Stripe key", &["sk_live_", "rk_live_", "sk_test_", "rk_test_"], Word("", 20..=MAX_TOKEN_BYTES)),
    ("Anthropic key", &["sk-ant-"], Random("-_", 30..=MAX_TOKEN_BYTES)),
    ("OpenAI key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], Random("-_", 30..=MAX_TOKEN_BYTES)),
    ("OpenAI key", &["sk-"], Word("", 32..=MAX_TOKEN_BYTES)),
    ("Google key", &["AIza"], Word("-_", 35..=35)),
    ("Google key", &["GOCSPX-"], Word("-_", 28..=28)),
    ("Google token", &["ya29."], Random("-_.", 40..=MAX_TOKEN_BYTES)),
    ("npm token", &["npm_"], Word("", 36..=36)),
    ("PyPI token", &["pypi-AgE"], Word("-_", 50..=MAX_TOKEN_BYTES)),
    ("Hugging Face token", &["hf_"], Word("", 34..=34)),
    ("JSON web token", &["eyJ"], Body::Jwt),
];

struct Prefixes {
    search: AhoCorasick,
    /// For each prefix, its place in `FORMATS`.
    formats: Vec<usize>,
}

static PREFIXES: LazyLock<Prefixes> = LazyLock::new(|| {
    let (formats, prefixes): (Vec<_>, Vec<&str>) = (FORMATS.iter().enumerate())
        .flat_map(|(index, (_, prefixes, _))| prefixes.iter().map(move |prefix| (index, *prefix)))
        .unzip();
    let search = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(prefixes);
    Prefixes { search: search.expect("a few short literals fit any automaton"), formats }
});

pub(super) fn find(text: &str) -> Vec<Span> {
    let bytes = text.as_bytes();
    let mut spans = Vec::new();
    let (mut at, mut header_end) = (0, 0);
    while let Some(prefix) = PREFIXES.search.find(Input::new(bytes).range(at..)) {
        let (kind, _, body) = &FORMATS[PREFIXES.formats[prefix.pattern().as_usize()]];
        let start = prefix.start();
        at = prefix.end();
        let is_pem = matches!(body, Body::Pem);
        if !is_pem && !starts_word(&bytes[..start]) {
            continue;
        }
        // A prefix within a header that was read already is skipped, or the time would be quadratic.
        if matches!(body, Body::Jwt) {
            if start < header_end {
                continue;
            }
            header_end = at + word(&bytes[at..], "-_", &(0..=1024)).len();
        }
        let Some(length) = body.length(&bytes[at..]) else { continue };
        at += length;
        if is_pem || !is_in_base64(bytes, start, at) && !is_example(&text[prefix.end()..at]) {
            spans.push(Span { range: start..at, kind });
        }
    }
    spans
}

impl Body {
    fn length(&self, rest: &[u8]) -> Option<usize> {
        match self {
            Word(marks, lengths) => {
                Some(word(rest, marks, lengths).len()).filter(|length| lengths.contains(length))
            }
            Random(marks, lengths) => {
                let looks_random = |part: &[u8]| part.len() >= 12 || part.iter().any(u8::is_ascii_uppercase);
                let start = word(rest, marks, &(0..=64));
                start.split(|byte| !byte.is_ascii_alphanumeric()).any(looks_random).then_some(())?;
                Word(marks, lengths.clone()).length(rest)
            }
            Self::AwsKeyId => {
                let id = word(rest, "", &(16..=16));
                (id.len() == 16 && !id.iter().any(u8::is_ascii_lowercase) && !is_pronounceable(id))
                    .then_some(16)
            }
            Self::Jwt => {
                let header = word(rest, "-_", &(0..=1024)).len();
                let claims = rest[header..].strip_prefix(b".eyJ")?;
                let length = word(claims, "-_", &(0..=MAX_TOKEN_BYTES)).len();
                let signature =
                    word(claims[length..].strip_prefix(b".")?, "-_", &(0..=MAX_TOKEN_BYTES)).len();
                (signature >= 16).then_some(header + ".eyJ".len() + length + ".".len() + signature)
            }
            Self::Pem => pem::length(rest),
        }
    }
}

/// How the tokens of every format start.
pub(crate) fn prefixes() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().flat_map(|(_, prefixes, _)| prefixes.iter().copied())
}

/// What each format is called in a report.
pub(super) fn kinds() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().map(|(kind, _, _)| *kind)
}

/// Whether the body of a token is one that documentation shows in the place of a real one.
fn is_example(body: &str) -> bool {
    /// Pieces of the sample tokens that jwt.io, GitHub and Stripe publish.
    const SAMPLES: [&str; 3] = ["SflKxwRJSMeKKF2QT4fw", "16C7e42F292c6912E771", "4eC39HqLyjWDarjtT1zd"];
    let lower = body.to_ascii_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    has(&["example", "placeholder", "redacted", "xxxxxxxx"])
        || has(&["your"]) && has(&["key", "token", "secret", "here"])
        || body.bytes().all(|byte| byte == b'0')
        || SAMPLES.iter().any(|sample| body.contains(sample))
}

/// Whether capitals could be words, as in `ASIAPACIFICSOUTHEAST`. About one real key id in a thousand is like that.
fn is_pronounceable(id: &[u8]) -> bool {
    id.iter().all(u8::is_ascii_alphabetic)
        && id.split(|letter| b"AEIOUY".contains(letter)).all(|consonants| consonants.len() <= 3)
        && id.windows(3).all(|three| three[0] != three[1] || three[1] != three[2])
}

/// A word of fixed length is read one byte further, to see that it ends.
fn word<'a>(rest: &'a [u8], marks: &str, lengths: &RangeInclusive<usize>) -> &'a [u8] {
    let most = lengths.end() + usize::from(lengths.start() == lengths.end());
    let word = &rest[..count(rest.iter().take(most), marks)];
    word.strip_suffix(b".").unwrap_or(word)
}

fn count<'a>(bytes: impl Iterator<Item = &'a u8>, marks: &str) -> usize {
    bytes.take_while(|byte| byte.is_ascii_alphanumeric() || marks.as_bytes().contains(byte)).count()
}

/// Whether a match lies within base64, enough of which holds any short prefix by chance. Wrapped base64 has
/// lines of 60 or more.
fn is_in_base64(bytes: &[u8], start: usize, end: usize) -> bool {
    ["+/", "-_"].into_iter().any(|marks| {
        let before = count(bytes[..start].iter().rev().take(60), marks);
        let after = count(bytes[end..].iter().take(60), marks);
        let around = &bytes[start - before..end + after];
        let is_mixed = || {
            let outside = || bytes[start - before..start].iter().chain(&bytes[end..end + after]);
            outside().any(u8::is_ascii_uppercase)
        };
        before + after >= 20
            && around.len() >= 60
            && count(around.iter(), marks) == around.len()
            && is_mixed()
    })
}
