//! How stand-ins are written, and how they and mcp-verify's other marks are recognised in a text.

use std::fmt::Write;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::Unrestorable;
use crate::budget::CUT_MARK;
use crate::sanitize::{Finding, HEADER_PLACEHOLDER, PLACEHOLDER, TANGLED, hidden, images, secrets, tokens};

/// The part of a report by which it is recognised when a model repeats it.
const NOTICE: &str = "[[ ]] mark the places";

/// The stand-in for `[`. Every mark starts with that bracket, so this escapes any text that looks like one.
pub const BRACKET: &str = "[[U+005B]]";

/// A tag has this many hexadecimal digits.
pub const TAG_DIGITS: usize = 12;

static MARK: LazyLock<Regex> = LazyLock::new(|| {
    let kinds: Vec<_> = tokens::kinds().chain([secrets::KNOWN, TANGLED]).collect();
    let [placeholder, header, image, cut, notice] =
        [PLACEHOLDER, HEADER_PLACEHOLDER, images::PLACEHOLDER, CUT_MARK, NOTICE].map(regex::escape);
    let forms = [
        r"\[\[U\+[0-9A-F]{4}\]\]".into(),
        format!(r"\[(?:\[mcp-verify:[A-Za-z -]{{1,40}}\]|{image}) [0-9a-f]{{{TAG_DIGITS}}}\]"),
        format!(r"{placeholder} (?:{})\]", kinds.join("|")),
        header,
        cut,
        notice,
    ];
    Regex::new(&forms.join("|")).expect("a valid pattern")
});

/// A piece of text that has a meaning when it is sent back.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    /// Stands for the character that it names, as `[[U+001B]]` does.
    Character(char),
    /// Stands for the text that is kept under this tag.
    Tagged(u64, Finding),
    /// Stands for nothing that can be put back, for this reason.
    Refused(Unrestorable),
}

/// The marks in a text, in order.
pub fn marks(text: &str) -> impl Iterator<Item = (Range<usize>, Mark)> {
    // Most texts are ruled out here, so most connections never compile the pattern.
    let searched = Some(text).filter(|text| text.len() >= BRACKET.len() && text.contains('['));
    let found = searched.into_iter().flat_map(|text| MARK.find_iter(text));
    found.filter_map(|found| Some((found.range(), parse(found.as_str())?)))
}

/// How deeply a place in a text is quoted, judged by the last double quote before it on its line. Text within JSON
/// is escaped once more for each level, so a secret that holds an escape is right at one level only.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Quoting(Option<usize>);

impl Quoting {
    /// The quoting after some more text.
    pub fn after(self, text: &str) -> Self {
        match text.rfind(['"', '\n']).map(|at| text.split_at(at)) {
            Some((before, rest)) if rest.starts_with('"') => Self(Some(
                before.bytes().rev().take(u8::MAX.into()).take_while(|byte| *byte == b'\\').count(),
            )),
            Some(_) => Self(None),
            None => self,
        }
    }
}

fn parse(mark: &str) -> Option<Mark> {
    if let Some(code) = mark.strip_prefix("[[U+") {
        let c = char::from_u32(u32::from_str_radix(&code[..4], 16).ok()?)?;
        // Any other character could hide what a call does from the person who is asked to allow it.
        return (c == '[' || !hidden::is_visible(c)).then_some(Mark::Character(c));
    }
    Some(match mark {
        HEADER_PLACEHOLDER => Mark::Refused(Unrestorable::Header),
        CUT_MARK => Mark::Refused(Unrestorable::Cut),
        NOTICE => Mark::Refused(Unrestorable::Notice),
        _ if mark.starts_with(PLACEHOLDER) => Mark::Refused(Unrestorable::Unknown(Finding::Secret.setting())),
        _ => {
            let finding = match &mark[1..] {
                label if label.starts_with(PLACEHOLDER) => Finding::Secret,
                label if label.starts_with(images::PLACEHOLDER) => Finding::Image,
                _ => Finding::Hidden,
            };
            Mark::Tagged(
                u64::from_str_radix(&mark[mark.len() - 1 - TAG_DIGITS..][..TAG_DIGITS], 16).ok()?,
                finding,
            )
        }
    })
}

/// Writes a text with each invisible character as its code point.
pub fn write_characters(output: &mut String, text: &str) {
    for c in text.chars() {
        if hidden::is_visible(c) {
            output.push(c);
        } else {
            let _ = write!(output, "[[U+{:04X}]]", u32::from(c));
        }
    }
}

/// Writes a stand-in that says what kind of text it stands for, and nothing of the text.
pub fn write_tagged(output: &mut String, finding: Finding, kind: &str, tag: u64) {
    let _ = match finding {
        Finding::Secret => write!(output, "[{PLACEHOLDER} {kind}] {tag:0TAG_DIGITS$x}]"),
        Finding::Hidden => write!(output, "[[mcp-verify:removed {kind}] {tag:0TAG_DIGITS$x}]"),
        Finding::Image => write!(output, "[{} {tag:0TAG_DIGITS$x}]", images::PLACEHOLDER),
    };
}
