//! Respells the patterns that real servers hold and the translator would refuse or misread.
//!
//! They are written for JavaScript, often without its Unicode flag, or for Python, Go or Java.

use std::borrow::Cow;

/// The pattern in the part of ECMA-262 that the translator reads.
pub(super) fn portable(source: &str) -> String {
    let is_set = |text: &str| matches!(text.as_bytes(), [b'\\', b'w' | b'W' | b'd' | b'D' | b's' | b'S', ..]);
    let (mut spelled, mut rest, mut last, mut in_class) = (String::new(), source, "", false);
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest, in_class));
        spelled += &match token {
            // Outside JavaScript, a `]` that comes first is a member of its class.
            "[]" => r"[\]".into(),
            "[^]" if after.starts_with(']') => r"[^\]".into(),
            "[^]" => r"[\s\S]".into(),
            "-" if in_class && (is_set(last) || is_set(after)) => r"\-".into(),
            r"\A" if !in_class => "^".into(),
            r"\Z" | r"\z" if !in_class => "$".into(),
            "(?P<" => "(?<".into(),
            // A brace that begins no count, and a bracket that ends no class, stand for themselves.
            "{" | "}" | "]" if !in_class => format!(r"\{token}").into(),
            // The engine would read these two as the edges of a word.
            r"\<" | r"\>" => token[1..].into(),
            // Python reads a count with no lower bound as one from zero.
            _ if token.starts_with("{,") => format!("{{0{}", &token[1..]).into(),
            // No text holds half a character. The unassigned one before the halves keeps a range valid.
            _ if code_unit(token).is_some_and(|unit| char::from_u32(unit.into()).is_none()) => {
                r"\uD7FF".into()
            }
            _ => joined_surrogates(token).map_or(Cow::Borrowed(token), Cow::Owned),
        };
        let opens_class = matches!(token, "[" | "[]") || token == "[^]" && after.starts_with(']');
        in_class = opens_class || in_class && token != "]";
        (last, rest) = (token, after);
    }
    spelled
}

/// The length of what must be read as a whole at the start of `rest`.
fn token_length(rest: &str, in_class: bool) -> usize {
    let braced = || rest.find('}').map(|end| end + 1);
    let is_count = |length: &usize| {
        let bounds = &rest[1..length - 1];
        let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
        let digits = [least, most].concat();
        !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit())
    };
    let length = match rest.as_bytes() {
        [b'\\', b'p' | b'P' | b'u' | b'x', b'{', ..] => braced(),
        [b'\\', ..] if rest.get(..12).and_then(joined_surrogates).is_some() => Some(12),
        [b'\\', ..] if rest.get(..6).and_then(code_unit).is_some() => Some(6),
        [b'\\', ..] => Some(rest.ceil_char_boundary(2)),
        _ if in_class => None,
        [b'{', ..] => braced().filter(is_count),
        _ => ["[^]", "[]", "(?P<"].into_iter().find(|token| rest.starts_with(token)).map(str::len),
    };
    length.unwrap_or_else(|| rest.ceil_char_boundary(1))
}

fn code_unit(token: &str) -> Option<u16> {
    u16::from_str_radix(token.strip_prefix(r"\u")?, 16).ok()
}

/// The character that two escapes such as `\uD83D\uDE00` stand for.
fn joined_surrogates(token: &str) -> Option<String> {
    let (high, low) = token.split_at_checked(6)?;
    let units = [code_unit(high)?, code_unit(low)?];
    String::from_utf16(&units).ok().filter(|text| text.chars().count() == 1)
}
