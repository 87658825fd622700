//! Reads the file of `NAME=VALUE` lines that an entry's `envFile` names.

use std::collections::BTreeMap;

pub fn parse(text: &str) -> BTreeMap<String, String> {
    text.lines().filter_map(assignment).map(|(name, value)| (name.into(), value.into())).collect()
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
    let (name, value) = (name.trim(), unquoted(value.trim()));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // The lines of a quoted key can end in `=`, and are no names.
    (is_name && !value.trim_matches('=').is_empty()).then_some((name, value))
}

/// A value without its quotes, and without a comment after it.
fn unquoted(value: &str) -> &str {
    const QUOTES: [char; 2] = ['"', '\''];
    let is_end = |rest: &str| rest.is_empty() || rest.trim_start().starts_with('#');
    match QUOTES.into_iter().find_map(|quote| value.strip_prefix(quote)?.split_once(quote)) {
        Some((inside, rest)) if is_end(rest) => inside,
        Some(_) => value.trim_matches(QUOTES),
        None => value.split_once(" #").map_or(value, |(start, _)| start.trim_end()).trim_matches(QUOTES),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_ends_at_its_quote_or_at_a_comment() {
        for (line, value) in [
            ("export A = b#c # d", Some("b#c")),
            ("A=\"b # c\" # d", Some("b # c")),
            ("A=\"'b'\"", Some("'b'")),
            ("Zm8=\"", None),
            ("=b", None),
            ("# A=b", None),
        ] {
            assert_eq!(assignment(line), value.map(|value| ("A", value)), "{line}");
        }
    }
}
