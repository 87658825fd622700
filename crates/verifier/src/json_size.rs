//! A limit on the number of values in JSON, checked before it is parsed.
//!
//! A parsed value takes up to some hundred times the two bytes that can spell it, so a limit on
//! bytes does not bound memory.

use crate::Error;
use crate::error::invalid;

/// This limit leaves room for the definitions of some ten thousand tools.
const MAX_VALUES: usize = 500_000;

/// Refuses JSON with too many values. Several texts may be given as one, end to end.
pub fn check(json: &str) -> Result<(), Error> {
    check_outside(json, None)
}

/// Like [`check`], but leaves out the list under the key `bounded` in an object of the top object.
/// The caller parses that list into a compact type, under a limit of its own.
pub(crate) fn check_outside(json: &str, bounded: Option<&str>) -> Result<(), Error> {
    // Each value that is counted begins with one of these bytes, and finding them needs no tracking of strings.
    if b",[{".iter().map(|byte| memchr::memchr_iter(*byte, json.as_bytes()).count()).sum::<usize>()
        <= MAX_VALUES
    {
        return Ok(());
    }
    let (mut values, mut depth, mut is_bounded) = (0, 0_usize, false);
    let (mut rest, mut last_string) = (json, "");
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'"' | b',' | b'[' | b'{' | b']' | b'}'))
    {
        let byte = rest.as_bytes()[at];
        rest = &rest[at + 1..];
        match byte {
            b'"' => (last_string, rest) = split_string(rest),
            b']' | b'}' => {
                depth = depth.saturating_sub(1);
                is_bounded &= depth > 2;
            }
            _ => {
                is_bounded |= byte == b'[' && depth == 2 && Some(last_string) == bounded;
                depth += usize::from(byte != b',');
                values += usize::from(!is_bounded);
                last_string = "";
            }
        }
        if values > MAX_VALUES {
            return Err(invalid!("it holds more than the limit of {MAX_VALUES} values"));
        }
    }
    Ok(())
}

/// The text up to the quote that closes a string, and the text after it.
fn split_string(text: &str) -> (&str, &str) {
    let is_closing =
        |at: &usize| text[..*at].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 0;
    let end = text.match_indices('"').map(|(at, _)| at).find(is_closing);
    end.map_or((text, ""), |end| (&text[..end], &text[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_count_and_text_does_not() {
        let many = "0,".repeat(MAX_VALUES);
        assert!(check(&format!("[{many}0]")).is_err());
        assert!(check(&format!(r#"["\"{many}"]"#)).is_ok());
        assert!(check(&format!(r#"["\\",{many}0]"#)).is_err());
    }

    #[test]
    fn only_the_bounded_list_is_left_out() {
        let many = format!("[{}0]", "0,".repeat(MAX_VALUES));
        let is_ok = |shape: &str| check_outside(&shape.replace("MANY", &many), Some("entries")).is_ok();
        assert!(is_ok(r#"{"p": {"entries": MANY}}"#));
        assert!(!is_ok(r#"{"p": {"entries": [], "surface": MANY}}"#));
        assert!(!is_ok(r#"{"p": {"surface": {"entries": MANY}}}"#));
    }
}
