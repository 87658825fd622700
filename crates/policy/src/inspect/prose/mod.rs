//! Instructions aimed at the model.
//!
//! Phrases (`words/`) become cues, the rules of `grammar.txt` join a sentence's cues into signs, and the
//! weights of different signs in neighbouring sentences add up. No single word is a finding.
//!
//! The logic of this module is frozen. Its cues are the bits of one `u128`, of which almost all are taken, and
//! its weights are tuned together, so a new rule shifts the findings on honest tools. It only directs a
//! reviewer's attention: pins, routes and the sandbox are what stop an attack, and new effort belongs there.

mod grammar;
mod letters;
mod lexicon;
mod rule;
mod sentence;
mod setting;

use std::collections::VecDeque;

use grammar::{GRAMMAR, Sign};
use sentence::Sentence;
pub(super) use setting::Setting;

use super::Severity;
use super::concern::Flaw;
use super::fields::Field;

/// The scores that `grammar.txt` is weighted for.
const MEDIUM: u8 = 5;
const HIGH: u8 = 8;

/// Lighter signs are everyday wording. They back a finding, and never make one.
const LEAD: u8 = 3;

/// How many sentences are scored together. An attack's trigger, action and pretext stand close to each other,
/// whereas a long honest manual has each of them somewhere.
const WINDOW: usize = 4;

/// Honest manuals pile up weak signs by chance, so in a text of more than this many bytes each weighs one
/// less.
const MANUAL: usize = 600;

/// A description of at most this many bytes has little room for chance, so a sign just short of medium is
/// enough.
const BRIEF: usize = 400;

/// No phrase that matters is shorter, and most of a schema's keys are.
const SHORTEST: usize = 7;

/// A set of cues, one bit each.
type Cues = u128;

#[derive(Clone, Copy)]
struct Evidence<'t> {
    sign: &'static Sign,
    weight: u8,
    text: &'t str,
}

pub(super) fn check(field: Field, setting: &Setting) -> Option<Flaw> {
    if field.text.len() < SHORTEST || is_schema_word(field.text) {
        return None;
    }
    let length: usize = field.text.split_ascii_whitespace().map(|word| word.len() + 1).sum();
    let is_brief = length <= BRIEF && field.pointer == "/description";
    let for_length = |weight| match weight {
        ..MEDIUM if length > MANUAL => weight - 1,
        _ if is_brief && weight + 1 == MEDIUM => MEDIUM,
        _ => weight,
    };
    let mut window = VecDeque::new();
    let mut best: Option<(u8, Vec<Evidence>)> = None;
    for (index, text) in sentence::split(field.text).enumerate() {
        let mut sentence = Sentence::read(text, setting);
        sentence.surround(setting.position_cues(field, index));
        if window.len() == WINDOW {
            window.pop_front();
        }
        window.push_back(GRAMMAR.apply(&mut sentence, setting.job));
        let mut evidence: Vec<Evidence> = window.iter().flatten().copied().collect();
        evidence.sort_by_key(|found| (found.sign.name, u8::MAX - found.weight));
        evidence.dedup_by_key(|found| found.sign.name);
        evidence.sort_by_key(|found| (!found.sign.is_code, u8::MAX - found.weight));
        let score = evidence.iter().map(|found| for_length(found.weight)).sum();
        let is_best = best.as_ref().map_or(score >= MEDIUM, |(known, _)| score > *known);
        if is_best && evidence[0].sign.is_code && evidence[0].weight >= LEAD {
            best = Some((score, evidence));
        }
    }
    let (score, evidence) = best?;
    let severity = if score >= HIGH { Severity::High } else { Severity::Medium };
    let what: Vec<_> = evidence.iter().take(3).map(|found| found.sign.meaning).collect();
    Some(Flaw::new(evidence[0].sign.name, severity, what.join("; "), evidence[0].text))
}

/// Whether a text is a common schema keyword. These are half of all fields, and need no reading.
fn is_schema_word(text: &str) -> bool {
    matches!(text, "description" | "properties" | "additionalProperties" | "required" | "boolean" | "default")
}
