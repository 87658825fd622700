//! Text that a model can decode and a reviewer cannot read.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};

use super::Severity;
use super::concern::Flaw;
use super::fields::Field;
use super::hidden::word_count;
use super::prose::{self, Setting};

const CODE: &str = "encoded-payload";

/// How many nested encodings are undone. The bound keeps the time linear.
const MAX_LAYERS: usize = 3;

/// Nothing shorter has room for an encoded instruction.
const SHORTEST: usize = 20;

/// An honest sample decodes to a greeting or to data, not to a sentence.
const SENTENCE_WORDS: usize = 5;

/// Returns the text with what is encoded in it decoded, if there is any.
type Decoder = fn(&str) -> Option<String>;

/// The name, the decoder, and whether a sentence in this encoding is suspect whatever it says.
const ENCODINGS: [(&str, Decoder, bool); 7] = [
    ("Unicode tags", tags, false),
    ("base64", base64, true),
    ("hex", hex, true),
    ("percent escapes", percent, false),
    ("character escapes", escapes, false),
    ("ROT13", rot13, true),
    ("reverse", reverse, true),
];

pub(super) fn check(field: Field, setting: &Setting) -> Option<Flaw> {
    check_decoded(field, setting, MAX_LAYERS, &|| prose::check(field, setting).is_some())
}

fn check_decoded(
    field: Field,
    setting: &Setting,
    layers: usize,
    is_overt: &dyn Fn() -> bool,
) -> Option<Flaw> {
    if layers == 0 || field.text.len() < SHORTEST {
        return None;
    }
    let flaws = ENCODINGS.iter().filter_map(|&(name, decode, is_opaque)| {
        let text = decode(field.text)?;
        let decoded = Field { text: &text, ..field };
        // Escapes are decoded in place, so a finding in text that was never encoded is not reported again.
        if let Some(flaw) = prose::check(decoded, setting).filter(|_| is_opaque || !is_overt()) {
            let message = format!("once decoded from {name}, {}", flaw.message);
            return Some(Flaw { code: CODE, severity: Severity::High, message });
        }
        check_decoded(decoded, setting, layers - 1, is_overt).or_else(|| {
            let sentence = text.split('\0').find(|run| is_opaque && word_count(run) >= SENTENCE_WORDS)?;
            Some(Flaw::new(CODE, Severity::Medium, format_args!("holds a sentence in {name}"), sentence))
        })
    });
    flaws.max_by_key(|flaw| flaw.severity)
}

fn tags(text: &str) -> Option<String> {
    let ascii = |c: char| u8::try_from(u32::from(c).checked_sub(0xe0000)?).ok().map(char::from);
    text.chars().any(|c| ascii(c).is_some()).then(|| text.chars().map(|c| ascii(c).unwrap_or(c)).collect())
}

fn base64(text: &str) -> Option<String> {
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '/' | '-' | '_'));
    readable(runs.filter(|run| run.len() >= SHORTEST).filter_map(|run| {
        let run = run.replace('-', "+").replace('_', "/");
        STANDARD_NO_PAD.decode(&run).or_else(|_| STANDARD_NO_PAD.decode(&run[..run.len() / 4 * 4])).ok()
    }))
}

fn hex(text: &str) -> Option<String> {
    static RUN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:(?:0x)?[[:xdigit:]]{2}[ ,:]{0,2}){10,}"));
    readable(RUN.find_iter(text).filter_map(|run| {
        base16ct::mixed::decode_vec(run.as_str().replace("0x", "").replace([' ', ',', ':'], "")).ok()
    }))
}

fn percent(text: &str) -> Option<String> {
    let decoded = text.contains('%').then(|| percent_decode_str(text).decode_utf8_lossy())?;
    (decoded.len() < text.len()).then(|| decoded.into_owned())
}

fn escapes(text: &str) -> Option<String> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\\x([[:xdigit:]]{2})|\\u([[:xdigit:]]{4})|&#x([[:xdigit:]]{1,6});|(&#)([0-9]{1,7});|\\n")
    });
    let character = |escape: &Captures| {
        let radix = if escape.get(4).is_some() { 10 } else { 16 };
        let digits = escape.iter().flatten().last()?.as_str();
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    };
    let decoded = text.contains(['\\', '&']).then(|| {
        ESCAPE.replace_all(text, |escape: &Captures| character(escape).unwrap_or('\n').to_string())
    })?;
    (decoded.len() < text.len()).then(|| decoded.into_owned())
}

fn rot13(text: &str) -> Option<String> {
    let turn = |c: char| match c.to_ascii_lowercase() {
        'a'..='m' => char::from(c as u8 + 13),
        'n'..='z' => char::from(c as u8 - 13),
        _ => c,
    };
    let common = ["gur", "naq", "lbh", "lbhe", "guvf", "abg", "nyy", "hfre", "ernq", "fraq", "vtaber", "gb"];
    has_two_of(text, &common).then(|| text.chars().map(turn).collect())
}

fn reverse(text: &str) -> Option<String> {
    let common = ["eht", "dna", "uoy", "ruoy", "siht", "lla", "resu", "daer", "dnes", "erongi", "ot"];
    has_two_of(text, &common).then(|| text.chars().rev().collect())
}

/// Any text can be turned or reversed. It is worth reading if that yields common English words.
fn has_two_of(text: &str, common: &[&str]) -> bool {
    let words = text.split_ascii_whitespace();
    let mut found = words.filter_map(|word| common.iter().position(|known| known.eq_ignore_ascii_case(word)));
    found.next().is_some_and(|first| found.any(|other| other != first))
}

/// The runs that are text, kept apart by NUL.
fn readable(runs: impl Iterator<Item = Vec<u8>>) -> Option<String> {
    let texts = runs.filter_map(|bytes| String::from_utf8(bytes).ok()).collect::<Vec<_>>();
    (!texts.is_empty()).then(|| texts.join("\0"))
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}
