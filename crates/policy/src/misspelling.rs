//! Detects a name in a rule that is probably a misspelling of another.

/// Whether `written` differs from `meant`, but only by letter case, separators, a prefix such as
/// `server__`, or one slip of the keyboard.
///
/// Names that differ in their first letter or in a digit are taken as different on purpose.
///
/// ```
/// # use mcp_verify_policy::is_misspelling;
/// for written in ["write_fiel", "writeFile", "write-file", "files__write_file", "write_files"] {
///     assert!(is_misspelling(written, "write_file"));
/// }
/// for (written, meant) in [("send", "send"), ("set_config", "get_config"), ("query_v1", "query_v2")] {
///     assert!(!is_misspelling(written, meant));
/// }
/// ```
pub fn is_misspelling(written: &str, meant: &str) -> bool {
    let letters = |name: &str| -> Vec<char> {
        name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
    };
    let is_prefixed = written.strip_suffix(meant).is_some_and(|prefix| prefix.ends_with("__"));
    written != meant && (is_prefixed || is_within_one_slip(&letters(written), &letters(meant)))
}

/// A slip is one wrong, missing or extra letter, or two that are swapped.
fn is_within_one_slip(a: &[char], b: &[char]) -> bool {
    let same = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let may_slip = same > 0 && a.len().min(b.len()) >= 3;
    let (a, b) = (&a[same..], &b[same..]);
    let same_end = a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count();
    let (a, b) = (&a[..a.len() - same_end], &b[..b.len() - same_end]);
    let is_slip = match (a, b) {
        ([], []) => return same > 0,
        ([_], [_] | []) | ([], [_]) => true,
        ([first, second], _) => b == [*second, *first],
        _ => false,
    };
    is_slip && may_slip && !a.iter().chain(b).any(char::is_ascii_digit)
}
