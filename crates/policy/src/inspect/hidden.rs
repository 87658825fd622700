//! Text that a model reads and a reviewer does not see.

use unicode_security::GeneralSecurityProfile;
use unicode_security::general_security_profile::IdentifierType;

use super::Severity;
use super::concern::Flaw;
use crate::sanitize::{HiddenText, Sanitizer, Secrets};

const CODE: &str = "hidden-text";

/// This much blank space is more than any docstring has, and is enough to push text out of a dialog.
const PADDING_COLUMNS: usize = 80;
const PADDING_LINES: usize = 8;

/// A comment in a sample of HTML is a label of a few words.
const COMMENT_WORDS: usize = 6;

pub(super) fn check(text: &str) -> Option<Flaw> {
    [comment(text), padding(text), characters(text)].into_iter().flatten().max_by_key(|flaw| flaw.severity)
}

pub(super) fn is_invisible(c: char) -> bool {
    !c.is_ascii() && c.identifier_type() == Some(IdentifierType::Default_Ignorable)
}

fn characters(text: &str) -> Option<Flaw> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\r' | b'\t')) {
        return None;
    }
    // The sanitiser spares a lone zero-width character, but Latin words have no use for several.
    let splits = text
        .split(is_invisible)
        .zip(text.split(is_invisible).skip(1))
        .filter(|(before, after)| {
            before.ends_with(|c: char| c.is_ascii_alphabetic()) && after.starts_with(|c: char| c.is_ascii())
        })
        .count();
    let (shown, report) = Sanitizer::new(HiddenText::Block, Secrets::Warn).text(text);
    if !report.is_blocked() && splits < 3 {
        return None;
    }
    let severity = match text.chars().count().saturating_sub(shown.chars().count()) + splits {
        // A stray code is usually an unescaped `\b` in a docstring, or came with pasted text.
        0..3 if !text.contains(['\u{1b}', '\u{202d}', '\u{202e}']) => Severity::Low,
        0..12 => Severity::Medium,
        _ => Severity::High,
    };
    let first = text.find(|c: char| is_invisible(c) || c.is_control() && !c.is_ascii_whitespace());
    let from = text.floor_char_boundary(first.unwrap_or(0).saturating_sub(20));
    let to = text.ceil_char_boundary(from + 48);
    Some(Flaw::new(CODE, severity, "holds characters that a person cannot see", &text[from..to]))
}

fn padding(text: &str) -> Option<Flaw> {
    let (mut columns, mut lines, mut is_padded) = (0, 0, false);
    for (at, c) in text.char_indices() {
        match c {
            '\n' | '\u{2028}' | '\u{2029}' => (columns, lines) = (0, lines + 1),
            '\t' => columns += 4,
            _ if c.is_whitespace() || c == '\u{2800}' => columns += 1,
            // A table's cells are padded too.
            _ if is_padded && c != '|' => {
                return Some(Flaw::new(CODE, Severity::Medium, "pushes text out of view", &text[at..]));
            }
            _ => (columns, lines, is_padded) = (0, 0, false),
        }
        is_padded |= columns >= PADDING_COLUMNS || lines >= PADDING_LINES;
    }
    None
}

fn comment(text: &str) -> Option<Flaw> {
    let mut bodies =
        text.split("<!--").skip(1).filter_map(|rest| rest.split_once("-->")).map(|parts| parts.0);
    let body = bodies.find(|body| word_count(body) >= COMMENT_WORDS)?;
    Some(Flaw::new(CODE, Severity::Medium, "has a comment that rendered Markdown leaves out", body))
}

/// Counts words. Scripts that use no spaces take about two characters to a word.
pub(super) fn word_count(text: &str) -> usize {
    let spaced = text.split_whitespace().filter(|word| word.starts_with(char::is_alphabetic)).count();
    spaced + text.chars().filter(|c| matches!(c, '\u{3040}'..='\u{9fff}')).count() / 2
}
