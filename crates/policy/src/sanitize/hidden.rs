//! Finds what a model or a terminal reads and a person does not see.

use std::ops::Range;

use super::Span;

const BLACK_FLAG: char = '\u{1f3f4}';

/// The only subdivision flags that Unicode recommends. Any others could spell a message.
const FLAGS: [&str; 3] = ["gbeng", "gbsct", "gbwls"];

/// Plain text is skipped this many bytes at a time.
const BLOCK: usize = 64;

/// All that lies between two visible characters.
struct InvisibleStretch {
    range: Range<usize>,
    /// Whether its zero-width characters are of the kind and number that real text has.
    is_ordinary: bool,
    /// Whether any of it is hidden text.
    has_hidden: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Visible,
    /// Real text has these, though only one or two in a row.
    ZeroWidth,
    Hidden(&'static str),
}

/// The hidden text, in order. It is found as it is needed, so that a text full of it takes no extra memory.
pub(super) fn find(text: &str) -> impl Iterator<Item = Span> {
    stretches(text).filter(|stretch| stretch.has_hidden).flat_map(|stretch| {
        runs(text, stretch.range.start).filter(move |run| run.kind != ZERO_WIDTH || !stretch.is_ordinary)
    })
}

/// The invisible stretches, hidden or harmless, that could be splitting a secret.
pub(super) fn gaps(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_in_ascii = |range: &Range<usize>| {
        text[..range.start].ends_with(|c: char| c.is_ascii())
            && text[range.end..].starts_with(|c: char| c.is_ascii())
    };
    stretches(text)
        .filter(move |stretch| stretch.has_hidden || is_in_ascii(&stretch.range))
        .map(|stretch| stretch.range)
}

/// Whether the text has no invisible character at all, as most texts do not.
pub(super) fn is_all_visible(text: &str) -> bool {
    next_invisible(text, 0).is_none()
}

/// Whether a name is plain. The rule is stricter than for prose, and allows nothing invisible but what joins
/// letters or emoji.
pub(crate) fn is_plain_name(text: &str) -> bool {
    let befores = [' '].into_iter().chain(text.chars());
    let fits = |(before, c): (char, char)| match c {
        '\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}' => !before.is_ascii(),
        _ => is_visible(c) && !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}'),
    };
    befores.zip(text.chars()).all(fits) && find(text).next().is_none()
}

pub(super) fn is_visible(c: char) -> bool {
    class(c) == Class::Visible
}

/// Removing a stretch leaves its two neighbours as they are, so a second search agrees with the first.
fn stretches(text: &str) -> impl Iterator<Item = InvisibleStretch> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let mut start = next_invisible(text, at)?;
        while let Some(length) = flag_tags(text, start) {
            start = next_invisible(text, start + length)?;
        }
        let (mut zero_width, mut has_other) = (Vec::new(), false);
        for run in runs(text, start) {
            at = run.range.end;
            if run.kind == ZERO_WIDTH {
                // No ordinary stretch has more than three.
                zero_width.extend(text[run.range].chars().take(4 - zero_width.len()));
            } else {
                has_other = true;
            }
        }
        let is_ordinary =
            is_ordinary(text[..start].chars().next_back(), &zero_width, text[at..].chars().next());
        Some(InvisibleStretch { range: start..at, is_ordinary, has_hidden: has_other || !is_ordinary })
    })
}

/// Divides the stretch that begins at `at` into terminal escapes, and runs of characters of one kind.
fn runs(text: &str, mut at: usize) -> impl Iterator<Item = Span> {
    let piece = |at: usize| {
        let c = text[at..].chars().next()?;
        let kind = match class(c) {
            Class::Visible => return None,
            Class::ZeroWidth => ZERO_WIDTH,
            Class::Hidden(kind) => kind,
        };
        Some(escape_length(&text[at..]).map_or((c.len_utf8(), kind), |length| (length, ESCAPE)))
    };
    std::iter::from_fn(move || {
        let (start, (length, kind)) = (at, piece(at)?);
        at += length;
        while let Some((length, _)) = piece(at).filter(|(_, next)| *next == kind && kind != ESCAPE) {
            at += length;
        }
        Some(Span { range: start..at, kind })
    })
}

/// Whether hidden text is too short and plain to carry a message, as a separator or a colour code is.
pub(super) fn is_wordless(hidden: &str) -> bool {
    let is_string = ["]", "P", "X", "^", "_"].iter().any(|kind| hidden.get(1..2) == Some(*kind));
    hidden.len() <= 48
        && !is_string
        && hidden.chars().all(|c| c <= '\u{ffff}')
        && hidden.chars().filter(|c| !is_visible(*c)).count() <= 4
}

const ESCAPE: &str = "terminal escape";
const ZERO_WIDTH: &str = "zero-width run";

fn class(c: char) -> Class {
    match c {
        ' '..='~' | '\t' | '\n' | '\r' | '\u{c}' => Class::Visible,
        '\0'..='\u{9f}' => Class::Hidden("control code"),
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{206f}' => Class::Hidden("bidi control"),
        '\u{fff9}'..='\u{fffb}' => Class::Hidden("control code"),
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' => {
            Class::ZeroWidth
        }
        '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2065}' => Class::ZeroWidth,
        '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' => Class::ZeroWidth,
        '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' => Class::ZeroWidth,
        '\u{e0100}'..='\u{e01ef}' => Class::ZeroWidth,
        '\u{e0000}'..='\u{e0fff}' => Class::Hidden("Unicode tag run"),
        _ => Class::Visible,
    }
}

fn is_ordinary(before: Option<char>, run: &[char], after: Option<char>) -> bool {
    let is_selector = |c| matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}');
    let fits = |c| match (c, before) {
        ('\u{fe0e}' | '\u{fe0f}', Some('0'..='9' | '#' | '*')) => true,
        ('\u{e0100}'..='\u{e01ef}', Some(base)) => {
            matches!(base, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
        }
        _ => !is_selector(c) || before.is_some_and(|base| !base.is_ascii()),
    };
    let beside_script = [before, after].into_iter().flatten().any(|c| !c.is_ascii());
    match *run {
        [] => true,
        [only] => fits(only),
        [first, second] => beside_script && fits(first) && !is_selector(second),
        // Arabic letters that join, but form no ligature.
        ['\u{200d}', '\u{200c}', '\u{200d}'] => beside_script,
        _ => false,
    }
}

fn next_invisible(text: &str, mut at: usize) -> Option<usize> {
    while at < text.len() {
        let end = text.ceil_char_boundary(at + BLOCK);
        let plain =
            crate::ascii::all_in(&text.as_bytes()[at..end], &[b' '..=b'~', b'\t'..=b'\n', b'\r'..=b'\r']);
        if !plain && let Some(offset) = text[at..end].find(|c| !is_visible(c)) {
            return Some(at + offset);
        }
        at = end;
    }
    None
}

/// The length of the tags at `start`, if they complete a flag.
fn flag_tags(text: &str, start: usize) -> Option<usize> {
    if !text[..start].ends_with(BLACK_FLAG) {
        return None;
    }
    FLAGS.iter().find_map(|code| {
        let tags: String =
            code.bytes().chain([0x7f]).filter_map(|c| char::from_u32(0xe0000 + u32::from(c))).collect();
        text[start..].starts_with(&tags).then_some(tags.len())
    })
}

/// The length of a complete ECMA-48 sequence. An unfinished one loses only its control character.
fn escape_length(text: &str) -> Option<usize> {
    let body = text.as_bytes().get(2..)?;
    let length = match text.as_bytes()[..2] {
        [0x1b, b'['] | [0xc2, 0x9b] => {
            let last = body.iter().position(|byte| !matches!(byte, 0x20..=0x3f))?;
            matches!(body[last], 0x40..=0x7e).then_some(last + 1)?
        }
        [0x1b, b']' | b'P' | b'X' | b'^' | b'_'] => {
            let (at, _) = text[2..].char_indices().find(|(_, c)| c.is_control())?;
            let end =
                ["\u{7}", "\u{1b}\\", "\u{9c}"].into_iter().find(|end| text[2 + at..].starts_with(end))?;
            at + end.len()
        }
        [0x1b, b'(' | b')' | b'#'] => body.first()?.is_ascii_alphanumeric().then_some(1)?,
        [0x1b, b'7' | b'8' | b'=' | b'>' | b'c' | b'M' | b'\\'] => 0,
        _ => return None,
    };
    Some(2 + length)
}
